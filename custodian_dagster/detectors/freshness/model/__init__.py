"""Promises, measurements and verdicts."""
