"""The values that the volume detector passes around."""
