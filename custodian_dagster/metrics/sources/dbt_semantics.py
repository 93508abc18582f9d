"""Writes a dbt metric as the SQL that MetricFlow would run for it: over all its rows, or for any one period."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from custodian_dagster.metrics.sources.assets import Asset
from custodian_dagster.metrics.sources.dbt_tests import Node
from custodian_dagster.metrics.sources.recipes import PERIOD, TIME, VALUE, Recipe
from custodian_dagster.model.text import counted

_AGGREGATES = {
    "sum": "SUM({})",
    "count": "COUNT({})",
    "count_distinct": "COUNT(DISTINCT {})",
    "average": "AVG({})",
    "min": "MIN({})",
    "max": "MAX({})",
    "median": "MEDIAN({})",
    "sum_boolean": "SUM(CASE WHEN {} THEN 1 ELSE 0 END)",
}
_REFERENCE = re.compile(r"\{\{\s*(?:Dimension|TimeDimension|Entity)\((.*?)\)(?:\.grain\((.*?)\))?\s*\}\}", re.S)
_METRIC = re.compile(r"\{\{\s*Metric\((.*?)\)\s*\}\}", re.S)
_ENTITY_PATH = re.compile(r"(?:entity_path\s*=\s*)?\[(.*?)\]", re.S)
_QUOTED = re.compile(r"""['"](\w+)['"]""")
_GRAINS = ("second", "minute", "hour", "day", "week", "month", "quarter", "year")
_IN_SMALLER_UNITS = {"week": (7, "day"), "quarter": (3, "month"), "year": (12, "month")}
_UNRENDERED = "its filter uses a template that only MetricFlow can render"


class NotComparable(Exception):
    pass


@dataclass(frozen=True)
class Formula:
    node_id: str
    """The model that it aggregates, or the first of several."""
    sql: str
    tables: tuple[str, ...]
    """That model and the joins to it. Empty where `sql` has a subquery for each model."""

    def query(self, column: str) -> str:
        return f"SELECT {self.sql} AS {column}" + ("\nFROM " + "\n".join(self.tables) if self.tables else "")


@dataclass
class _Parts:
    """What a recipe holds besides its formula."""

    checks: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    times: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Context:
    """What a metric hands down to its inputs."""

    parts: _Parts | None = None
    """None where the total over all rows is wanted."""
    path: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    """The dimensions and entities that decide, with the time, which rows count for a period."""

    def filtered(self, item: Node) -> "_Context":
        given = item.get("filter")
        listed = given.get("where_filters", [given]) if given else ()
        return replace(self, filters=(*self.filters, *(each["where_sql_template"] for each in listed)))

    def by_period(self, why_no_total: str, options: Node, *fields: str) -> "_Context":
        if self.parts is None:
            raise NotComparable(why_no_total)
        said = [f"{name}: {_setting(value)}" for name, value in options.items() if value]
        self.parts.options += said
        return replace(self, options=(*self.options, *said), fields=(*self.fields, *fields))

    def check(self, formula: Formula) -> None:
        if self.parts:
            self.parts.checks.append(formula.query(VALUE))


