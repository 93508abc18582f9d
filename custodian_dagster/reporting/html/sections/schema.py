"""Schema changes, the breaking ones first."""

from collections import Counter
from functools import partial
from operator import attrgetter

from custodian_dagster.detectors.schema.model import SchemaResult, SchemaRow
from custodian_dagster.model.findings import Severity
from custodian_dagster.model.text import counted
from custodian_dagster.reporting.drift_headlines import schema_headline
from custodian_dagster.reporting.html.parts import Cell, Section, Share, Sheet, Tone, badge, figure, table
from custodian_dagster.reporting.html.subject import DETECTOR_TITLES, Subject

_STANDING = {
    Severity.CRITICAL: ("breaking", Tone.CRITICAL),
    Severity.WARNING: ("warning", Tone.WARNING),
    Severity.INFO: ("harmless", Tone.INFO),
}
_FIELDS = ("column", "change", "severity", "before", "after", "renamed_to", "detail", "root", "urn")


def section(subject: Subject, result: SchemaResult) -> Section:
    worst = {row.urn: row.severity for row in sorted(result.rows, key=lambda row: row.severity.rank)}
    counts = Counter(worst.values())
    shares = [
        *(Share(label, counts[severity], tone) for severity, (label, tone) in _STANDING.items()),
        Share("unknown", len(result.unknown), Tone.UNKNOWN),
        Share("first seen", len(result.first_seen), Tone.PLAIN),
        Share("unchanged", max(result.compared - len(worst), 0), Tone.GOOD),
    ]
    return Section(
        "schema",
        DETECTOR_TITLES["schema"],
        schema_headline(result),
        figure(
            counts[Severity.CRITICAL],
            result.compared,
            f"broken, of {counted(result.compared, 'schema')}",
            Tone.CRITICAL,
            unknown=len(result.unknown),
            idle="baselines taken" if result.first_seen else "no schema to compare",
        ),
        [share for share in shares if share.count_of],
        {
            "changes": table(["Dataset", "Column", "Severity", "Change"], result.rows, partial(_cells, subject)),
            "unknown": table(["Dataset"], result.unknown, lambda urn: [subject.entity(urn)]),
        },
        Sheet(_FIELDS, map(attrgetter(*_FIELDS), result.rows)) if result.rows else None,
    )


def _cells(subject: Subject, row: SchemaRow) -> list[Cell | str]:
    began = f"It began in {subject.estate.name(row.root)}." if row.root else ""
    return [
        subject.entity(row.urn),
        Cell(row.column, kind="name"),
        badge(*_STANDING[row.severity]),
        Cell(row.detail, began),
    ]
