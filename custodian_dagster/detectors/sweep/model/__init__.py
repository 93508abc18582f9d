"""What the sweep knows and concludes."""
