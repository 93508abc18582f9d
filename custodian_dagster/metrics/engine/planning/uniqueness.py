"""Derives the unique keys of each step from those of its inputs."""

from collections.abc import Iterable, Iterator
from itertools import islice, product

from custodian_dagster.metrics.engine.algebra.builders import equated, fixed_value, holds
from custodian_dagster.metrics.engine.algebra.connectives import conjuncts
from custodian_dagster.metrics.engine.algebra.solver import implies
from custodian_dagster.metrics.engine.algebra.terms import LEAVES, Term, col, walk
from custodian_dagster.metrics.engine.algebra.valuesets import YES, compared
from custodian_dagster.metrics.engine.planning.plan import Export, Group, Node, Select, Source, Union

MAX_KEYS = 6


def keeps_first(formula: Term) -> bool:
    """Whether a test of a row number lets only row 1 through."""
    if formula.op != "in" or not formula.data.numeric:
        return False
    return bool(formula.data.on_integers().both(YES) == compared("=", 1).on_integers())


def _is_function_of(term: Term, known: set[Term], atoms: set[str]) -> bool:
    if term in known:
        return True
    if term.op in LEAVES:
        return term.data[0] in atoms
    if term.op == "window" or (term.op == "opaque" and term.data.cause == "random"):
        return False
    return all(_is_function_of(arg, known, atoms) for arg in term.args)


def _pinned(formulas: Iterable[Term]) -> set[Term]:
    return {part.args[0] for formula in formulas for part in conjuncts(formula) if fixed_value(part) is not None}


def matches_once(node: Node, atom: str, on: Term) -> bool:
    """Whether a join condition fixes a whole key of the joined relation."""
    bound = _pinned([on])
    for part in conjuncts(on):
        if sides := equated(part):
            bound.update(one for one, other in (sides, sides[::-1]) if atom not in other.atoms)
    return any(all(col(atom, name) in bound for name in key) for key in node.keys)


def identifies(select: Select, given: Iterable[Term]) -> bool:
    """Whether rows of the FROM and WHERE clauses that agree on these terms are one row."""
    formulas = [condition.term for condition in select.conditions]
    known = {*given, *_pinned(formulas)}
    known.update(col(each.atom, name) for each in select.sources if not each.outer for name in each.node.constants)
    equalities = [sides for formula in formulas for part in conjuncts(formula) if (sides := equated(part))]
    settled: set[str] = set()
    while len(settled) < len(select.sources):
        before = len(known) + len(settled)
        for sides in equalities:
            if any(_is_function_of(side, known, settled) for side in sides):
                known.update(sides)
        for source in select.sources:
            if source.atom not in settled and _is_settled(source, known, settled):
                settled.add(source.atom)
        if len(known) + len(settled) == before:
            return False
    return True


def _is_settled(source: Source, known: set[Term], settled: set[str]) -> bool:
    keyed = any(all(col(source.atom, name) in known for name in key) for key in source.node.keys)
    if not source.outer:
        return keyed
    # Unmatched rows share a NULL key, so an outer source is settled only after those that it is joined to.
    return source.on.atoms <= {*settled, source.atom} and (keyed or source.single)


def derive_select(select: Select) -> None:
    for source in select.sources:
        if source.outer and not source.single:
            source.single = matches_once(source.node, source.atom, source.on)
    formulas = [condition.term for condition in (*select.conditions, *select.late)]
    pinned = _pinned(formulas)
    pinned.update(col(each.atom, name) for each in select.sources if not each.outer for name in each.node.constants)
    names: dict[Term, str] = {}
    for name, output in select.outputs.items():
        names.setdefault(output.term, name)
    select.constants = frozenset(
        name for name, output in select.outputs.items() if output.term.op == "const" or output.term in pinned
    )
    for formula in formulas:
        for part in conjuncts(formula):
            if sides := equated(part):
                for one, other in (sides, sides[::-1]):
                    if other in names:
                        names.setdefault(one, names[other])
    if len(select.starred) == 1:
        (source,) = select.starred
        for name in (name for key in source.node.keys for name in key if name not in select.outputs):
            names.setdefault(col(source.atom, name), name)

    options = [
        [[col(source.atom, name) for name in key] for key in source.node.keys]
        for source in select.sources
        if not source.single
    ]
    candidates = [key for keys in options for key in keys]
    if len(options) != 1:
        candidates += [[term for key in keys for term in key] for keys in islice(product(*options), MAX_KEYS)]
    proven = [key for key in candidates if len(options) == 1 == len(select.sources) or identifies(select, key)]
    first_rows = {part.args[0] for late in select.late for part in conjuncts(late.term) if keeps_first(part)}
    for term in (*names, *first_rows):
        if term.op == "window" and term.data.function == "row_number":
            proven.append([*term.args[: term.data.partition], *([] if term in first_rows else [term])])
    for flag, key in _flagged_keys(select):
        if any(implies(formula, holds(flag)) for formula in formulas if flag in walk(formula)):
            proven.append(key)
        elif all(term in names for term in (flag, *key)):
            select.flagged_keys[names[flag]] = frozenset(names[term] for term in key)
    for key in proven:
        free = [term for term in key if term not in pinned and term.op != "const"]
        if all(term in names for term in free):
            select.keys.append(frozenset(names[term] for term in free))
    select.keys = _smallest(select.keys)


