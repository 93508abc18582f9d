"""A normal form as a reader thinks of it: source tables, conditions on named columns, and what repeats the rows.

Portraits drop what only proofs need, such as which copy of a table a column comes from. They explain and never decide.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from custodian_dagster.metrics.engine.algebra.builders import equated, same, when
from custodian_dagster.metrics.engine.algebra.connectives import all_of, conjuncts
from custodian_dagster.metrics.engine.algebra.polynomials import ONE, ZERO, add, monomials, scale
from custodian_dagster.metrics.engine.algebra.rewriting import leaf_rewriter, rewriter, substitution
from custodian_dagster.metrics.engine.algebra.solver import tests_in
from custodian_dagster.metrics.engine.algebra.terms import FALSE, TRUE, Field, Opaque, Term, walk
from custodian_dagster.metrics.engine.algebra.terms import field as column_term
from custodian_dagster.metrics.engine.explaining.quoting import brings_in
from custodian_dagster.metrics.engine.planning.plan import Condition, Role, Site, Stored
from custodian_dagster.metrics.engine.tracing.metric import Leaf, Metric
from custodian_dagster.metrics.engine.tracing.rows import TOTAL, WEIGHTS, Rows, bodies_in, parts_of

Column = tuple[str, str]
NESTED = "nested"
_IDENTIFIES = re.compile(r"(^|_)(id|key|uuid)$")
_TIDYING = ("trim", "lower", "upper", "text", "cast", "try_cast")


def columns_of(*terms: Term) -> set[Column]:
    return {(part.data.table, part.data.name) for part in walk(*terms) if part.op == "field"}


def tables_in(*terms: Term) -> dict[str, Stored]:
    """Every table that the terms read, at any depth."""
    tables = [table for body in bodies_in(*terms) for branch in body.branches for table in branch.rows.tables.values()]
    for part in parts_of(*terms):
        if part.op in ("lookup", "found"):
            tables.append((part.data[0] if part.op == "lookup" else part.data).table)
    return {table.name: table for table in tables}


class Painter:
    """Rewrites terms onto plain columns. `swapped` gives tables of one side the names of the other's."""

    def __init__(self, swapped: dict[str, str] | None = None) -> None:
        self.swapped = swapped or {}
        self.nested: dict[Term, Term] = {}
        """The nested query behind each stand-in."""
        self.plain: Callable[[Term], Term] = rewriter(self._plain)

    def name(self, table: str) -> str:
        return self.swapped.get(table, table)

    def _column(self, column: Field) -> Term:
        table = self.name(column.table)
        return column_term(column._replace(atom=table, table=table))

    def _plain(self, term: Term) -> Term | None:
        if term.op == "field":
            return self._column(term.data)
        if term.op == "lookup":
            return self._column(term.data[1])
        if term.op == "found":
            keys = [self._column(term.data.table.field("", name).data) for name in term.data.columns]
            return when(all_of(map(same, keys, map(self.plain, term.args))), ONE, ZERO)
        if term.op in WEIGHTS:
            subs = [part for part in walk(*term.args) if part.op == "sub"]
            keys = [arg for sub in subs for arg in sub.args] if subs else list(term.args)
            return Term(term.op, tuple(sorted(set(map(self.plain, keys)), key=lambda each: each.id)))
        if term.op != "sub":
            return None
        rows = [branch.rows for branch in term.data.branches]
        tables = sorted({self.name(table.name) for each in rows for table in each.tables.values()})
        values = sorted({self.plain(value).id for each in rows for value in each.values})
        args = sorted(set(map(self.plain, term.args)), key=lambda each: each.id)
        stand_in = Term(
            "opaque", tuple(args), Opaque(f"{term.data.function}{tables}{values}", NESTED), term.kind, term.not_null
        )
        self.nested.setdefault(stand_in, term)
        return stand_in

    def steps(self, conditions: Iterable[Condition]) -> list["Step"]:
        steps = []
        for condition in conditions:
            for part in conjuncts(self.plain(condition.term)):
                nested = [self.nested[each] for each in walk(part) if each in self.nested]
                tables = {
                    *part.atoms,
                    *map(self.name, tables_in(*(nested if part.op not in WEIGHTS else [condition.term]))),
                }
                steps.append(
                    Step(part, condition.role, condition.site, frozenset(name for name in tables if name[0] != "@"))
                )
        return steps

    def inside(self, stand_in: Term, holder: "Step | None") -> list["Step"]:
        return self._steps_of(self.nested[stand_in], holder)

    def _steps_of(self, sub: Term, holder: "Step | None") -> list["Step"]:
        """The conditions of a nested query. Those that tie it to the outer row belong to the step that holds it."""
        steps = []
        given = {f"@{at}": arg for at, arg in enumerate(sub.args)}
        fill = leaf_rewriter(given, lambda leaf: given[leaf.data[0]])
        for branch in sub.data.branches:
            for each in branch.rows.renamed({atom: f"inner {atom}" for atom in branch.rows.tables}).conditions:
                if holder and not each.term.atoms.isdisjoint(given):
                    each = each._replace(role=holder.role, site=holder.site)
                steps += self.steps([each._replace(term=fill(each.term))])
        return steps

    def required(self, step: "Step") -> list["Step"]:
        """If the step asks that a row exist, the conditions on that row."""
        test = step.term
        sub = self.nested.get(test.args[0]) if test.op == "in" and test.data.holds(1) else None
        return self._steps_of(sub, step) if sub and sub.data.function == "exists" else []

    def repeated(self, rows: Rows) -> list["Step"]:
        """The filters on the far side of each LEFT JOIN that fans out."""
        subs = [part for term in rows.weights if term.op == "repeat" for part in walk(term) if part.op == "sub"]
        return self._filters_of(subs)

    def within_values(self, rows: Rows) -> list["Step"]:
        """The filters of an aggregate that is aggregated again, as the daily sums are under their MAX."""
        return self._filters_of([part for part in walk(*rows.values) if part.op == "sub"])

    def _filters_of(self, subs: list[Term]) -> list["Step"]:
        return [step for sub in subs for step in self._steps_of(sub, None) if step.role is Role.FILTER]


