"""What a manifest declares, as custom properties of its datasets. DataHub's dbt source drops it.

That source keeps no metric, and keeps a test without its `where` and its severity. So `catalog load` adds these
properties, and a run that has no manifest reads them back.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import msgspec

from custodian_dagster.metrics.engine import Fact
from custodian_dagster.metrics.sources.assets import Asset, Declaration, Source
from custodian_dagster.metrics.sources.dbt_declarations import metric_asset
from custodian_dagster.metrics.sources.dbt_keys import Key
from custodian_dagster.metrics.sources.recipes import Recipe
from custodian_dagster.model.entity import Entity
from custodian_dagster.settings.metrics import MetricColumn, MetricRule

ASSERTED = "dbt_asserted"
METRICS = "dbt_metrics"


@dataclass(frozen=True)
class Asserted:
    keys: tuple[Key, ...] = ()
    facts: tuple[Fact, ...] = ()


class _Metric(msgspec.Struct, omit_defaults=True):
    name: str
    declared_in: str
    column: str
    sql: str | None = None
    """None where the column is the dataset's own."""
    description: str = ""
    aliases: tuple[str, ...] = ()
    include: tuple[tuple[str, str], ...] = ()
    """Node ids and columns."""


class _Metrics(msgspec.Struct, omit_defaults=True):
    metrics: list[_Metric] = []
    notes: list[str] = []
    recipes: list[Recipe] = []


def as_properties(project: Source, asserted: Mapping[str, Asserted]) -> dict[str, dict[str, str]]:
    """By node id."""
    properties = {node_id: {ASSERTED: msgspec.json.encode(each).decode()} for node_id, each in asserted.items()}
    assets = {asset.name: asset for asset in project.assets}
    ids = {name: asset.names[0] for name, asset in assets.items() if asset.host is None}
    declared: dict[str, _Metrics] = defaultdict(_Metrics)
    for rule, declared_in in ((each.rule, each.declared_in) for each in project.declarations):
        asset = assets[rule.canonical.place]
        sql = asset.model.sql if asset.host else None
        include = tuple((ids[each.place], each.column) for each in rule.include)
        metric = _Metric(rule.name, declared_in, rule.canonical.column, sql, rule.description, rule.aliases, include)
        declared[ids[asset.host or asset.name]].metrics.append(metric)
    for recipe in project.recipes:
        declared[ids[recipe.host]].recipes.append(recipe)
    if project.notes and ids:
        declared[min(declared or ids.values())].notes += project.notes
    for node_id, metrics in declared.items():
        properties.setdefault(node_id, {})[METRICS] = msgspec.json.encode(metrics).decode()
    return properties


def _property(siblings: list[Entity], name: str) -> str | None:
    return next(filter(None, (entity.custom_properties.get(name) for entity in siblings)), None)


def loaded_assertions(siblings: list[Entity]) -> Asserted | None:
    """None where the dataset was not loaded from a manifest. One that cannot be read asserts nothing."""
    try:
        return msgspec.json.decode(text, type=Asserted) if (text := _property(siblings, ASSERTED)) else None
    except msgspec.DecodeError:
        return Asserted()


def loaded_metrics(assets: list[Asset], siblings: Mapping[str, list[Entity]]) -> Source:
    """`siblings` are by the asset's name."""
    names = {_property(siblings[asset.name], "dbt_unique_id"): asset.name for asset in assets}
    made, declarations, notes, recipes = [], [], [], []
    for host in assets:
        try:
            stored = msgspec.json.decode(_property(siblings[host.name], METRICS) or "{}", type=_Metrics)
            for metric in stored.metrics:
                own = replace(metric_asset(metric.name, metric.sql, host), urns=host.urns) if metric.sql else None
                include = (MetricColumn(asset=names.get(node, node), column=column) for node, column in metric.include)
                rule = MetricRule(
                    name=metric.name,
                    canonical=MetricColumn(asset=(own or host).name, column=metric.column),
                    aliases=metric.aliases,
                    description=metric.description,
                    include=tuple(include),
                )
                made += [own] if own else []
                declarations.append(Declaration(rule, metric.declared_in))
            notes += stored.notes
            recipes += [replace(each, host=host.name) for each in stored.recipes]
        except ValueError:
            notes.append(f"The property {METRICS} of {host.name} cannot be read. Load its dbt project again.")
    return Source(tuple(made), (), tuple(declarations), tuple(notes), tuple(recipes))
