"""All that the volume detector reads."""
