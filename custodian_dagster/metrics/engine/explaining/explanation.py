"""Names the causes of a difference between two normal forms, each under one pattern, with the SQL of both sides."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product

from custodian_dagster.metrics.engine.algebra import timeline
from custodian_dagster.metrics.engine.algebra.builders import equated, holds
from custodian_dagster.metrics.engine.algebra.connectives import any_of
from custodian_dagster.metrics.engine.algebra.rewriting import leaf_rewriter, rewriter
from custodian_dagster.metrics.engine.algebra.solver import implies, tests_in
from custodian_dagster.metrics.engine.algebra.terms import FALSE, NULL, TIME_KINDS, Term, walk
from custodian_dagster.metrics.engine.explaining.findings import (
    SIDES,
    Finding,
    aggregation,
    listing,
    sentence,
    value_sites,
)
from custodian_dagster.metrics.engine.explaining.portraits import (
    NESTED,
    Column,
    Portrait,
    Step,
    Strand,
    columns_of,
    find_repeats,
    formula_of,
)
from custodian_dagster.metrics.engine.explaining.quoting import naming
from custodian_dagster.metrics.engine.planning.plan import Role, Site
from custodian_dagster.metrics.engine.results import Kind, Pattern
from custodian_dagster.metrics.engine.tracing.metric import Metric

_JOINS = (Role.JOIN, Role.OUTER_JOIN)
_OF_THE_VALUE = (Role.NULL_ARGUMENT, Role.CASE_ARM, Role.DISTINCT_ARGUMENT, Role.GROUPING)


def _bounds_time(test: Term) -> bool:
    stack, subject = [test.args[0]], test.args[0]
    while stack:
        term = stack.pop()
        if term.kind in TIME_KINDS:
            return True
        if term.op != "opaque" or term.data.cause != NESTED:
            stack += term.args
    is_part = subject.op == "call" and subject.data in (
        "year",
        "quarter",
        "month",
        "day",
        "hour",
        "weekday",
        "format_time",
    )
    return is_part or (not subject.kind and any(map(timeline.looks_like_moment, test.data.points)))


def _predicate_patterns(term: Term, shared: set[Term]) -> set[Pattern]:
    tests = [test for test in tests_in(term) if test.data.points]
    timed = {_bounds_time(test) for test in [test for test in tests if test not in shared] or tests}
    return {Pattern.TIME_WINDOW if each else Pattern.FILTER for each in timed} or {Pattern.FILTER}


class _Explanation:
    def __init__(self, ours: Portrait, theirs: Portrait) -> None:
        self.stored = {**ours.metric.tables, **theirs.metric.tables}
        self.findings: dict[tuple[object, ...], Finding] = {}
        self._entered: set[tuple[int, Term]] = set()
        self.sides, self.sources = (ours, theirs), _sources(ours, theirs)
        only_ours, only_theirs = self.sources[0] - self.sources[1], self.sources[1] - self.sources[0]
        self.unshared = only_ours | only_theirs
        self.twins: tuple[str, ...] = ()
        """The two tables, where one side reads one in place of the other."""
        if self.unshared:
            self._note_sources()
        if len(only_ours) == len(only_theirs) == 1 and not (only_ours <= theirs.tables or only_theirs <= ours.tables):
            self.twins = (*only_ours, *only_theirs)
            theirs = Portrait(theirs.metric, as_written=theirs.as_written, swapped={self.twins[1]: self.twins[0]})
            self.sides, self.sources = (ours, theirs), (self.sources[0], self.sources[0])
        for portrait, sources in zip(self.sides, self.sources, strict=True):
            for strand in portrait.strands:
                own = strand.sources & sources if not strand.counts else set()
                find_repeats(strand, portrait.painter, own or sources)
        self.spines = [self._spine_tables(side) for side in (0, 1)]
        self._compare_arithmetic()
        for side in (0, 1):
            for strand in self.sides[side].strands:
                self._compare_strand(side, strand)
        self._pair_up()
        self._drop_side_effects()
        for finding in self.findings.values():
            finding.stored = self.stored

    def _label(self, names: Iterable[str]) -> str:
        return listing({self.stored[name].label for name in names if name in self.stored})

    def _spine_tables(self, side: int) -> set[str]:
        """Generated series, and the tables that are joined to one only to make a grid of rows."""
        portrait = self.sides[side]
        series = {name for name in portrait.tables if self.stored[name].generated}
        steps = [step for strand in portrait.strands for step in strand.steps if step.tables & series]
        roots = {table.name for strand in portrait.strands for table in strand.rows.tables.values()}
        grid = {
            name for step in steps if step.role is not Role.OUTER_JOIN and len(step.tables) == 2 for name in step.tables
        }
        return series | (grid & roots) - self.sources[side] - self.sides[1 - side].tables

    def _note_sources(self) -> None:
        sites: list[Site | None] = []
        for portrait, sources in zip(self.sides, self.sources, strict=True):
            names = sorted(sources, key=lambda name: (name not in self.unshared, name))
            places = (
                naming(site, self.stored[name])
                for name in names
                for site in (*(strand.rows.sites.get(name) for strand in portrait.strands), portrait.metric.site)
                if site and name in self.stored
            )
            sites.append(next(places, portrait.metric.site))
        either = self.sources[0] | self.sources[1]
        named = [own | (each.measured & either) for own, each in zip(self.sources, self.sides, strict=True)]
        ours, theirs = map(self._label, named if named[0] != named[1] else self.sources)
        summary = f"The canonical is measured on {ours}, the candidate on {theirs}."
        self.findings["source",] = Finding(Pattern.SOURCE_TABLE, Kind.SOURCE, sites, summary, tables=self.unshared)

    def _follows_from_source(self, side: int, columns: set[Column], tables: set[str]) -> bool:
        """Whether the other side, reading other tables, could not have had this step."""
        if not self.twins:
            return bool(self.unshared and tables - self.sides[1 - side].tables)
        other = self.stored[self.twins[1 - side]].types
        return any(table == self.twins[0] and other and name not in other for table, name in columns)

    def aggregation(self) -> Finding:
        if ("aggregation",) not in self.findings:
            self.findings["aggregation",] = aggregation(self.sides)
        return self.findings["aggregation",]

    def _compare_arithmetic(self) -> None:
        values = [[value for strand in each.strands for value in strand.values] for each in self.sides]
        names = [{name for _, name in columns_of(*each)} for each in values]
        functions = [{leaf.function for leaf in each.metric.leaves.values()} for each in self.sides]
        follows = any(self._follows_from_source(side, columns_of(*values[side]), set()) for side in (0, 1))
        if follows or (self.unshared and not self.twins and names[0] != names[1]):
            differs = functions[0] != functions[1] and not all(each in ({"sum"}, {"count"}) for each in functions)
        else:
            by_name = rewriter(lambda term: Term("cell", (), term.data.name) if term.op == "field" else None)
            ours, theirs = (each.arithmetic(by_name if self.unshared else lambda term: term) for each in self.sides)
            differs = ours != theirs
        if differs:
            finding = self.aggregation()
            finding.terms, finding.kind = values, Kind.FUNCTION if functions[0] != functions[1] else Kind.ARGUMENT
            return
        for side, portrait in enumerate(self.sides):
            for part in walk(*values[side]):
                self._compare_nested(side, portrait.strands[0], part, None)

    def _compare_strand(self, side: int, strand: Strand) -> None:
        terms = {step.term for step in strand.steps}

        def likeness(other: Strand) -> tuple[bool, bool, int]:
            theirs = {step.term for step in other.steps}
            return bool(strand.sources & other.sources), strand.values == other.values, -len(terms ^ theirs)

        other = max(self.sides[1 - side].strands, key=likeness)
        shares_source = strand.sources & self.sources[1 - side] or strand.counts or strand.looked_up
        if self.unshared and not self.twins and not shares_source and self.sources[0] & self.sources[1]:
            return  # a source that one side adds
        self._compare_steps(side, strand, self._uncovered(side, strand, other), other.steps, other.beneath)
        for name, site in strand.repeats.items():
            table = self.stored[name]
            is_joined = any((step.site is site or name in step.tables) and equated(step.term) for step in strand.steps)
            # A table with no known key, joined on equal columns, may or may not fan out.
            if name not in other.repeats and name not in self.spines[side] and (table.keys or not is_joined):
                finding = self._finding(side, site, Pattern.JOIN_GRAIN, Kind.FAN_OUT)
                if finding.kind is not Kind.FAN_OUT:
                    finding.kind, finding.tables = Kind.FAN_OUT, set()
                finding.tables.add(name)

    def _uncovered(self, side: int, strand: Strand, other: Strand) -> list[Step]:
        """The strand's steps, less those that only deal its rows out among the inputs of a union."""
        siblings = [
            each
            for each in self.sides[side].strands
            if (each.values, each.sources, each.rows.factor) == (strand.values, strand.sources, strand.rows.factor)
            and (each.leaf is strand.leaf or self.sides[side].metric.term.not_null)
        ]
        common = set.intersection(*({step.term for step in each.steps} for each in siblings))
        dealt = any_of(formula_of(step for step in each.steps if step.term not in common) for each in siblings)
        if len(siblings) > 1 and implies(other.formula, dealt):
            return [step for step in strand.steps if step.term in common or step.is_weight]
        if len({id(each.leaf) for each in siblings}) > 1:
            # Such as rows with a customer in one input, and rows without in the other.
            read = (
                {name for step in each.steps if step.term not in common for name in step.tables} for each in siblings
            )
            dealers = set.intersection(*read) - strand.sources
            return [step for step in strand.steps if step.term in common or not step.tables & dealers]
        return strand.steps

    def _compare_steps(
        self, side: int, strand: Strand, steps: list[Step], others: list[Step], beneath: list[Step]
    ) -> None:
        premise, known = formula_of([*others, *beneath]), {step.term for step in (*others, *beneath)}

        def lacking(candidates: list[Step]) -> list[Step]:
            unknown = [
                step for step in candidates if step.term not in known and step.term.op not in ("repeat", "doubt")
            ]
            return [step for step in unknown if step.is_weight or not implies(premise, step.term)]

        missing = []
        for step in lacking(steps):
            inner = self.sides[side].painter.required(step)
            own = lacking(inner)
            if (
                inner
                and not any(each.role is step.role and len(each.tables) > 1 for each in own)
                and len(own) < len(inner)
            ):
                missing += own  # an EXISTS, where the other side joins the same table
            else:
                missing += [step, *(each for each in own if each.role is Role.FILTER and step.role in _JOINS)]
        shared = {test for step in others if not step.is_weight for test in tests_in(step.term)}
        for step in missing:
            if step.term in self.sides[1 - side].arms or self.sides[1 - side].counts_either_way(step):
                self.aggregation()
            elif step.role not in _JOINS or not self._is_inner_anyway(side, strand, step, steps, missing):
                self._report(side, step, others, shared, [each for each in missing if each.site is step.site])
        for step in steps:
            for part in walk(step.term):
                self._compare_nested(side, strand, part, step)

    def _is_inner_anyway(self, side: int, strand: Strand, step: Step, steps: list[Step], missing: list[Step]) -> bool:
        """Whether a filter or argument that the other side lacks would discard this join's unmatched rows by itself."""
        joined = {table for each in steps if each.site is step.site for table in each.tables} - (
            self.sources[side] & strand.sources or self.sources[side]
        )
        if joined <= self.sides[1 - side].tables and step.role is Role.JOIN:
            return False
        for _ in missing if step.role is Role.OUTER_JOIN else ():
            # A filter at the end of a chain of LEFT JOINs makes them all inner.
            further = [each.tables for each in missing if each.role is Role.OUTER_JOIN and each.tables & joined]
            joined |= frozenset().union(*further) - self.sources[side]
        unmatched = leaf_rewriter(joined, lambda _: NULL)
        if any(unmatched(value) == NULL for value in strand.values):
            return not joined <= self.sides[1 - side].measured
        return any(
            each.role not in _JOINS
            and each.tables & joined
            and (step.role is Role.OUTER_JOIN or unmatched(each.term) == FALSE)
            for each in missing
            if not each.is_weight
        )

    def _compare_nested(self, side: int, strand: Strand, stand_in: Term, holder: Step | None) -> None:
        """Two subqueries that look alike from outside may differ within."""
        ours, theirs = self.sides[side].painter, self.sides[1 - side].painter
        if stand_in in ours.nested and stand_in in theirs.nested and (side, stand_in) not in self._entered:
            self._entered.add((side, stand_in))
            if ours.nested[stand_in] != theirs.nested[stand_in]:
                steps, others = ours.inside(stand_in, holder), theirs.inside(stand_in, holder)
                if holder and holder.role is Role.DEDUPLICATION:
                    steps = [
                        replace(each, role=holder.role, site=holder.site) if each.role is Role.GROUPING else each
                        for each in steps
                    ]
                self._compare_steps(side, strand, steps, others, [])
                if (
                    holder
                    and holder.role is Role.DEDUPLICATION
                    and {each.term for each in steps} == {each.term for each in others}
                ):
                    # The order by which a row is kept compares a table with itself, which plain names cannot show.
                    self._report(side, holder, [], set(), [holder])

    def _finding(self, side: int, site: Site, pattern: Pattern, kind: Kind) -> Finding:
        sites: list[Site | None] = [None, None]
        sites[side] = site
        key = (side, Kind.SPINE) if kind is Kind.SPINE else (side, site.fragment(), pattern)
        return self.findings.setdefault(key, Finding(pattern, kind, sites))

    def _report(self, side: int, step: Step, others: list[Step], shared: set[Term], beside: list[Step]) -> None:
        term, role, columns = step.term, step.role, columns_of(step.term)
        follows = self._follows_from_source(side, columns, set(step.tables))
        is_written_filter = role is Role.FILTER and not any(part.op == "opaque" for part in walk(term))
        if role is Role.NULL_ARGUMENT and term.op == "in" and not step.tests_null:
            # COUNT of an upstream CASE, and not the guard of a division.
            role = Role.FILTER if term.args[0].op == "field" and term != holds(term.args[0]) else role
        if step.tables & self.spines[side] and (role is not Role.FILTER or step.tests_null or len(step.tables) > 1):
            kind, patterns = Kind.SPINE, {Pattern.JOIN_GRAIN}
        elif role in _OF_THE_VALUE:
            if not follows and not (self.unshared and not self.twins and role is Role.NULL_ARGUMENT):
                finding = self.aggregation()
                finding.terms[side].append(term)
                if len({site.fragment().sql for site in finding.sites if site}) == 1:
                    finding.sites[side] = step.site  # Two equal expressions would show a reader nothing.
            return
        elif (step.tests_null and not all(each.tests_null for each in beside)) or (follows and not is_written_filter):
            return
        elif role is Role.FILTER:
            is_lookup = step.is_weight or (equated(term) and len(step.tables) > 1)
            kind, patterns = Kind.PREDICATE, {Pattern.FILTER} if is_lookup else _predicate_patterns(term, shared)
        elif role is Role.DEDUPLICATION:
            kind, patterns = Kind.MERGE, {Pattern.JOIN_GRAIN}
        else:
            kind, patterns = Kind.JOIN, {Pattern.JOIN_GRAIN}
            has_rival = any(not each.is_weight and columns_of(each.term) == columns for each in others)
            if has_rival and not equated(term) and _predicate_patterns(term, shared) == {Pattern.TIME_WINDOW}:
                kind, patterns = Kind.PREDICATE, {Pattern.TIME_WINDOW}
        for pattern in sorted(patterns):
            finding = self._finding(side, step.site, pattern, kind)
            if kind is Kind.SPINE and equated(term):
                finding.sites[side] = step.site
            finding.terms[side].append(term)
            finding.tables |= set() if finding.kind is Kind.FAN_OUT else step.tables
            finding.minor = kind is Kind.SPINE or follows
            rivals = (each.site for each in others if each.role is role and columns & columns_of(each.term))
            if kind is Kind.PREDICATE and not finding.sites[1 - side]:
                own = [each.site for strand in self.sides[side].strands for each in strand.steps]
                unshared = (site for site in rivals if not any(site is each for each in (step.site, *own)))
                finding.sites[1 - side] = next(unshared, None)

    def _pair_up(self) -> None:
        """Two steps on the same columns are one difference. Then each gets its sentence."""
        halves = [[(key, each) for key, each in self.findings.items() if key[0] == side] for side in (0, 1)]
        for strict, (_, ours), (key, theirs) in product((True, False), halves[0], halves[1]):
            if key not in self.findings or ours.terms[1] or ours.kind is Kind.FAN_OUT:
                continue
            related = ours.columns(0) & theirs.columns(1) if strict else ours.pattern is Pattern.TIME_WINDOW
            if (ours.pattern, ours.kind, ours.minor) == (theirs.pattern, theirs.kind, theirs.minor) and related:
                ours.sites[1], ours.terms[1] = theirs.sites[1], theirs.terms[1]
                ours.tables |= theirs.tables
                del self.findings[key]
        for key, finding in list(self.findings.items()):
            first, second = finding.sites
            if first is second and finding.kind is not Kind.SOURCE and key != ("aggregation",):
                del self.findings[key]  # one shared step, met by way of a difference that is listed already
            elif not finding.summary:
                side = int(key[0] == 1)
                brought = self._label(finding.tables - self.sources[side] or finding.tables)
                finding.summary = sentence(finding, side, brought, self._label(self.sources[side]))
            if finding.kind is Kind.SPINE and all(finding.sites):
                finding.summary = "The two hang their rows on different date spines, or in different ways."

    def _drop_side_effects(self) -> None:
        """What only follows from another difference would pass for a cause of its own."""
        found = self.findings.values()
        joined = {name for each in found if each.kind is Kind.JOIN for name in each.tables}
        joined -= {name for each in found if each.kind is Kind.FAN_OUT for name in each.tables}
        measured = self.sources[0] | self.sources[1]
        # Two formulas that differ set one aggregate against another, such as the deals won against those lost.
        is_crossed = ("aggregation",) in self.findings and all(len(each.metric.leaves) > 1 for each in self.sides)
        filters = [
            [step for strand in each.strands for step in strand.steps if step.role is Role.FILTER]
            for each in self.sides
        ]
        common = {step.term for step in filters[0]} & {step.term for step in filters[1]}
        shared = {id(step.site) for side in filters for step in side if step.term in common}
        shared -= {id(step.site) for side in filters for step in side if step.term not in common}
        for key, each in list(self.findings.items()):
            merged = each.tables - measured if each.kind is Kind.MERGE and not all(each.sites) else set()
            is_lookup = merged and merged <= joined
            is_mismatch = is_crossed and each.kind is Kind.PREDICATE and not shared.isdisjoint(map(id, each.sites))
            if is_mismatch:
                self.aggregation().kind = Kind.FUNCTION
            if is_lookup or is_mismatch:
                del self.findings[key]


