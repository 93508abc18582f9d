"""Snowflake."""

import json
import os
from typing import Any

from sqlglot import exp

from custodian_dagster.warehouse.engines.information_schema import InformationSchema

_SECONDS_TO_ANSWER = 10


class Snowflake(InformationSchema):
    _TYPE = "IFF(data_type = 'NUMBER', 'NUMBER(' || numeric_precision || ',' || numeric_scale || ')', data_type)"

    def _usual_arguments(self) -> dict[str, Any]:
        # Otherwise the driver asks each cloud's metadata address where it runs, and reports that when it logs in.
        os.environ.setdefault("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
        return {
            "platform_detection_timeout_seconds": 0.0,
            "session_parameters": {"CLIENT_TELEMETRY_ENABLED": False},
            # Otherwise it repeats a request for as long as the server fails.
            "network_timeout": int(self.settings.timeout.total_seconds()) + _SECONDS_TO_ANSWER,
        }

    def _has_row_policy(self, query: exp.Query) -> bool:
        """The plan tells any account, and also of the tables behind a view."""
        return "(+ RowAccessPolicy)" in self._plan(query.sql(self.dialect, comments=False))

    def _estimate_bytes(self, sql: str) -> int:
        return int(json.loads(self._plan(sql)).get("GlobalStats", {}).get("bytesAssigned", 0))

    def _plan(self, sql: str) -> str:
        return str(self._fetch(f"EXPLAIN USING JSON {sql}")[0][0])
