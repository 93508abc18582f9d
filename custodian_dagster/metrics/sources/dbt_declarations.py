"""Metrics that people have declared in dbt: in a column's `meta`, or as a dbt metric."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sqlglot
from pydantic import ValidationError
from sqlglot import exp
from sqlglot.errors import SqlglotError

from custodian_dagster.metrics.engine import Model
from custodian_dagster.metrics.sources.assets import Asset, Declaration, Source
from custodian_dagster.metrics.sources.dbt_keys import Node
from custodian_dagster.model.settings_base import Names, SettingsGroup
from custodian_dagster.settings.metrics import MetricColumn, MetricRule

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
_REFERENCE = re.compile(
    r"""\{\{\s*(?:Dimension|TimeDimension|Entity)\(\s*['"](\w+)['"]\s*(?:,\s*['"](\w+)['"]\s*)?\)\s*\}\}"""
)


class _ColumnMeta(SettingsGroup):
    """What `meta.custodian` may say about a column."""

    metric: str
    canonical: bool = False
    aliases: Names = ()


def declared_in_meta(nodes: Mapping[str, Node], assets: Mapping[str, Asset]) -> Source:
    marked: dict[str, list[tuple[MetricColumn, _ColumnMeta, str]]] = defaultdict(list)
    notes = []
    for node_id, asset in assets.items():
        for name, column in (nodes[node_id].get("columns") or {}).items():
            meta = {**(column.get("meta") or {}), **((column.get("config") or {}).get("meta") or {})}
            if "custodian" not in meta:
                continue
            place = MetricColumn(asset=asset.name, column=name)
            try:
                said = _ColumnMeta.model_validate(meta["custodian"])
            except ValidationError as error:
                notes.append(
                    f"meta.custodian of {place} was left out ({error.errors()[0]['msg']}). "
                    "Write {metric: NAME, canonical: true}."
                )
                continue
            marked[said.metric.strip().casefold()].append((place, said, column.get("description") or ""))
    declarations = []
    for name, columns in marked.items():
        canonical = [column for column in columns if column[1].canonical]
        if len(canonical) != 1 or not name:
            places = ", ".join(str(place) for place, _, _ in canonical or columns)
            notes.append(f"The metric {name!r} needs exactly one column with `canonical: true` in meta ({places}).")
            continue
        place, said, description = canonical[0]
        rule = MetricRule(
            name=said.metric,
            canonical=place,
            aliases=said.aliases,
            description=description,
            include=tuple(other for other, _, _ in columns if other != place),
        )
        declarations.append(Declaration(rule, f"dbt meta of {place}"))
    return Source(declarations=tuple(declarations), notes=tuple(notes))


class _NotComparable(Exception):
    pass


@dataclass(frozen=True)
class _Formula:
    node_id: str
    sql: str


def declared_metrics(manifest: Node, assets: Mapping[str, Asset]) -> Source:
    """Each dbt metric becomes a query on its model, unless it is the plain sum of a column."""
    reader = _Metrics(manifest, assets)
    made, declarations, notes = [], [], []
    for name, metric in reader.metrics.items():
        try:
            formula = reader.formula(name, [], ())
        except _NotComparable as error:
            notes.append(f"The dbt metric {name!r} is not compared: {error}.")
            continue
        host = assets[formula.node_id]
        if plain := re.fullmatch(r"SUM\(([A-Za-z_]\w*)\)", formula.sql):
            place = MetricColumn(asset=host.name, column=plain.group(1))
        else:
            column = exp.to_identifier(name).sql(host.model.dialect)
            sql = f"SELECT {formula.sql} AS {column}\nFROM {host.model.relations[0]}"
            model = Model(f"metric.{name}", sql, host.model.dialect, selectable=False)
            made.append(Asset(model, model.name, host=host.name))
            place = MetricColumn(asset=model.name, column=name)
        rule = MetricRule(name=name, canonical=place, description=metric.get("description") or "")
        declarations.append(Declaration(rule, f"dbt metric {name}"))
    return Source(assets=tuple(made), declarations=tuple(declarations), notes=tuple(notes))


class _Metrics:
    def __init__(self, manifest: Node, assets: Mapping[str, Asset]) -> None:
        self._assets = assets
        self.metrics: dict[str, Node] = {metric["name"]: metric for metric in (manifest.get("metrics") or {}).values()}
        self._semantic_models: list[Node] = list((manifest.get("semantic_models") or {}).values())

    def formula(self, name: str, filters: list[str], path: tuple[str, ...]) -> _Formula:
        if name not in self.metrics or name in path:
            raise _NotComparable(f"it refers to {name!r}, which has no definition")
        metric, path = self.metrics[name], (*path, name)
        if "type_params" not in metric:
            return self._before_the_semantic_layer(metric, path)
        parameters, filters = metric["type_params"], filters + _templates(metric.get("filter"))
        if metric["type"] == "simple":
            return self._simple(parameters, filters)
        if metric["type"] == "ratio":
            inputs = {side: parameters[side] for side in ("numerator", "denominator")}
            return self._combined("1.0 * numerator / NULLIF(denominator, 0)", inputs, filters, path)
        if metric["type"] == "derived":
            inputs = {item.get("alias") or item["name"]: item for item in parameters["metrics"]}
            return self._combined(parameters["expr"], inputs, filters, path)
        raise _NotComparable(f"a {metric['type']} metric has no single SQL definition")

    def _simple(self, parameters: Node, filters: list[str]) -> _Formula:
        reference, inline = parameters.get("measure") or {}, parameters.get("metric_aggregation_params") or {}
        for model in self._semantic_models:
            measures = [item for item in model.get("measures") or () if item["name"] == reference.get("name")]
            if inline.get("semantic_model") == model["name"]:
                measures = [{**inline, "expr": inline.get("expr") or parameters.get("expr")}]
            for measure in measures:
                if measure.get("non_additive_dimension"):
                    raise _NotComparable("its measure is semi-additive")
                conditions = [_rendered(text, model) for text in filters + _templates(reference.get("filter"))]
                return self._aggregate(model, measure["agg"], measure.get("expr") or measure.get("name"), conditions)
        raise _NotComparable("its measure is not in the manifest")

    def _before_the_semantic_layer(self, metric: Node, path: tuple[str, ...]) -> _Formula:
        method = metric.get("calculation_method") or metric.get("type")
        expression = metric.get("expression") or metric.get("sql")
        if metric.get("window"):
            raise _NotComparable("it is computed over a moving window")
        if method in ("derived", "expression"):
            inputs = {names[-1]: {"name": names[-1]} for names in metric.get("metrics") or ()}
            return self._combined(str(expression), inputs, [], path)
        conditions = [f"{item['field']} {item['operator']} {item['value']}" for item in metric.get("filters") or ()]
        return self._aggregate(metric, method, expression, conditions)

    def _aggregate(self, owner: Node, method: object, argument: object, conditions: list[str]) -> _Formula:
        parents = [node for node in (owner.get("depends_on") or {}).get("nodes") or () if node in self._assets]
        if not parents:
            raise _NotComparable("it is not built on a model")
        if (template := _AGGREGATES.get(str(method).lower())) is None:
            raise _NotComparable(f"the aggregation {method!r} is not supported")
        value = "1" if argument in (None, "*") else str(argument).strip()
        if conditions:
            value = f"CASE WHEN {' AND '.join(f'({condition})' for condition in conditions)} THEN {value} END"
        return _Formula(parents[0], template.format(value))

    def _combined(self, sql: str, inputs: Mapping[str, Node], filters: list[str], path: tuple[str, ...]) -> _Formula:
        if any(item.get("offset_window") or item.get("offset_to_grain") for item in inputs.values()):
            raise _NotComparable("it compares one period with another")
        parts = {
            alias.lower(): self.formula(item["name"], filters + _templates(item.get("filter")), path)
            for alias, item in inputs.items()
        }
        hosts = {part.node_id for part in parts.values()}
        if len(hosts) != 1:
            raise _NotComparable("its inputs are on different models")
        host = hosts.pop()
        dialect = self._assets[host].model.dialect

        def filled(node: exp.Expr) -> exp.Expr:
            if isinstance(node, exp.Column) and node.name.lower() in parts:
                return exp.paren(sqlglot.parse_one(parts[node.name.lower()].sql, read=dialect))
            return node

        try:
            return _Formula(host, sqlglot.parse_one(sql, read=dialect).transform(filled).sql(dialect))
        except SqlglotError as error:
            raise _NotComparable("its expression does not parse") from error


def _templates(given: Any) -> list[str]:
    if not given:
        return []
    return [item["where_sql_template"] for item in given.get("where_filters", [given])]


def _rendered(template: str, semantic_model: Node) -> str:
    """A MetricFlow filter as SQL, where it stays on the measure's own model."""
    entities = semantic_model.get("entities") or []
    own = {entity["name"] for entity in entities if entity.get("type") != "foreign"}
    own |= {"", semantic_model.get("primary_entity")}
    fields = {item["name"]: item.get("expr") or item["name"] for item in [*entities, *semantic_model["dimensions"]]}
    fields["metric_time"] = fields.get((semantic_model.get("defaults") or {}).get("agg_time_dimension"))

    def field(match: re.Match[str]) -> str:
        entity, _, name = match.group(1).rpartition("__")
        if entity not in own or not fields.get(name):
            raise _NotComparable(f"its filter on {match.group(1)} needs a join to another model")
        return f"DATE_TRUNC('{match.group(2)}', {fields[name]})" if match.group(2) else f"({fields[name]})"

    sql = _REFERENCE.sub(field, template).strip()
    if "{{" in sql:
        raise _NotComparable("its filter uses a template that only MetricFlow can render")
    return sql
