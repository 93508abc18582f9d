"""Drawing a section in HTML."""
