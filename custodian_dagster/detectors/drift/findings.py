"""From a table's drift verdicts to its one finding and its assertions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from shlex import quote
from typing import Literal

from custodian_dagster.detection.features import ColumnLineage, impact_facts, model_suffix
from custodian_dagster.detectors.drift.model.baselines import Pin, Span
from custodian_dagster.detectors.drift.model.verdicts import Cause, Check, DriftRow, DriftState
from custodian_dagster.detectors.drift.rules.monitors import Monitor
from custodian_dagster.detectors.freshness.model.verdicts import NOTHING_YET, OUTAGES, PASSING_TROUBLE, Reason
from custodian_dagster.model.closings import Closing, Ending
from custodian_dagster.model.damage import Damage, Harm
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Assertion, Finding, Severity
from custodian_dagster.model.text import counted, some_of
from custodian_dagster.model.times import day_end, day_start

NAME = "drift"
_TOO_LITTLE = (*NOTHING_YET, "no_rows", "too_few_rows", "too_few_reference_rows")
_COLUMNS_SHOWN = 15
_ADVICE = {
    Check.MISSING: "Look for a join that stopped matching, or a source field that stopped being filled",
    Check.CONSTANT: "Look for a default value that stands in for a failed lookup",
    Check.SIGN: "Look for a swapped subtraction or an inverted scale in the code that computes it",
    Check.SCALE: "Look for a change of unit, such as cents for dollars",
    Check.NEW_VALUES: "Look for a new or respelled category, which an ML model will not know",
}
_GENERAL_ADVICE = "Look for a release, a new source or a changed filter upstream"
# These are faults of a pipeline far more often than changes in the world.
_BREAKAGES = {Check.MISSING, Check.CONSTANT, Check.SIGN, Check.SCALE}


def describe_days(periods: Sequence[Span]) -> str:
    if not periods:
        return "no earlier days"
    return f"{periods[0][0]} to {periods[-1][1]}" + (" without the days of incidents" if len(periods) > 1 else "")


def drift_finding(
    estate: Estate, columns: ColumnLineage, monitor: Monitor, pins: Sequence[tuple[str, Pin]], cause: Cause | None
) -> Finding:
    """It quotes each column's first day, so it reads the same while the drift lasts, and holds no value of the data."""
    pins = sorted(pins, key=lambda each: (list(Check).index(each[1].checks[0]), each[0]))
    names, table = list(dict.fromkeys(column for column, _ in pins)), monitor.table
    impact = columns.impact({table: names} if table else {})
    facts = [(f"Column {column}", f"on {pin.since}, {pin.moved}") for column, pin in pins[:_COLUMNS_SHOWN]]
    if len(pins) > _COLUMNS_SHOWN:
        facts.append(("More columns", some_of([column for column, _ in pins[_COLUMNS_SHOWN:]], 30)))
    facts.append(("Reference", "; ".join(dict.fromkeys(pin.reference_name for _, pin in pins))))
    if cause:
        facts.append(("Likely cause", f"{cause.title} ({cause.incident})"))
    checks = {check for _, pin in pins for check in pin.checks}
    advice = next((_ADVICE[check] for check in Check if check in checks and check in _ADVICE), _GENERAL_ADVICE)
    first = f"Mend {estate.name(cause.urn)} first. " if cause else ""
    what = f"{names[0]} drifted" if len(names) == 1 else f"{len(names):,} columns drifted: {some_of(names, 3)}"
    return Finding(
        NAME,
        cause=monitor.owner,
        severity=Severity.CRITICAL if impact.models and checks & _BREAKAGES else Severity.WARNING,
        title=f"{monitor.name}: {what}{model_suffix(estate, impact)}",
        short_title=f"{monitor.name}: {what}",
        urn=table,
        facts=(*facts, *impact_facts(estate, impact)),
        next_step=f"{first}{advice}. If the change is intended, run "
        f"`custodian accept {estate.argument(table) if table else quote(monitor.name)} --drift`.",
        affected=tuple(dict.fromkeys([*impact.features, *impact.models, *impact.affected])),
        owners=estate.owners(table, *impact.models) if table else (),
        incident_type="FIELD" if table else None,
        impacted=impact.models,
        evidence="; ".join(f"{column} {pin.since}" for column, pin in pins),
        damage=Damage(
            (Harm.WRONG_RESULTS if checks & _BREAKAGES else Harm.SHIFTED,),
            since=day_start(max(pin.since for _, pin in pins), "UTC"),
            by=day_end(min(pin.since for _, pin in pins), "UTC"),
            columns=tuple(names),
        ),
    )


