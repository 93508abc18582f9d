"""The columns and SQL that earlier censuses saw, without decoding the rest of each census."""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from custodian_dagster.detection.run import Run
from custodian_dagster.model.entity import Column, Sql
from custodian_dagster.model.times import day
from custodian_dagster.storage.files import StorageError, read_file
from custodian_dagster.storage.layout import Results

_MOST_DAYS = 90


class Shape(NamedTuple):
    seen_at: datetime
    columns: tuple[Column, ...] | None
    sql: Sql | None


class _Header(msgspec.Struct):
    observed_at: datetime


def earlier_shapes(run: Run, urns: Collection[str]) -> Iterator[dict[str, Shape]]:
    """For each stored census of the window, the newest first."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    results = Results(run.settings.storage_url)
    for days_ago in range(min(run.settings.investigation.window.days, _MOST_DAYS) + 1):
        path = results.of_day(Results.CENSUS, day(run.now - timedelta(days=days_ago)))
        if (content := read_file(path)) is None:
            continue
        try:
            file = pq.ParquetFile(pa.BufferReader(content))
            seen_at = msgspec.json.decode(file.metadata.metadata[b"header"], type=_Header).observed_at
            table = file.read(["urn", "columns_json", "sql"])
            wanted = [index for index, urn in enumerate(table["urn"].to_pylist()) if urn in urns]
            yield {
                row["urn"]: Shape(
                    seen_at,
                    msgspec.json.decode(row["columns_json"] or "null", type=tuple[Column, ...] | None),
                    msgspec.json.decode(row["sql"], type=Sql | None),
                )
                for row in table.take(pa.array(wanted, pa.int64())).to_pylist()
            }
        except (pa.ArrowException, msgspec.DecodeError, LookupError) as error:
            raise StorageError(f"{path} is damaged ({error}). Delete it, or materialize that day again.") from None
