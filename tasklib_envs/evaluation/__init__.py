"""Running anyone's policy in anyone's env."""
