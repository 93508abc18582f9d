"""What changed in a schema, and where that began."""
