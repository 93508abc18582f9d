"""Writes a dbt metric as the SQL that MetricFlow would run for it, over all its rows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from custodian_dagster.metrics.sources.assets import Asset
from custodian_dagster.metrics.sources.dbt_tests import Node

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
_ENTITY_PATH = re.compile(r"(?:entity_path\s*=\s*)?\[(.*?)\]", re.S)
_QUOTED = re.compile(r"""['"](\w+)['"]""")
_GRAINS = ("second", "minute", "hour", "day", "week", "month", "quarter", "year")


class NotComparable(Exception):
    pass


@dataclass(frozen=True)
class Formula:
    node_id: str
    """The model that it aggregates, or the first of several."""
    sql: str
    tables: tuple[str, ...]
    """That model and the joins to it. Empty where `sql` has a subquery for each model."""
    time: str = ""
    """The expression on that model by which it is grouped."""

    def query(self, column: str) -> str:
        return f"SELECT {self.sql} AS {column}" + ("\nFROM " + "\n".join(self.tables) if self.tables else "")


class Formulas:
    def __init__(self, manifest: Node, assets: Mapping[str, Asset]) -> None:
        self._assets = assets
        self.metrics: dict[str, Node] = {metric["name"]: metric for metric in (manifest.get("metrics") or {}).values()}
        self._semantic_models: list[Node] = list((manifest.get("semantic_models") or {}).values())

    def formula(self, name: str, filters: list[str], path: tuple[str, ...]) -> Formula:
        if name not in self.metrics or name in path:
            raise NotComparable(f"it refers to {name!r}, which has no definition")
        metric, path = self.metrics[name], (*path, name)
        if "type_params" not in metric:
            return self._before_the_semantic_layer(metric, path)
        parameters, filters = metric["type_params"], filters + _templates(metric.get("filter"))
        if metric["type"] == "simple":
            return self._simple(metric, filters, is_input=len(path) > 1)
        if metric["type"] == "ratio":
            inputs = {side: parameters[side] for side in ("numerator", "denominator")}
            return self._combined("1.0 * numerator / NULLIF(denominator, 0)", inputs, filters, path)
        if metric["type"] == "derived":
            inputs = {item.get("alias") or item["name"]: item for item in parameters["metrics"]}
            return self._combined(parameters["expr"], inputs, filters, path)
        raise NotComparable(f"a {metric['type']} metric has no single SQL definition")

    def _simple(self, metric: Node, filters: list[str], *, is_input: bool) -> Formula:
        parameters = metric["type_params"]
        reference, inline = parameters.get("measure") or {}, parameters.get("metric_aggregation_params") or {}
        fill = next(
            (each for part in (reference, parameters) if (each := part.get("fill_nulls_with")) is not None), None
        )
        for model in self._semantic_models:
            measures = [item for item in model.get("measures") or () if item["name"] == reference.get("name")]
            if inline.get("semantic_model") == model["name"]:
                measures = [{**inline, "expr": inline.get("expr") or parameters.get("expr") or metric["name"]}]
            for measure in measures:
                if measure.get("non_additive_dimension"):
                    raise NotComparable("its measure is semi-additive")
                joins: dict[str, None] = {}
                conditions = [
                    self._rendered(text, model, joins) for text in filters + _templates(reference.get("filter"))
                ]
                sql = _aggregate(measure, measure.get("expr") or measure.get("name"), conditions)
                # Alone, a sum or count is compared with NULL taken as 0. In a larger formula, NULL voids the whole.
                if fill is not None and (is_input or fill != 0 or not sql.startswith(("SUM(", "COUNT("))):
                    sql = f"COALESCE({sql}, {fill})"
                time = _fields(model).get(measure.get("agg_time_dimension") or "metric_time", "")
                return replace(self._on(model, sql, *joins), time=time)
        raise NotComparable("its measure is not in the manifest")

    def _before_the_semantic_layer(self, metric: Node, path: tuple[str, ...]) -> Formula:
        method = metric.get("calculation_method") or metric.get("type")
        expression = metric.get("expression") or metric.get("sql")
        if metric.get("window"):
            raise NotComparable("it is computed over a moving window")
        if method in ("derived", "expression"):
            inputs = {names[-1]: {"name": names[-1]} for names in metric.get("metrics") or ()}
            return self._combined(str(expression), inputs, [], path)
        conditions = [f"{item['field']} {item['operator']} {item['value']}" for item in metric.get("filters") or ()]
        return self._on(metric, _aggregate({"agg": method}, expression, conditions))

    def _on(self, owner: Node, sql: str, *joins: str) -> Formula:
        parents = [node for node in (owner.get("depends_on") or {}).get("nodes") or () if node in self._assets]
        if not parents:
            raise NotComparable("it is not built on a model")
        return Formula(parents[0], sql, (self._assets[parents[0]].model.relations[0], *joins))

    def _combined(self, sql: str, inputs: Mapping[str, Node], filters: list[str], path: tuple[str, ...]) -> Formula:
        if any(item.get("offset_window") or item.get("offset_to_grain") for item in inputs.values()):
            raise NotComparable("it compares one period with another")
        parts = {
            alias.lower(): self.formula(item["name"], filters + _templates(item.get("filter")), path)
            for alias, item in inputs.items()
        }
        if not parts:
            raise NotComparable("it has no input metrics")
        first = next(iter(parts.values()))
        host = first.node_id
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
            return Formula(host, whole, tuple(tables), first.time)
        except SqlglotError as error:
            raise NotComparable("its expression does not parse") from error

    def _rendered(self, template: str, model: Node, joins: dict[str, None]) -> str:
        """A filter as SQL. The joins that it needs are added to `joins`."""

        def field(call: re.Match[str]) -> str:
            entity_path = _QUOTED.findall("".join(_ENTITY_PATH.findall(call[1])))
            name, *options = _QUOTED.findall(_ENTITY_PATH.sub("", call[1]) + (call[2] or "")) or [""]
            path = [*entity_path, *name.split("__")]
            if len(path) > 1 and path[-1] in _GRAINS:
                options.append(path.pop())
            if len(options) > 1 or "date_part" in call[1] or not all(each.lower() in _GRAINS for each in options):
                raise NotComparable("its filter uses a template that only MetricFlow can render")
            if (sql := self._field(model, path, joins)) is None:
                raise NotComparable(f"its filter on {name} needs a join that no entity leads to")
            return f"DATE_TRUNC('{options[0]}', {sql})" if options else f"({sql})"

        sql = _REFERENCE.sub(field, template).strip()
        if "{{" in sql:
            raise NotComparable("its filter uses a template that only MetricFlow can render")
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
            if other is model or entity not in _identifiers(other) or entity not in _fields(other):
                continue
            if value := self._field(other, rest, beyond):
                name = "__".join(path)
                lookup = self._on(other, f"{_fields(other)[entity]} AS {name}__key, {value}", *beyond).query(name)
                joins[f"LEFT JOIN ({lookup}) AS {name}__of ON {name}__of.{name}__key = ({fields[entity]})"] = None
                return f"{name}__of.{name}"
        return None


def _fields(model: Node) -> dict[str, str]:
    items = [*(model.get("entities") or ()), *(model.get("dimensions") or ())]
    fields = {item["name"]: item.get("expr") or item["name"] for item in items}
    time = fields.get((model.get("defaults") or {}).get("agg_time_dimension"))
    return fields | ({"metric_time": time} if time else {})


def _identifiers(model: Node) -> set[str | None]:
    entities = model.get("entities") or ()
    return {model.get("primary_entity"), *(each["name"] for each in entities if each.get("type") != "foreign")}


def _aggregate(measure: Node, argument: object, conditions: list[str]) -> str:
    method, options = str(measure["agg"]).lower(), measure.get("agg_params") or {}
    if options.get("use_approximate_percentile"):
        raise NotComparable("its percentile is approximate")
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


def _templates(given: Any) -> list[str]:
    if not given:
        return []
    return [item["where_sql_template"] for item in given.get("where_filters", [given])]
