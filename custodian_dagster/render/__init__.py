"""Drawing a view for the terminal, Dagster and the report."""
