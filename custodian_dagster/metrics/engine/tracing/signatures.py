"""Digests of the plan beneath a column. Equal ones mean the same steps on the same tables, with no tracing at all.

Formatting, aliases and the other columns of a model do not count. Unequal digests prove nothing.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from custodian_dagster.metrics.engine.algebra.terms import Term, digest, walk
from custodian_dagster.metrics.engine.graphs import reached
from custodian_dagster.metrics.engine.planning.plan import Export, Group, Node, Select, Stored, Union


@dataclass(frozen=True)
class Signature:
    steps: str
    """Of everything that decides the value, or which rows there are."""
    formula: str
    """Of the value alone, whichever rows it is taken from."""
    models: frozenset[str]
    """The watched models that it passes through."""
    given: frozenset[str]
    """The watched relations whose rows it takes as given: tables, and models with a step that cannot be read."""
    missing: frozenset[str]
    """The names that it reads and no source has."""


@dataclass(frozen=True)
class _Join:
    select: Select
    atom: str


_Part = tuple[Node, str | None] | _Join
"""A column of a step, its rows (None), or one source of a SELECT."""


@dataclass
class _Recipe:
    label: str = ""
    values: list[_Part] = field(default_factory=list)
    rows: list[_Part] = field(default_factory=list)
    missing: set[str] = field(default_factory=set)

    def add(self, select: Select, terms: Iterable[Term], own: str = "") -> "_Recipe":
        """The terms' shapes go into the label, and their columns into the parts. `own` is being joined."""
        nodes = {source.atom: source.node for source in select.sources}
        is_projection = _is_projection(select)
        for term in terms:
            places = {part: at for at, part in enumerate(walk(term))}
            for part in places:
                data = part.data
                if part.op == "col":
                    self.values.append((nodes[data[0]], data[1]))
                    self.rows += [] if is_projection or data[0] == own else [_Join(select, data[0])]
                    data = data[0] == own
                elif part.op == "subquery":
                    self.values += [(data.node, data.column)] if data.column else []
                    self.rows.append((data.node, None))
                    data = bool(data.column)
                elif part.op == "param":
                    data = data[0].partition(".")[2]
                elif part.op == "opaque" and data.cause in ("missing", "ambiguous"):
                    self.missing.add(data.name.rpartition(".")[2].strip('"`[]').lower())
                self.label += f"{part.op}{data!r}{[places[arg] for arg in part.args]}"
            self.label += ";"
        return self


def _of_value(select: Select, term: Term) -> _Recipe:
    recipe = _Recipe().add(select, [term])
    return replace(recipe, label="") if term.op == "col" else recipe


def _is_projection(select: Select) -> bool:
    return len(select.sources) == 1 and not select.sources[0].outer


def _recipe(part: _Part) -> _Recipe:
    """One without a label only passes its first part on."""
    if isinstance(part, _Join):
        source = next(each for each in part.select.sources if each.atom == part.atom)
        recipe = _Recipe(f"join {source.atom} {source.outer}", rows=[(source.node, None)])
        return recipe.add(part.select, [source.on], source.atom)
    node, name = part
    if isinstance(node, Stored):
        return _Recipe(f"table {node.name} {name}")
    if isinstance(node, Export):
        return _Recipe(values=[(node.query, name)])
    if isinstance(node, Union):
        own = [name and names.get(name, name) for _, names in node.inputs]
        inputs = [(each, column) for (each, _), column in zip(node.inputs, own, strict=True) if column or not name]
        return _Recipe(f"union {[bool(column) for column in own]}", list(inputs))
    if isinstance(node, Group):
        return _of_group(node, name)
    assert isinstance(node, Select)
    return _of_rows(node) if name is None else _of_value(node, node.output(name).term)


def _of_group(group: Group, name: str | None) -> _Recipe:
    if name is None:
        keys = sorted(group.by.values(), key=lambda term: term.id)
        return _Recipe("group", rows=[(group.rows, None)]).add(group.rows, keys)
    if aggregate := group.aggregates.get(name):
        return _Recipe(f"{aggregate.function} {aggregate.distinct}").add(group.rows, [*aggregate.args, aggregate.where])
    return _of_value(group.rows, group.key(name))


