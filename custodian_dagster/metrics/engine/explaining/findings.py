"""A difference while it is being put together, and its wording."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from custodian_dagster.metrics.engine.algebra.polynomials import ONE
from custodian_dagster.metrics.engine.algebra.solver import tests_in
from custodian_dagster.metrics.engine.algebra.terms import Term, walk
from custodian_dagster.metrics.engine.explaining.portraits import NESTED, Column, Portrait, columns_of, value_columns
from custodian_dagster.metrics.engine.explaining.quoting import side_by_side
from custodian_dagster.metrics.engine.planning.plan import Role, Site, Stored
from custodian_dagster.metrics.engine.results import Difference, Kind, Pattern
from custodian_dagster.metrics.engine.tracing.lineage import copied

SIDES = ("canonical", "candidate")
_LINK = re.compile(r"(^|_)(id|key|uuid|email)$")


@dataclass
class Finding:
    """It keeps the terms that make it, so that one which rests on an opaque step can be set aside."""

    pattern: Pattern
    kind: Kind
    sites: list[Site | None]
    summary: str = ""
    terms: list[list[Term]] = field(default_factory=lambda: [[], []])
    tables: set[str] = field(default_factory=set)
    minor: bool = False
    stored: Mapping[str, Stored] = field(default_factory=dict)

    def columns(self, side: int) -> set[Column]:
        return columns_of(*self.terms[side])

    def importance(self) -> tuple[int, bool, int]:
        return list(Kind).index(self.kind), not all(self.sites), list(Pattern).index(self.pattern)

    def difference(self) -> Difference:
        ours, theirs = side_by_side(*self.sites)
        tests = [test for side in self.terms for term in side for test in tests_in(term)]
        only_nulls = bool(tests) and all(test.args[0].op == "field" and not test.data.points for test in tests)
        needs_orphans = self.kind is Kind.JOIN or (self.kind is Kind.PREDICATE and only_nulls and self._on_links())
        return Difference(
            *(self.pattern, self.summary, ours, theirs, self.minor, needs_orphans),
            tested=tuple(sorted(map(self._label, self.tables))),
            kind=self.kind,
            columns=tuple(sorted((self._label(table), name) for table, name in self.columns(0) | self.columns(1))),
            only_nulls=only_nulls,
            on_groups=any(map(_is_on_groups, (test for test in tests if test.data.points))),
        )

    def _label(self, table: str) -> str:
        return self.stored[table].label if table in self.stored else table

    def _on_links(self) -> bool:
        return all(_LINK.search(name) for side in (0, 1) for _, name in self.columns(side))


def _is_on_groups(test: Term) -> bool:
    nested = (part for part in walk(test) if part.op == "opaque" and part.data.cause == NESTED)
    return any(not part.data.name.startswith("exists") for part in nested)


def listing(names: Iterable[str]) -> str:
    ordered = sorted(names)
    *first, last = [*ordered[:3], f"{len(ordered) - 3} more"] if len(ordered) > 4 else ordered or ["another relation"]
    return f"{', '.join(first)} and {last}" if first else last


def sentence(finding: Finding, side: int, tables: str, measured: str) -> str:
    """`side` has the step; `tables` are those that it brings in, and `measured` those that the side measures."""
    both, only = all(finding.sites), f"Only the {SIDES[side]}"
    names = {name for each in (0, 1) for _, name in finding.columns(each)}
    on = f" on {listing(names)}" if names else ""
    if finding.kind is Kind.SPINE:
        return f"{only} hangs its rows on a date spine, so it leaves out those that the spine does not cover."
    if finding.kind is Kind.FAN_OUT:
        return (
            f"In the {SIDES[side]} a join fans out: a row of {measured} counts once for each row of {tables} "
            "that it meets."
        )
    if finding.kind is Kind.MERGE:
        return f"The two remove duplicates{on} differently." if both else f"{only} removes duplicates{on}."
    if finding.kind is Kind.JOIN:
        if both:
            return f"The two join {tables} on different conditions."
        return f"{only} joins {tables} in a way that loses the rows with no match."
    if finding.pattern is Pattern.TIME_WINDOW:
        return f"The time windows{on} differ." if both else f"{only} has a time window{on}."
    if both:
        return f"The filters{on} differ."
    return f"{only} filters{on}." if on else f"{only} keeps just some of its rows or groups."


def aggregation(portraits: tuple[Portrait, Portrait]) -> Finding:
    ours, theirs = map(_computation, portraits)
    if ours == theirs:
        summary = f"Both take {ours}, but with different arithmetic, cases or handling of NULL."
    else:
        summary = f"The canonical takes {ours}, the candidate {theirs}."
    return Finding(Pattern.AGGREGATION, Kind.ARGUMENT, value_sites(portraits), summary)


def _computation(portrait: Portrait) -> str:
    """Such as "SUM of amount and tax"."""
    parts: dict[str, set[str]] = {}
    for strand in portrait.strands:
        counted = [step.term for step in strand.steps if step.role in (Role.DISTINCT_ARGUMENT, Role.NULL_ARGUMENT)]
        written = [each.term.data for each in strand.rows.trail if each.term.op == "aggregate"]
        written = ["count"] if written == ["sum"] and strand.values == (ONE,) else written
        function = " of ".join(dict.fromkeys(written or [strand.leaf.function]))
        label = " of ".join(name.lstrip("?").replace("_", " ").upper() for name in function.split(" of "))
        parts.setdefault(label, set()).update(name for _, name in value_columns(strand) or columns_of(*counted))
    described = [f"{function} of {listing(names) if names else 'rows'}" for function, names in parts.items()]
    return " with ".join(described) or "a constant"


def value_sites(portraits: tuple[Portrait, Portrait]) -> list[Site | None]:
    """For each side, the expression that best shows how its value differs."""
    trails = []
    for portrait in portraits:
        outputs = [*portrait.metric.trail[::-1], *(each for strand in portrait.strands for each in strand.rows.trail)]
        trails.append([(term, site) for term, site in outputs if site and copied(term).op != "col"])
    texts = [{site.fragment().sql for _, site in trail} for trail in trails]
    functions = [{term.data for term, _ in trail if term.op == "aggregate"} for trail in trails]
    sites: list[Site | None] = []
    for side, trail in enumerate(trails):
        own = [(term, site) for term, site in trail if site.fragment().sql not in texts[1 - side]] or trail
        computed = [(term, site) for term, site in own if term.op in ("poly", "if", "call")]
        chosen = computed if computed and functions[0] == functions[1] else own
        sites.append(chosen[0][1] if chosen else portraits[side].metric.site)
    return sites