@dataclass(frozen=True)
class Step:
    """One condition, on plain columns."""

    term: Term
    role: Role
    site: Site
    tables: frozenset[str]

    @property
    def is_weight(self) -> bool:
        return self.term.op in WEIGHTS

    @property
    def tests_null(self) -> bool:
        return not self.is_weight and not any(test.data.points for test in tests_in(self.term))


def formula_of(steps: Iterable[Step]) -> Term:
    tests = [step.term for step in steps if step.term.op not in WEIGHTS]
    formula = all_of(tests)
    # Two copies of one table may contradict each other once they share a name.
    return TRUE if formula == FALSE else formula


@dataclass
class Strand:
    """One branch of one aggregate."""

    leaf: Leaf
    rows: Rows
    steps: list[Step]
    beneath: list[Step]
    """Conditions inside its EXISTS tests, LEFT JOINs and inner aggregates, which the other side may state openly."""
    values: tuple[Term, ...]
    formula: Term
    tables: set[str]
    sources: set[str]
    measured: set[str]
    looked_up: bool
    """Its value comes only from tables that are joined on their key."""
    repeats: dict[str, Site] = field(default_factory=dict)
    """The tables whose rows multiply the source's, and where each is joined."""

    @property
    def counts(self) -> bool:
        return not self.measured


def _strand(painter: Painter, leaf: Leaf, rows: Rows) -> Strand:
    steps, values = painter.steps(rows.conditions), tuple(map(painter.plain, rows.values))
    told_apart = [
        each.term for each in rows.conditions if each.role is Role.DISTINCT_ARGUMENT and each.term.op == "share"
    ]
    measured = [part for part in _value_parts([*rows.values, *told_apart]) if part.op in ("field", "lookup")]
    own = {painter.name(part.data.table) for part in measured if part.op == "field"}
    joined = {painter.name(part.data[1].table) for part in measured if part.op == "lookup"}
    nested = set() if measured else set(map(painter.name, _counted_within(rows.values)))
    roots = {painter.name(table.name) for table in rows.tables.values()}
    tables = roots | set(map(painter.name, tables_in(*rows.terms())))
    return Strand(
        leaf,
        rows,
        steps,
        beneath=[
            *(inner for step in steps for inner in painter.required(step)),
            *painter.repeated(rows),
            *painter.within_values(rows),
        ],
        values=values,
        formula=formula_of(steps),
        tables=tables,
        sources=own or joined or nested or ({painter.name(rows.driver)} & tables) or roots,
        measured=own | joined | nested,
        looked_up=not own and bool(joined),
    )


def _value_parts(terms: Iterable[Term]) -> Iterable[Term]:
    """What a value is made of. The tests of a CASE, and the columns that group an inner aggregate, only choose."""
    stack, seen = list(terms), set()
    while stack:
        term = stack.pop()
        if term in seen:
            continue
        seen.add(term)
        yield term
        if term.op == "sub":
            values = [value for branch in term.data.branches for value in branch.rows.values]
            stack += [*values, *(arg for at, arg in enumerate(term.args) if any(f"@{at}" in v.atoms for v in values))]
        elif term.op not in ("field", "lookup", "found"):
            stack += term.args[term.op == "if" :]


def value_columns(strand: Strand) -> set[Column]:
    parts = list(_value_parts(strand.rows.values))
    fields = [part.data if part.op == "field" else part.data[1] for part in parts if part.op in ("field", "lookup")]
    return {(each.table, each.name) for each in fields}


def _counted_within(values: Iterable[Term]) -> set[str]:
    """The tables whose rows an inner aggregate counts."""
    subs = [part for part in _value_parts(values) if part.op == "sub"]
    return {table.name for sub in subs for branch in sub.data.branches for table in branch.rows.tables.values()}


