"""The object model, which predicts local changes of a grid, and the agent that plans in it."""