def _is_blind(rows: Sequence[DriftRow]) -> bool:
    return all(row.state is DriftState.UNMEASURED and not (row.checks or row.cause) for row in rows)


def blind_spot(estate: Estate, monitor: Monitor, rows: Sequence[DriftRow]) -> Finding | None:
    """For a monitor that measured nothing, for no known cause. It raises no incident, since the data may be fine."""
    if not _is_blind(rows):
        return None
    return Finding(
        NAME,
        cause=f"unmeasured {monitor.owner} {monitor.label}",
        severity=Severity.INFO,
        title=f"{monitor.name} cannot be checked for drift",
        urn=monitor.table,
        facts=(("Why", rows[0].detail),),
        owners=estate.owners(monitor.table) if monitor.table else (),
        evidence=rows[0].reason,
        damage=Damage((Harm.UNREADABLE,)),
    )


def outages(rows: Iterable[DriftRow], of_freshness: Iterable[Finding]) -> list[Finding]:
    """One for each warehouse or shard that could not be read, unless freshness has just reported the same."""
    reported = {finding.obstacle for finding in of_freshness}
    struck = defaultdict(set)
    for row in rows:
        if row.reason in OUTAGES and row.detail.rstrip(".") not in reported:
            struck[row.reason, row.detail].add(row.target)
    findings = []
    for (reason, why), names in struck.items():
        is_down = reason == Reason.WAREHOUSE_DOWN
        what = "A warehouse cannot be reached" if is_down else "Custodian failed while counting"
        title = f"{what}, so drift in {counted(len(names), 'table')} is unknown"
        cause = f"{'warehouse' if is_down else 'shard'} of {min(names)}"
        findings.append(Finding(NAME, cause, Severity.WARNING, title, facts=(("Why", why),), evidence=reason))
    return findings


def ended_outages(rows: Sequence[DriftRow]) -> dict[str, Closing]:
    """By the cause that `outages` would give."""
    counted_again = {row.target for row in rows if row.checks} - {row.target for row in rows if row.reason in OUTAGES}
    closing = Closing(Ending.RECOVERED, "its data was counted again.")
    return {f"{what} of {name}": closing for name in sorted(counted_again) for what in ("warehouse", "shard")}


def drift_assertion(monitor: Monitor, table: str, rows: Sequence[DriftRow]) -> Assertion:
    """With no rows, it has no result."""
    source = "" if monitor.label == "table" else f" from its {monitor.label}"
    description = f"The columns{source} keep the distribution of their reference ({monitor.rule.rule} rule)"
    assertion = Assertion(monitor.label, table, "Drift", description, None)
    if not rows:
        return assertion
    states = {row.state for row in rows}
    result: Literal["SUCCESS", "FAILURE", "ERROR", "INIT"] | None = "INIT"
    if DriftState.DRIFTED in states:
        result = "FAILURE"
    elif DriftState.STABLE in states and not any(row.since for row in rows):
        result = "SUCCESS"
    elif rows[0].reason in PASSING_TROUBLE:
        result = None
    elif _is_blind(rows) and any(row.reason not in _TOO_LITTLE for row in rows):
        result = "ERROR"
    notable = sorted((row for row in rows if row.state is not DriftState.STABLE), key=lambda row: row.state)
    details = {
        f"column {row.column or '*'}": "; ".join(filter(None, (f"{row.state}: {row.detail}", row.values)))
        for row in notable[:_COLUMNS_SHOWN]
    }
    stable = counted(sum(row.state is DriftState.STABLE for row in rows), "column")
    return replace(assertion, result=result, details={"day": str(rows[0].day), "stable": stable, **details})
