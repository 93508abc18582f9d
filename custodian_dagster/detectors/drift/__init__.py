"""Features whose distribution has changed."""
