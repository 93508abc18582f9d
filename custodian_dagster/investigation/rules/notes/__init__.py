"""Telling a note that reports trouble from an ordinary description. `reading` decides; the rest is its English."""
