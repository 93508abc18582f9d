"""How well the rule tells a note that reports trouble from an ordinary description, beside a keyword search."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.table import Figure, render
from custodian_dagster.investigation.rules.notes.reading import read_notes
from custodian_dagster.investigation.rules.root_cause import ENOUGH

NOTES = Path(__file__).parents[1] / "tests" / "investigation" / "notes"
TODAY = datetime(2026, 3, 10, 12, tzinfo=UTC)
_KEYWORDS = re.compile(
    r"fail|brok|stale|missing|migrat|error|outage|incident|stopp|deprecat|down|null|duplic|paus|not |no longer", re.I
)


def labelled(name: str) -> list[tuple[str, bool]]:
    lines = (NOTES / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [(line[2:].replace("\\n", "\n"), line[0] == "+") for line in lines if line[0] in "+-"]


def is_evidence(text: str) -> bool:
    return any(not note.dismissed and note.weight >= ENOUGH for note in read_notes(text, TODAY, timedelta(days=30)))


def _score(name: str, judge: Callable[[str], object]) -> str:
    faults, harmless = (
        [bool(judge(text)) for text, label in labelled(name) if label is kind] for kind in (True, False)
    )
    return f"{sum(faults)} of {len(faults)} reports found, {sum(harmless)} of {len(harmless)} harmless texts blamed"


def figures() -> list[Figure]:
    return [
        Figure(f"Reading notes, {title}", _score(name, is_evidence), f"keywords: {_score(name, _KEYWORDS.search)}", "")
        for name, title in (("held_out", "held out"), ("tuning", "tuned on"))
    ]


if __name__ == "__main__":
    print(render(figures()))
