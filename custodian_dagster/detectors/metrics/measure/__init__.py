"""Reading keys from the catalogue, and totals from a warehouse."""
