"""Logged transitions: arrays, CSV files and Minari datasets."""
