"""Decides which formulas can hold together, by splitting each subject's values at the constants that it meets.

Subjects are treated as independent but for a few stated laws. So "impossible" is a proof, and "possible" is not.
"""

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import Protocol

from custodian_dagster.metrics.engine.algebra.builders import holds, is_null, is_zero, member, not_null, same
from custodian_dagster.metrics.engine.algebra.connectives import all_of, and_, any_of, conjuncts, negate, or_
from custodian_dagster.metrics.engine.algebra.polynomials import subtract
from custodian_dagster.metrics.engine.algebra.terms import FALSE, TRUE, Term, digest, ids, remembered
from custodian_dagster.metrics.engine.algebra.valuesets import ValueSet, compared, from_regions, rank
from custodian_dagster.metrics.engine.inputs import TooComplex

MAX_WORK = 400_000


def tests_in(*formulas: Term) -> Iterator[Term]:
    stack = list(formulas)
    while stack:
        formula = stack.pop()
        if formula.op == "in":
            yield formula
        else:
            stack += formula.args


def _settle(formula: Term, truth: dict[str, bool]) -> Term:
    if formula.op == "in":
        return formula if formula.id not in truth else TRUE if truth[formula.id] else FALSE
    args = tuple([_settle(arg, truth) for arg in formula.args])
    if args == formula.args:
        return formula
    return all_of(args) if formula.op == "and" else any_of(args)


@remembered(lambda subject, formulas: ids(subject, *formulas))
def _cases(subject: Term, formulas: Sequence[Term]) -> dict[tuple[Term, ...], ValueSet]:
    """What is left of the formulas in each part of the subject's range."""
    tests = list({test.id: test for test in tests_in(*formulas) if test.args[0] == subject}.values())
    points = sorted({point for test in tests for point in test.data.points}, key=rank)
    regions = list(zip(*([*test.data.over(points), test.data.null] for test in tests), strict=True))
    left = {
        truth: tuple(_settle(each, {test.id: on for test, on in zip(tests, truth, strict=True)}) for each in formulas)
        for truth in dict.fromkeys(regions)
    }
    return {
        rest: from_regions(points, [left[truth] == rest for truth in regions[:-1]], left[regions[-1]] == rest)
        for rest in left.values()
    }


@remembered(lambda subject, ordered: (subject.id, ordered))
def _laws_of(subject: Term, ordered: bool) -> list[Term]:
    laws = []
    if subject.op == "same":
        left, right = subject.args
        equal, absent = same(left, right), (is_null(left), is_null(right))
        laws += [
            or_(equal, *map(negate, absent)),
            or_(negate(equal), and_(*absent), and_(*map(negate, absent))),
        ]
        if ordered and "text" not in (left.kind, right.kind):
            level = is_zero(subtract(left, right))
            laws.append(or_(*absent, and_(equal, level), and_(negate(equal), negate(level))))
    elif subject.op in ("call", "trunc", "inv") and not subject.not_null:
        present, own = not_null(subject), Term("in", (subject,), ValueSet((), (True,)))
        laws.append(or_(and_(present, own), and_(negate(present), negate(own))))
    elif subject.op == "found":
        laws.append(or_(negate(holds(subject)), all_of(map(not_null, subject.args))))
    elif subject.op == "lookup":
        key, column = subject.data
        found = holds(key.found(subject.args))
        laws += [or_(is_null(subject), found), or_(negate(found), all_of(map(not_null, subject.args)))]
        if column.not_null:
            laws.append(or_(not_null(subject), negate(found)))
    elif subject.op == "sub" and subject.data.counts_rows:
        counted = Term("in", (subject,), compared(">=", 1).on_integers().ignoring_null())
        exists = member(subject, compared(">=", 1))
        laws.append(or_(and_(counted, exists), and_(negate(counted), negate(exists))))
    return laws


def _laws(formulas: Sequence[Term]) -> Term:
    """What ties derived subjects to the values that they are made of."""
    subjects = {test.args[0] for test in tests_in(*formulas)}
    ordered = any(subject.op == "linear" for subject in subjects)
    laws = [law for subject in subjects for law in _laws_of(subject, ordered)]
    existing = [subject for subject in subjects if subject.op == "sub" and subject.data.function == "exists"]
    for narrow, wide in permutations(existing if len(existing) < 12 else [], 2):
        if narrow.args == wide.args and all(_is_within(branch, wide.data.branches) for branch in narrow.data.branches):
            laws.append(or_(negate(holds(narrow)), holds(wide)))
    return all_of(laws)


