"""AND, OR and NOT in normal form, over two-valued tests of the form "this subject is in this set of values"."""

from collections.abc import Iterable
from functools import lru_cache

from custodian_dagster.metrics.engine.algebra import timeline
from custodian_dagster.metrics.engine.algebra.functions import FUNCTIONS
from custodian_dagster.metrics.engine.algebra.terms import FALSE, TRUE, Term, by_id
from custodian_dagster.metrics.engine.algebra.valuesets import ValueSet, from_starts


def conjuncts(formula: Term) -> tuple[Term, ...]:
    return formula.args if formula.op == "and" else (formula,)


def all_of(formulas: Iterable[Term]) -> Term:
    return _connect("and", formulas)


def any_of(formulas: Iterable[Term]) -> Term:
    return _connect("or", formulas)


def and_(*formulas: Term) -> Term:
    return _connect("and", formulas)


def or_(*formulas: Term) -> Term:
    return _connect("or", formulas)


def _connect(op: str, formulas: Iterable[Term]) -> Term:
    decisive = FALSE if op == "and" else TRUE
    on_subject: dict[str, list[Term]] = {}
    others: list[Term] = []
    for formula in formulas:
        for part in formula.args if formula.op == op else (formula,):
            if part.op == "in":
                on_subject.setdefault(part.args[0].id, []).append(part)
            elif not part.args:
                return decisive
            else:
                others.append(part)
    tests, is_decided = {}, False
    for key, each in on_subject.items():
        test = tests[key] = each[0] if len(each) == 1 else plain_test(each[0].args[0], _joined(op, each))
        is_decided = is_decided or test.op != "in"
    if is_decided:
        return decisive
    if op == "and" and len(tests) > 1 and not _merge_months(tests):
        return FALSE
    if others and tests:
        reduced = [_given(other, tests, op == "and") for other in others]
        if reduced != others:
            return _connect(op, [*tests.values(), *reduced])
    parts = by_id([*tests.values(), *others])
    if len(parts) == 1:
        return parts[0]
    if op == "or" and parts and (shared := set.intersection(*(set(conjuncts(part)) for part in parts))):
        rest = [all_of(each for each in conjuncts(part) if each not in shared) for part in parts]
        return and_(*shared, any_of(rest))
    return Term(op, parts)


def _joined(op: str, tests: list[Term]) -> ValueSet:
    """By halves, so that a chain of thousands of ORs is not quadratic."""
    if len(tests) == 1:
        values: ValueSet = tests[0].data
        return values
    one, other = _joined(op, tests[: len(tests) // 2]), _joined(op, tests[len(tests) // 2 :])
    return one.both(other) if op == "and" else one.either(other)


def _given(formula: Term, tests: dict[str, Term], hold: bool) -> Term:
    """The formula where the neighbouring tests all hold, or all fail."""
    if formula.op != "in":
        args = tuple([_given(arg, tests, hold) for arg in formula.args])
        return formula if args == formula.args else _connect(formula.op, args)
    if not (known := tests.get(formula.args[0].id)):
        return formula
    possible = known.data if hold else known.data.complement()
    overlap = possible.both(formula.data)
    if overlap == possible:
        return TRUE
    return formula if overlap.null or any(overlap.inside) else FALSE


def _merge_months(tests: dict[str, Term]) -> bool:
    """Turn "in 2024, and in month 1" into one range. False if nothing is left."""
    for test in list(tests.values()):
        part = test.args[0]
        if part.op != "call" or part.data not in ("month", "quarter") or not (bound := tests.get(part.args[0].id)):
            continue
        span = bound.data
        if (
            span.inside[0]
            or span.inside[-1]
            or not span.points
            or not all(map(timeline.looks_like_moment, span.points))
        ):
            continue
        starts, start = {}, timeline.truncate("month", span.points[0])
        while start <= span.points[-1]:
            starts[start] = test.data.holds(FUNCTIONS[part.data].apply(start))
            start = timeline.next_start("month", start)
        merged = plain_test(part.args[0], span.both(from_starts(False, starts, test.data.null)))
        if merged.op != "in":
            return False
        del tests[part.id]
        tests[part.args[0].id] = merged
    return True


def negate(formula: Term) -> Term:
    if formula.op == "in":
        return Term("in", formula.args, formula.data.complement())
    return _connect("or" if formula.op == "and" else "and", map(negate, formula.args))


@lru_cache(maxsize=4_096)
def _within_kind(values: ValueSet, kind: str) -> ValueSet:
    return from_starts(values.holds(0), {1: values.holds(1)}, values.null) if kind == "bool" else values.on_integers()


def plain_test(subject: Term, values: ValueSet) -> Term:
    """A test of the subject as it stands. `builders.member` first moves the test as far into it as it can."""
    if subject.whole and values.numeric:
        values = _within_kind(values, subject.kind)
    if subject.not_null:
        values = values.ignoring_null()
    if not values.points and values.inside[0] == values.null:
        return TRUE if values.null else FALSE
    return Term("in", (subject,), values)