class Formulas:
    def __init__(self, manifest: Node, assets: Mapping[str, Asset]) -> None:
        self._assets = assets
        self.metrics: dict[str, Node] = {metric["name"]: metric for metric in (manifest.get("metrics") or {}).values()}
        self._semantic_models: list[Node] = list((manifest.get("semantic_models") or {}).values())

    def total(self, name: str) -> Formula:
        return self._formula(name, _Context())

    def recipe(self, name: str) -> Recipe:
        parts = _Parts()
        found = self._formula(name, _Context(parts))
        written = (self.metrics[name].get("type_params") or {}).get("expr") or self.metrics[name].get("expression")
        return Recipe(
            name,
            self._assets[found.node_id].name,
            str(written or parts.inputs[0]),
            (found.query(VALUE), *parts.checks),
            tuple(parts.inputs),
            tuple(parts.times),
            tuple(sorted(set(parts.options))),
        )

    def _formula(self, name: str, context: _Context) -> Formula:
        if name not in self.metrics or name in context.path:
            raise NotComparable(f"it refers to {name!r}, which has no definition")
        metric, context = self.metrics[name], replace(context, path=(*context.path, name))
        if "type_params" not in metric:
            return self._before_the_semantic_layer(metric, context)
        kind, parameters, filtered = metric["type"], metric["type_params"], context.filtered(metric)
        no_total = f"a {kind} metric has no single SQL definition"
        if kind == "simple":
            return self._simple(name, parameters, filtered)
        if kind == "ratio":
            inputs = {side: parameters[side] for side in ("numerator", "denominator")}
            return self._combined("1.0 * numerator / NULLIF(denominator, 0)", inputs, filtered)
        if kind == "derived":
            inputs = {item.get("alias") or item["name"]: item for item in parameters["metrics"]}
            return self._combined(parameters["expr"], inputs, filtered)
        if kind == "cumulative":
            own = parameters.get("cumulative_type_params") or {}
            options = {"type": kind} | {key: own.get(key) or parameters.get(key) for key in ("window", "grain_to_date")}
            filtered = filtered.by_period(no_total, options | {"period_agg": own.get("period_agg") or "first"})
            return (
                self._input(own["metric"], filtered) if own.get("metric") else self._simple(name, parameters, filtered)
            )
        if kind == "conversion" and (own := parameters.get("conversion_type_params")):
            options = {"type": kind, "calculation": own.get("calculation") or "conversion_rate"}
            options |= {key: own.get(key) for key in ("entity", "window")}
            properties = own.get("constant_properties") or ()
            options["constant_properties"] = ["{base_property} = {conversion_property}".format(**p) for p in properties]

            def events(side: str, given: _Context) -> Formula:
                given = given.by_period(no_total, options, own["entity"], *(p[f"{side}_property"] for p in properties))
                if own.get(f"{side}_metric"):
                    return self._input(own[f"{side}_metric"], given)
                return self._simple(name, {"measure": own[f"{side}_measure"]}, given)

            base = events("base", filtered)
            context.check(events("conversion", replace(context, filters=())))
            return base
        raise NotComparable(no_total)

    def _input(self, item: Node, context: _Context) -> Formula:
        if any((offsets := {key: item.get(key) for key in ("offset_window", "offset_to_grain")}).values()):
            context = context.by_period("it compares one period with another", offsets)
        return self._formula(item["name"], context.filtered(item))

    def _measure(self, name: str, parameters: Node) -> tuple[Node, Node]:
        """With its semantic model, whose `metric_time` is then the measure's own."""
        reference, inline = parameters.get("measure") or {}, parameters.get("metric_aggregation_params") or {}
        for model in self._semantic_models:
            measures = [item for item in model.get("measures") or () if item["name"] == reference.get("name")]
            if inline.get("semantic_model") == model["name"]:
                measures = [{**inline, "expr": inline.get("expr") or parameters.get("expr") or name}]
            for measure in measures:
                return measure, {**model, "defaults": measure} if measure.get("agg_time_dimension") else model
        raise NotComparable("its measure is not in the manifest")

    def _simple(self, name: str, parameters: Node, context: _Context) -> Formula:
        (measure, model), reference = self._measure(name, parameters), parameters.get("measure") or {}
        if choice := measure.get("non_additive_dimension"):
            groupings = sorted(choice.get("window_groupings") or ())
            options = {"non_additive_dimension": choice["name"], "window_choice": choice.get("window_choice") or "min"}
            options["window_groupings"] = groupings
            context = context.by_period("its measure is semi-additive", options, choice["name"], *groupings)
        if (measure.get("agg_params") or {}).get("use_approximate_percentile"):
            context = context.by_period("its percentile is approximate", {"use_approximate_percentile": "true"})
        joins: dict[str, None] = {}
        conditions = [self._rendered(text, model, joins, context) for text in context.filtered(reference).filters]
        argument, time = measure.get("expr") or measure.get("name"), _time_dimension(model)
        sql = _aggregate(measure, argument, conditions)
        fill = next(
            (each for part in (reference, parameters) if (each := part.get("fill_nulls_with")) is not None), None
        )
        # Alone, a sum or count is compared with NULL taken as 0. In a larger formula, NULL voids the whole.
        is_filled = fill is not None and (len(context.path) > 1 or fill != 0 or not sql.startswith(("SUM(", "COUNT(")))
        if context.parts:
            spine = is_filled and any(part.get("join_to_timespine") for part in (reference, parameters))
            coarse = _grain(time) in _GRAINS[_GRAINS.index("week") :] and _grain(time)
            context = context.by_period("", {"join_to_timespine": spine and "true", "time_granularity": coarse})
            fields = [_fields(model).get(each, each) for each in context.fields]
            period = self._period(self._on(model, sql, *joins), time, fields, context)
            sql = _aggregate(measure, argument, [*conditions, period])
            if fields:
                # A row that adds nothing can still be the latest of its group, or the one that converts.
                context.check(self._on(model, _aggregate({"agg": "count"}, 1, [*conditions, period]), *joins))
        return self._on(model, f"COALESCE({sql}, {fill})" if is_filled else sql, *joins)

    def _period(self, total: Formula, dimension: Node, fields: list[str], context: _Context) -> str:
        """The condition that a row counts for some period. The measure is noted as an input."""
        assert context.parts
        time = dimension.get("expr") or dimension.get("name") or "NULL"
        context.parts.inputs.append(total.query(VALUE))
        context.parts.times.append(replace(total, sql=time, tables=total.tables[:1]).query(TIME))
        is_finer = _grain(dimension) in _GRAINS[: _GRAINS.index("day")]
        given = [exp.Literal.string("; ".join(context.options)).sql(), time if is_finer else f"CAST({time} AS DATE)"]
        return f"{PERIOD}({', '.join([*given, *fields])}) = 1"

    def _before_the_semantic_layer(self, metric: Node, context: _Context) -> Formula:
        method = metric.get("calculation_method") or metric.get("type")
        expression = metric.get("expression") or metric.get("sql")
        if metric.get("window"):
            context = context.by_period("it is computed over a moving window", {"window": metric["window"]})
        if method in ("derived", "expression"):
            inputs = {names[-1]: {"name": names[-1]} for names in metric.get("metrics") or ()}
            return self._combined(str(expression), inputs, context)
        conditions = [f"{item['field']} {item['operator']} {item['value']}" for item in metric.get("filters") or ()]
        if context.parts:
            total = self._on(metric, _aggregate({"agg": method}, expression, conditions))
            conditions.append(self._period(total, {"name": metric.get("timestamp")}, [], context))
        return self._on(metric, _aggregate({"agg": method}, expression, conditions))

    def _on(self, owner: Node, sql: str, *joins: str) -> Formula:
        parents = [node for node in (owner.get("depends_on") or {}).get("nodes") or () if node in self._assets]
        if not parents:
            raise NotComparable("it is not built on a model")
        return Formula(parents[0], sql, (self._assets[parents[0]].model.relations[0], *joins))

    def _combined(self, sql: str, inputs: Mapping[str, Node], context: _Context) -> Formula:
        # Two versions are compared input by input, and the order in which they are listed means nothing.
        used = [*re.findall(r"\w+", sql.lower()), *sorted(map(str.lower, inputs))]
        in_order = sorted(inputs, key=lambda alias: used.index(alias.lower()))
        parts = {alias.lower(): self._input(inputs[alias], context) for alias in in_order}
        if not parts:
            raise NotComparable("it has no input metrics")
        host = parts[next(iter(inputs)).lower()].node_id
        on_one_model = all(part.node_id == host and part.tables for part in parts.values())
        dialect = self._assets[host].model.dialect

        def filled(node: exp.Expr) -> exp.Expr:
            if not isinstance(node, exp.Column) or not (part := parts.get(node.name.lower())):
                return node
            text = part.sql if on_one_model or not part.tables else part.query(node.name)
            return sqlglot.parse_one(f"({text})", read=dialect)

        tables = dict.fromkeys(table for part in parts.values() for table in part.tables) if on_one_model else ()
        try:
            whole = sqlglot.parse_one(sql, read=dialect).transform(filled).sql(dialect)
            return Formula(host, whole, tuple(tables))
        except SqlglotError as error:
            raise NotComparable("its expression does not parse") from error

    def _rendered(self, template: str, model: Node, joins: dict[str, None], context: _Context) -> str:
        """A filter as SQL. The joins that it needs are added to `joins`."""

        def reached(path: list[str]) -> str:
            if (sql := self._field(model, path, joins)) is None:
                raise NotComparable(f"its filter on {'__'.join(path)} needs a join that no entity leads to")
            return sql

        def dimension(call: re.Match[str]) -> str:
            entity_path = _QUOTED.findall("".join(_ENTITY_PATH.findall(call[1])))
            name, *options = _QUOTED.findall(_ENTITY_PATH.sub("", call[1]) + (call[2] or "")) or [""]
            path = [*entity_path, *name.split("__")]
            if len(path) > 1 and path[-1] in _GRAINS:
                options.append(path.pop())
            if len(options) > 1 or "date_part" in call[1] or not all(each.lower() in _GRAINS for each in options):
                context.by_period(_UNRENDERED, {})
                return f"time_part('{' '.join(options)}', {reached(path)})"
            return f"DATE_TRUNC('{options[0]}', {reached(path)})" if options else f"({reached(path)})"

        def metric(call: re.Match[str]) -> str:
            name, *entities = _QUOTED.findall(call[1]) or [""]
            inner = _Context(context.parts, context.path).by_period(_UNRENDERED, {}, *entities)
            context.check(self._formula(name, inner))
            return f"metric_of({', '.join(reached(each.split('__')) for each in entities)})"

        sql = _METRIC.sub(metric, _REFERENCE.sub(dimension, template)).strip()
        if "{{" in sql:
            raise NotComparable(_UNRENDERED)
        return sql

    def _field(self, model: Node, path: list[str], joins: dict[str, None]) -> str | None:
        """A dimension or entity of the model, or of one that its entities lead to. MetricFlow joins those LEFT."""
        entity, *rest = path
        fields = _fields(model)
        if not rest:
            return fields.get(entity)
        if len(rest) == 1 and entity in _identifiers(model) and rest[0] in fields:
            return fields[rest[0]]
        for other in self._semantic_models if entity in fields else ():
            beyond: dict[str, None] = {}
            if other["name"] == model["name"] or entity not in _identifiers(other) or entity not in _fields(other):
                continue
            if value := self._field(other, rest, beyond):
                name = "__".join(path)
                links = {f"{name}__{part}": link for part, link in _links(model, other, entity).items()}
                outputs = [*(f"{sql} AS {alias}" for alias, (sql, _) in links.items()), value]
                lookup = self._on(other, ", ".join(outputs), *beyond).query(name)
                tests = (test.replace("{}", f"{name}__of.{alias}") for alias, (_, test) in links.items())
                joins[f"LEFT JOIN ({lookup}) AS {name}__of ON {' AND '.join(tests)}"] = None
                return f"{name}__of.{name}"
        return None


