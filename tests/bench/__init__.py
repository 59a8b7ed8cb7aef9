"""Measures the release binary. `run` starts it; docs/performance.md has the method."""
