"""Tables that nothing needs any more."""
