"""Both versions of some models as one project, so that the engine can compare across them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from custodian_dagster.metrics.engine import ColumnRef, Comparison, Difference, Fragment, Model, Project, Table, Unknown
from custodian_dagster.metrics.engine.planning.relations import names_of
from custodian_dagster.metrics.wording import with_sides

_NEW = " (new version)"
_PROBE = "probe"
_SHARES = "shares"


class Case(NamedTuple):
    """What a search for rows needs."""

    project: Project
    models: Mapping[str, Model]
    pair: tuple[ColumnRef, ColumnRef]
    differences: tuple[Difference, ...]


class Grouping(NamedTuple):
    keys: Sequence[str]
    measures: Sequence[str]


class Editions:
    def __init__(
        self,
        old: Iterable[Model],
        new: Iterable[Model],
        tables: Sequence[Table],
        keys: Mapping[str, Sequence[str]],
        probes: Mapping[str, Sequence[str]],
        groupings: Mapping[str, Grouping],
    ) -> None:
        """`new` are the models that differ. `probes` is for `whole_rows`, and `groupings` for `shares`."""
        first = {model.name: model for model in old}
        second = {
            model.name: replace(model, name=model.name + _NEW, relations=model.relations or (model.name,), edition=_NEW)
            for model in new
        }
        self._doubled = second.keys()
        queries = [_probe(side[name], columns) for name, columns in probes.items() for side in (first, second)]
        queries += [_shares(side[name], each) for name, each in groupings.items() for side in (first, second)]
        self._models = {model.name: model for model in (*first.values(), *second.values(), *queries)}
        self.project = Project(self._models.values(), tables, keys=keys, trust_references=True)
        self._found: dict[tuple[ColumnRef, ColumnRef], Comparison] = {}

    def holds(self, models: Collection[str]) -> bool:
        return all(name in self._models or name in self._doubled for name in models)

    def _placed(self, new: ColumnRef) -> ColumnRef:
        return ColumnRef(new.model + _NEW, new.column) if new.model in self._doubled else new

    def _compared(self, old: ColumnRef, new: ColumnRef) -> Comparison:
        if (old, new) not in self._found:
            self._found[old, new] = self.project.compare(old, new)
        return self._found[old, new]

    def compare(self, old: ColumnRef, new: ColumnRef) -> Comparison:
        found = self._compared(old, self._placed(new))
        differences = tuple(map(_plain_difference, found.differences))
        return replace(found, differences=differences, unknowns=tuple(map(_plain_unknown, found.unknowns)))

    def case(self, old: ColumnRef, new: ColumnRef) -> Case:
        pair = old, self._placed(new)
        return Case(self.project, self._models, pair, self._compared(*pair).differences)

    def row_counts(self, model: str) -> Comparison:
        return self._probed(model, "row_count")

    def whole_rows(self, model: str) -> Comparison:
        """The sum of an unknown function of each row is the same only if the rows themselves are."""
        return self._probed(model, "whole_rows")

    def shares(self, ref: ColumnRef) -> Comparison:
        """With an unknown weight for each group, a sum is the same only if each group's figure is."""
        return self._probed(ref.model, ref.column, _SHARES)

    def _probed(self, model: str, column: str, kind: str = _PROBE) -> Comparison:
        return self._compared(*(ColumnRef(f"{kind} of {model}{edition}", column) for edition in ("", _NEW)))


def _quoted(names: Sequence[str]) -> list[str]:
    # By hand, since sqlglot builds a generator for each name, and wide models have thousands.
    return ['"{}"'.format(name.replace('"', '""')) for name in names]


def _probe(model: Model, columns: Sequence[str]) -> Model:
    return _query(_PROBE, model, f"COUNT(*) AS row_count, SUM({_PROBE}({', '.join(_quoted(columns))})) AS whole_rows")


def _shares(model: Model, grouping: Grouping) -> Model:
    weight = f"{_PROBE}({', '.join(_quoted(grouping.keys))})"
    return _query(
        _SHARES, model, ", ".join(f"SUM(t.{each} * {weight}) AS {each}" for each in _quoted(grouping.measures))
    )


def _query(kind: str, model: Model, outputs: str) -> Model:
    sql = f"SELECT {outputs} FROM {'.'.join(_quoted(names_of(model)[0]))} AS t"
    return Model(f"{kind} of {model.name}", sql, "duckdb", selectable=False, realm=model.realm, edition=model.edition)


def _plain_difference(difference: Difference) -> Difference:
    old, new = (
        Fragment(side.sql, side.model.removesuffix(_NEW)) if side else None
        for side in (difference.canonical, difference.candidate)
    )
    summary = with_sides(difference.summary.replace(_NEW, ""), "old version", "new version")
    return replace(difference, summary=summary, canonical=old, candidate=new)


def _plain_unknown(unknown: Unknown) -> Unknown:
    reason, settled_by = (text.replace(_NEW, "") for text in (unknown.reason, unknown.settled_by))
    return Unknown(reason, settled_by, unknown.model and unknown.model.removesuffix(_NEW))
