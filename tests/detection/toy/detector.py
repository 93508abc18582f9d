"""A whole detector, small enough for one file."""

from dataclasses import asdict, dataclass
from typing import ClassVar

from custodian_dagster.detection.detector import Check, Detected, Detector, Wakes
from custodian_dagster.model.findings import Failure, Finding, Judgement, Mark, Severity
from custodian_dagster.model.labels import AMBER, Owned, TagText
from custodian_dagster.model.text import counted
from custodian_dagster.render.section import Section, sheet
from custodian_dagster.render.tables import table

TAG = "urn:li:tag:custodian.undescribed"


@dataclass(frozen=True)
class Row:
    urn: str
    name: str


@dataclass(frozen=True)
class Undescribed:
    stored_as: ClassVar[str] = "undescribed"

    rows: tuple[Row, ...]
    judgement: Judgement


def detect(estate, run):
    scope = run.in_scope(estate)
    rows = tuple(Row(each.urn, each.name) for each in estate.datasets if each.urn in scope and not each.descriptions)
    findings = tuple(
        Finding("toy", row.urn, Severity.WARNING, f"{row.name} has no description", row.urn, incident_type="CUSTOM")
        for row in rows
    )
    judgement = Judgement("toy", run.as_of, scope, findings, tuple(Mark(row.urn, (TAG,)) for row in rows))
    return Detected(Undescribed(rows, judgement), keep={"toy/last_count": len(rows)})


def view(result, subject):
    headline = f"{counted(len(result.rows), 'table')} without a description."
    rows = table(["Table"], result.rows, lambda row: [subject.entity(row.urn)])
    counts = {"undescribed": len(result.rows)}
    return [Section("toy", "Descriptions", headline, blocks=[rows], sheet=sheet(["name"], result.rows), counts=counts)]


def failures(result, estate):
    return [Failure(each.urn, each.title) for each in result.judgement.findings if not each.snoozed_until]


DETECTOR = Detector(
    name="toy",
    title="Descriptions",
    asset="undescribed_tables",
    description="One row for each table with no description.",
    result=Undescribed,
    detect=detect,
    view=view,
    json=lambda result: {"toy": [asdict(row) for row in result.rows]},
    check=Check("all_described", "Every table has a description.", failures),
    owns=Owned({TAG: TagText(AMBER, "Nobody has described it.")}),
    wakes_on=Wakes(frozenset({("dataset", "datasetProperties")})),
)
