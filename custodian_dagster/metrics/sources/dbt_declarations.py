"""Metrics that people have declared in dbt: in a column's `meta`, or as a dbt metric."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from pydantic import ValidationError
from sqlglot import exp

from custodian_dagster.metrics.engine import Model
from custodian_dagster.metrics.sources.assets import Asset, Declaration, Source
from custodian_dagster.metrics.sources.dbt_keys import Node
from custodian_dagster.metrics.sources.dbt_semantics import Formulas, NotComparable
from custodian_dagster.model.settings_base import Names, SettingsGroup
from custodian_dagster.settings.metrics import MetricColumn, MetricRule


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


def declared_metrics(manifest: Node, assets: Mapping[str, Asset]) -> Source:
    """Each dbt metric becomes a query on its model, unless it is the plain sum of a column."""
    reader = Formulas(manifest, assets)
    made, declarations, notes, recipes = [], [], [], []
    for name, metric in reader.metrics.items():
        with suppress(NotComparable):  # Then it has no total either, which is noted.
            recipes.append(reader.recipe(name))
        try:
            formula = reader.total(name)
        except NotComparable as error:
            notes.append(f"The dbt metric {name!r} is not compared with other columns: {error}.")
            continue
        host = assets[formula.node_id]
        if plain := re.fullmatch(r"SUM\(([A-Za-z_]\w*)\)", formula.sql):
            place = MetricColumn(asset=host.name, column=plain.group(1))
        else:
            made.append(metric_asset(name, formula.query(exp.to_identifier(name).sql(host.model.dialect)), host))
            place = MetricColumn(asset=made[-1].name, column=name)
        rule = MetricRule(name=name, canonical=place, description=metric.get("description") or "")
        declarations.append(Declaration(rule, f"dbt metric {name}"))
    return Source(tuple(made), (), tuple(declarations), tuple(notes), tuple(recipes))


def metric_asset(name: str, sql: str, host: Asset) -> Asset:
    model = Model(f"metric.{name}", sql, host.model.dialect, selectable=False, realm=host.model.realm)
    return Asset(model, model.name, host=host.name)
