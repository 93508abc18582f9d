"""What is watched, and whether its counts have drifted."""
