"""Whether a table is needed, held, or safe to drop."""
