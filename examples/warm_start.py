"""Learn 70 variants of a map, find the nearest to a new task, and compare a warm start with none over 30 seeds."""

from pathlib import Path

from tasklib_benchmarks import compare
from tasklib_envs import layout_task, read_map

office = layout_task("office", read_map(Path(__file__).with_name("office.txt")))
compare(office, "q-learning(gamma=0.9)", variants=70, seeds=30, steps=50_000, out="results/warm-start").print()
