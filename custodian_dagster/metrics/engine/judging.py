"""The verdict: CONFORMING by proof, DIVERGENT by example, and otherwise UNKNOWN with what would settle it."""

from collections.abc import Callable, Collection
from functools import cached_property

from custodian_dagster.metrics.engine.algebra.terms import Term, at_most, col, digest
from custodian_dagster.metrics.engine.deciding.equivalence import equivalent
from custodian_dagster.metrics.engine.deciding.evaluation import ANOTHER_DAY, TODAY
from custodian_dagster.metrics.engine.deciding.witness import Search
from custodian_dagster.metrics.engine.explaining.doubts import blockers, missing_keys, missing_types, standing
from custodian_dagster.metrics.engine.explaining.explanation import explain
from custodian_dagster.metrics.engine.explaining.findings import SIDES, Finding
from custodian_dagster.metrics.engine.explaining.portraits import tables_in
from custodian_dagster.metrics.engine.inputs import Limits, TooComplex
from custodian_dagster.metrics.engine.planning.plan import Export, Site
from custodian_dagster.metrics.engine.results import Comparison, Difference, Pattern, Unknown, Verdict
from custodian_dagster.metrics.engine.tracing.folding import closed
from custodian_dagster.metrics.engine.tracing.metric import Metric
from custodian_dagster.metrics.engine.tracing.nesting import Tracer
from custodian_dagster.metrics.engine.unmodelled import sort_out

MAX_MODEL_KEYS = 8
_UNPROVEN = Unknown(
    "The definitions could not be proven equal, and no rows were found on which they differ.",
    "Run both on the warehouse, or write the differing steps in the same way.",
)


class Definition:
    """One column's normal form, with and without its rounding."""

    def __init__(self, trace: Callable[[bool], Metric]) -> None:
        self._trace = trace
        self.unrounded = trace(False)

    @cached_property
    def exact(self) -> Metric:
        return self._trace(True) if self.unrounded.tracer.roundings else self.unrounded

    def equals(self, other: "Definition") -> bool:
        ours, theirs = self.unrounded, other.unrounded
        is_rounded = ours.tracer.roundings or theirs.tracer.roundings
        if is_rounded and not equivalent(ours.strict_term, theirs.strict_term, ours.tracer.laws):
            return False  # Tracing both again with their rounding would not make them alike.
        ours, theirs = self.exact, other.exact
        same_default = ours.defaults_to_zero == theirs.defaults_to_zero or ours.term.not_null
        return same_default and equivalent(ours.strict_term, theirs.strict_term, ours.tracer.laws)

    @property
    def fingerprint(self) -> str:
        return digest(f"{self.exact.strict_term.id}{self.exact.defaults_to_zero}")