def _links(model: Node, other: Node, entity: str) -> dict[str, tuple[str, str]]:
    """What a join matches on: by a short name, an expression of the other model and the test that it is put to."""
    ours, theirs = _fields(model), _fields(other)
    links = {"key": (theirs[entity], f"{{}} = ({ours[entity]})")}
    partitions = {each["name"] for each in model.get("dimensions") or () if each.get("is_partition")}
    for dimension in other.get("dimensions") or ():
        name, valid = dimension["name"], (dimension.get("type_params") or {}).get("validity_params") or {}
        if dimension.get("is_partition") and name in partitions:
            links[name] = theirs[name], f"{{}} = ({ours[name]})"
        elif valid.get("is_start") and TIME in ours:
            links[name] = theirs[name], f"{{}} <= ({ours[TIME]})"
        elif valid.get("is_end") and TIME in ours:
            links[name] = theirs[name], f"({{}} > ({ours[TIME]}) OR {{}} IS NULL)"
    return links


def _fields(model: Node) -> dict[str, str]:
    def sql(item: Node) -> str:
        text = str(item.get("expr") or item["name"])
        return f"DATE_TRUNC('{_grain(item)}', {text})" if _grain(item) in _GRAINS else text

    fields = {item["name"]: sql(item) for item in (*(model.get("entities") or ()), *(model.get("dimensions") or ()))}
    return fields | ({TIME: sql(time)} if (time := _time_dimension(model)) else {})


