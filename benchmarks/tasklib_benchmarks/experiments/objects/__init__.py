"""The experiment on `ObjectAgent`, in MiniGrid and in fully observed boards with other rules."""
