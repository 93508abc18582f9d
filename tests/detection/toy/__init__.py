"""Tables that nobody has described."""