def _time_dimension(model: Node) -> Node:
    name = (model.get("defaults") or {}).get("agg_time_dimension")
    return next((each for each in model.get("dimensions") or () if each["name"] == name), {})


def _grain(dimension: Node) -> str:
    return str((dimension.get("type_params") or {}).get("time_granularity") or "").lower()


def _identifiers(model: Node) -> set[str | None]:
    entities = model.get("entities") or ()
    return {model.get("primary_entity"), *(each["name"] for each in entities if each.get("type") != "foreign")}


def _aggregate(measure: Node, argument: object, conditions: list[str]) -> str:
    method, options = str(measure["agg"]).lower(), measure.get("agg_params") or {}
    template = _AGGREGATES.get(method)
    if method == "percentile" and options.get("percentile") is not None:
        function = "PERCENTILE_DISC" if options.get("use_discrete_percentile") else "PERCENTILE_CONT"
        template = f"{function}({options['percentile']}) WITHIN GROUP (ORDER BY {{}})"
    if template is None:
        raise NotComparable(f"the aggregation {measure['agg']!r} is not supported")
    value = "1" if argument in (None, "*") else str(argument).strip()
    if conditions:
        value = f"CASE WHEN {' AND '.join(f'({condition})' for condition in conditions)} THEN {value} END"
    return template.format(value)


def _setting(value: Any) -> str:
    """In one spelling, so that a week is seven days."""
    if isinstance(value, list):
        return ", ".join(sorted(value))
    if not isinstance(value, dict):
        return str(value).lower()
    unit = str(value.get("granularity") or value.get("period")).lower().removesuffix("s")
    factor, unit = _IN_SMALLER_UNITS.get(unit, (1, unit))
    return counted(factor * int(value.get("count") or 0), unit)
