"""Follows columns through lineage to the features, charts and models that read them."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass

from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.reach import Reach
from custodian_dagster.model.text import some_of
from custodian_dagster.model.urns import entity_type, simple_field_path

FEATURE_TYPES = ("mlFeature", "mlPrimaryKey")
_COLUMN_PROPERTIES = ("source_column", "sourcecolumn", "column")

Place = tuple[str, str | None]
"""A table's primary urn and a column in lower case, or any other entity and None."""


@dataclass(frozen=True, slots=True)
class Impact:
    hit: tuple[Place, ...]
    """What column lineage shows to read the columns."""
    affected: tuple[str, ...]
    """All that lies downstream, nearest first, but for features of other columns and what only they feed."""
    features: tuple[str, ...]
    models: tuple[str, ...]
    caveats: tuple[tuple[str, str], ...] = ()


def _folded(column: str | None) -> str | None:
    return simple_field_path(column).casefold() if column else None


def feature_column(feature: Entity, table: list[Entity], known: Iterable[str] = ()) -> str | None:
    """The column of a source table that a feature holds: by lineage, a `source_column` property or its own name.

    `known` adds columns that the catalogue does not list, such as one that was just dropped.
    """
    urns = {member.urn for member in table}
    for edge in feature.column_edges:
        if edge.upstream in urns and edge.upstream_column:
            return simple_field_path(edge.upstream_column)
    names = {name.casefold(): name for name in known}
    names.update({column.name.casefold(): column.name for member in table[::-1] for column in member.columns or ()})
    declared = [value for key, value in feature.custom_properties.items() if key.casefold() in _COLUMN_PROPERTIES]
    own = [feature.name, *(feature.name.rpartition(separator)[2] for separator in (":", ".", "__"))]
    return next((names[name.casefold()] for name in (*declared, *own) if name.casefold() in names), None)


class ColumnLineage:
    """Decodes column edges only around the tables that it is asked about."""

    def __init__(self, estate: Estate) -> None:
        self._estate, self._lineage = estate, estate.lineage
        self._edges: dict[str, dict[str | None, list[Place]]] = {}
        self.reach = Reach(estate)

    def features_of(self, urn: str, known: Iterable[str] = ()) -> dict[str, str | None]:
        """The features that read this table, each with its column where that can be resolved."""
        consumers = (self._estate.entities[consumer] for consumer in self._lineage.consumers(urn))
        table, known = self._estate.table(urn), tuple(known)
        return {each.urn: feature_column(each, table, known) for each in consumers if each.type in FEATURE_TYPES}

    def _edges_from(self, primary: str) -> dict[str | None, list[Place]]:
        if primary not in self._edges:
            edges = self._edges[primary] = defaultdict(list)
            members = self._lineage.siblings(primary)
            holders = {
                held.urn: held
                for near in (primary, *self._lineage.consumers(primary))
                for held in self._estate.table(near)
            }
            for edge in (edge for holder in holders.values() for edge in holder.column_edges):
                if edge.upstream in members and self._lineage.is_live(edge.downstream):
                    is_table = self._estate.entities[edge.downstream].type == "dataset"
                    column = _folded(edge.downstream_column) if is_table else None
                    edges[_folded(edge.upstream_column)].append((self._lineage.primary(edge.downstream), column))
            for feature, name in self.features_of(primary).items():
                edges[_folded(name)].append((feature, None))
        return self._edges[primary]

    def readers(self, urn: str, column: str) -> list[Place]:
        """What reads the column directly. Reading a nested column's parent, or one of its members, counts."""
        name = column.casefold()
        return [
            place
            for source, places in self._edges_from(self._lineage.primary(urn)).items()
            if source and (source == name or name.startswith(f"{source}.") or source.startswith(f"{name}."))
            for place in places
        ]

    def names_columns(self, urn: str, consumer: str) -> bool:
        """Whether lineage says which columns of the table a consumer reads."""
        edges = self._edges_from(self._lineage.primary(urn))
        return any(reader == consumer for column, places in edges.items() if column for reader, _ in places)

    def impact(self, columns: dict[str, list[str]]) -> Impact:
        """Of a fault in these columns, given by table."""
        lineage = self._lineage
        start: list[Place] = [(lineage.primary(urn), name.casefold()) for urn in columns for name in columns[urn]]
        reached = dict.fromkeys(start)
        features = {
            feature: name for urn, names in columns.items() for feature, name in self.features_of(urn, names).items()
        }
        for urn, names in columns.items():
            wanted = {name.casefold() for name in names}
            reached.update(
                ((each, None), None) for each, name in self.features_of(urn, names).items() if _folded(name) in wanted
            )
        pending = deque(start)
        while pending:
            urn, column = pending.popleft()
            for place in self.readers(urn, column) if column else ():
                if place not in reached:
                    reached[place] = None
                    pending.append(place)

        spared = {feature for feature, name in features.items() if name and (feature, None) not in reached}
        affected, caveats = self.reach.downstream(list(dict.fromkeys(map(lineage.primary, columns))), spared)
        hit = tuple(reached)[len(set(start)) :]
        entities = self._estate.entities
        return Impact(
            hit,
            tuple(affected),
            tuple(urn for urn, _ in hit if entities[urn].type in FEATURE_TYPES),
            tuple(urn for urn in affected if entities[urn].type == "mlModel"),
            caveats,
        )


def impact_facts(estate: Estate, impact: Impact) -> list[tuple[str, str]]:
    named = {
        "Features hit": [estate.name(urn) for urn in impact.features],
        "Models": [estate.name(urn) for urn in impact.models],
        "Charts hit": [estate.name(urn) for urn, _ in impact.hit if entity_type(urn) in ("chart", "dashboard")],
        "Columns hit downstream": [f"{estate.name(urn)}.{column}" for urn, column in impact.hit if column],
    }
    return [(label, some_of(names, 10)) for label, names in named.items() if names] + [*impact.caveats]


def model_suffix(estate: Estate, impact: Impact) -> str:
    """For a title. Servers refuse incidents on models, so the dataset's incident has to name them."""
    names = [estate.name(urn) for urn in impact.models]
    return f" (feeds {'model' if len(names) == 1 else 'models'} {some_of(names, 2)})" if names else ""
