"""What `python -m benchmarks` runs: the measurements behind docs/results.md."""
