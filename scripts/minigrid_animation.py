"""Record docs/images/minigrid.gif again."""

from pathlib import Path

from tasklib_benchmarks.experiments.objects.animation import record_gif

(Path(__file__).resolve().parents[1] / "docs" / "images" / "minigrid.gif").write_bytes(record_gif())
