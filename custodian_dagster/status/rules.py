"""From a table's problems and checks to its verdict."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from custodian_dagster.model.looks import Seen, Weight
from custodian_dagster.model.text import capitalized, counted, moment, some_of
from custodian_dagster.model.times import is_ahead
from custodian_dagster.status.answers import Checked, Problem, Status, Verdict

_SYMPTOMS_SHOWN = 5


class Evidence(NamedTuple):
    """What the measurements of a table come to, apart from any problem."""

    judged_at: datetime | None
    doubt: str | None
    """Why they give no all-clear. None if they do."""


def weigh(checks: Sequence[tuple[Checked, Weight]], now: datetime, max_age: timedelta) -> Evidence:
    def is_recent(check: Checked) -> bool:
        return now - check.at <= max_age and not is_ahead(check.at, now)

    counting = [check for check, weight in checks if weight is not Weight.SLIGHT]
    judged_at = max((check.at for check in counting if check.result is not Seen.UNKNOWN), default=None)
    for check, weight in checks:
        if check.result is Seen.FAILED:
            return Evidence(judged_at, f"its last {check.detector} check failed: {check.detail}")
        if weight is Weight.ESSENTIAL and check.result is Seen.UNKNOWN:
            return Evidence(judged_at, f"its {check.detector} could not be measured: {check.detail}")
        if weight is Weight.ESSENTIAL and not is_recent(check):
            return Evidence(judged_at, f"its {check.detector} was last measured at {moment(check.at)}, too long ago")
    if any(check.result is Seen.PASSED and is_recent(check) for check in counting):
        return Evidence(judged_at, None)
    if judged_at:
        return Evidence(judged_at, f"it was last measured at {moment(judged_at)}, too long ago")
    if counting:
        return Evidence(None, f"its {counting[0].detector} check has no verdict: {counting[0].detail}")
    return Evidence(None, "its data was never measured. `custodian init` proposes rules")


def weigh_inputs(inputs: Sequence[tuple[str, Evidence]]) -> Evidence:
    """A dashboard or a model is as well known as the least known of the tables that it reads."""
    if not inputs:
        return Evidence(None, "the catalogue has no lineage from a table to it")
    times = [each.judged_at for _, each in inputs]
    judged_at = None if None in times else min(filter(None, times))
    doubtful = sorted(name for name, each in inputs if each.doubt)
    return Evidence(judged_at, f"there is no all-clear for what it reads: {some_of(doubtful)}" if doubtful else None)


def one_for_each_cause(found: Sequence[Problem], tables: Mapping[str, str]) -> tuple[Problem, ...]:
    """An echo gives way to its cause, where that is listed. `tables` has the urn that stands for each sibling."""
    on_table: dict[str, list[Problem]] = defaultdict(list)
    for problem in found:
        on_table[tables[problem.urn]].append(problem)

    def cause_of(problem: Problem) -> Problem:
        """Its root may be a symptom too, as when a model was skipped after another that a lost column broke."""
        way = [problem]
        while others := [
            each for each in on_table.get(tables.get(way[-1].echo_of or "", ""), ()) if each is not way[-1]
        ]:
            nearer = min(others, key=lambda each: (bool(each.echo_of), each.detector != way[-1].detector))
            if nearer in way:
                return problem
            way.append(nearer)
        return way[-1]

    symptoms: dict[Problem, list[Problem]] = defaultdict(list)
    for problem in found:
        cause = cause_of(problem)
        symptoms[cause] += [problem] * (cause is not problem)
    # With its cause on the same table gone, a symptom is that table's own problem.
    told = (
        _with_symptoms(
            replace(each, echo_of=None) if tables.get(each.echo_of or "") == tables[each.urn] else each, theirs
        )
        for each, theirs in symptoms.items()
    )
    return tuple(sorted(told, key=lambda each: (each.hops, not each.is_own, -each.severity.rank, each.title)))


def _with_symptoms(cause: Problem, symptoms: Sequence[Problem]) -> Problem:
    severities = [cause.severity, *(each.severity for each in symptoms if not each.snoozed_until)]
    titles = tuple(each.title for each in symptoms[:_SYMPTOMS_SHOWN])
    return replace(cause, severity=max(severities, key=lambda each: each.rank), symptoms=titles)


def verdict(problems: Sequence[Problem], doubt: str | None) -> Verdict:
    """A problem stands until a measurement or a person ends it, however old it is. An all-clear expires."""
    if not problems:
        text = doubt or "measured lately, with no problem on it or upstream"
        return Verdict(Status.UNKNOWN if doubt else Status.OK, f"{capitalized(text).rstrip('.')}.")
    first, more = problems[0], f", and {counted(len(problems) - 1, 'more problem')}" * (len(problems) > 1)
    if first.is_own:
        return Verdict(Status.BROKEN, f"{first.title}{more}.")
    where = f"{counted(first.hops, 'hop')} upstream" if first.hops else "As an echo"
    return Verdict(Status.AT_RISK, f"{where}, {first.title.rstrip('.')}{more}.")
