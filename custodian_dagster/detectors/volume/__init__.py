"""Whether each day brought the rows that it should have."""
