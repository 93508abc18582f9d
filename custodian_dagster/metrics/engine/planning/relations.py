"""Finds the model or table that a name in SQL refers to."""

import re
from collections.abc import Iterable

from custodian_dagster.metrics.engine.inputs import Model, Table

Relation = Model | Table
Name = tuple[str, ...]
_PART = re.compile(r'"((?:[^"]|"")*)"|`([^`]*)`|\[([^\]]*)\]|([^."`\[\]]+)')


def parse_name(text: str) -> Name:
    parts = ("".join(found).replace('""', '"') for found in _PART.findall(text))
    return tuple(piece for part in parts for piece in part.strip().lower().split(".") if piece) or (text.lower(),)


def names_of(relation: Relation) -> list[Name]:
    return [parse_name(name) for name in relation.relations or (relation.name,)]


def agree(one: Name, other: Name) -> bool:
    """Whether one name is the other, or its last parts."""
    return all(left == right for left, right in zip(reversed(one), reversed(other), strict=False))


class Directory:
    def __init__(self, relations: Iterable[Relation]) -> None:
        self._by_last: dict[str, list[tuple[Name, Relation]]] = {}
        for relation in relations:
            self.add(relation)

    def add(self, relation: Relation) -> None:
        for name in names_of(relation):
            self._by_last.setdefault(name[-1], []).append((name, relation))

    def agreeing(self, name: Name) -> list[tuple[Name, Relation]]:
        return [(known, relation) for known, relation in self._by_last.get(name[-1], []) if agree(known, name)]

    def find(self, name: Name, within: Model | None = None) -> list[Relation]:
        """The best matches: none, one, or several if the name is ambiguous."""
        matches = self.agreeing(name)
        if within:
            # A model that selects `raw.orders` does not mean itself just because it is called `orders`.
            matches = [
                (known, each)
                for known, each in matches
                if each is not within or within.incremental or len(known) >= len(name) > 1
            ]
            matches = [match for match in matches if match[1].realm == within.realm] or matches
            own = [each for each in matches if isinstance(each[1], Model) and each[1].edition == within.edition]
            twins = {known for known, _ in own}
            matches = [each for each in matches if each in own or each[0] not in twins or isinstance(each[1], Table)]
        schema = parse_name(within.default_schema) if within and within.default_schema else ()
        completed = (*schema[: max(0, len(schema) + 1 - len(name))], *name)
        for closer in (
            [match for match in matches if match[0] == completed],
            [match for match in matches if match[0] == name],
            [match for match in matches if agree(match[0], completed)],
            matches,
        ):
            if closer:
                defined = [(known, each.realm) for known, each in closer if isinstance(each, Model)]
                kept = [
                    each
                    for known, each in closer
                    if isinstance(each, Model)
                    or not any(agree(known, other) and each.realm == realm for other, realm in defined)
                ]
                return list({id(each): each for each in kept}.values())
        return []

    def lenders(self, model: Model) -> list[Table]:
        """The tables that are this model's own stored rows."""
        own = names_of(model) if model.selectable else []
        tables = [
            (known, each)
            for name in own
            for known, each in self.agreeing(name)
            if isinstance(each, Table) and each.realm == model.realm
        ]
        return [table for known, table in tables if known in own]
