"""A warehouse's own record of its tables: their sizes, what depends on them, and their use."""
