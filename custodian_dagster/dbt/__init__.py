"""Reading the files that dbt writes."""