def _of_rows(select: Select) -> _Recipe:
    if _is_projection(select) and not select.conditions and not select.late:
        return _Recipe(values=[(select.sources[0].node, None)])
    # A lookup neither adds nor drops a row, so it counts only for the columns that it brings.
    joins: list[_Part] = [_Join(select, each.atom) for each in select.sources if not (each.outer and each.single)]
    recipe = _Recipe(f"select {len(select.conditions)}", rows=joins)
    for conditions in (select.conditions, select.late):
        recipe.add(select, sorted((each.term for each in conditions), key=lambda term: term.id))
    return recipe


def _gathered(inputs: list[Signature]) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    return (
        frozenset().union(*(each.models for each in inputs)),
        frozenset().union(*(each.given for each in inputs)),
        frozenset().union(*(each.missing for each in inputs)),
    )


class Signatures:
    def __init__(self, models: Collection[str], given: Collection[str]) -> None:
        """Both name what to watch for."""
        self._models, self._given = models, given
        self._done: dict[_Part, Signature] = {}

    def of(self, model: Export, column: str | None) -> Signature:
        """Of a column together with its rows, or with None of the rows alone."""
        rows = self._solve((model, None))
        if column is None:
            return rows
        value = self._solve((model, column))
        return Signature(rows.steps + value.steps, value.formula, *_gathered([rows, value]))

    def _solve(self, wanted: _Part) -> Signature:
        stack: list[_Part] = [wanted]
        recipes: dict[_Part, _Recipe] = {}
        while stack:
            part = stack[-1]
            if part in self._done:
                stack.pop()
            elif part in recipes:
                self._done[part] = self._combined(part, recipes.pop(part))
            else:
                recipe = recipes[part] = _recipe(part)
                stack += [*recipe.values, *recipe.rows]
        return self._done[wanted]

    def _combined(self, part: _Part, recipe: _Recipe) -> Signature:
        values, rows = ([self._done[each] for each in parts] for parts in (recipe.values, recipe.rows))
        node = None if isinstance(part, _Join) else part[0]
        if not recipe.label and not rows and not isinstance(node, Export):
            return values[0]
        inputs = [*values, *rows]
        models, given, missing = _gathered(inputs)
        if isinstance(node, Export) and node.model in self._models:
            models |= {node.model}
        if isinstance(node, Stored) and node.label in self._given:
            given |= {node.label}
        steps = digest(recipe.label + "".join(each.steps for each in inputs)) if recipe.label or rows else None
        formula = digest(recipe.label + "".join(each.formula for each in values)) if recipe.label else None
        return Signature(
            steps or values[0].steps, formula or values[0].formula, models, given, missing | recipe.missing
        )


@dataclass
class Reads:
    """What one model's own SQL takes from others."""

    columns: set[tuple[str, str]] = field(default_factory=set)
    """Model and column."""
    missing: set[str] = field(default_factory=set)
    """Names that none of its sources has."""
    assumed: set[str] = field(default_factory=set)
    """Names that only a table of unknown shape could supply."""
    is_whole: bool = True
    """False if a step could not be read."""


def reads_of(model: Export) -> Reads:
    reads = Reads()
    stack: list[_Part] = [(model.query, name) for name in (None, *model.types)]
    seen = set(stack)
    while stack:
        part = stack.pop()
        node, name = (None, None) if isinstance(part, _Join) else part
        if isinstance(node, Export | Stored):
            reads.is_whole &= not (isinstance(node, Stored) and node.problem and node.label == model.model)
            reads.columns |= {(node.model, name)} if name and isinstance(node, Export) else set()
            reads.assumed |= {name} if name and name not in node.types else set()
            continue
        recipe = _recipe(part)
        reads.missing |= recipe.missing
        new = {*recipe.values, *recipe.rows} - seen
        seen |= new
        stack += new
    return reads


def made_from(model: Export, column: str) -> set[tuple[str, str]]:
    """The columns of other models, near or far, whose values go into this one."""
    start: list[_Part] = [(model.query, column)]
    seen = reached(start, lambda part: _recipe(part).values)
    columns = (part for part in seen if not isinstance(part, _Join))
    return {(node.model, name) for node, name in columns if name and isinstance(node, Export)}
