"""Prediction of a finite target's dynamics from source tasks, and its validation on observed transitions."""
