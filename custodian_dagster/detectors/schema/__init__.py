"""Columns that were removed, renamed or retyped."""
