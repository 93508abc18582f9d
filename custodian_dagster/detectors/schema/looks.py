"""What `custodian status` takes from a result."""

from collections import defaultdict
from collections.abc import Iterator

from custodian_dagster.detectors.schema.model import SchemaResult
from custodian_dagster.model.estate import Estate, name_matches
from custodian_dagster.model.findings import Severity
from custodian_dagster.model.looks import Look, Seen, Weight
from custodian_dagster.model.text import some_of
from custodian_dagster.settings import Settings


def looks(result: SchemaResult, estate: Estate, settings: Settings) -> Iterator[Look]:
    breaks = defaultdict(list)
    for row in result.rows:
        if row.severity is Severity.CRITICAL:
            breaks[estate.lineage.primary(row.urn)].append(row)
    unknown, new, excluded = set(result.unknown), set(result.first_seen), settings.schema_options.exclude
    for urn in estate.primaries if result.only is None else dict.fromkeys(map(estate.lineage.primary, result.only)):
        members = [each for each in estate.table(urn) if not any(name_matches(name, each) for name in excluded)]
        compared = {each.urn for each in members if each.columns_json not in (None, "[]")}
        if rows := breaks.get(urn):
            detail = some_of(list(dict.fromkeys(f"{row.column} {row.detail}" for row in rows)), 3)
            yield Look(urn, Seen.FAILED, detail, Weight.SLIGHT, next((row.root for row in rows if row.root), None))
        elif any(each.urn in unknown for each in members):
            yield Look(urn, Seen.UNKNOWN, "its columns could not be read", Weight.SLIGHT)
        elif compared - new:
            yield Look(urn, Seen.PASSED, "no column is lost or retyped", Weight.SLIGHT)
        elif compared:
            yield Look(urn, Seen.UNKNOWN, "first seen, with nothing to compare", Weight.SLIGHT)
