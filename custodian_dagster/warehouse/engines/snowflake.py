"""Snowflake."""

import json
import os
from typing import Any

from custodian_dagster.warehouse.engines.information_schema import InformationSchema


class Snowflake(InformationSchema):
    _TYPE = "IFF(data_type = 'NUMBER', 'NUMBER(' || numeric_precision || ',' || numeric_scale || ')', data_type)"

    def _usual_arguments(self) -> dict[str, Any]:
        # Otherwise the driver asks each cloud's metadata address where it runs, and reports that when it logs in.
        os.environ.setdefault("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
        return {"platform_detection_timeout_seconds": 0.0, "session_parameters": {"CLIENT_TELEMETRY_ENABLED": False}}

    def _estimate_bytes(self, sql: str) -> int:
        plan = json.loads(self._fetch(f"EXPLAIN USING JSON {sql}")[0][0])
        return int(plan.get("GlobalStats", {}).get("bytesAssigned", 0))
