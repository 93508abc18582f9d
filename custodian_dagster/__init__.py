"""Custodian: a Dagster code location that looks after a DataHub catalogue."""

import os
import warnings

from custodian_dagster.moves import keep_old_paths

__version__ = "0.1.0"

keep_old_paths()

# These libraries read their switches on import, so they are set before anything else loads.
os.environ.update(
    DAGSTER_DISABLE_TELEMETRY="1",
    DATAHUB_TELEMETRY_ENABLED="false",
    DBT_SEND_ANONYMOUS_USAGE_STATS="false",
    DO_NOT_TRACK="1",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
)
# dagster-dbt asks for an extra of sqlglot's that does nothing but warn.
warnings.filterwarnings("ignore", message=r".*sqlglot\[rs\].*")
