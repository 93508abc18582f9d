"""Tables whose data is older than promised."""
