"""Schema changes as people and programs see them, the breaking ones first."""

from collections import Counter
from dataclasses import asdict
from functools import partial
from typing import Any

from custodian_dagster.detectors.schema.model import SchemaResult, SchemaRow
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Failure, Severity
from custodian_dagster.model.text import counted
from custodian_dagster.render.blocks import Group, Place
from custodian_dagster.render.section import Section, Share, Subject, figure, sheet, tally
from custodian_dagster.render.tables import Cell, Tone, badge, table

_STANDING = {
    Severity.CRITICAL: ("breaking", Tone.CRITICAL),
    Severity.WARNING: ("warning", Tone.WARNING),
    Severity.INFO: ("harmless", Tone.INFO),
}
_FIELDS = ("column", "change", "severity", "before", "after", "renamed_to", "detail", "root", "urn", "seen_in")


def schema_headline(result: SchemaResult) -> str:
    breaks = sum(row.severity is Severity.CRITICAL for row in result.rows)
    sentences = []
    if result.compared:
        found = f"{counted(len(result.rows), 'change')}, {breaks:,} breaking," if result.rows else "No change"
        sentences.append(f"{found} in {counted(result.compared, 'schema')} compared.")
    if result.first_seen:
        sentences.append(f"{counted(len(result.first_seen), 'schema')} seen for the first time, as the baseline.")
    if result.unknown:
        sentences.append(f"{counted(len(result.unknown), 'schema')} missing today, and so unknown.")
    return " ".join(sentences) or "No dataset has a schema in the catalogue."


def schema_evidence(row: SchemaRow, estate: Estate) -> str:
    return f"{row.detail}; it began in {estate.name(row.root)}" if row.root else row.detail


def sections(result: SchemaResult, subject: Subject) -> list[Section]:
    worst = {row.urn: row.severity for row in sorted(result.rows, key=lambda row: row.severity.rank)}
    counts = Counter(worst.values())
    shares = [
        *(Share(label, counts[severity], tone) for severity, (label, tone) in _STANDING.items()),
        Share("unknown", len(result.unknown), Tone.UNKNOWN),
        Share("first seen", len(result.first_seen), Tone.PLAIN),
        Share("unchanged", max(result.compared - len(worst), 0), Tone.GOOD),
    ]
    changes = table(["Dataset", "Column", "Severity", "Change", "Evidence"], result.rows, partial(_cells, subject))
    unknown = table(["Dataset"], result.unknown, lambda urn: [subject.entity(urn)])
    missing = "They had a schema, and none could be read today."
    severities = Counter(row.severity for row in result.rows)
    section = Section(
        "schema",
        "Schemas",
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
        [
            Group("Changes", "Against each dataset's baseline.", [changes]),
            Group("Unknown", missing, [unknown], open=False, places=Place.REPORT),
        ],
        sheet(_FIELDS, result.rows),
        {severity.value: severities[severity] for severity in reversed(Severity)}
        | {"compared": result.compared, "first seen": len(result.first_seen), "unknown": len(result.unknown)},
        remarks=tally((counts[Severity.WARNING], "schema", "with a risky change")),
        unjudged=tally(
            (len(result.first_seen), "schema", "seen for the first time"),
            (len(result.unknown), "schema", "missing today"),
        ),
    )
    return [section]


def _cells(subject: Subject, row: SchemaRow) -> list[Cell | str]:
    began = f"It began in {subject.estate.name(row.root)}." if row.root else ""
    seen = "Seen in the warehouse." if row.seen_in == "warehouse" else ""
    return [
        subject.entity(row.urn),
        Cell(row.column, kind="name"),
        badge(*_STANDING[row.severity]),
        Cell(str(row.change), kind="brief"),
        Cell(row.detail, f"{began} {seen}".strip()),
    ]


def as_json(result: SchemaResult) -> dict[str, Any]:
    coverage = {"compared": result.compared, "first_seen": len(result.first_seen), "unknown": result.unknown}
    return {"schema": [asdict(row) for row in result.rows], "schema_coverage": coverage}


def failures(result: SchemaResult, estate: Estate) -> list[Failure]:
    judgement = result.judgement
    # Under a scope, a break may have its root, and so its finding, elsewhere.
    reported = {finding.cause for finding in judgement.findings}
    echoes = [row for row in result.rows if row.root and row.root not in reported]
    lost = {estate.lineage.primary(urn): urn for urn in result.unknown if urn in judgement.undecided}.values()
    return [
        *(Failure(finding.urn, finding.title) for finding in judgement.findings if not finding.snoozed_until),
        *(Failure(row.urn, f"{estate.name(row.urn)}.{row.column} {schema_evidence(row, estate)}") for row in echoes),
        *(Failure(urn, f"{estate.name(urn)} was broken, and has no schema today") for urn in lost),
    ]
