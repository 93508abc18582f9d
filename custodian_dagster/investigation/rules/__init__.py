"""Ranking causes and reading notes. No I/O."""