class Judge:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._key_rows: dict[Export, list[Term]] = {}

    def compare(self, canonical: Definition, candidate: Definition) -> Comparison:
        ours, theirs = canonical.unrounded, candidate.unrounded
        if equivalent(ours.strict_term, theirs.strict_term, ours.tracer.laws):
            return self._compare_finish(canonical, candidate)
        findings, blocking = explain(ours, theirs), blockers(ours, theirs)
        found = sort_out(standing(findings, blocking), blocking, ours, theirs)
        unknowns = list(dict.fromkeys([*(each.unknown for each in blocking), *found.unknowns]))
        may_hide_more = bool(found.unknowns) or not all(each.is_builtin for each in blocking)
        for proven, may_guess in found.claims():
            if may_hide_more and all(each.minor for each in proven):
                continue
            search = self._search(ours, theirs, TODAY, found.functions)
            rows = search.run(self.limits.trials, may_guess=may_guess)
            if rows is None and search.reads_clock:
                later = self._search(ours, theirs, ANOTHER_DAY, found.functions)
                rows = later.run(self.limits.trials, may_guess=may_guess)
            if rows is not None:
                differences = [each.difference() for each in sorted(proven, key=Finding.importance)]
                open_steps = [each.unknown for each in blocking if not each.is_builtin]
                return _divergent(
                    [*differences, *_rounding(ours, theirs)],
                    [*dict.fromkeys(open_steps), *missing_keys(ours, theirs, shared_too=False)],
                )
            is_alike = search.saw_numbers and not unknowns and _only_adds(ours, theirs)
            if is_alike and equivalent(ours.term, theirs.term, ours.tracer.laws):
                return self._compare_finish(canonical, candidate)
        unknowns += missing_keys(ours, theirs, shared_too=False)
        unknowns = unknowns or missing_types(ours, theirs) or [_UNPROVEN, *missing_keys(ours, theirs, shared_too=True)]
        return Comparison(Verdict.UNKNOWN, unknowns=tuple(unknowns))

    def _compare_finish(self, canonical: Definition, candidate: Definition) -> Comparison:
        """The numbers are equal but for rounding, and for what an empty ratio shows."""
        differences = []
        ours, theirs = canonical.exact, candidate.exact
        is_rounded = canonical.unrounded.tracer.roundings or candidate.unrounded.tracer.roundings
        if is_rounded and not equivalent(ours.strict_term, theirs.strict_term, ours.tracer.laws):
            if self._search(ours, theirs).run(self.limits.trials) is None:
                return Comparison(Verdict.UNKNOWN, unknowns=tuple(missing_types(ours, theirs) or [_UNPROVEN]))
            differences = _rounding(canonical.unrounded, candidate.unrounded, always=True)
        ours, theirs = canonical.unrounded, candidate.unrounded
        if ours.defaults_to_zero != theirs.defaults_to_zero and not ours.term.not_null:
            summary = (
                f"Where there is nothing to aggregate, the {SIDES[theirs.defaults_to_zero]} shows 0 and the other NULL."
            )
            fragments = [(each.trail[-1].site if each.trail else None) or each.site for each in (ours, theirs)]
            differences.append(
                Difference(Pattern.AGGREGATION, summary, fragments[0].fragment(), fragments[1].fragment(), True)
            )
        return _divergent(differences, []) if differences else Comparison(Verdict.CONFORMING)

    def _search(self, ours: Metric, theirs: Metric, today: int = TODAY, unsure: Collection[str] = ()) -> Search:
        models = list({**ours.tracer.keyed, **theirs.tracer.keyed})[:MAX_MODEL_KEYS]
        unique = [term for model in models if not ours.tracer.frozen for term in self._rows_of_keys(model, ours.site)]
        terms = ours.strict_term, theirs.strict_term
        laws = ours.tracer.laws
        return Search(*terms, tables_in(*terms, *unique, *laws.broken), unique, today, laws, unsure)

    def _rows_of_keys(self, model: Export, site: Site) -> list[Term]:
        """The values of a model's declared keys, which a legal database does not repeat."""
        if model not in self._key_rows:
            self._key_rows[model] = []
            for key in model.declared:
                tracer = Tracer(self.limits, exact=True)
                rows, atom = tracer.start(model, site)
                rows.values = tuple(col(atom, name) for name in sorted(key))
                try:
                    with at_most(self.limits.rewritings // 20):
                        self._key_rows[model].append(closed("values", tracer.solve([rows], "values")))
                except TooComplex:
                    continue
        return self._key_rows[model]


def _only_adds(*metrics: Metric) -> bool:
    """Whether the metrics are sums of sums, in which a NULL part could only void a whole that is 0 anyway."""
    return all(each.term.op in ("poly", "sub") and each.term.not_null for each in metrics)


def _rounding(ours: Metric, theirs: Metric, *, always: bool = False) -> list[Difference]:
    one, other = ([site.fragment() for site in each.tracer.roundings] for each in (ours, theirs))
    own = [[each for each in side if each not in rest] for side, rest in ((one, other), (other, one))]
    if not any(own) and not always:
        return []
    first, second = (next(iter(each), None) for each in (own if any(own) else (one, other)))
    summary = (
        "The two round at different steps or to different places."
        if first and second
        else f"Only the {SIDES[first is None]} rounds."
    )
    return [Difference(Pattern.AGGREGATION, summary, first, second, minor=True)]


def _divergent(differences: list[Difference], unknowns: list[Unknown]) -> Comparison:
    differences = sorted(dict.fromkeys(differences), key=lambda each: each.minor)
    named = {each.pattern for each in differences if not each.minor} or {each.pattern for each in differences}
    patterns = tuple(pattern for pattern in Pattern if pattern in named)
    return Comparison(Verdict.DIVERGENT, patterns, tuple(differences), tuple(unknowns))
