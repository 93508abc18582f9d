"""From each table's verdict to the report's rows, and to what the catalogue should say."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from custodian_dagster.detectors.freshness.model.labels import FRESHNESS_EVIDENCE, STALE, STALE_UPSTREAM, UNMEASURED
from custodian_dagster.detectors.freshness.model.verdicts import (
    NOTHING_YET,
    PASSING_TROUBLE,
    CatalogueClock,
    Declaration,
    FreshnessRow,
    Reason,
    State,
    Verdict,
)
from custodian_dagster.detectors.freshness.rules.attribution import Attribution, Basis, attribute, with_known_roots
from custodian_dagster.detectors.freshness.rules.staleness import unmeasured
from custodian_dagster.model.closings import Closing, Ending
from custodian_dagster.model.damage import Damage, Harm
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Assertion, Finding, Judgement, Mark, Severity
from custodian_dagster.model.reach import Reach
from custodian_dagster.model.run_reports import LastBuild
from custodian_dagster.model.text import counted, moment
from custodian_dagster.model.urns import entity_type

NAME = "freshness"
_NAMES_SHOWN = 10
# A date counts as its day's end, and a time with no zone may be hours ahead.
_DAY_OF_THE_BUILD = timedelta(hours=23)
_RESULTS: dict[State, Literal["SUCCESS", "FAILURE"]] = {State.FRESH: "SUCCESS", State.STALE: "FAILURE"}
_HEADLINES = {Reason.EMPTIED: "was emptied", Reason.MISSED_DEADLINE: "missed its deadline"}
# The cause and the title.
_OUTAGES = {
    Reason.WAREHOUSE_DOWN: ("warehouse {}", "{} cannot be reached"),
    Reason.SHARD_FAILED: ("shard of {}", "Custodian failed while measuring tables of {}"),
}
_UPSTREAM = {
    Basis.ECHO: "it waits for {parents}",
    Basis.NO_LINEAGE: "the catalogue has no lineage into it, so the cause may lie further upstream",
    Basis.UNMEASURED_PARENTS: "nothing upstream of it is measured, so the cause may lie there",
    Basis.FRESH_PARENTS: "what is measured upstream of it is fresh: {parents}",
    Basis.STOPPED_FIRST: "{parents} upstream is stale too, but that does not explain it",
    Basis.CYCLE: "it is the oldest of some stale tables that feed each other",
}


@dataclass(frozen=True, slots=True)
class Case:
    """All that is known of one table."""

    declaration: Declaration | None
    verdict: Verdict
    measured_in: str | None = None
    caveats: tuple[str, ...] = ()
    future_rows: int = 0
    unread_warehouse: str = ""
    last_stale: Verdict | None = None
    """Its last verdict, if that was STALE. It stands in while the table cannot be reached."""
    read_warehouse: str = ""
    follows: str | None = None
    """For a partition or an older date shard, the table whose verdict it shows. Nothing is written on it."""

    @property
    def is_declared(self) -> bool:
        return self.verdict.reason is not Reason.NO_PROMISE


def clock_name(declaration: Declaration | None) -> str | None:
    if declaration is None or declaration.clock is None:
        return None
    if isinstance(declaration.clock, CatalogueClock):
        return f"catalogue {declaration.clock} (the weaker clock)"
    return str(declaration.clock)


class Ruling:
    """`cases` has every table that was looked at, by the urn that stands for it; `scope` has those to be judged."""

    def __init__(
        self,
        estate: Estate,
        cases: Mapping[str, Case],
        scope: frozenset[str],
        unmatched: Sequence[tuple[str, Declaration]] = (),
        known_roots: Mapping[str, str] | None = None,
        idle: Mapping[str, LastBuild] | None = None,
    ) -> None:
        self._idle = idle or {}
        self._estate = estate
        self._cases = cases
        self._tables = [urn for urn in cases if not scope.isdisjoint(estate.lineage.siblings(urn))]
        self._scope = scope
        self._unmatched = list(dict(unmatched).items())
        verdicts = {urn: case.verdict for urn, case in cases.items()}
        self._attributions = with_known_roots(self._attribute(), known_roots or {}, verdicts)
        self._echoes: dict[str, list[str]] = defaultdict(list)
        for urn, attribution in self._attributions.items():
            if attribution.root:
                self._echoes[attribution.root].append(urn)
        self._reach = Reach(estate, sum(not each.root for each in self._attributions.values()))

    @property
    def roots(self) -> dict[str, str]:
        return {urn: each.root for urn, each in self._attributions.items() if each.root}

    def _attribute(self) -> dict[str, Attribution]:
        verdicts, promises = {}, {}
        for urn, case in self._cases.items():
            if case.declaration and case.declaration.promise and not self._is_retired(urn):
                promises[urn] = case.declaration.promise
                # Without a stand-in, an outage would turn every echo in another warehouse into a root.
                unreachable = case.verdict.reason in PASSING_TROUBLE
                verdicts[urn] = case.last_stale if unreachable and case.last_stale else case.verdict
        lineage = self._estate.lineage
        return attribute(verdicts, promises, lambda urn: map(lineage.primary, lineage.producers(urn)))

    def _is_retired(self, urn: str) -> bool:
        return any(member.deprecation for member in self._estate.table(urn))

    def _attribution(self, urn: str) -> Attribution | None:
        return self._attributions.get(urn) if self._cases[urn].verdict.state is State.STALE else None

    def rows(self) -> tuple[FreshnessRow, ...]:
        rows = []
        for table in self._tables:
            judged = self._cases[table].follows or table
            row = self._row(judged, self._cases[judged])
            if attribution := self._attribution(judged):
                row = replace(row, root=attribution.root, attribution=self._upstream(attribution))
            if judged != table:
                row = self._following(row, table, judged)
            members = self._estate.table(table)
            rows += [
                replace(row, urn=member.urn, target=member.name) for member in members if member.urn in self._scope
            ]
        for target, declaration in self._unmatched:
            rows.append(replace(self._row(None, Case(declaration, self._not_in_catalogue())), target=target))
        return tuple(rows)

    def _following(self, row: FreshnessRow, table: str, leader: str) -> FreshnessRow:
        evidence = f"judged with {self._estate.name(leader)}: {row.evidence}"
        root = (row.root or leader) if row.state is State.STALE else None
        return replace(row, table=table, reason=Reason.PARTITION, evidence=evidence, root=root, attribution=None)

    def _row(self, table: str | None, case: Case) -> FreshnessRow:
        verdict, declaration = case.verdict, case.declaration
        return FreshnessRow(
            urn=None,
            target="",
            state=verdict.state,
            reason=verdict.reason,
            evidence=verdict.evidence,
            next_step=verdict.next_step,
            promise=str(declaration.promise) if declaration and declaration.promise else None,
            declared_by=declaration.source if declaration else None,
            clock=clock_name(declaration) if case.is_declared else None,
            measured_in=case.measured_in,
            newest=verdict.newest,
            age_hours=None if verdict.age is None else round(verdict.age.total_seconds() / 3600, 4),
            severity=_severity(verdict).value if verdict.state is State.STALE else None,
            caveats=case.caveats,
            future_rows=case.future_rows,
            was_stale=bool(table and case.last_stale and not self._is_retired(table)),
            table=table,
        )

    def _not_in_catalogue(self) -> Verdict:
        part = "the catalogue" if self._estate.coverage.complete else "the part of the catalogue that could be read"
        return unmeasured(Reason.NOT_IN_CATALOGUE, f"not found: nothing in {part} fits it")

    def judgement(self, as_of: datetime, *, saw_all_declarations: bool, notices: Sequence[str] = ()) -> Judgement:
        """Unless every declaration was seen, a table that seems to have none is left as it is."""
        judged: list[str] = []
        undecided: list[str] = []
        closings = self._ended_outages()
        findings, marks, assertions = [], [], []
        for table in self._tables:
            case, members = self._cases[table], self._estate.lineage.siblings(table)
            attribution = self._attribution(table)
            root = attribution.root if attribution else None
            reason_of_family = self._cases[case.follows or table].verdict.reason
            if reason_of_family in PASSING_TROUBLE or not (case.is_declared or saw_all_declarations):
                continue
            if attribution and not root and self._may_have_lost_its_root(table):
                continue
            judged += members
            if closing := self._closing(table, root):
                closings.update(dict.fromkeys(members, closing))
            if not case.is_declared or self._is_retired(table):
                continue
            marks += [self._mark(member, case, root) for member in members]
            assertions.append(self._assertion(table, case))
            if case.verdict.state not in _RESULTS:
                undecided += members
            elif attribution and not root:
                findings.append(self._stale_finding(table, case, attribution))
        return Judgement(
            NAME,
            as_of,
            judged=frozenset(judged),
            findings=(*findings, *self._blind_spots(), *self._outages()),
            marks=tuple(marks),
            undecided=frozenset(undecided),
            closings=closings,
            assertions=tuple(assertions),
            notices=tuple(notices),
        )

    def _may_have_lost_its_root(self, table: str) -> bool:
        """An echo whose root, or the way to it, fell into a gap of the census is no new cause."""
        was_echo = any(STALE_UPSTREAM in member.tags for member in self._estate.table(table))
        return was_echo and not self._estate.coverage.complete

    def _closing(self, table: str, root: str | None) -> Closing | None:
        case = self._cases[table]
        if case.follows:
            return Closing(Ending.JOINED, f"It is now judged with {self._estate.name(case.follows)}.")
        if not case.is_declared:
            return Closing(Ending.RULE_REMOVED, "Its freshness rule was removed.")
        if self._is_retired(table):
            return Closing(Ending.RETIRED, "The table is retired.")
        if root:
            return Closing(Ending.JOINED, f"It is now an echo of {self._estate.name(root)}, whose incident covers it.")
        if case.verdict.state is State.FRESH:
            return Closing(Ending.RECOVERED, f"Measured fresh again: {case.verdict.evidence}.")
        return None

    def _mark(self, urn: str, case: Case, root: str | None) -> Mark:
        state = case.verdict.state
        tags = {State.FRESH: (), State.STALE: (STALE_UPSTREAM if root else STALE,)}.get(state, (UNMEASURED,))
        # A fresh table's evidence is written when it turns fresh or its promise changes, and not with each load.
        when = " when it was first found fresh" if state is State.FRESH else ""
        terms = ". ".join(f"{name}: {text}" for name, text in _terms(case))
        lines = [f"{state}: {case.verdict.evidence}{when}", terms]
        if root:
            lines.append(f"Echo of: {self._estate.name(root)}")
        elif case.verdict.next_step:
            lines.append(f"Next: {case.verdict.next_step.rstrip('.')}")
        evidence = ". ".join(lines) + "."
        keep, ends = state is State.FRESH, (State.FRESH.value, f"{terms}.")
        return Mark(urn, tags, {FRESHNESS_EVIDENCE: evidence}, keep_values=keep, kept_between=ends)

    def _assertion(self, table: str, case: Case) -> Assertion:
        verdict, terms = case.verdict, dict(_terms(case))
        return Assertion(
            key=table,
            entity=table,
            kind="Freshness",
            description=f"Data is {terms.get('Promise', 'as fresh as promised')}",
            result=_RESULTS.get(verdict.state, "INIT" if verdict.reason in NOTHING_YET else "ERROR"),
            details={"state": verdict.state.value, "reason": verdict.reason.value, "measured": verdict.evidence},
            logic="; ".join(f"{name}: {text}" for name, text in terms.items()),
        )

    def _stale_finding(self, table: str, case: Case, attribution: Attribution) -> Finding:
        estate, verdict = self._estate, case.verdict
        echoes = sorted(self._echoes[table], key=estate.name)
        nearest, caveats = self._reach.downstream([table])
        downstream = list(dict.fromkeys([*nearest, *echoes]))
        dashboards = [urn for urn in downstream if entity_type(urn) in ("dashboard", "chart")]
        models = [urn for urn in downstream if entity_type(urn) == "mlModel"]
        features = [urn for urn in downstream if entity_type(urn) == "mlFeature"]
        shown = {*echoes, *dashboards, *models}
        measured = "; ".join((verdict.evidence, *case.caveats))
        damage = _damage(case)
        build = self._build_that_left(table, damage)
        facts = (
            *_terms(case),
            ("Measured", measured),
            ("Last built", f"{moment(build.at)}, and no later dbt run of it is on record" if build else ""),
            ("Read from", case.measured_in or ""),
            ("Upstream", self._upstream(attribution)),
            ("Echoes", self._names(echoes)),
            ("Dashboards and charts", self._names(dashboards)),
            ("Features", self._names(features)),
            ("Models", self._names(models)),
            *caveats,
        )
        return Finding(
            NAME,
            cause=table,
            severity=_severity(verdict),
            title=f"{estate.name(table)} {_HEADLINES.get(verdict.reason, 'is stale')}",
            urn=table,
            facts=tuple((name, text) for name, text in facts if text),
            next_step=_after_last_build(build) if build else verdict.next_step,
            affected=tuple(urn for urn in downstream if urn in shown),
            owners=estate.owners(table),
            incident_type="FRESHNESS",
            impacted=tuple(models),
            gist=measured,
            evidence=f"{verdict.reason} {verdict.newest.isoformat() if verdict.newest else ''}".strip(),
            damage=replace(damage, last_run=build.run_id) if build else damage,
        )

    def _build_that_left(self, table: str, damage: Damage) -> LastBuild | None:
        """Its last build, if that left it fresh. A newer row shows a later build whose record was lost."""
        build = self._idle.get(table)
        if not (build and damage.since and damage.by) or any(each.is_view for each in self._estate.table(table)):
            return None
        return build if damage.since <= build.at + _DAY_OF_THE_BUILD and build.at < damage.by else None

    def _blind_spots(self) -> list[Finding]:
        """Promises that nobody is checking. They raise no incident, since the data may be fine."""
        spots: list[tuple[str | None, str, Case]] = [
            (table, self._estate.name(table), case)
            for table in self._tables
            if (case := self._cases[table]).is_declared
            and case.verdict.state not in _RESULTS
            and not (case.unread_warehouse or self._is_retired(table))
        ]
        spots += [(None, target, Case(found, self._not_in_catalogue())) for target, found in self._unmatched]
        return [
            Finding(
                NAME,
                cause=f"unmeasured {urn or name}",
                severity=Severity.INFO,
                title=f"{name} has a freshness promise that cannot be checked",
                urn=urn,
                facts=(*_terms(case), ("Why", case.verdict.evidence)),
                next_step=case.verdict.next_step,
                owners=self._estate.owners(urn) if urn else (),
                evidence=case.verdict.reason.value,
                damage=Damage((Harm.UNREADABLE,)),
                gist=case.verdict.evidence,
            )
            for urn, name, case in spots
        ]

    def _ended_outages(self) -> dict[str, Closing]:
        return {
            cause.format(warehouse): Closing(Ending.RECOVERED, f"Tables of {warehouse} were measured again.")
            for warehouse in sorted({case.read_warehouse for case in self._cases.values()} - {""})
            for cause, _ in _OUTAGES.values()
        }

    def _outages(self) -> list[Finding]:
        struck: dict[tuple[str, Reason], list[Verdict]] = defaultdict(list)
        for case in map(self._cases.__getitem__, self._tables):
            if case.unread_warehouse:
                struck[case.unread_warehouse, case.verdict.reason].append(case.verdict)
        return [
            Finding(
                NAME,
                cause=_OUTAGES[reason][0].format(warehouse),
                severity=Severity.WARNING,
                title=_OUTAGES[reason][1].format(warehouse),
                facts=(
                    ("Why", verdicts[0].evidence),
                    ("Not measured", f"{counted(len(verdicts), 'table')}, whose tags and incidents stay as they are"),
                ),
                next_step=verdicts[0].next_step,
                obstacle=verdicts[0].evidence,
                evidence=reason.value,
                gist=verdicts[0].evidence,
            )
            for (warehouse, reason), verdicts in struck.items()
        ]

    def _upstream(self, attribution: Attribution) -> str:
        return _UPSTREAM[attribution.basis].format(parents=self._names(attribution.parents))

    def _names(self, urns: Sequence[str]) -> str:
        shown = ", ".join(map(self._estate.name, urns[:_NAMES_SHOWN]))
        return shown if len(urns) <= _NAMES_SHOWN else f"{shown} and {len(urns) - _NAMES_SHOWN:,} more"


def _damage(case: Case) -> Damage:
    """It stopped between its newest row and the time when the next was due."""
    if case.verdict.reason is Reason.EMPTIED:
        return Damage((Harm.FEWER_ROWS,), is_traced=True)
    newest, promise = case.verdict.newest, case.declaration and case.declaration.promise
    due = promise.broken_at(newest) if promise and newest else None
    return Damage((Harm.LATE,), since=newest, by=due, is_traced=True)


def _after_last_build(build: LastBuild) -> str:
    if build.is_removed:
        return "Its model has left the dbt project. If that is intended, remove the table's freshness rule."
    return "Check that dbt still runs on its schedule, and builds it."


def _severity(verdict: Verdict) -> Severity:
    return Severity.CRITICAL if verdict.critical else Severity.WARNING


def _terms(case: Case) -> list[tuple[str, str]]:
    """The promise, its source and its clock, as far as they are known."""
    if case.declaration is None:
        return []
    terms = {
        "Promise": case.declaration.promise,
        "Declared by": case.declaration.source,
        "Clock": clock_name(case.declaration),
    }
    return [(name, str(value)) for name, value in terms.items() if value]
