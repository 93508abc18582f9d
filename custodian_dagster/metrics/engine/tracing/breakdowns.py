"""What a reader sees a number broken down by, read from the plan with no tracing."""

from functools import cached_property

from custodian_dagster.metrics.engine.algebra.terms import walk
from custodian_dagster.metrics.engine.graphs import reached
from custodian_dagster.metrics.engine.planning.plan import Export, Group, Node, Role, Select, Site, Stored, Union
from custodian_dagster.metrics.engine.results import Fragment
from custodian_dagster.metrics.engine.tracing.lineage import Column, inputs_of


class Breakdown:
    """The last GROUP BY of each aggregate in a column."""

    def __init__(self, model: Export, column: str) -> None:
        self._model = model
        start: list[Column] = [(model, column)]
        found = reached(start, _above_aggregates)
        self._groups = {node for node, name in found if isinstance(node, Group) and name in node.aggregates}

    @cached_property
    def by(self) -> frozenset[tuple[str, str]]:
        """The columns of tables, and of the models on the way, that decide which group a row is in."""
        keys: list[Column] = [(group, name) for group in self._groups for name in group.by]
        return frozenset(
            (node.model if isinstance(node, Export) else node.label, name)
            for node, name in reached(keys, _above_aggregates)
            if isinstance(node, Export | Stored)
        )

    @property
    def is_own(self) -> bool:
        """The column's model aggregates it, and does not only pass it on."""
        return any(group.site.model == self._model.model for group in self._groups)

    @cached_property
    def _later_sites(self) -> list[Site]:
        later = _upstream(self._model) - _upstream(*(group.rows for group in self._groups))
        selects = [node for node in later if isinstance(node, Select)]
        conditions = [each.site for node in selects for each in node.conditions + node.late]
        return conditions + [each.site for node in selects for each in node.sources]

    def only_chooses_groups(self, condition: Fragment) -> bool:
        """A condition that no aggregated row passes through decides which groups are listed, and changes none."""
        sites = (site for site in self._later_sites if site.model == condition.model)
        return bool(self._groups) and any(site.fragment() == condition for site in sites)


def has_filters(model: Export) -> bool:
    own = reached([model.query], lambda node: () if isinstance(node, Export) else _read_from(node))
    selects = (node for node in own if isinstance(node, Select))
    return any(node.late or any(each.role is Role.FILTER for each in node.conditions) for node in selects)


def _upstream(*nodes: Node) -> set[Node]:
    return reached(nodes, _read_from)


def _read_from(node: Node) -> list[Node]:
    if isinstance(node, Export):
        return [node.query]
    if isinstance(node, Union):
        return [each for each, _ in node.inputs]
    if isinstance(node, Select):
        terms = [each.term for each in node.conditions + node.late] + [each.term for each in node.outputs.values()]
        nested = [part.data.node for part in walk(*terms) if part.op == "subquery"]
        return [*(source.node for source in node.sources), *nested]
    return [node.rows] if isinstance(node, Group) else []


def _above_aggregates(column: Column) -> list[Column]:
    """The columns that go into it, unless it is an aggregate."""
    node, name = column
    return [] if isinstance(node, Group) and name in node.aggregates else inputs_of(node, name, walk)
