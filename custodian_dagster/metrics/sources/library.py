"""Every definition that a run can see, and the engine's view of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from difflib import get_close_matches
from functools import cached_property
from itertools import chain
from pathlib import Path

from custodian_dagster.metrics.engine import ColumnRef, Comparison, Fact, Model, Project
from custodian_dagster.metrics.engine.graphs import reached
from custodian_dagster.metrics.sources.assets import Asset, Source, plain_name
from custodian_dagster.metrics.sources.catalogue import TestedKeys, with_catalogue
from custodian_dagster.metrics.sources.catalogue_facts import StoredFacts
from custodian_dagster.metrics.sources.manifest import read_manifest
from custodian_dagster.model.estate import Estate, NoSuchEntity
from custodian_dagster.model.text import some_of
from custodian_dagster.settings.metrics import MetricColumn

HELPER_WORDS = frozenset({"stg", "staging", "int", "intermediate", "base", "tmp"})


class Library:
    def __init__(self, source: Source, keys: Mapping[str, Sequence[str]] | None = None) -> None:
        self.source = source
        self.assets = {asset.name: asset for asset in sorted(source.assets, key=lambda asset: asset.name)}
        self.models: dict[str, Model] = {name: asset.model for name, asset in self.assets.items()}
        self.project = Project(self.models.values(), source.tables, keys=keys or {}, trust_references=True)
        self.keys = keys or {}
        self._comparisons: dict[tuple[ColumnRef, ColumnRef], Comparison] = {}
        self._facts: dict[tuple[ColumnRef, ColumnRef], tuple[Fact, ...]] = {}
        self._ancestors: dict[tuple[str, ...], set[str]] = {}
        self._dependants: dict[str, int] = {}
        self._patience: int | None = None

    def with_patience(self, patience: int) -> "Library":
        """The same library, which gives up on two models after that many of their columns were past a limit."""
        other = copy(self)
        other._patience, other._comparisons = patience, dict(self._comparisons)
        return other

    def compare(self, canonical: ColumnRef, candidate: ColumnRef) -> Comparison:
        if (canonical, candidate) not in self._comparisons:
            self._comparisons[canonical, candidate] = self.project.compare(
                canonical, candidate, patience=self._patience
            )
        return self._comparisons[canonical, candidate]

    def facts(self, canonical: ColumnRef, candidate: ColumnRef) -> tuple[Fact, ...]:
        """What the pair's verdict rests on."""
        if (canonical, candidate) not in self._facts:
            self._facts[canonical, candidate] = self.project.compare(canonical, candidate, name_facts=True).facts
        return self._facts[canonical, candidate]

    @cached_property
    def unreadable(self) -> dict[str, str]:
        """By asset, why its SQL cannot be used."""
        return {
            name: model.problem or problem.reason.removeprefix(f"{name} ").rstrip(".")
            for name, model in self.models.items()
            if (problem := self.project.problem(name))
        }

    @cached_property
    def unused_keys(self) -> list[str]:
        """Names in the settings' `keys` that no SQL mentions, which is how a typing mistake shows."""
        text = " ".join((*self.assets, *(model.sql or "" for model in self.models.values()))).lower()
        return [name for name in self.keys if self.assets and plain_name(name).rpartition(".")[2] not in text]

    @cached_property
    def _children(self) -> Mapping[str, list[str]]:
        children = defaultdict(list)
        for name in self.assets:
            for parent in self.project.parents(name):
                children[parent].append(name)
        return children

    def ancestors(self, *models: str) -> set[str]:
        if models not in self._ancestors:
            self._ancestors[models] = reached(chain(*map(self.project.parents, models)), self.project.parents)
        return self._ancestors[models]

    def dependants(self, model: str) -> int:
        """How many models, dashboards and exposures rely on it, however indirectly."""
        if model not in self._dependants:
            below = reached(self._children.get(model, ()), lambda name: self._children.get(name, ()))
            self._dependants[model] = len(below) + sum(self.assets[name].readers for name in {model, *below})
        return self._dependants[model]

    def is_final(self, model: str) -> bool:
        """Whether people read it, as against a step on the way to something that they read."""
        asset = self.assets[model]
        words = set(asset.label.lower().split("_"))
        helper = asset.model.ephemeral or not words.isdisjoint(HELPER_WORDS)
        return bool(asset.readers) or not helper

    def find(self, place: str) -> Asset:
        """The asset meant by an urn, a name, or the end of a dotted name."""
        wanted = plain_name(place.strip())
        assets = self.assets.values()
        matches = (
            [asset for asset in assets if asset.host is None and place.strip() in asset.urns]
            or [asset for asset in assets if plain_name(asset.name) == wanted]
            or [asset for asset in assets if any(_ends_with(name, wanted) for name in (asset.label, *asset.names))]
        )
        if len(matches) == 1:
            return matches[0]
        if matches:
            listed = some_of([asset.urns[0] if asset.urns else asset.name for asset in matches])
            raise NoSuchEntity(f"{place!r} is ambiguous. Give one of: {listed}.")
        near = get_close_matches(wanted, {asset.label.lower() for asset in assets}, n=3)
        hint = f"Did you mean {some_of(near)}?" if near else "Check the name, or set `dbt.manifest` to its project's."
        raise NoSuchEntity(f"No model, view or query with SQL is named {place!r}. {hint}")

    def column(self, place: MetricColumn) -> ColumnRef:
        asset, column = self.find(place.place), place.column.strip('"`').lower()
        columns = self.project.columns(asset.name)
        if asset.name not in self.unreadable and column not in columns:
            try:
                # Under a `select *` from a table of unknown shape, a column exists without being listed.
                self.project.column(asset.name, column)
            except KeyError:
                near = get_close_matches(column, columns, n=3)
                hint = f"Did you mean {some_of(near)}?" if near else f"It has {some_of(list(columns), 12)}."
                raise NoSuchEntity(f"{asset.name} has no column {place.column!r}. {hint}") from None
        return ColumnRef(asset.name, column)


def load_library(
    manifest: Path | None,
    estate: Estate,
    tested: TestedKeys,
    *,
    keys: Mapping[str, Sequence[str]],
    dialect: str | None,
    stored: StoredFacts | None = None,
) -> Library:
    project = read_manifest(manifest, dialect=dialect) if manifest else Source()
    return Library(with_catalogue(project, estate, tested, dialect, stored), keys)


def _ends_with(name: str, ending: str) -> bool:
    return f".{plain_name(name)}".endswith(f".{ending}")
