"""The sweep's one summary document."""

from collections import Counter
from collections.abc import Sequence

from custodian_dagster.detectors.sweep.model.deadness import Deadness, Verdict
from custodian_dagster.detectors.sweep.model.evidence import Uncovered
from custodian_dagster.detectors.sweep.model.gain import Gain
from custodian_dagster.detectors.sweep.model.ledger import Ledger
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Document
from custodian_dagster.model.text import byte_size, counted, markdown_table
from custodian_dagster.model.times import day

_STAGED_ROWS = 500
_OTHER_ROWS = 50


def overview(
    estate: Estate, tables: Sequence[Deadness], waiting: Sequence[Deadness], uncovered: Sequence[Uncovered] = ()
) -> str:
    """Names no date that moves, so that an unchanged estate needs no rewrite."""
    counts = Counter(row.verdict for row in tables)
    parts = [
        "## The estate",
        markdown_table(["Verdict", "Tables"], [[verdict, counts[verdict]] for verdict in Verdict]),
    ]
    if waiting:
        rows: list[list[object]] = [[estate.label(row.urn), f"{row.score:.2f}"] for row in waiting[:_OTHER_ROWS]]
        parts += [
            f"## Over the daily limit: {counted(len(waiting), 'candidate')}",
            markdown_table(["Table", "Score"], rows),
        ]
    if spared := [row for row in tables if row.verdict is Verdict.SPARED]:
        rows = [[estate.label(row.urn), f"{row.score:.2f}", ", ".join(row.reasons)] for row in spared[:_OTHER_ROWS]]
        parts += [f"## Spared: {counted(len(spared), 'table')}", markdown_table(["Table", "Score", "Why"], rows)]
    if uncovered:
        # By name and without sizes, which move all day.
        rows = [
            [name, place] for name, place in sorted((each.name, each.warehouse) for each in uncovered)[:_OTHER_ROWS]
        ]
        parts += [
            f"## Not in the catalogue, and so not judged: {counted(len(uncovered), 'table')}",
            markdown_table(["Table", "Warehouse"], rows),
        ]
    return "\n\n".join(parts)


def summary_document(estate: Estate, ledger: Ledger, gain: Gain | None = None) -> Document:
    by_table = {staging.table: staging for staging in ledger.staged.values()}
    ranked = sorted(by_table.values(), key=lambda each: (-(each.size_bytes or 0), -each.score, each.table))
    parts = [f"## Staged for retirement: {counted(len(ranked), 'table')}", gain.text if gain else ""]
    if ranked:
        rows: list[list[object]] = [
            [estate.label(each.table), f"{each.score:.2f}", byte_size(each.size_bytes), day(each.since)]
            for each in ranked[:_STAGED_ROWS]
        ]
        parts += [
            "Nothing happens to them until a person runs `custodian approve`. Each table's evidence is in its "
            "`custodian.reason` property. To keep one, run `custodian reject` or tag it `custodian.keep`.",
            markdown_table(["Table", "Score", "Size", "Staged on"], rows),
        ]
    text = "\n\n".join(filter(None, [*parts, ledger.overview]))
    return Document("sweep", "summary", "Custodian: tables that look unused", text, tuple(sorted(ledger.staged)))
