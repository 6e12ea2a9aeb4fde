"""Benchmarks of the real programs, each against a peer that is measured in the same run."""