class _Branch(Protocol):
    shape: str
    formula: Term


def _is_within(narrow: _Branch, wider: Sequence[_Branch]) -> bool:
    return implies(narrow.formula, any_of(each.formula for each in wider if each.shape == narrow.shape))


class _Search:
    def __init__(self) -> None:
        self.work = 0
        self.seen: dict[tuple[Term, ...], frozenset[tuple[bool, ...]]] = {}

    def spend(self, formulas: Sequence[Term]) -> None:
        self.work += 10 + sum(formula.size for formula in formulas)
        if self.work > MAX_WORK:
            raise TooComplex("has more combinations of conditions than can be checked")

    def possible(self, formula: Term) -> bool:
        # Plain tests in a conjunction are on different subjects, so they can all hold at once.
        open_part = next((part for part in conjuncts(formula) if part.op != "in"), None)
        if open_part is None or formula == FALSE:
            return formula != FALSE
        self.spend([formula])
        return any(self.possible(rest) for (rest,) in _cases(next(tests_in(open_part)).args[0], [formula]))

    def outcomes(self, state: tuple[Term, ...]) -> frozenset[tuple[bool, ...]]:
        given, *formulas = state
        if given == FALSE:
            return frozenset()
        if state not in self.seen:
            self.spend(state)
            test = next(tests_in(*formulas), None)
            if test is None:
                truth = tuple(formula == TRUE for formula in formulas)
                self.seen[state] = frozenset([truth] if any(truth) and self.possible(given) else [])
            else:
                self.seen[state] = frozenset().union(*map(self.outcomes, _cases(test.args[0], state)))
        return self.seen[state]


def outcomes(formulas: Sequence[Term], given: Term = TRUE) -> frozenset[tuple[bool, ...]]:
    """Every possible choice of which formulas hold, but for the one where none does."""
    shared = set.intersection(*(set(conjuncts(formula)) for formula in formulas))
    rests = [all_of(part for part in conjuncts(formula) if part not in shared) for formula in formulas]
    return _Search().outcomes((and_(given, *shared, _laws([given, *formulas])), *rests))


@remembered(ids)
def possible(formula: Term) -> bool:
    if formula in (TRUE, FALSE):
        return formula == TRUE
    try:
        search = _Search()
        return search.possible(formula) and search.possible(and_(formula, _laws([formula])))
    except TooComplex:
        return True


@remembered(ids)
def implies(premise: Term, conclusion: Term) -> bool:
    known = set(conjuncts(premise))
    if known.issuperset(conjuncts(conclusion)):
        return True
    subjects = {test.args[0].id for test in tests_in(conclusion)}
    atoms = conclusion.atoms
    # Dropping premises is safe, and keeps the search small.
    near = all_of(
        part
        for part in known
        if not part.atoms or part.atoms & atoms or any(test.args[0].id in subjects for test in tests_in(part))
    )
    return all(part in known or not possible(and_(near, negate(part))) for part in conjuncts(conclusion))


@remembered(ids)
def canonical_id(formula: Term) -> str:
    """The same for any two ways to write one formula: a digest of its reduced decision diagram."""
    search, done = _Search(), {TRUE: "1", FALSE: "0"}

    def diagram(rest: Term) -> str:
        if rest not in done:
            if all(part.op == "in" for part in conjuncts(rest)):
                below = "1"
                for test in sorted(conjuncts(rest), key=lambda test: test.args[0].id, reverse=True):
                    below = node(test.args[0], {below: test.data, "0": test.data.complement()})
                done[rest] = below
                return below
            search.spend([rest] * 8)
            subject = min((test.args[0] for test in tests_in(rest)), key=lambda term: term.id)
            edges: dict[str, ValueSet] = {}
            for (left,), values in _cases(subject, [rest]).items():
                below = diagram(left)
                edges[below] = edges[below].either(values) if below in edges else values
            done[rest] = node(subject, edges)
        return done[rest]

    def node(subject: Term, edges: dict[str, ValueSet]) -> str:
        return next(iter(edges)) if len(edges) == 1 else digest(f"{subject.id}{sorted(edges.items())!r}")

    try:
        return diagram(formula)
    except TooComplex:
        return formula.id
