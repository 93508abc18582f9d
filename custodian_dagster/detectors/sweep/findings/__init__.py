"""What the sweep tells people."""
