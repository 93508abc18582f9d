"""Whether a dbt metric keeps its figure for each period, which an unchanged total does not say."""

from dataclasses import replace

import sqlglot
from sqlglot import exp

from custodian_dagster.metrics.engine import Comparison, Difference, Fragment, Model, Pattern, Unknown, Verdict
from custodian_dagster.metrics.revisions.editions import Case
from custodian_dagster.metrics.revisions.verdicts import Verdicts
from custodian_dagster.metrics.sources.recipes import PERIOD, VALUE, Recipe, named_by_metric
from custodian_dagster.model.text import some_of

EXAMPLE_PERIOD_ENDS = "2024-05-31"
_ON_TIME = ("window", "grain_to_date", "offset_window", "offset_to_grain", "time_granularity")


def compare_periods(verdicts: Verdicts, old: Recipe, new: Recipe, total: Comparison | None) -> Comparison:
    """`total` is the comparison over all rows, where both versions have one."""
    if total and total.verdict is Verdict.DIVERGENT:
        return total
    if old.options != new.options:
        return _changed(_other_options(old, new))
    inputs, times, periods = (
        list(zip(old.columns(kind), new.columns(kind), strict=False)) for kind in ("input", "time", "period")
    )
    # Where the formula has changed too, it may make up for its inputs.
    is_one_formula = len(old.inputs) == len(new.inputs) and (len(inputs) == 1 or old.formula == new.formula)
    for found in (verdicts.compare(*pair) for pair in inputs if is_one_formula and not total):
        if found.verdict is Verdict.DIVERGENT:
            return _changed(*found.differences)
    open_points = [found for pair in periods if (found := verdicts.compare(*pair)).verdict is not Verdict.CONFORMING]
    if not open_points and len(old.periods) == len(new.periods):
        return total or Comparison(Verdict.CONFORMING)
    for found in filter(None, (verdicts.moved(*pair) for pair in times if is_one_formula)):
        if found.verdict is Verdict.DIVERGENT:
            return _changed(*found.differences)
        open_points.insert(0, found)
    if any(found.verdict is Verdict.DIVERGENT and not found.only_minor for found in open_points):
        if total:
            summary = "The total is the same, but rows can fall into another period."
            return _changed(Difference(Pattern.TIME_WINDOW, summary, _formula(old), _formula(new)))
        return _changed(
            Difference(Pattern.AGGREGATION, "It is worked out in another way.", _formula(old), _formula(new))
        )
    if total and total.unknowns:
        return total
    told = [each for found in open_points for each in found.unknowns if PERIOD not in each.reason.lower()]
    reason = f"It could not be shown that {new.metric} keeps its figure for each period."
    doubt = told[0] if told else Unknown(reason, "Query both versions by `metric_time`.", new.label)
    named = Unknown(
        named_by_metric(doubt.reason), named_by_metric(doubt.settled_by), named_by_metric(doubt.model or "")
    )
    return Comparison(Verdict.UNKNOWN, unknowns=(named,))


def example_case(verdicts: Verdicts, old: Recipe, new: Recipe) -> Case | None:
    """Both versions up to one day, for a search for rows. None where only MetricFlow can work out a figure."""
    if any(each.options or len(each.periods) > 1 for each in (old, new)):
        return None
    case = verdicts.case(old.columns("period")[0], new.columns("period")[0])
    return case._replace(models={**case.models, **{ref.model: _dated(case.models[ref.model]) for ref in case.pair}})


def _dated(model: Model) -> Model:
    query = sqlglot.parse_one(model.sql or "", read=model.dialect)
    for call in [each for each in query.find_all(exp.Anonymous) if each.name.lower() == PERIOD]:
        test = call.expressions[1] <= exp.cast(exp.Literal.string(EXAMPLE_PERIOD_ENDS), "date")
        call.replace(exp.case().when(test, "1"))
    return replace(model, sql=query.sql(model.dialect))


def _formula(recipe: Recipe) -> Fragment:
    return Fragment(recipe.formula.removeprefix("SELECT ").partition(f" AS {VALUE}")[0], recipe.label)


def _other_options(old: Recipe, new: Recipe) -> Difference:
    ours, theirs = (sorted({*one.options} - {*other.options}) for one, other in ((old, new), (new, old)))
    names = sorted({each.partition(":")[0] for each in (*ours, *theirs)})
    pattern = Pattern.TIME_WINDOW if all(name in _ON_TIME for name in names) else Pattern.AGGREGATION
    before, after = (Fragment("; ".join(own), new.label) if own else None for own in (ours, theirs))
    return Difference(pattern, f"The two versions set {some_of(names)} differently.", before, after)


def _changed(*differences: Difference) -> Comparison:
    def named(side: Fragment | None) -> Fragment | None:
        return side and Fragment(side.sql.removesuffix(f" AS {VALUE}"), named_by_metric(side.model))

    shown = tuple(
        replace(
            each,
            summary=named_by_metric(each.summary),
            canonical=named(each.canonical),
            candidate=named(each.candidate),
        )
        for each in differences
    )
    return Comparison(Verdict.DIVERGENT, tuple(dict.fromkeys(each.pattern for each in shown)), shown)
