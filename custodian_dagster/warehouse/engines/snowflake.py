"""Snowflake."""

import json

from custodian_dagster.warehouse.engines.information_schema import InformationSchema


class Snowflake(InformationSchema):
    _TYPE = "IFF(data_type = 'NUMBER', 'NUMBER(' || numeric_precision || ',' || numeric_scale || ')', data_type)"

    def _estimate_bytes(self, sql: str) -> int:
        plan = json.loads(self._fetch(f"EXPLAIN USING JSON {sql}")[0][0])
        return int(plan.get("GlobalStats", {}).get("bytesAssigned", 0))
