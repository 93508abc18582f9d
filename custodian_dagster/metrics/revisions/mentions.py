"""Which models may select from which, judged from their text, so that a large project need not be parsed."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from custodian_dagster.metrics.engine import Model, Table
from custodian_dagster.metrics.engine.graphs import reached
from custodian_dagster.metrics.engine.planning.queries import EPHEMERAL_PREFIX
from custodian_dagster.metrics.engine.planning.relations import Name, names_of

_WORD = re.compile(r"[\w$]+")
_OPENS_A_CTE = re.compile(r"""["`\]]?\s+as\s*\(""")
_BRACKET = re.compile(r"[()]")


def words_in(sql: str | None) -> set[str]:
    return set(_WORD.findall((sql or "").lower()))


class Mentions:
    """It may name a parent that is none, and misses none. `declared` adds those that no SQL shows."""

    def __init__(
        self, models: Iterable[Model], tables: Iterable[Table], declared: Mapping[str, Collection[str]]
    ) -> None:
        models = list(models)
        named: dict[str, list[tuple[Name, str]]] = defaultdict(list)
        relations: list[Model | Table] = [*(model for model in models if model.selectable), *tables]
        for relation in relations:
            for name in names_of(relation):
                spelt = (EPHEMERAL_PREFIX + name[-1],) if getattr(relation, "ephemeral", False) else name
                named[max(_WORD.findall(spelt[-1]), key=len, default="")].append((spelt, relation.name))
        self._parents: dict[str, set[str]] = defaultdict(set)
        self._children: dict[str, set[str]] = defaultdict(set)
        edges = [(parent, child) for child, parents in declared.items() for parent in parents]
        for model in models:
            text = (model.sql or "").lower()
            found = [each for word in named.keys() & _WORD.findall(text) for each in named[word]]
            edges += [(parent, model.name) for spelt, parent in found if _may_select(text, spelt)]
        for parent, child in edges:
            if parent != child:
                self._parents[child].add(parent)
                self._children[parent].add(child)

    def parents(self, name: str) -> set[str]:
        return self._parents.get(name, set())

    def children(self, name: str) -> set[str]:
        return self._children.get(name, set())

    def above(self, names: Iterable[str]) -> set[str]:
        """The models, and every model and table that they select from."""
        return reached(names, self.parents)

    def below(self, names: Iterable[str]) -> set[str]:
        return reached(names, self.children)


def _may_select(text: str, relation: Name) -> bool:
    """False where its name is only that of a CTE, of a column, or of a table in another schema."""
    *schemas, name = relation
    if name.startswith(EPHEMERAL_PREFIX):
        return True
    hidden_from, at = len(text), -1
    while (at := text.find(name, at + 1)) >= 0:
        before, end = text[max(0, at - 300) : at], at + len(name)
        if _WORD.match(before[-1:]) or _WORD.match(text, end):
            continue
        before = before.rstrip('"`[ \t\r\n')
        if before.endswith("."):
            if not schemas or before.rstrip('."`] \t\r\n').endswith(schemas[-1]):
                return True
        elif cte := _OPENS_A_CTE.match(text, end):
            hidden_from = min(hidden_from, _closing(text, cte.end()))
        elif at < hidden_from and not re.search(r"\bas$", before[-3:]):
            return True
    return False


def _closing(text: str, start: int) -> int:
    depth = 1
    for bracket in _BRACKET.finditer(text, start):
        depth += 1 if bracket[0] == "(" else -1
        if not depth:
            return bracket.end()
    return len(text)
