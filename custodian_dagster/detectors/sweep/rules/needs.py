"""Dependencies that lineage omits: foreign keys, the warehouse's views and routines, and the team's Dagster assets."""

from collections import defaultdict
from collections.abc import Iterable

from custodian_dagster.detectors.sweep.model.evidence import Reason
from custodian_dagster.model.assets import AssetInput
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.text import some_of
from custodian_dagster.model.warehouse_statistics import Dependency, Tie

_SENTENCES = {
    Tie.FOREIGN_KEY: "A foreign key of {} points to it.",
    Tie.VIEW: "In the warehouse it is read by the view {}.",
    Tie.ROUTINE: "In the warehouse it is named by the function or procedure {}.",
    Tie.PUBLICATION: "It is replicated through the publication {}.",
}


def hidden_needs(estate: Estate, reported: Iterable[Dependency]) -> dict[str, list[Reason]]:
    """By the urn that stands for each table. A dependant counts until it is retired, so that drops come in order."""
    primary = estate.lineage.primary
    declared = [
        Dependency(Tie.FOREIGN_KEY, primary(entity.urn), primary(target))
        for entity in estate.datasets
        for target in entity.foreign_tables
    ]
    dependants: dict[str, dict[Tie, set[str]]] = defaultdict(lambda: defaultdict(set))
    for tie, dependant, table in (*declared, *reported):
        if dependant != table and not any(member.deprecation for member in estate.table(dependant)):
            dependants[table][tie].add(estate.name(dependant) if dependant in estate.entities else dependant)
    return {
        table: [(tie.value, _SENTENCES[tie].format(some_of(sorted(ties[tie]), 3))) for tie in Tie if tie in ties]
        for table, ties in dependants.items()
    }


def asset_consumers(estate: Estate, inputs: Iterable[AssetInput]) -> dict[str, list[str]]:
    """By the urn that stands for each table, the assets that depend on it. A name that fits several keeps them all."""
    by_last_part = defaultdict(list)
    for entity in estate.datasets:
        by_last_part[entity.name.rpartition(".")[2].casefold()].append(entity)
    consumers = defaultdict(set)
    for asset, key, table in inputs:
        if table and estate.lineage.is_live(table):
            found = [estate.entities[table]]
        else:
            parts = (table or ".".join(key)).replace('"', "").replace("`", "").casefold().split(".")
            found = _closest(by_last_part.get(parts[-1], []), parts)
        for entity in found:
            consumers[estate.lineage.primary(entity.urn)].add(asset)
    return {urn: sorted(assets) for urn, assets in consumers.items()}


def _closest(namesakes: list[Entity], parts: list[str]) -> list[Entity]:
    """The start of a key is often no schema, but a prefix such as `raw` or `snowflake`."""
    for start in range(len(parts)):
        ending = f".{'.'.join(parts[start:])}"
        if found := [entity for entity in namesakes if f".{entity.name.casefold()}".endswith(ending)]:
            return found
    return []
