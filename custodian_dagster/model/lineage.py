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
        down: dict[str, list[str]] = defaultdict(list)
        up: dict[str, Sequence[str]] = {}
        declared_upstream = []
        for urn, entity in entities.items():
            if upstreams := entity.upstreams:
                # The entity's own tuple serves, which saves a list for each table.
                up[urn] = upstreams = (
                    tuple(each for each in upstreams if each != urn) if urn in upstreams else upstreams
                )
                for upstream in upstreams:
                    down[upstream].append(urn)
            for downstream in entity.downstreams:
                if downstream != urn:
                    down[urn].append(downstream)
                    declared_upstream.append((urn, downstream))
        recalled = [(upstream, downstream) for upstream, downstream in more_edges if upstream != downstream]
        for upstream, downstream in recalled:
            down[upstream].append(downstream)
        others = defaultdict(list)
        for upstream, downstream in (*declared_upstream, *recalled):
            others[downstream].append(upstream)
        up.update((urn, (*up.get(urn, ()), *more)) for urn, more in others.items())
        self._down, self._up = down, up
        self._siblings = self._group_siblings()
        self._primaries = {urn: group[0] for urn, group in self._siblings.items() if urn != group[0]}

    def _group_siblings(self) -> dict[str, tuple[str, ...]]:
        groups: dict[str, tuple[str, ...]] = {}
        for urn, entity in self._entities.items():
            if not (entity.siblings or entity.platform == "dbt") or entity.type != "dataset" or entity.removed:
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
        last_part = node.name.rpartition(".")[2].casefold()
        return [
            urn
            for urn in (*self._up.get(node.urn, ()), *self._down.get(node.urn, ()))
            if (urn in self._entities and self._entities[urn].name.casefold().endswith(last_part))
            and self._is_table(urn)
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
        former = self._former_siblings
        if former.keys().isdisjoint(members := self.siblings(urn)):
            return []
        return sorted({other for member in members for other in former.get(member, ())})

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
            elif entity.siblings and not self._live.issuperset(entity.siblings):
                former[urn] += [twin for twin in entity.siblings if twin in self._entities and twin not in self._live]
        return former

    def primary(self, urn: str) -> str:
        """The one urn that stands for the table."""
        return self._primaries.get(urn, urn)

    def consuming_tables(self, urn: str) -> list[str]:
        """`consumers`, with one urn for each table among them."""
        group, down = self.siblings(urn), self._down
        readers = down.get(urn, ()) if len(group) == 1 else [other for each in group for other in down.get(each, ())]
        if not readers:
            return []
        live = [*filter(self._live.__contains__, readers)]
        tables = dict.fromkeys(map(self._primaries.get, live, live))
        tables.pop(group[0], None)
        return [*tables]

    def consumers(self, urn: str) -> list[str]:
        return self._pooled(self._down, urn)

    def producers(self, urn: str) -> list[str]:
        return self._pooled(self._up, urn)

    def _pooled(self, edges: Mapping[str, Sequence[str]], urn: str) -> list[str]:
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
