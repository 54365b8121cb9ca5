"""The tables and figures of a comparison's report."""

from tasklib_benchmarks.comparison.overview import normalize_scores
from tasklib_benchmarks.comparison.summary import build_sections
from tasklib_benchmarks.reporting.document import COLUMN_WIDTH, open_figure


def test_scores_are_normalized_per_task(make_comparison):
    comparison = make_comparison()
    near, far = (
        normalize_scores(task_runs)[:, 0].tolist() for _, task_runs in comparison.runs.groupby("task", sort=False)
    )
    assert (near, far) == ([0, 0.5, 1, 1, 1], [0, 0, 0.5, 0.75, 1])


def test_summary_reports_final_and_mean_scores(make_comparison):
    comparison = make_comparison()
    summary = build_sections(comparison.data, comparison.runs)[0]
    assert summary.parts[0].rows == [["Mine", "4", "1.00", "0.59"]]  # the areas are 3/4 and 7/16


def test_constant_metric_is_moved_to_the_note(make_comparison):
    comparison = make_comparison()
    results = build_sections(comparison.data, comparison.runs)[1]
    assert "Total reward" not in results.parts[0].header
    assert "Total reward was -40 in every run" in results.parts[0].note


def test_curve_figure_has_column_width_reference_lines_and_clipped_axis(make_comparison):
    comparison = make_comparison()
    plot = build_sections(comparison.data, comparison.runs)[-1].parts[0]
    with open_figure(plot.size) as figure:
        plot.draw(figure)
    (ax,) = figure.axes
    assert (plot.caption, plot.size[0]) == ("near", COLUMN_WIDTH)
    assert {line.get_label(): line.get_ydata()[-1] for line in ax.lines} == {"Mine": 1, "optimum": 1, "threshold": 0.9}
    assert 0 < ax.get_ylim()[0] < 0.5 < 1 < ax.get_ylim()[1] < 1.5
