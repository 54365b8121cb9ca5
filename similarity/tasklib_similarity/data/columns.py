"""The column indices of a state dict's "transitions", for compiled code. Other code uses `Transitions`."""

STATE, ACTION, NEXT_STATE, TERMINATED = range(4)
