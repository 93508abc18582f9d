"""Released names that have no successor. Only `moves` leads here."""
