"""A receipt for each write, with its readback."""

from collections import Counter
from functools import partial

from custodian_dagster.model.writes import Outcome, Receipt
from custodian_dagster.render.blocks import Text
from custodian_dagster.render.section import Figure, Section, shares, sheet
from custodian_dagster.render.tables import Cell, Tone, badge, table
from custodian_dagster.reporting.headlines import writes_headline
from custodian_dagster.reporting.html.subject import Subject
from custodian_dagster.reporting.receipts import ranked_receipts

_TONES = {
    Outcome.FAILED: Tone.CRITICAL,
    Outcome.PENDING: Tone.UNKNOWN,
    Outcome.VERIFIED: Tone.GOOD,
    Outcome.PLANNED: Tone.PLAIN,
}
_FIELDS = ("name", "summary", "outcome", "problem", "detector", "aspect", "urn")
_DRY = Text("A run with `--write` applies this plan and reads each change back.", quiet=True)


def section(subject: Subject) -> Section:
    receipts = subject.receipts
    ranked = ranked_receipts(receipts)
    counts = Counter(each.outcome for each in ranked)
    header = ["Entity", "Change", "Detector", "Readback"]
    return Section(
        "writes",
        "Write-back",
        writes_headline(receipts),
        Figure(counts[Outcome.FAILED], "failed", Tone.CRITICAL) if counts[Outcome.FAILED] else None,
        shares(counts, _TONES),
        [table(header, ranked, partial(_cells, subject)), *([_DRY] if ranked and not receipts.written else [])],
        sheet(_FIELDS, ranked),
    )


def _cells(subject: Subject, receipt: Receipt) -> list[Cell | str]:
    return [
        Cell(receipt.name, receipt.aspect, subject.url(receipt.urn), kind="name", aliases=receipt.urn),
        Cell(receipt.summary, receipt.problem),
        Cell(subject.titles.get(receipt.detector, receipt.detector), kind="brief"),
        badge(receipt.outcome, _TONES[receipt.outcome]),
    ]
