"""Finding datasets by the names that people and dbt give them."""

import re
from collections import defaultdict
from typing import Protocol

from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate, name_matches
from custodian_dagster.model.urns import decoded


class DbtRelation(Protocol):
    @property
    def unique_id(self) -> str: ...
    @property
    def relation(self) -> str: ...
    @property
    def platform(self) -> str: ...


class NameIndex:
    """Spares comparing every rule with every dataset, since most rules name one table."""

    def __init__(self, estate: Estate) -> None:
        self._estate = estate
        self._by_last_part: dict[str, list[Entity]] = defaultdict(list)
        self._by_dbt_id: dict[str | None, list[Entity]] = defaultdict(list)
        for entity in estate.datasets:
            self._by_last_part[_last_part(entity.name)].append(entity)
            self._by_dbt_id[entity.custom_properties.get("dbt_unique_id")].append(entity)

    def matching(self, pattern: str) -> list[Entity]:
        is_plain = not pattern.startswith("urn:li:") and not re.search(r"[*?\[]", pattern)
        candidates = self._by_last_part.get(_last_part(pattern), []) if is_plain else self._estate.datasets
        return [entity for entity in candidates if name_matches(pattern, entity)]

    def of_dbt_source(self, source: DbtRelation) -> set[str]:
        relation = f".{source.relation.casefold()}"
        entities = self._by_dbt_id.get(source.unique_id) or [
            entity
            for entity in self._by_last_part.get(_last_part(relation), [])
            if entity.platform in (source.platform, "dbt")
            and ((name := f".{entity.local_name.casefold()}").endswith(relation) or relation.endswith(name))
        ]
        return {self._estate.lineage.primary(entity.urn) for entity in entities}


def _last_part(name: str) -> str:
    return decoded(name).rpartition(".")[2].casefold()
