"""Which models may select from which, judged from their text, so that a large project need not be parsed."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from custodian_dagster.metrics.engine import Model
from custodian_dagster.metrics.engine.planning.queries import EPHEMERAL_PREFIX
from custodian_dagster.metrics.engine.planning.relations import names_of

_WORD = re.compile(r"[\w$]+")
_OPENS_A_CTE = re.compile(r"""["`\]]?\s+as\s*\(""")
_BRACKET = re.compile(r"[()]")


def words_in(sql: str | None) -> set[str]:
    return set(_WORD.findall((sql or "").lower()))


class Mentions:
    """It may name a parent that is none, and misses none. `declared` adds those that no SQL shows."""

    def __init__(self, models: Iterable[Model], declared: Mapping[str, Collection[str]]) -> None:
        models = list(models)
        named: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for model in models:
            for last in {name[-1] for name in names_of(model)} if model.selectable else ():
                spelt = EPHEMERAL_PREFIX + last if model.ephemeral else last
                named[max(_WORD.findall(spelt), key=len, default="")].append((spelt, model.name))
        self._parents: dict[str, set[str]] = defaultdict(set)
        self._children: dict[str, set[str]] = defaultdict(set)
        for model in models:
            text = (model.sql or "").lower()
            found = [each for word in named.keys() & _WORD.findall(text) for each in named[word]]
            parents = {name for spelt, name in found if _may_select(text, spelt)}
            for parent in parents.union(declared.get(model.name, ())) - {model.name}:
                self._parents[model.name].add(parent)
                self._children[parent].add(model.name)

    def parents(self, name: str) -> set[str]:
        return self._parents.get(name, set())

    def children(self, name: str) -> set[str]:
        return self._children.get(name, set())

    def above(self, names: Iterable[str]) -> set[str]:
        """The models and all that they select from."""
        return _closure(names, self.parents)

    def below(self, names: Iterable[str]) -> set[str]:
        return _closure(names, self.children)


def _may_select(text: str, name: str) -> bool:
    """False where the name is only that of a CTE, or is given to a column."""
    if name.startswith(EPHEMERAL_PREFIX):
        return True
    hidden_from, at = len(text), -1
    while (at := text.find(name, at + 1)) >= 0:
        before, end = text[max(0, at - 40) : at], at + len(name)
        if _WORD.match(before[-1:]) or _WORD.match(text, end):
            continue
        before = before.rstrip('"`[ \t\r\n')
        if before.endswith("."):
            return True
        if cte := _OPENS_A_CTE.match(text, end):
            hidden_from = min(hidden_from, _closing(text, cte.end()))
        elif at < hidden_from and not re.search(r"\bas$", before):
            return True
    return False


def _closing(text: str, start: int) -> int:
    depth = 1
    for bracket in _BRACKET.finditer(text, start):
        depth += 1 if bracket[0] == "(" else -1
        if not depth:
            return bracket.end()
    return len(text)


def _closure(start: Iterable[str], step: Callable[[str], Iterable[str]]) -> set[str]:
    reached = set(start)
    pending = list(reached)
    while pending:
        new = set(step(pending.pop())) - reached
        reached |= new
        pending += new
    return reached
