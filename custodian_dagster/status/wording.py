"""An answer in plain lines, for the terminal and for a check's page."""

from collections.abc import Iterator
from datetime import datetime

from custodian_dagster.model.text import counted, moment, some_of
from custodian_dagster.status.answers import Problem


def age(since: datetime, now: datetime) -> str:
    minutes = max(int((now - since).total_seconds()) // 60, 0)
    if minutes < 120:
        return f"{minutes} min"
    return f"{minutes // 60} h" if minutes < 48 * 60 else counted(minutes // (24 * 60), "day")


def place(problem: Problem) -> str:
    return f"{counted(problem.hops, 'hop')} up" if problem.hops else "here"


def particulars(problem: Problem, now: datetime) -> Iterator[tuple[str, str]]:
    yield "Owner", some_of(list(problem.owners)) or "none on record"
    yield "Since", f"{moment(problem.since)} ({age(problem.since, now)}), last seen {age(problem.seen_at, now)} ago"
    yield from (("Symptom", each) for each in problem.symptoms)
    if problem.snoozed_until:
        yield "Snoozed", f"until {moment(problem.snoozed_until)}"
    if problem.resolved_by:
        yield "Incident", f"{problem.resolved_by} resolved it by hand, but no measurement has shown a recovery"
    if problem.next_step:
        yield "Next step", problem.next_step
