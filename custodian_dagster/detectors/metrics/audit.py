"""One look at every metric: members, verdicts, accepted differences and proof."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict

from custodian_dagster.detection.keys import IngestedTests, foreign_keys
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.metrics.findings import Defined, Watched, judge_metrics
from custodian_dagster.detectors.metrics.measure.definitions import Definitions
from custodian_dagster.detectors.metrics.measure.gap import GapMeter
from custodian_dagster.detectors.metrics.measure.kept_proofs import KeptProofs
from custodian_dagster.detectors.metrics.model import Redefinition
from custodian_dagster.metrics.counterexamples.results import Search
from custodian_dagster.metrics.discovery.declared import Unresolved
from custodian_dagster.metrics.discovery.members import Member, Metric
from custodian_dagster.metrics.disputes import disputes
from custodian_dagster.metrics.engine import ColumnRef, Comparison, Fact, Unknown, Verdict
from custodian_dagster.metrics.proofs import Proof, Prover
from custodian_dagster.metrics.reconcile import reconcile
from custodian_dagster.metrics.rows import Acceptance, MetricRow, MetricsResult, Unread, by_metric
from custodian_dagster.metrics.sources.assets import Declaration
from custodian_dagster.metrics.sources.catalogue_facts import StoredFacts
from custodian_dagster.metrics.sources.library import load_library
from custodian_dagster.metrics.sources.recipes import Recipe
from custodian_dagster.model.estate import Estate

ACCEPTANCE = "metric_acceptance"
"""The kind of record that holds an accepted difference."""
_SEARCHES_FOR_A_DECLARED_METRIC = 25
# The cost of a search follows the SQL upstream, so a deep one counts as several.
_MODELS_IN_ONE_SEARCH = 20
_NOT_SEARCHED = Proof(Search(why_not="this metric has used up its searches for the run"))
_NONE_LEFT = Proof(Search(why_not="likelier disputes have used up `metric_options.counterexamples`"))
_SET_ASIDE = Proof(Search(why_not="none is looked for where undeclared columns are probably no conflict"))

_Accepted = Mapping[str, Mapping[str, Any]]


def acceptance_key(canonical: ColumnRef, rival: ColumnRef) -> str:
    """The same whichever of the two is canonical, since discovery may come to propose the other."""
    return " | ".join(sorted(str(ref).casefold() for ref in (canonical, rival)))


class _Stored(TypedDict):
    by: str
    why: str
    at: str
    fingerprints: list[str]


class Audit:
    def __init__(self, estate: Estate, run: Run) -> None:
        self._estate = estate
        self._run = run
        settings = run.settings
        self._options = settings.metric_options
        tests = IngestedTests(run.catalog)
        self.library = load_library(
            settings.dbt.manifest_path,
            estate,
            tests.keys,
            keys=settings.keys,
            dialect=self._options.dialect,
            stored=StoredFacts(tests.facts, partial(foreign_keys, run.catalog)),
        )
        self.found = reconcile(self.library, settings.metrics, with_discovery=self._options.discover)
        self.definitions = Definitions(self.library, estate, run)
        self.proofs = KeptProofs(self.library, run)

    def fingerprints(self, canonical: ColumnRef, rival: ColumnRef) -> list[str]:
        return sorted(self.library.project.column(ref.model, ref.column).fingerprint for ref in (canonical, rival))

    def result(self, just_accepted: _Accepted | None = None, *, with_proof: bool = True) -> MetricsResult:
        recorded = self._run.records.typed(ACCEPTANCE, _Stored) if self.found.metrics else {}
        accepted = {**recorded, **(just_accepted or {})}
        tables = [(metric, [self._row(metric, m, accepted) for m in metric.members]) for metric in self.found.metrics]
        # A discovered conflict that people have explained away no longer deserves its place.
        tables.sort(key=lambda table: table[0].declaration is None and _is_settled(table[1]))
        in_scope = self._run.in_scope(self._estate) if self._run.is_scoped else None
        wanted = [table for table in tables if in_scope is None or any(in_scope & set(row.urns) for row in table[1])]
        if with_proof:
            self._prove(wanted)

        missing = [_missing_row(item) for item in self.found.unresolved if item.is_canonical]
        watched = {metric.name for metric, _ in wanted}
        defined = [
            self._defined(metric, metric.declaration, rows, watch=metric.name in watched)
            for metric, rows in tables
            if metric.declaration
        ]
        by_period = [
            self._watched(each)
            for each in self.found.by_period
            if in_scope is None or in_scope & set(self.library.assets[each.host].urns)
        ]
        if in_scope is None and not missing and self._sees_all:
            names = [*(each.rows[0].metric for each in defined), *(each.name for each in self.found.by_period)]
            self.definitions.forget_all_but(names)
        former = self.definitions.former_hosts & self.library.assets.keys()
        shown = [row for _, rows in wanted for row in rows]
        unread_urns = {urn for name in self.library.unreadable for urn in self.library.assets[name].urns}
        notes = [
            f"A column that the metric {item.declaration.rule.name!r} includes was left out. {item.problem}"
            for item in self.found.unresolved
            if not item.is_canonical
        ]
        notes += [
            f"The key given for {name!r} was not used: no SQL reads a table of that name."
            for name in self.library.unused_keys
        ]
        judgement = judge_metrics(
            self._estate,
            defined,
            missing,
            as_of=self._run.as_of,
            scope=in_scope,
            unread=unread_urns,
            notices=[*self.found.notes, *notes, *self.definitions.notices],
            records=list(self.definitions.records.values()),
            watched=by_period,
            former_hosts={urn for name in former for urn in self.library.assets[name].urns},
        )
        unread = tuple(Unread(name, reason) for name, reason in self.library.unreadable.items())
        return MetricsResult((*missing, *shown), judgement, len(self.library.assets), unread)

    @property
    def _sees_all(self) -> bool:
        """An upstream view that was not read would pass for a change of definition."""
        return (self._estate.coverage.complete or not self._estate.rows) and not self._run.records.gap

    def change_of(self, metric: Metric | Recipe) -> Redefinition | None:
        if isinstance(metric, Recipe):
            is_sound = metric.host not in self.library.unreadable
        else:
            is_sound = bool(metric.declaration) and metric.members[0].comparison.verdict is Verdict.CONFORMING
        return self.definitions.check(metric) if is_sound and self._sees_all else None

    def _watched(self, recipe: Recipe) -> Watched:
        urns, change = self.library.assets[recipe.host].urns, self.change_of(recipe)
        row = MetricRow(
            metric=recipe.name,
            declared=True,
            asset=recipe.label,
            column=recipe.name,
            urn=next(iter(urns), None),
            canonical=True,
            verdict=Verdict.CONFORMING,
            model=recipe.label,
            urns=urns,
        )
        return Watched(row, change, self.definitions.endings.get(recipe.name.casefold()))

    def _defined(self, metric: Metric, declaration: Declaration, rows: list[MetricRow], *, watch: bool) -> Defined:
        change = self.change_of(metric) if watch else None
        ending = self.definitions.endings.get(metric.name.casefold())
        return Defined(declaration, rows, self.library.models[metric.canonical.model].sql or "", change, ending)

    def _row(self, metric: Metric, member: Member, accepted: _Accepted) -> MetricRow:
        asset, comparison = self.library.assets[member.ref.model], member.comparison
        readable = asset.name not in self.library.unreadable
        origin, acceptance = member.copy_of or member.ref, None
        if comparison.verdict is Verdict.DIVERGENT and (
            record := accepted.get(acceptance_key(metric.canonical, origin))
        ):
            lapsed = record["fingerprints"] != self.fingerprints(metric.canonical, origin)
            acceptance = Acceptance(record["by"], record["at"], record["why"], lapsed)
        return MetricRow(
            metric=metric.name,
            declared=metric.declaration is not None,
            asset=asset.label,
            column=member.ref.column,
            urn=asset.urns[0] if asset.urns else None,
            canonical=member.ref == metric.canonical,
            verdict=comparison.verdict,
            patterns=comparison.patterns,
            model=asset.name,
            urns=asset.urns,
            found_by=member.link.value,
            copy_of=str(origin) if member.copy_of else None,
            expression=self.library.project.column(asset.name, member.ref.column).expression if readable else None,
            differences=comparison.differences,
            unknowns=comparison.unknowns,
            acceptance=acceptance,
            facts=self._facts(metric, origin, comparison),
            filters=self.library.project.filters(member.ref) if member.ref == metric.canonical else (),
            weighed=member.weighed,
        )

    def _facts(self, metric: Metric, ref: ColumnRef, comparison: Comparison) -> tuple[Fact, ...]:
        """Finding them takes several comparisons, which a discovered metric gets only where a fact cleared it."""
        is_cleared = comparison.verdict is Verdict.CONFORMING and self.library.project.uses_facts(metric.canonical, ref)
        if comparison.verdict is Verdict.UNKNOWN or not (metric.declaration or is_cleared):
            return comparison.facts
        return self.library.facts(metric.canonical, ref)

    def _prove(self, tables: list[tuple[Metric, list[MetricRow]]]) -> None:
        """Gives each conflict rows that show it or the reason for none, and on request the real gap."""
        prover = Prover(
            self.library.project,
            self.library.models,
            seconds=self._options.counterexample_time.total_seconds(),
            budget_seconds=self._options.counterexample_budget.total_seconds(),
        )
        meter = GapMeter(self.library, prover.finder, self._estate, self._run.settings.warehouses)
        canonicals = {metric.name: metric.canonical for metric, _ in tables}
        conflicts = [row for _, rows in tables for row in rows if row.conflicts and not row.copy_of]
        proofs = dict.fromkeys(conflicts, _SET_ASIDE)
        queues = [
            ([(row, 0) for row in rows], float(_SEARCHES_FOR_A_DECLARED_METRIC), _NOT_SEARCHED)
            for rows in by_metric(row for row in conflicts if row.declared).values()
        ]
        found = disputes(conflicts)
        examples = [(each.rows[0], each.rows[0].differences.index(each.cause)) for each in found]
        queues.append((examples, float(self._options.counterexamples), _NONE_LEFT))
        for done, (queue, left, used_up) in enumerate(queues):
            self._run.progress("Searching for counterexamples", done, len(queues))
            for row, cause in queue:
                pair = canonicals[row.metric], ColumnRef(row.model, row.column)
                proofs[row] = self.proofs.prove(prover, pair, row.differences, cause) if left > 0 else used_up
                left -= max(1, len(self.library.ancestors(*(ref.model for ref in pair))) / _MODELS_IN_ONE_SEARCH)
        for first, *others in (each.rows for each in found):
            proofs |= dict.fromkeys(
                others, Proof(Search(why_not=f"the search was left to {first.place}, which has the same cause"))
            )
        for metric, rows in tables:
            for at, row in enumerate(rows):
                if proof := proofs.get(row):
                    is_measured = self._options.real_gap and row.declared
                    gap = meter.measure(metric.canonical, metric.members[at].ref) if is_measured else None
                    rows[at] = replace(row, counterexample=proof.search, shows=proof.shows, real_gap=gap)


def _is_settled(rows: list[MetricRow]) -> bool:
    return all(row.accepted or row.verdict is Verdict.CONFORMING for row in rows)


def _missing_row(item: Unresolved) -> MetricRow:
    rule = item.declaration.rule
    return MetricRow(
        metric=rule.name,
        declared=True,
        asset=rule.canonical.place,
        column=rule.canonical.column,
        urn=None,
        canonical=True,
        verdict=Verdict.UNKNOWN,
        model=rule.canonical.place,
        found_by="canonical",
        unknowns=(Unknown(item.problem, f"Correct `canonical` in {item.declaration.declared_in}.", None),),
    )
