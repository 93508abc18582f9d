"""Counts, baselines and verdicts."""
