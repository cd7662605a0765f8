"""The measurements behind the figures in docs/. Run each from the repository's root: `python -m benchmarks.NAME`."""
