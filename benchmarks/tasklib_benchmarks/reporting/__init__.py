"""Statistics, terminal tables, figures, results files and the HTML report."""
