"""From a library of definitions and people's declarations to metrics with judged members."""

from collections.abc import Sequence
from dataclasses import dataclass

from custodian_dagster.metrics.discovery.clusters import discover
from custodian_dagster.metrics.discovery.declared import Unresolved, declared_metrics
from custodian_dagster.metrics.discovery.families import Families
from custodian_dagster.metrics.discovery.members import Metric
from custodian_dagster.metrics.sources.assets import Declaration, Source
from custodian_dagster.metrics.sources.library import Library
from custodian_dagster.metrics.sources.recipes import Recipe
from custodian_dagster.settings.metrics import MetricRule


@dataclass(frozen=True)
class Reconciliation:
    metrics: tuple[Metric, ...]
    """Declared ones first."""
    unresolved: tuple[Unresolved, ...]
    notes: tuple[str, ...]
    by_period: tuple[Recipe, ...] = ()
    """The dbt metrics that have no total. They have no rivals, and their definitions can still change."""


def standing_declarations(source: Source, rules: Sequence[MetricRule]) -> tuple[list[Declaration], list[str]]:
    """One for each name, the settings' before dbt's, and a note for each that gave way."""
    declarations: dict[str, Declaration] = {}
    notes = []
    for declaration in (*(Declaration(rule, "the settings") for rule in rules), *source.declarations):
        first = declarations.setdefault(declaration.rule.name.casefold(), declaration)
        if str(first.rule.canonical).casefold() != str(declaration.rule.canonical).casefold():
            notes.append(
                f"The metric {first.rule.name!r} is declared in {first.declared_in} and in "
                f"{declaration.declared_in}. The first stands."
            )
    return list(declarations.values()), notes


def reconcile(library: Library, rules: Sequence[MetricRule] = (), *, with_discovery: bool = True) -> Reconciliation:
    declarations, notes = standing_declarations(library.source, rules)
    families = Families(library)
    declared, unresolved = declared_metrics(library, families, declarations)
    discovered = discover(library, families, declared) if with_discovery else []
    names = {each.rule.name.casefold() for each in declarations}
    by_period = tuple(each for each in library.source.recipes if each.metric.casefold() not in names)
    return Reconciliation((*declared, *discovered), tuple(unresolved), (*library.source.notes, *notes), by_period)
