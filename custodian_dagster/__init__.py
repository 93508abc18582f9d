"""Custodian: a Dagster code location that looks after a DataHub catalogue."""

import warnings

from custodian_dagster.moves import keep_old_paths

__version__ = "0.1.0"

keep_old_paths()

# dagster-dbt asks for an extra of sqlglot's that does nothing but warn.
warnings.filterwarnings("ignore", message=r".*sqlglot\[rs\].*")
