"""One package for each detector, and `registry`, which lists them."""
