"""What scenes are given, and short ways to say what a connector would have written."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from custodian_dagster.catalog.protocol import Json, Write
from custodian_dagster.model.times import to_millis
from custodian_dagster.model.urns import dataset_urn

INGESTION = "urn:li:corpuser:ingestion"
_TYPES = {"VARCHAR": "StringType", "BOOLEAN": "BooleanType", "TIMESTAMPTZ": "TimeType"}


@dataclass(frozen=True)
class Stage:
    folder: Path
    now: datetime

    @property
    def settings_file(self) -> Path:
        return self.folder / "custodian.yaml"

    @property
    def project(self) -> Path:
        return self.folder / "dbt_project"

    @property
    def warehouse(self) -> Path:
        return self.project / "shop.duckdb"

    def table(self, name: str, platform: str = "duckdb", schema: str = "main") -> str:
        return dataset_urn(platform, f"shop.{schema}.{name}")

    def stamp(self, days_ago: float = 0, actor: str = INGESTION) -> Json:
        return {"time": to_millis(self.now - timedelta(days=days_ago)), "actor": actor}

    def owned_by(self, urn: str, team: str) -> Write:
        owner = {"owner": f"urn:li:corpGroup:{team}", "type": "TECHNICAL_OWNER"}
        return Write(urn, "ownership", {"owners": [owner], "lastModified": self.stamp(200)})

    def schema(self, name: str, columns: Mapping[str, str]) -> Write:
        """Of a DuckDB table, from each column's type."""
        fields = [
            {
                "fieldPath": column,
                "nativeDataType": native,
                "type": {"type": {f"com.linkedin.schema.{_TYPES.get(native, 'NumberType')}": {}}},
            }
            for column, native in columns.items()
        ]
        schema = {
            "schemaName": name,
            "platform": "urn:li:dataPlatform:duckdb",
            "version": 0,
            "hash": "",
            "platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}},
            "fields": fields,
        }
        return Write(self.table(name), "schemaMetadata", schema)

    def dashboard(self, name: str, title: str, tables: Iterable[str], team: str) -> Iterator[Write]:
        urn = f"urn:li:dashboard:(superset,{name})"
        stamps = {"created": self.stamp(300), "lastModified": self.stamp(20)}
        yield Write(
            urn, "dashboardInfo", {"title": title, "description": "", "datasets": list(tables), "lastModified": stamps}
        )
        yield self.owned_by(urn, team)

    def usage(self, urn: str, queries_by_day: Iterable[int]) -> Iterator[Write]:
        """Daily rows, yesterday's first."""
        midnight = self.now.replace(hour=0, minute=0, second=0, microsecond=0)
        for days_ago, queries in enumerate(queries_by_day, 1):
            row = {
                "timestampMillis": to_millis(midnight - timedelta(days=days_ago)),
                "eventGranularity": {"unit": "DAY", "multiple": 1},
                "totalSqlQueries": queries,
                "uniqueUserCount": min(queries, 3),
            }
            yield Write(urn, "datasetUsageStatistics", row)

    def written(self, urn: str, days_ago: float) -> Write:
        time = self.stamp(days_ago)["time"]
        return Write(
            urn, "operation", {"timestampMillis": time, "lastUpdatedTimestamp": time, "operationType": "INSERT"}
        )