def _flagged_keys(select: Select) -> Iterator[tuple[Term, list[Term]]]:
    """`row_number() over (partition by id …) = 1 as is_latest`, here or in a source whose rows are not repeated."""
    for flag, _ in select.outputs.values():
        if flag.op == "if" and any(part.op == "window" for part in walk(flag.args[0])):
            for number in (part.args[0] for part in conjuncts(holds(flag)) if keeps_first(part)):
                if number.op == "window" and number.data.function == "row_number":
                    yield flag, list(number.args[: number.data.partition])
    for source in select.sources[:1] if all(each.single for each in select.sources[1:]) else ():
        for name, key in source.node.flagged_keys.items():
            yield col(source.atom, name), [col(source.atom, each) for each in sorted(key)]


def derive_group(group: Group) -> None:
    rows = group.rows
    constant = {col(each.atom, name) for each in rows.sources if not each.outer for name in each.node.constants}
    constant |= _pinned(condition.term for condition in rows.conditions)
    group.constants = frozenset(name for name, term in group.by.items() if term.op == "const" or term in constant)
    group.keys = [frozenset(group.by) - group.constants]
    group.one_row_each = bool(group.by) and identifies(rows, group.by.values())
    names = {term: name for name, term in group.by.items()}
    for source in rows.sources:
        for key in source.node.keys:
            columns = {col(source.atom, name) for name in key}
            if columns <= names.keys() and all(term.atoms <= {source.atom} for term in names) and not source.outer:
                group.keys.append(frozenset(names[column] for column in columns))
    group.keys = _smallest(group.keys)


def derive_union(union: Union) -> None:
    """Inputs that are told apart by a constant keep their common key, together with that column."""
    for tag in union.types:
        values = set()
        for node, names in union.inputs:
            name = names.get(tag, tag)
            if isinstance(node, Select) and name in node.outputs and node.outputs[name].term.op == "const":
                values.add(node.outputs[name].term)
        if len(values) == len(union.inputs) and len({value.kind for value in values}) == 1:
            shared = [
                {frozenset(back[name] for name in key) for key in node.keys if key <= back.keys()}
                for node, names in union.inputs
                for back in [{names.get(name, name): name for name in union.types}]
            ]
            union.keys += [key | {tag} for key in set.intersection(*shared)]
    union.keys = _smallest(union.keys)


def declare(export: Export, key: frozenset[str]) -> None:
    """A model's tested key also proves that the outer joins which made its rows repeated none of them."""
    export.declared.append(key)
    export.keys = _smallest([*export.keys, key - export.constants])
    node, names = export.query, set(key)
    while isinstance(node, Select) and not node.late:
        values = [node.output(name).term for name in names]
        if any(term.op == "window" or (term.op == "opaque" and term.data.cause == "random") for term in walk(*values)):
            return
        used = {atom for term in (*values, *(each.term for each in node.conditions)) for atom in term.atoms}
        for source in reversed(node.sources):
            if source.atom in used:
                used |= source.on.atoms
            elif source.outer:
                source.single = True
        inner = [source for source in node.sources if not source.outer]
        if node.conditions or len(inner) != 1 or used != {inner[0].atom}:
            return
        node, names = inner[0].node, {term.data[1] for term in walk(*values) if term.op == "col"}


def _smallest(keys: list[frozenset[str]]) -> list[frozenset[str]]:
    kept: list[frozenset[str]] = []
    for key in sorted(set(keys), key=lambda key: (len(key), sorted(key))):
        if not any(smaller <= key for smaller in kept):
            kept.append(key)
    return kept[:MAX_KEYS]
