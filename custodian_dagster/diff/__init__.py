"""What a change to a dbt project does to its metrics, and to whatever reads its columns."""
