"""From two dbt targets to everything that `custodian diff` reports."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from difflib import unified_diff
from functools import partial
from itertools import filterfalse
from pathlib import Path

from custodian_dagster.catalog.census import take_census
from custodian_dagster.catalog.facts_usage import usage_reader
from custodian_dagster.catalog.protocol import CatalogError, CatalogReader
from custodian_dagster.detection.keys import IngestedTests, foreign_keys
from custodian_dagster.detection.run import no_progress
from custodian_dagster.diff.columns import ColumnChanges
from custodian_dagster.diff.metrics import MetricChanges
from custodian_dagster.diff.results import Change, MetricChange, ProjectDiff, causes
from custodian_dagster.diff.targets import Targets, read_targets
from custodian_dagster.metrics.counterexamples.results import Search
from custodian_dagster.metrics.proofs import Proof, Prover
from custodian_dagster.metrics.revisions.editions import Case
from custodian_dagster.metrics.revisions.revision import Revision
from custodian_dagster.metrics.sources.assets import Source
from custodian_dagster.metrics.sources.catalogue import with_catalogue
from custodian_dagster.metrics.sources.catalogue_facts import StoredFacts
from custodian_dagster.metrics.sources.recipes import is_recipe_query
from custodian_dagster.model.estate import Coverage, Estate, TypeCoverage
from custodian_dagster.settings import Settings

_NOT_SEARCHED = Proof(Search(why_not="the run has used up its `metric_options.counterexamples` searches"))
_NOT_RUN = Proof(Search(why_not="only MetricFlow can work out this metric's figures"))


def diff_projects(base: Path, head: Path, settings: Settings, catalog: CatalogReader | None = None) -> ProjectDiff:
    """Each side is a `target` folder or a manifest. A catalogue adds its views, charts and features."""
    targets = read_targets(base, head, settings.metric_options.dialect)
    old, new = targets.base.source, targets.head.source
    estate = Estate((), datetime.now(UTC))
    if catalog and (old != new or targets.unseen_edits):
        try:
            estate = take_census(catalog, usage_reader([]), estate.observed_at, no_progress, may_be_empty=True)
            old, new = _with_catalogue(targets, estate, catalog, settings.metric_options.dialect)
        except CatalogError as error:
            # What the manifests alone tell is still worth having.
            estate = Estate((), estate.observed_at, Coverage({"catalogue": TypeCoverage(None, 0, str(error))}))
    parents = {
        name: targets.base.parents.get(name, set()) | targets.head.parents.get(name, set())
        for name in targets.base.parents.keys() | targets.head.parents.keys()
    }
    before, after = old.with_recipe_queries(), new.with_recipe_queries()
    revision = Revision(before, after, keys=settings.keys, parents=parents, unseen_edits=targets.unseen_edits)
    metrics = MetricChanges(revision, old, new, settings.metrics, settings.keys)
    rows = _with_proofs(metrics.rows(), metrics, settings)
    assets = {asset.name: asset for asset in (*after.assets, *before.assets)}
    columns = ColumnChanges(revision, targets, assets, estate, metrics.still_declared).rows()
    notes = [*metrics.notes, *_unjudged(revision, targets), *(note for note in new.notes if note not in old.notes)]
    notes += [
        f"The catalogue was not read whole, so consumers may be missing: {gap}" for gap in estate.coverage.gaps[:1]
    ]
    texts = [{asset.name: asset.model.sql for asset in side.assets} for side in (old, new)]
    edited = sorted(filterfalse(is_recipe_query, revision.edited))
    edits = {name: _lines(*(side.get(name) for side in texts)) for name in edited}
    return ProjectDiff(tuple(rows), tuple(columns), edits, tuple(notes), not estate.coverage.complete)


def _with_catalogue(
    targets: Targets, estate: Estate, catalog: CatalogReader, dialect: str | None
) -> tuple[Source, Source]:
    sources, tests = (targets.base.source, targets.head.source), IngestedTests(catalog)
    stored = StoredFacts(tests.facts, partial(foreign_keys, catalog))
    in_dbt = {asset.name for source in sources for asset in source.assets}

    def merged(source: Source) -> Source:
        # The catalogue still holds a model that the change removes, and may already hold one that it adds.
        absent = in_dbt - {asset.name for asset in source.assets}
        whole = with_catalogue(source, estate, tests.keys, dialect, stored)
        return replace(
            whole,
            assets=tuple(each for each in whole.assets if absent.isdisjoint((each.name, each.host))),
            declarations=tuple(each for each in whole.declarations if each.rule.canonical.place not in absent),
        )

    return merged(sources[0]), merged(sources[1])


def _with_proofs(rows: list[MetricChange], metrics: MetricChanges, settings: Settings) -> list[MetricChange]:
    """One search for each cause, and one for each new rival."""
    options = settings.metric_options
    limits = {
        "seconds": options.counterexample_time.total_seconds(),
        "budget_seconds": options.counterexample_budget.total_seconds(),
    }
    changed = [row for row in rows if row.change is Change.CHANGED]
    wanted = [(group[0], cause) for group, cause in causes(changed)]
    wanted += [(row, row.differences[0]) for row in rows if row.is_rival]
    proofs = dict.fromkeys((row for row, _ in wanted), _NOT_SEARCHED)
    provers: dict[int, Prover] = {}
    for row, cause in wanted[: options.counterexamples]:
        if row.by_period:
            dated = metrics.period_case(row)
            proofs[row] = (
                Proof(Prover(dated.project, dated.models, **limits).finder.find(*dated.pair)) if dated else _NOT_RUN
            )
            continue
        if row.is_rival and metrics.rivals:
            case = Case(metrics.rivals.project, metrics.rivals.models, metrics.pairs[row], row.differences)
        else:
            case = metrics.verdicts.case(*metrics.pairs[row])
        project, models, pair, differences = case
        if not differences:
            proofs[row] = Proof(Search(why_not="the total is the same, and it is the groups' shares that differ"))
            continue
        prover = provers.setdefault(id(project), Prover(project, models, **limits))
        if len(differences) == 1 and not row.is_rival:
            # Two versions differ by the edit alone, so there is no other cause to rule out.
            search = prover.finder.find(*pair)
            proofs[row] = Proof(search, (0,) if search.found else ())
        else:
            proofs[row] = prover.prove(pair, differences, row.differences.index(cause))
    return [
        replace(row, counterexample=proofs[row].search, shows=proofs[row].shows) if row in proofs else row
        for row in rows
    ]


def _unjudged(revision: Revision, targets: Targets) -> Iterator[str]:
    """A model that cannot be read may hold metrics that have no row."""
    for name in sorted(filterfalse(is_recipe_query, revision.reached)):
        if name in targets.unseen_edits:
            yield f"{targets.unseen_edits[name].reason} {targets.unseen_edits[name].settled_by}"
        elif not revision.is_intact(name) and (problem := revision.after.problem(name)):
            yield f"The change reaches a model that cannot be read. {problem.reason} {problem.settled_by}"


def _lines(old: str | None, new: str | None) -> str:
    before, after = ([*filter(None, map(str.strip, (sql or "").splitlines()))] for sql in (old, new))
    lines = list(unified_diff(before, after, n=0, lineterm=""))[2:]
    return "\n".join(f"{line[0]} {line[1:]}" for line in lines if line[0] != "@")