def find_repeats(strand: Strand, painter: Painter, sources: set[str]) -> None:
    rows, strand.repeats = strand.rows, {}
    if strand.leaf.distinct or strand.leaf.function in ("min", "max"):
        return
    merges = [step for step in strand.steps if step.term.op in ("share", "pick") or step.role is Role.DEDUPLICATION]
    merged = {name for step in merges for name in step.tables}
    spare = set(sources)
    for table in rows.tables.values():
        name = painter.name(table.name)
        if name in spare:
            spare.discard(name)
        elif name not in merged:
            links = [step for step in strand.steps if name in step.tables and equated(step.term)]
            if _is_on_a_tidied_key(table, name, links):
                continue
            # Equalities pass from join to join, so a link need not be written where the table comes in.
            own = [step for step in links if brings_in(step.site, table)]
            joins = [] if own else [site for site in rows.sites.values() if brings_in(site, table)]
            links = [step for step in own or links if step.tables & sources] or own or links
            sites = [rows.sites.get(table.name, strand.leaf.site), *(step.site for step in links), *joins]
            strand.repeats[name] = sites[-1]
    for each in rows.conditions:
        if each.term.op == "repeat":
            subs = [part for part in walk(each.term) if part.op == "sub"]
            names = [
                table.name for sub in subs for branch in sub.data.branches for table in branch.rows.tables.values()
            ]
            strand.repeats.update(dict.fromkeys(map(painter.name, names), each.site))


def _is_on_a_tidied_key(table: Stored, name: str, links: list[Step]) -> bool:
    """Two ids could become one under TRIM or a cast, as two emails do, but a reader would look for them in vain."""
    sides = [(side, columns_of(side)) for step in links for side in equated(step.term)]
    own = [(side, column) for side, read in sides if len(read) == 1 for owner, column in read if owner == name]
    tidied = {column for side, column in own if _only_tidies(side) and _IDENTIFIES.search(column)}
    plain = {column for side, column in own if side.op == "field"}
    return any(key & tidied and key <= tidied | plain for key in table.keys)


def _only_tidies(term: Term) -> bool:
    steps = [part for part in walk(term) if part.op not in ("field", "const")]
    names = (str(part.data.name if part.op == "opaque" else part.data) for part in steps)
    return bool(steps) and all(each.startswith(_TIDYING) for each in names)


class Portrait:
    def __init__(self, metric: Metric, *, as_written: bool, swapped: dict[str, str] | None = None) -> None:
        self.metric, self.painter, self.as_written = metric, Painter(swapped), as_written
        self.strands = [
            _strand(self.painter, leaf, (as_written and branch.rows.written) or branch.rows)
            for leaf in metric.leaves.values()
            for branch in leaf.branches
        ]
        self.tables = {name for strand in self.strands for name in strand.tables}
        self.roots = {self.painter.name(table.name) for each in self.strands for table in each.rows.tables.values()}
        """The tables whose rows are gone through, as against looked up."""
        valued = [strand for strand in self.strands if not strand.counts]
        direct = [strand for strand in valued if not strand.looked_up]
        counted = [strand for strand in self.strands if strand.counts and not (valued and strand.rows.averaged)]
        self.sources = {name for strand in (*(direct or valued), *counted) for name in strand.sources}
        self.only_counts = not valued
        self.measured = {name for strand in self.strands for name in strand.measured}
        self.arms = {step.term for strand in self.strands for step in strand.steps if step.role is Role.CASE_ARM}
        """The tests of CASE expressions that choose between values, and so are no filters."""
        for case in (part for strand in self.strands for part in walk(*strand.values) if part.op == "if"):
            self.arms.update(conjuncts(case.args[0]))

    def counts_either_way(self, step: Step) -> bool:
        """Whether a COUNT has this test in a CASE whose other arm is counted too, as ELSE 0 is."""
        names = {name for _, name in columns_of(step.term)}
        counted = [leaf.aggregate for leaf in self.metric.leaves.values() if leaf.aggregate]
        cases = [arg for each in counted if each.written.startswith("count") for arg in each.args if arg.op == "if"]
        cases = [
            case for case in cases if case.not_null or any(part.op == "if" and ZERO in part.args for part in walk(case))
        ]
        tested = {part.data[1] for case in cases for part in walk(case.args[0]) if part.op == "col"}
        return bool(names) and names <= tested

    def arithmetic(self, rename: Callable[[Term], Term | None]) -> Term:
        """The metric as arithmetic over its aggregates' arguments, whatever their rows."""
        cells: dict[Term, set[Term]] = {}
        for term, leaf in self.metric.leaves.items():
            function = TOTAL if leaf.function in ("sum", "count") else leaf.function
            cells[Term("cell", (term,), None, "number", True)] = {
                scale(
                    Term("cell", tuple(filter(None, map(rename, each.values))), function, "number", True),
                    each.rows.factor,
                )
                for each in self.strands
                if each.leaf is leaf
            }
        shape = self.metric.with_leaves({cell.args[0]: cell for cell in cells})
        parts = monomials(shape)
        if all(len(factors) == 1 and factors[0] in cells for factors in parts):
            # The inputs of a union add up the same value once each, which is no other arithmetic.
            return add(*{scale(cell, factor) for (leaf,), factor in parts.items() for cell in cells[leaf]})
        return substitution({leaf: add(*each) for leaf, each in cells.items()})(shape)
