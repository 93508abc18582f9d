"""Reading what dbt, DataHub and Dagster recorded."""