def _sources(ours: Portrait, theirs: Portrait) -> tuple[set[str], set[str]]:
    """The tables that each side measures. Those that are only looked up are no source."""
    if ours.measured == theirs.measured and ours.sources & theirs.sources and len(ours.strands) == len(theirs.strands):
        smaller = min(ours.sources, theirs.sources, key=len)
        return smaller, smaller
    if (ours.only_counts or theirs.only_counts) and len(ours.sources) == len(theirs.sources):
        # A count has no column to name its source: it counts whichever table both sides have.
        # Where both would do, it is not the table that the other side only looks up.
        for one, other in sorted(
            ((ours, theirs), (theirs, ours)), key=lambda pair: not pair[0].sources <= pair[1].roots
        ):
            if one.sources <= other.tables and (other.only_counts or other.sources <= one.tables):
                return one.sources, one.sources
    return ours.sources, theirs.sources


def _readings(portrait: Portrait) -> list[Portrait]:
    is_rewritten = any(branch.rows.written for leaf in portrait.metric.leaves.values() for branch in leaf.branches)
    return [portrait, Portrait(portrait.metric, as_written=False)] if is_rewritten else [portrait]


def explain(ours: Metric, theirs: Metric) -> list[Finding]:
    """The differences, under the reading that needs the fewest patterns. Never empty."""
    portraits = Portrait(ours, as_written=True), Portrait(theirs, as_written=True)
    for side, portrait in enumerate(portraits):
        if not portrait.strands and portrait.metric.leaves:
            summary = f"No row can pass the conditions of the {SIDES[side]}."
            return [Finding(Pattern.FILTER, Kind.PREDICATE, value_sites(portraits), summary)]
    if not all(portrait.strands for portrait in portraits):
        return [aggregation(portraits)]
    attempts = [_Explanation(*pair) for pair in product(_readings(portraits[0]), _readings(portraits[1]))]
    best = min(
        attempts,
        key=lambda each: (not each.findings, len({one.pattern for one in each.findings.values()}), bool(each.unshared)),
    )
    if best.findings:
        return list(best.findings.values())
    copies = [sum(len(each.rows.tables) + len(each.rows.weights) for each in side.strands) for side in portraits]
    if copies[0] != copies[1] and len({strand.values for side in portraits for strand in side.strands}) == 1:
        summary = f"The {SIDES[copies.index(max(copies))]} reads some rows more than once."
        return [Finding(Pattern.JOIN_GRAIN, Kind.FAN_OUT, value_sites(portraits), summary)]
    return [best.aggregation()]
