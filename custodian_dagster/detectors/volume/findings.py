"""From each table's verdict to the report's rows, and to what the catalogue should say."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Literal

import msgspec

from custodian_dagster.detectors.freshness.model.verdicts import NOTHING_YET, PASSING_TROUBLE, Reason
from custodian_dagster.detectors.volume.model.baselines import RECORD, Baseline, Episode, Review
from custodian_dagster.detectors.volume.model.monitors import Monitor
from custodian_dagster.detectors.volume.model.verdicts import UNBOUNDED, Anomaly, Band, Fault, VolumeRow, VolumeState
from custodian_dagster.detectors.volume.rules.roots import find_roots
from custodian_dagster.model.closings import Closing, Ending
from custodian_dagster.model.damage import Damage, Harm
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Assertion, Finding, Judgement, Record, Severity
from custodian_dagster.model.reach import Reach
from custodian_dagster.model.text import counted, some_of
from custodian_dagster.model.times import day_end, day_start
from custodian_dagster.model.urns import entity_type

NAME = "volume"
_RESULTS: dict[VolumeState, Literal["SUCCESS", "FAILURE", "ERROR", "INIT"]] = {
    VolumeState.NORMAL: "SUCCESS",
    VolumeState.ANOMALOUS: "FAILURE",
    VolumeState.LEARNING: "INIT",
    VolumeState.UNMEASURED: "ERROR",
}
_ADVICE = {
    Anomaly.TOO_FEW: "Look for a load that stopped early, or a new filter or join that drops rows, and load them again",
    Anomaly.TOO_MANY: "Look for a load that ran twice, or a join that multiplies rows",
    Anomaly.DUPLICATE_KEYS: "Look for a load that ran twice, or a join that multiplies rows, and remove the copies",
    Anomaly.SEGMENT_MISSING: "Check the source or the extract of that segment, and load it again",
}
_REMEDIES = {
    Reason.TIMED_OUT: "Give its rule under `volume:` a `partition_column`, or the warehouse a longer `timeout`.",
    Reason.OVER_BUDGET: "Give its rule under `volume:` a `partition_column`, or raise the warehouse's `max_bytes`.",
    Reason.ROWS_HIDDEN: "Let Custodian's account see every row.",
    Reason.NO_WAREHOUSE: "Add its database under `warehouses:`.",
}
_CRITICAL_LOSS = 0.75


@dataclass(frozen=True, slots=True)
class Case:
    """All that is known of one table."""

    monitor: Monitor
    review: Review
    caveats: tuple[str, ...] = ()
    unread_warehouse: str = ""


def describe(fault: Fault, monitor: Monitor) -> str:
    """What is wrong, in figures."""
    when = f" on {fault.day}" if monitor.query.time_column else " in all"
    days = some_of([part.name for part in fault.earlier_days])
    if fault.anomaly is Anomaly.DUPLICATE_KEYS:
        key = ", ".join(monitor.query.key)
        if days:
            return f"{counted(fault.repeats, 'row')} of {days} now repeat the key {key}"
        return f"{fault.repeats:,} of {counted(fault.rows, 'row')}{when} repeat the key {key}"
    if days:
        now, before = (sum(getattr(part, field) for part in fault.earlier_days) for field in ("rows", "expected"))
        return f"{counted(now, 'row')} left of {before:,} that were counted before, on {days}"
    if fault.segments:
        parts = [f"{part.name} has {counted(part.rows, 'row')}, {part.expected:,} expected" for part in fault.segments]
        return f"{some_of(parts, 10)},{when}"
    assert fault.band is not None
    return f"{counted(fault.rows, 'row')}{when}, {fault.band.expected:,.0f} expected"


def band_text(band: Band) -> str:
    if band.high >= UNBOUNDED:
        return f"at least {band.low:,.0f}"
    return f"{band.low:,.0f} to {band.high:,.0f}"


def _headline(fault: Fault) -> str:
    if fault.segments:
        return f"is missing the rows of {some_of([part.name for part in fault.segments], 3)}"
    if fault.anomaly is Anomaly.DUPLICATE_KEYS:
        return f"has duplicate keys: {counted(fault.repeats, 'repeated row')}"
    if fault.earlier_days:
        return f"has too few rows: {counted(len(fault.earlier_days), 'earlier day')} lost theirs"
    assert fault.band is not None
    side = "few" if fault.anomaly is Anomaly.TOO_FEW else "many"
    return f"has too {side} rows: {fault.rows:,}, where {fault.band.expected:,.0f} were expected"


def baseline_record(urn: str, name: str, baseline: Baseline | None) -> Record:
    return Record(RECORD, urn, msgspec.to_builtins(baseline), f"Custodian record: expected rows of {name}")


def volume_assertion(monitor: Monitor, row: VolumeRow | None = None) -> Assertion:
    """With no row, it has no result."""
    query = monitor.query
    promises = ["Each day has its usual number of rows" if query.time_column else "The number of rows is as usual"]
    promises += ["no key is repeated"] * bool(query.key) + ["no segment is missing"] * bool(query.by)
    terms = {
        "Time column": query.time_column and f"{query.time_column} ({query.timezone})",
        "Key": ", ".join(query.key),
        "Segments": ", ".join(query.by),
    }
    shown = ("state", "reason", "day", "rows", "expected", "low", "high", "detail")
    return Assertion(
        key=monitor.table,
        entity=monitor.table,
        kind="Volume",
        description=", and ".join(promises),
        result=_result(monitor, row) if row else None,
        details={name: str(value) for name in shown if row and (value := getattr(row, name)) not in (None, "")},
        logic="; ".join(f"{name}: {text}" for name, text in terms.items() if text) or None,
    )


def _result(monitor: Monitor, row: VolumeRow) -> Literal["SUCCESS", "FAILURE", "ERROR", "INIT"]:
    """A stale table is freshness's failure, and a count that nobody asked for is nobody's to mend."""
    needs_no_one = not monitor.has_rule or row.reason in ("stale", "no_rows", *NOTHING_YET)
    return "INIT" if row.state is VolumeState.UNMEASURED and needs_no_one else _RESULTS[row.state]


class Ruling:
    """`cases` has every table that was looked at, by the urn that stands for it; `scope` has those to be judged."""

    def __init__(
        self, estate: Estate, cases: Mapping[str, Case], scope: frozenset[str], known_roots: Mapping[str, str]
    ) -> None:
        self._estate, self._cases = estate, cases
        # A table that cannot be counted today is still the root of what it began.
        self._episodes = {
            urn: episode
            for urn, case in cases.items()
            if (episode := case.review.baseline.episode if case.review.state is not VolumeState.NORMAL else None)
        }
        self._episodes |= {
            urn: Episode(fault, fault.day)
            for urn, case in cases.items()
            if (fault := case.review.fault) and (urn not in self._episodes or self._episodes[urn].since > fault.day)
        }
        wrong_days = {urn: case.review.wrong_days for urn, case in cases.items()}
        self.roots = find_roots(self._episodes, wrong_days, estate.lineage)
        # Where the census has a gap, an echo stays one until its root is counted and found sound.
        for urn in () if estate.coverage.complete else self._episodes:
            root = known_roots.get(urn) or cases[urn].review.baseline.root
            if root and (root in self._episodes or root not in cases):
                self.roots[urn] = root
        self._echoes = defaultdict(set)
        for urn, root in self.roots.items():
            self._echoes[root].add(urn)
        self._reach = Reach(estate, len(self._episodes) - len(self.roots))
        self._rows = {urn: self._row(urn) for urn in cases if not scope.isdisjoint(estate.lineage.siblings(urn))}

    def rows(self, unmatched: Sequence[str], day: date) -> tuple[VolumeRow, ...]:
        """The worst first, and each root before its echoes."""
        detail = "nothing in the catalogue fits this rule"
        lost = (VolumeRow(None, name, VolumeState.UNMEASURED, day, "not_in_catalogue", detail) for name in unmatched)
        order = list(VolumeState)
        return tuple(
            sorted(
                (*self._rows.values(), *lost),
                key=lambda row: (order.index(row.state), row.root or row.urn or "", bool(row.root)),
            )
        )

    def _row(self, urn: str) -> VolumeRow:
        case = self._cases[urn]
        review, fault = case.review, case.review.fault
        band = review.band
        return VolumeRow(
            urn,
            self._estate.name(urn),
            review.state,
            review.day,
            review.reason,
            "; ".join(filter(None, (describe(fault, case.monitor) if fault else "", review.detail))),
            review.rows,
            expected=round(band.expected) if band else None,
            low=round(band.low) if band else None,
            high=round(band.high) if band and band.high < UNBOUNDED else None,
            segment=", ".join(part.name for part in fault.segments) or None if fault else None,
            duplicates=fault.repeats or None if fault else None,
            root=self.roots.get(urn) if fault else None,
            since=self._episodes[urn].since if urn in self._episodes else None,
            time_column=case.monitor.query.time_column,
            caveats=case.caveats,
            history=review.history,
        )

    def judgement(
        self,
        as_of: datetime,
        recorded: Mapping[str, Baseline],
        unwatched: Collection[str],
        unmatched: Sequence[str],
        outages_told: Collection[str],
    ) -> Judgement:
        """`unwatched` are the tables that were counted before, and no longer are."""
        closing = dict.fromkeys(unwatched, Closing(Ending.RULE_REMOVED, "its rows are no longer counted."))
        judged, undecided, findings, assertions = set(unwatched), set(), [], []
        records = [baseline_record(urn, self._estate.name(urn), None) for urn in unwatched if urn in recorded]
        for urn, row in self._rows.items():
            case = self._cases[urn]
            baseline = replace(case.review.baseline, root=self.roots.get(urn))
            if row.reason in PASSING_TROUBLE:
                continue
            judged.add(urn)
            assertions.append(volume_assertion(case.monitor, row))
            if baseline != recorded.get(urn, Baseline()):
                records.append(baseline_record(urn, row.target, baseline))
            if row.root:
                reason = f"it is now an echo of {self._estate.name(row.root)}, whose incident covers it."
                closing[urn] = Closing(Ending.JOINED, reason)
            elif row.state is VolumeState.ANOMALOUS:
                findings.append(self._finding(urn))
            elif baseline.closing_reason:
                closing[urn] = Closing(baseline.ending, baseline.closing_reason)
            else:
                undecided.add(urn)
        findings += [*self._blind_spots(unmatched), *self._outages(outages_told)]
        return Judgement(
            NAME,
            as_of,
            frozenset(judged),
            tuple(findings),
            undecided=frozenset(undecided),
            closings=closing,
            assertions=tuple(assertions),
            records=tuple(records),
        )

    def _finding(self, urn: str) -> Finding:
        """It quotes the first day, so it reads the same while the anomaly lasts."""
        estate, monitor, episode = self._estate, self._cases[urn].monitor, self._episodes[urn]
        fault, name = episode.fault, estate.name(urn)
        echoes, (nearest, caveats) = self._echoes[urn], self._reach.downstream([urn])
        downstream = list(dict.fromkeys([*nearest, *sorted(echoes)]))
        dashboards = [each for each in downstream if entity_type(each) in ("dashboard", "chart")]
        models = [each for each in downstream if entity_type(each) == "mlModel"]
        is_about_count = not (fault.segments or fault.earlier_days or fault.repeats)
        facts = {
            "Measured": describe(fault, monitor),
            "Ordinary": f"{band_text(fault.band)} rows" if fault.band and is_about_count else "",
            "Counted by": monitor.query.time_column and f"{monitor.query.time_column}, in {monitor.query.timezone}",
            "Echoes": some_of(sorted(map(estate.name, echoes)), 10),
            "Dashboards and charts": some_of([estate.name(each) for each in dashboards], 10),
            "Models": some_of([estate.name(each) for each in models], 10),
            **dict(caveats),
        }
        is_critical = fault.anomaly is Anomaly.TOO_FEW and fault.share_lost >= _CRITICAL_LOSS
        shown = {*echoes, *dashboards, *models}
        return Finding(
            NAME,
            cause=urn,
            severity=Severity.CRITICAL if is_critical else Severity.WARNING,
            title=f"{name} {_headline(fault)}",
            urn=urn,
            facts=tuple((label, text) for label, text in facts.items() if text),
            next_step=f"{_ADVICE[fault.anomaly]}. If it is intended, run "
            f"`custodian accept {estate.argument(urn)} --volume`.",
            affected=tuple(each for each in downstream if each in shown),
            owners=estate.owners(urn),
            incident_type="VOLUME",
            impacted=tuple(models),
            evidence=f"{fault.anomaly} {episode.since}",
            gist=facts["Measured"] or "",
            damage=Damage(
                (Harm.FEWER_ROWS if fault.anomaly.is_shortfall else Harm.MORE_ROWS,),
                since=day_start(episode.since, monitor.query.timezone),
                by=day_end(episode.since, monitor.query.timezone),
                until=day_end(episode.last, monitor.query.timezone),
                is_traced=True,
            ),
        )

    def _blind_spots(self, unmatched: Sequence[str]) -> list[Finding]:
        """Only where a rule asks for the count. They raise no incident, since the data may be fine."""
        spots: list[tuple[str | None, str, str, str]] = [
            (urn, row.target, row.reason or "", row.detail)
            for urn, row in self._rows.items()
            if row.state is VolumeState.UNMEASURED and row.reason != "stale"
            if (case := self._cases[urn]).monitor.has_rule and not case.unread_warehouse
        ]
        spots += [(None, name, "not_in_catalogue", "nothing in the catalogue fits this rule") for name in unmatched]
        remedies: Mapping[str, str] = {reason.value: text for reason, text in _REMEDIES.items()}
        return [
            Finding(
                NAME,
                cause=f"unmeasured {urn or name}",
                severity=Severity.INFO,
                title=f"The rows of {name} cannot be counted",
                urn=urn,
                facts=(("Why", why),),
                next_step=remedies.get(reason, "Check its rule under `volume:`."),
                owners=self._estate.owners(urn) if urn else (),
                evidence=reason,
                damage=Damage((Harm.UNREADABLE,)),
            )
            for urn, name, reason, why in spots
        ]

    def _outages(self, told: Collection[str]) -> list[Finding]:
        """One for each warehouse that could not be read, unless another detector has just said the same."""
        struck: dict[str, list[VolumeRow]] = defaultdict(list)
        for urn, row in self._rows.items():
            if (warehouse := self._cases[urn].unread_warehouse) and row.detail.rstrip(".") not in told:
                struck[warehouse].append(row)
        return [
            Finding(
                NAME,
                cause=f"warehouse {warehouse}",
                severity=Severity.WARNING,
                title=f"The rows of {counted(len(rows), 'table')} in {warehouse} could not be counted",
                facts=(("Why", rows[0].detail),),
                next_step="Run `custodian health` once the warehouse is back.",
                evidence=rows[0].reason or "",
                obstacle=rows[0].detail.rstrip("."),
            )
            for warehouse, rows in struck.items()
        ]
