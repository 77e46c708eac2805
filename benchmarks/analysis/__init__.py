"""From measurements to conclusions: accuracy, intervals, regressions and the frontier."""
