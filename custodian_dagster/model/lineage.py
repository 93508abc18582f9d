"""The lineage graph that every detector shares."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from custodian_dagster.model.entity import Entity

Neighbours = Callable[[str], Iterable[str]]


class Lineage:
    """Edges between entities, with a dbt node and its warehouse table treated as one table.

    `consumers` and `producers` pool the edges of all siblings, leave out edges among them, and name only
    entities that exist and are not soft-deleted.
    """

    def __init__(self, entities: Mapping[str, Entity], more_edges: Iterable[tuple[str, str]] = ()) -> None:
        self._entities = entities
        self._live = {urn for urn, entity in entities.items() if not entity.removed}
        self._down: dict[str, list[str]] = defaultdict(list)
        self._up: dict[str, list[str]] = defaultdict(list)
        for urn, entity in entities.items():
            for upstream in entity.upstreams:
                self._link(upstream, urn)
            for downstream in entity.downstreams:
                self._link(urn, downstream)
        for upstream, downstream in more_edges:
            self._link(upstream, downstream)
        self._siblings = self._group_siblings()

    def _link(self, upstream: str, downstream: str) -> None:
        if upstream != downstream:
            self._down[upstream].append(downstream)
            self._up[downstream].append(upstream)

    def _group_siblings(self) -> dict[str, tuple[str, ...]]:
        groups: dict[str, tuple[str, ...]] = {}
        for urn, entity in self._entities.items():
            if entity.type != "dataset" or entity.removed:
                continue
            twins = [other for other in entity.siblings if other != urn and self._is_table(other)]
            if entity.platform == "dbt":
                twins += self._same_named_neighbours(entity)
            for twin in twins:
                if twin not in groups.get(urn, ()):
                    members = {*groups.get(urn, (urn,)), *groups.get(twin, (twin,))}
                    group = tuple(
                        sorted(members, key=lambda member: (self._entities[member].platform == "dbt", member))
                    )
                    groups.update(dict.fromkeys(group, group))
        return groups

    def _same_named_neighbours(self, node: Entity) -> list[str]:
        return [
            urn
            for urn in (*self._up.get(node.urn, ()), *self._down.get(node.urn, ()))
            if self._is_table(urn)
            and (other := self._entities[urn]).platform != "dbt"
            and same_table_name(node.local_name, other.local_name)
        ]

    def _is_table(self, urn: str) -> bool:
        entity = self._entities.get(urn)
        return entity is not None and entity.type == "dataset" and not entity.removed

    def is_live(self, urn: str) -> bool:
        return urn in self._live

    def siblings(self, urn: str) -> tuple[str, ...]:
        """Every urn of the same table, this one included, the warehouse's before dbt's."""
        return self._siblings.get(urn) or (urn,)

    def former_siblings(self, urn: str) -> list[str]:
        """Soft-deleted urns of the same table, as when a model leaves its dbt project and its table stays."""
        return sorted({other for member in self.siblings(urn) for other in self._former_siblings.get(member, ())})

    @cached_property
    def _former_siblings(self) -> dict[str, list[str]]:
        former = defaultdict(list)
        for urn, entity in self._entities.items():
            if entity.type == "dataset" and entity.removed:
                for twin in (
                    *entity.siblings,
                    *(self._same_named_neighbours(entity) if entity.platform == "dbt" else ()),
                ):
                    former[twin].append(urn)
            else:
                former[urn] += [twin for twin in entity.siblings if twin in self._entities and twin not in self._live]
        return former

    def primary(self, urn: str) -> str:
        """The one urn that stands for the table."""
        return self.siblings(urn)[0]

    def consumers(self, urn: str) -> list[str]:
        return self._pooled(self._down, urn)

    def producers(self, urn: str) -> list[str]:
        return self._pooled(self._up, urn)

    def _pooled(self, edges: Mapping[str, list[str]], urn: str) -> list[str]:
        group = self.siblings(urn)
        live = self._live
        found = [other for member in group for other in edges.get(member, ()) if other in live and other not in group]
        return list(dict.fromkeys(found))

    def recorded_consumers(self, urn: str) -> Sequence[str]:
        """The edges out of this very urn, to siblings and soft-deleted entities too. The urn need not exist."""
        return self._down.get(urn, ())

    def recorded_producers(self, urn: str) -> Sequence[str]:
        return self._up.get(urn, ())

    def consumed_urns(self) -> Iterable[str]:
        """Every urn that an edge starts from, whether or not it exists."""
        return self._down.keys()

    def downstream(self, *urns: str) -> dict[str, int]:
        """Everything reached, with its fewest hops, nearest first. Siblings share a distance; the start is left out."""
        return self._walk(urns, self.consumers)

    def upstream(self, *urns: str) -> dict[str, int]:
        return self._walk(urns, self.producers)

    def _walk(self, urns: Sequence[str], step: Neighbours) -> dict[str, int]:
        hops = {member: 0 for urn in urns for member in self.siblings(urn)}
        queue = deque(urns)
        while queue:
            urn = queue.popleft()
            for other in step(urn):
                if other not in hops:
                    hops.update(dict.fromkeys(self.siblings(other), hops[urn] + 1))
                    queue.append(other)
        return {urn: distance for urn, distance in hops.items() if distance}


def same_table_name(left: str, right: str) -> bool:
    """Equal but for letter case and a leading platform instance or database on one side."""
    shorter, longer = sorted((left.casefold(), right.casefold()), key=len)
    return shorter == longer or ("." in shorter and longer.endswith(f".{shorter}"))


def strongly_connected(nodes: Iterable[str], neighbours: Neighbours) -> Iterator[list[str]]:
    """Tarjan's components, each after all that it points to. Iterative, since chains run thousands deep."""
    order: dict[str, int] = {}
    lowest: dict[str, int] = {}
    pending: list[str] = []
    for root in nodes:
        if root in order:
            continue
        order[root] = lowest[root] = len(order)
        path = [(root, iter(neighbours(root)), len(pending))]
        pending.append(root)
        while path:
            node, remaining, start = path[-1]
            for other in remaining:
                if other not in order:
                    order[other] = lowest[other] = len(order)
                    path.append((other, iter(neighbours(other)), len(pending)))
                    pending.append(other)
                    break
                if other in lowest and order[other] < lowest[node]:
                    lowest[node] = order[other]
            else:
                path.pop()
                if lowest[node] == order[node]:
                    component = pending[start:]
                    del pending[start:]
                    for member in component:
                        del lowest[member]
                    yield component
                elif lowest[node] < lowest[path[-1][0]]:
                    lowest[path[-1][0]] = lowest[node]
