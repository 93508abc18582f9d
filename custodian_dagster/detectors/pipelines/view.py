"""Runs and tests as people and programs see them, the failures first."""

from collections import Counter
from dataclasses import asdict
from functools import partial
from typing import Any

from custodian_dagster.detectors.pipelines.model import PipelineRow, PipelinesResult
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Failure
from custodian_dagster.model.run_reports import RunKind, RunState
from custodian_dagster.model.text import counted, moment
from custodian_dagster.render.blocks import Group, Place, Text
from custodian_dagster.render.section import Section, Subject, figure, shares, sheet, tally
from custodian_dagster.render.tables import Cell, Tone, badge, table

_TONES = {RunState.FAILED: Tone.CRITICAL, RunState.SKIPPED: Tone.WARNING, RunState.SUCCEEDED: Tone.GOOD}
_FIELDS = ("name", "kind", "state", "at", "failing_rows", "error", "blocked_by", "source", "url", "root", "urn")
_HEADER = ("Table", "What ran", "State", "When", "Detail")


def sections(result: PipelinesResult, subject: Subject) -> list[Section]:
    counts = Counter(row.state for row in result.rows)
    notable = [row for row in result.rows if row.state is not RunState.SUCCEEDED or row.warned]
    meaning = "Each stands until the same thing succeeds."
    caption = f"failed, of {counted(len(result.rows), 'model, test or job', 'models, tests and jobs')}"
    failed, unknown = counts[RunState.FAILED], len(result.problems)
    section = Section(
        "pipelines",
        "Pipelines",
        _headline(result, counts),
        figure(failed, len(result.rows), caption, Tone.CRITICAL, unknown=unknown, idle="no run on record"),
        shares(counts, _TONES),
        [
            Group("Failed, skipped or warned", meaning, [table(_HEADER, notable, partial(_cells, subject))]),
            Group("Not read", "", [Text(each) for each in result.problems], "not read", places=~Place.TERMINAL),
        ],
        sheet(_FIELDS, result.rows, "runs that succeeded" if len(notable) < len(result.rows) else ""),
        {state.lower(): counts[state] for state in RunState},
        remarks=tally((sum(row.warned for row in notable), "test", "that warned")),
        unjudged=tally((unknown, "source", "of run results that cannot be read")),
    )
    return [section]


def _headline(result: PipelinesResult, counts: Counter[RunState]) -> str:
    unread = " Some results could not be read." if result.problems else ""
    if not result.rows:
        return f"No run or test is on record in dbt's results, DataHub or Dagster.{unread}"
    kinds = Counter(row.kind for row in result.rows)
    ran = ", ".join(counted(kinds[kind], kind) for kind in RunKind if kinds[kind])
    states = ", ".join(f"{counts[state]:,} {state.lower()}" for state in RunState if counts[state])
    return f"{ran}: {states}.{unread}"


def _cells(subject: Subject, row: PipelineRow) -> list[Cell | str]:
    detail = f"After {row.blocked_by} failed" if row.blocked_by else row.error or ""
    date, time = moment(row.at).split()
    return [
        subject.entity(row.urn) if row.urn else Cell("", "no table", kind="name"),
        Cell(row.name, f"{row.source} {row.kind}", url=row.url, kind="name"),
        badge("WARNED", Tone.INFO) if row.warned else badge(row.state, _TONES[row.state]),
        Cell(date, time, kind="brief"),
        detail or (counted(row.failing_rows, "failing row") if row.failing_rows else ""),
    ]


def as_json(result: PipelinesResult) -> dict[str, Any]:
    return {"pipelines": [asdict(row) for row in result.rows]}


def failures(result: PipelinesResult, estate: Estate) -> list[Failure]:
    """Not being able to look is no all-clear."""
    found = [Failure(each.urn, each.title) for each in result.judgement.findings if not each.snoozed_until]
    return found + [Failure(None, problem) for problem in result.problems]
