"""The little of the latest census that a tick needs, read by column since the whole can take seconds to load."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from custodian_dagster.catalog.facts import entity_facts
from custodian_dagster.catalog.facts_usage import usage_reader
from custodian_dagster.catalog.protocol import StoredEntity
from custodian_dagster.changes.effects import LABEL_ASPECTS, is_theirs
from custodian_dagster.storage.files import read_file
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.results import load_result

if TYPE_CHECKING:
    import pyarrow.parquet as pq


class LastCensus:
    """Empty when there is none, or it is damaged."""

    def __init__(self, storage_url: str) -> None:
        self._results = Results(storage_url)

    @property
    def observed_at(self) -> datetime | None:
        if self._file is None:
            return None
        return datetime.fromisoformat(msgspec.json.decode(self._file.metadata.metadata[b"header"])["observed_at"])

    def urns(self, kinds: set[str]) -> list[str]:
        return [urn for urn, kind in self._rows("urn", "type") if kind in kinds]

    def edited_labels(self, entity: StoredEntity, aspects: Iterable[str]) -> list[str]:
        """Those of the aspects in which people's entries are not as the census saw them, whoever wrote last."""
        now, seen = entity_facts(entity, usage_reader([])), self._labels.get(entity.urn)
        return [
            aspect
            for aspect, fact in LABEL_ASPECTS.items()
            if aspect in aspects and _theirs(getattr(now, fact)) != _theirs(getattr(seen, fact, ()))
        ]

    @cached_property
    def _labels(self) -> Mapping[str, Any]:
        path = self._results.latest(Results.CENSUS)
        return load_result(path).entities if path and self._file else {}

    @cached_property
    def _file(self) -> "pq.ParquetFile | None":
        import pyarrow as pa
        import pyarrow.parquet as pq

        path = self._results.latest(Results.CENSUS)
        content = read_file(path) if path else None
        try:
            return pq.ParquetFile(pa.BufferReader(content)) if content else None
        except pa.ArrowException:
            return None

    def _rows(self, *columns: str) -> Iterable[tuple[str, ...]]:
        if self._file is None:
            return ()
        table = self._file.read(list(columns)).to_pydict()
        return zip(*(table[column] for column in columns), strict=True)


def _theirs(labels: Any) -> dict[str, list[Any]]:
    """Tags and terms are lists of urns, and properties map theirs to values."""
    return {urn: list(labels[urn]) if isinstance(labels, Mapping) else [] for urn in labels if is_theirs(urn)}
