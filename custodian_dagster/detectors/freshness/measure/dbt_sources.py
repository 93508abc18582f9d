"""The freshness that a dbt project declares for its sources: in its manifest, or as `catalog load` kept it."""

import json
import re
from datetime import timedelta
from pathlib import Path

from custodian_dagster.dbt.freshness import (
    MALFORMED,
    PROMISED_BY,
    PROPERTY,
    SourceFreshness,
    limits_of,
    read_source_freshness,
)
from custodian_dagster.detectors.freshness.model.promises import MaxAge
from custodian_dagster.detectors.freshness.model.verdicts import ColumnClock, Declaration
from custodian_dagster.detectors.freshness.rules.declarations import DbtSource
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.text import some_of

_SET_THE_MANIFEST = "Set `dbt: {manifest: target/manifest.json}` in the settings"
_PART = r'(?:\w+|"[^"]+"|`[^`]+`)'
_NAME = rf"({_PART}(?:\.{_PART})*)"
_TIME_TYPE = r"(?:timestamp\w*|datetime|date)"
_COLUMN = re.compile(rf"{_NAME}(?:\s*::\s*{_TIME_TYPE})?|cast\s*\(\s*{_NAME}\s+as\s+{_TIME_TYPE}\s*\)", re.IGNORECASE)


def read_dbt_sources(manifest_path: Path) -> list[DbtSource]:
    """The sources that have a `freshness` or a `loaded_at_field`."""
    sources = map(_source, read_source_freshness(manifest_path))
    return [source for source in sources if source.declaration.promise or source.declaration.clock]


def loaded_dbt_sources(estate: Estate) -> list[DbtSource]:
    """The same from the catalogue. Many may edit that, so a clock that would take SQL from it is left out."""
    return [
        DbtSource(_source_id(entity), entity.name, "dbt", _loaded(entity))
        for entity in estate.datasets
        if _is_source(entity) and PROPERTY in entity.custom_properties
    ]


def manifest_advice(estate: Estate, unserved: list[str]) -> list[str]:
    """A notice on the dbt sources among the tables that lack a promise or a clock, when no manifest is set."""
    sources = [member for urn in unserved for member in estate.table(urn) if _is_source(member)]
    if not sources:
        return []
    names = some_of(sorted(source.name for source in sources))
    return [f"dbt's manifest may say how to check the freshness of {names}. {_SET_THE_MANIFEST} to have it read."]


def _is_source(entity: Entity) -> bool:
    return _source_id(entity).startswith("source.")


def _source_id(entity: Entity) -> str:
    return entity.custom_properties.get(PROMISED_BY) or entity.custom_properties.get("dbt_unique_id", "")


def _loaded(entity: Entity) -> Declaration:
    source = f"the dbt source {_source_id(entity).split('.', 2)[-1]}"
    try:
        declared = json.loads(entity.custom_properties[PROPERTY])
        column = None if declared.get("filter") else _COLUMN.fullmatch(declared.get("loaded_at_field", "").strip())
        return Declaration(
            source, _promise(limits_of(declared)), ColumnClock(column[1] or column[2]) if column else None
        )
    except MALFORMED:
        return Declaration(source, None, None, f"the property {PROPERTY} is not as `catalog load` wrote it")


def _source(found: SourceFreshness) -> DbtSource:
    field = found.declared.get("loaded_at_field")
    clock = ColumnClock(field, where=found.declared.get("filter"), may_be_expression=True) if field else None
    declaration = Declaration(f"the dbt source {found.name}", _promise(found.limits), clock)
    return DbtSource(found.unique_id, found.relation, found.platform, declaration)


def _promise(limits: list[timedelta]) -> MaxAge | None:
    return MaxAge(min(limits), critical_after=limits[1] if len(limits) == 2 else None) if limits else None
