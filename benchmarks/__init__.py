"""These benchmarks measure speed, memory and quality. See `python -m benchmarks.NAME --help`."""
