"""Chooses each column's reference, and carries its baseline from one day to the next."""

from dataclasses import replace
from datetime import date, timedelta
from itertools import count, islice

from custodian_dagster.detectors.drift.model.baselines import ColumnBaseline, Pin, days_between, days_of, spans
from custodian_dagster.detectors.drift.model.verdicts import Check, ColumnVerdict, DriftState, Outcome, ReferenceChoice
from custodian_dagster.detectors.drift.settings import DriftRule

_DAY = timedelta(days=1)


def choose_reference(rule: DriftRule, baseline: ColumnBaseline, day: date) -> ReferenceChoice:
    """What happened after `day` does not count, so that a past day is measured as it was then."""
    accepted = baseline.accepted_from if baseline.accepted_from and baseline.accepted_from <= day else None
    given = rule.reference
    faulty = set(days_of(baseline.faulty))
    sound = (earlier for back in count(1) if (earlier := day - back * _DAY) not in faulty)
    rolling = sorted(islice(sound, rule.reference_days)) if rule.time_column else []

    if accepted and given:
        # The first days of the new distribution take the place of the fixed reference, and then stay as fixed.
        first_days = days_between(accepted, min(day - _DAY, accepted + (rule.reference_days - 1) * _DAY))
        choice = ReferenceChoice(tuple(each for each in first_days if each not in faulty))
    elif given and given.has_own_data:
        choice = ReferenceChoice(tuple(rolling), separate=True, fixed=True)
    elif given and given.start and given.end:
        return ReferenceChoice(days_between(given.start, min(given.end, day - _DAY)), fixed=given.end < day)
    else:
        choice = ReferenceChoice(tuple(each for each in rolling if not accepted or each >= accepted))
    pin = baseline.pin
    return replace(choice, days=days_of(pin.reference)) if pin and pin.since <= day else choice


def has_recovered(pin: Pin, verdict: ColumnVerdict) -> bool:
    has_passed = verdict.reason in ("too_volatile", "free_text", "too_many_digits", "unsupported_type")
    if has_passed and set(pin.checks) <= {Check.PSI, Check.KS}:
        # The rule is no longer `classic`, so these checks will not run again.
        return True
    if verdict.state is DriftState.UNMEASURED:
        return set(pin.checks) <= {each.check for each in verdict.checks if each.outcome is not Outcome.CHANGED_EARLIER}
    return verdict.state is DriftState.STABLE


def advance(
    baseline: ColumnBaseline,
    verdict: ColumnVerdict,
    choice: ReferenceChoice,
    day: date,
    keep_days: int,
    reference_name: str = "",
) -> ColumnBaseline:
    """The baseline after this day's verdict."""
    pin, faulty = baseline.pin, days_of(baseline.faulty)
    if pin and pin.since > day:
        return baseline
    if verdict.state is DriftState.DRIFTED and not pin:
        checks = tuple(result.check for result in verdict.alarms)
        moved = verdict.detail if Check.PSI in checks else f"{verdict.detail} (PSI {verdict.psi:.2f})"
        pin = Pin(day, spans(choice.days), reference_name, checks, moved)
    elif pin and verdict.state is not DriftState.DRIFTED and has_recovered(pin, verdict):
        faulty += days_between(pin.since, day - _DAY)
        pin = None
    recent = tuple(span for span in spans(faulty) if (day - span[1]).days <= keep_days)
    return replace(baseline, pin=pin, faulty=recent)


def accepted(since: date, by: str) -> ColumnBaseline:
    """No pin and no memory of faults: the column's history begins anew."""
    return ColumnBaseline(accepted_from=since, accepted_by=by)
