"""What lies below and above each of a run's causes, at a cost that stays linear however many they are."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from custodian_dagster.model.estate import Estate
from custodian_dagster.model.lineage import Lineage

_ENTITIES_IN_A_RUN = 50_000
# More than an incident or an alert names.
_AT_LEAST = 30


class Reached(NamedTuple):
    urns: list[str]
    """Nearest first, siblings once."""
    facts: tuple[tuple[str, str], ...] = ()
    """For the finding, where the walk stopped short."""


class Reach:
    """Thousands of causes above one hub or along one chain would each list all the others' tables."""

    def __init__(self, estate: Estate, causes: int = 1) -> None:
        self._estate = estate
        self._limit = max(_AT_LEAST, _ENTITIES_IN_A_RUN // causes) if causes > 1 else len(estate.rows)
        self._consumers: dict[str, list[str]] = {}

    def downstream(self, tables: Sequence[str], spared: Collection[str] = ()) -> Reached:
        """Of these primary urns, and not through the `spared`. No ML model is left out, since each is tagged."""
        order, seen = list(tables), {*tables, *spared}
        for urn in order:
            for consumer in self._of(urn):
                if consumer in seen:
                    continue
                if len(order) - len(tables) == self._limit:
                    readers = (reader for table in tables for reader in self._of(table) if reader not in spared)
                    models = {
                        model: None for each in readers for model in self._models.get(each, ()) if model not in seen
                    }
                    text = "There are so many causes that only what is nearest downstream, and each model, is counted"
                    return Reached([*order[len(tables) :], *models], (("Reach", text),))
                seen.add(consumer)
                order.append(consumer)
        return Reached(order[len(tables) :])

    def _of(self, urn: str) -> list[str]:
        if urn not in self._consumers:
            lineage = self._estate.lineage
            self._consumers[urn] = [lineage.primary(consumer) for consumer in lineage.consumers(urn)]
        return self._consumers[urn]

    @cached_property
    def _models(self) -> dict[str, list[str]]:
        """By urn, the models at or below it."""
        below = defaultdict(list)
        for model in self._estate.live("mlModel"):
            for urn in (model.urn, *self._estate.lineage.upstream(model.urn)):
                below[urn].append(model.urn)
        return below


class Ancestry:
    """Walks upstream only as far as it is asked to, so the tables below a hub do not each list all that feeds it."""

    def __init__(self, lineage: Lineage) -> None:
        self._lineage = lineage
        self._parents: dict[str, list[str]] = {}

    def parents(self, urn: str) -> list[str]:
        if urn not in self._parents:
            self._parents[urn] = list(dict.fromkeys(map(self._lineage.primary, self._lineage.producers(urn))))
        return self._parents[urn]

    def above(self, *tables: str) -> Iterator[tuple[str, str]]:
        """Each primary urn once, nearest first, with the child through which it was reached."""
        order, seen = list(tables), set(tables)
        for child in order:
            for parent in self.parents(child):
                if parent not in seen:
                    seen.add(parent)
                    order.append(parent)
                    yield parent, child
