"""The experiment on ranking and reusing trained policies under changed physics."""
