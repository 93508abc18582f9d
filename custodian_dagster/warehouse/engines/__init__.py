"""What is particular to each server: how it lists its tables, and how it words its failures."""
