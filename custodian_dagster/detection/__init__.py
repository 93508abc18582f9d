"""What every detector is built on. It is handed the detectors, and never imports them."""
