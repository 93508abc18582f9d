"""The released ways of showing one detector's result, drawn from its view."""

from collections.abc import Sequence
from dataclasses import make_dataclass
from typing import Any

from custodian_dagster.detectors.drift.model.verdicts import DriftRow
from custodian_dagster.detectors.freshness import view as freshness
from custodian_dagster.detectors.freshness.model.verdicts import FreshnessResult, FreshnessRow
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.detectors.sweep.view import notice_groups
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Judgement
from custodian_dagster.model.retirement import Notice
from custodian_dagster.render.charts import distribution_chart
from custodian_dagster.render.section import Section, Subject
from custodian_dagster.render.tables import Cell
from custodian_dagster.render.terminal import ROWS, show_blocks, show_sections

DETECTOR_TITLES = {name: detector.title for name, detector in all_detectors().items()}
HEADER = ("Table", "State", "Age", "Promise and evidence")
Chart = make_dataclass("Chart", ["name", "source", "caption"])
Root = make_dataclass("Root", ["name", "state", "row", "echoes", "picture"])
Metric = make_dataclass("Metric", ["name", "declared", "canonical", "summary", "claimants", "explained", "unexplained"])


class _View:
    def __init__(self, name: str) -> None:
        self._detector = all_detectors()[name]
        self.key = self._detector.json_key or name

    def as_json(self, result: Any) -> Any:
        return self._detector.json(result)[self.key]

    def extra_json(self, result: Any) -> dict[str, Any]:
        return {key: value for key, value in self._detector.json(result).items() if key != self.key}

    def show(self, result: Any, estate: Estate) -> None:
        show_sections(self._detector.view(result, Subject(None, estate)))

    def section(self, subject: Subject, result: Any) -> Section:
        return self._detector.view(result, subject)[0]


SWEEP, FRESHNESS, SCHEMA, DRIFT, METRICS = map(_View, ("sweep", "freshness", "schema", "drift", "metrics"))


def show_notices(notices: Sequence[Notice], limit: int | None = ROWS) -> None:
    show_blocks(notice_groups(notices, lambda urn, name: Cell(name)), limit)


def drift_chart(row: DriftRow) -> str:
    return distribution_chart(row.name, row.bars, f"reference: {row.reference}", str(row.day))


def freshness_table(rows: Sequence[FreshnessRow], estate: Estate) -> list[list[object]]:
    cells = ((row, freshness.cells(Subject(None, estate), row)) for row in freshness.declared_tables(rows))
    return [
        [str(name), row.state.value, "" if row.age_hours is None else str(age), f"{promise}: {evidence}"]
        for row, (name, _, age, promise, evidence) in cells
    ]


def freshness_failures(rows: Sequence[FreshnessRow], judgement: Judgement, estate: Estate) -> list[str]:
    return [each.text for each in freshness.failures(FreshnessResult(tuple(rows), judgement), estate)]
