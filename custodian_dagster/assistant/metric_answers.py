"""A metric's canonical definition, and whether a piece of SQL gives the same number."""

from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import partial
from threading import Lock
from typing import Any

from custodian_dagster.catalog.opening import open_catalog
from custodian_dagster.detection.keys import IngestedTests, foreign_keys
from custodian_dagster.detectors.metrics.detector import DETECTOR
from custodian_dagster.metrics.engine import ColumnRef, Model, Project, Verdict
from custodian_dagster.metrics.reconcile import standing_declarations
from custodian_dagster.metrics.rows import MetricRow, by_metric
from custodian_dagster.metrics.sources.catalogue_facts import StoredFacts
from custodian_dagster.metrics.sources.library import Library, load_library
from custodian_dagster.model.errors import UsageError
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.text import some_of
from custodian_dagster.settings import Settings
from custodian_dagster.settings.metrics import MetricRule
from custodian_dagster.status.asking import open_statuses
from custodian_dagster.status.recording import stored_census
from custodian_dagster.storage.files import files_under
from custodian_dagster.storage.layout import Results

_QUERY = "the given SQL"


@dataclass(frozen=True)
class _Known:
    library: Library
    metrics: dict[str, list[MetricRow]]
    """The canonical row first."""
    rules: dict[str, MetricRule]
    """By name in lower case."""
    judged_at: datetime


class Metrics:
    """Reads the SQL once for each stored result."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._lock = settings, Lock()
        self._loaded: tuple[object, _Known] | None = None

    def definition(self, metric: str) -> dict[str, Any]:
        known = self._known()
        canonical, *others = _rows_of(known, metric)
        model, rule = known.library.models[canonical.model], known.rules.get(canonical.metric.casefold())
        with open_statuses(self._settings, ask_catalogue=False) as statuses:
            verdict = statuses.verdict_of(canonical.urn) if canonical.urn else None
        return {
            **_about(canonical),
            "description": rule.description if rule else None,
            "aliases": rule.aliases if rule else (),
            "urn": canonical.urn,
            "table_status": verdict.status if verdict else None,
            "expression": canonical.expression,
            "filters": canonical.filters,
            "dialect": model.dialect,
            "sql": model.sql,
            "judged_at": known.judged_at,
            "other_columns": [{"column": row.place, "verdict": row.standing} for row in others],
        }

    def check(self, metric: str, sql: str, column: str | None) -> dict[str, Any]:
        known = self._known()
        canonical, library = _rows_of(known, metric)[0], known.library
        model = library.models[canonical.model]
        query = Model(_QUERY, sql, model.dialect, selectable=False, realm=model.realm)
        project = Project(
            [*library.models.values(), query], library.source.tables, keys=library.keys, trust_references=True
        )
        column = column or _metric_column(project, canonical)
        found = project.compare(
            ColumnRef(canonical.model, canonical.column), ColumnRef(_QUERY, column), name_facts=True
        )
        return {
            **_about(canonical),
            "column": column,
            "verdict": found.verdict,
            "patterns": found.patterns,
            "differences": [
                {"summary": each.summary, "minor": each.minor, "canonical": each.canonical, "yours": each.candidate}
                for each in found.differences
            ],
            "unknowns": [{"reason": each.reason, "settled_by": each.settled_by} for each in found.unknowns],
            "given_that": [str(fact) for fact in found.facts],
        }

    def _known(self) -> _Known:
        with self._lock:
            version = files_under(Results(self._settings.storage_url).root / "assets" / DETECTOR.asset)
            if self._loaded is None or self._loaded[0] != version:
                self._loaded = version, _load(self._settings)
            return self._loaded[1]


def _load(settings: Settings) -> _Known:
    if (result := DETECTOR.latest(settings)) is None:
        raise UsageError("No metrics are stored yet. Someone has to run `custodian run --only metrics` first.")
    with closing(open_catalog(settings)) as catalog:
        tests = IngestedTests(catalog)
        library = load_library(
            settings.dbt.manifest_path,
            stored_census(settings) or Estate((), datetime.now(UTC)),
            tests.keys,
            keys=settings.keys,
            dialect=settings.metric_options.dialect,
            stored=StoredFacts(tests.facts, partial(foreign_keys, catalog)),
        )
    declarations, _ = standing_declarations(library.source, settings.metrics)
    rules = {each.rule.name.casefold(): each.rule for each in declarations}
    return _Known(library, by_metric(result.rows), rules, result.judgement.as_of)


def _rows_of(known: _Known, metric: str) -> list[MetricRow]:
    """A declared metric's name or alias goes before a discovered one's name."""
    names = {_plain(name): name for name in reversed(known.metrics)}
    for name, rows in known.metrics.items():
        if rule := known.rules.get(name.casefold()) if rows[0].declared else None:
            names |= {_plain(alias): name for alias in rule.aliases if _plain(alias) not in known.rules}
    if (name := names.get(_plain(metric), "")) not in known.metrics:
        near = [names[each] for each in get_close_matches(_plain(metric), names)] or list(known.metrics)
        hint = f"Try {some_of(list(dict.fromkeys(near)), 20)}." if near else "None is declared, and none was found."
        raise UsageError(f"There is no metric named {metric!r}. {hint}")
    canonical = (rows := known.metrics[name])[0]
    if canonical.verdict is Verdict.UNKNOWN or canonical.model not in known.library.models:
        why = canonical.unknowns[0].reason if canonical.unknowns else f"{canonical.model} no longer exists."
        raise UsageError(f"The canonical definition of {name} cannot be read. {why}")
    return rows


def _plain(name: str) -> str:
    return "_".join(name.casefold().split())


def _about(canonical: MetricRow) -> dict[str, Any]:
    proposed = "Nobody has declared this metric. Custodian only proposes this column as its canonical definition."
    return {
        "metric": canonical.metric,
        "canonical": canonical.place,
        "declared": canonical.declared,
        **({} if canonical.declared else {"caution": proposed}),
    }


def _metric_column(project: Project, canonical: MetricRow) -> str:
    """The one that has the metric's name, or else the only one, or the only aggregate."""
    if project.problem(_QUERY):
        return canonical.column
    columns = project.columns(_QUERY)
    named = [each for each in columns if each in (_plain(canonical.metric), canonical.column.casefold())]
    measures = [each for each in columns if project.column(_QUERY, each).is_measure]
    if found := next((each for each in (named, columns, measures) if len(each) == 1), None):
        return found[0]
    raise UsageError(f"Say which column computes the metric, in `column`. The SQL gives {some_of(list(columns), 20)}.")
