"""Counts in, verdicts out."""
