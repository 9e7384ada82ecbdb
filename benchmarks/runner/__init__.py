"""Runs the drivers in turn and prints one table. See benchmarks/README.md."""
