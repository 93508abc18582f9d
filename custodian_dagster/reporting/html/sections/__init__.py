"""The report's own sections, beside those of the detectors."""
