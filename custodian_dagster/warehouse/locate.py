"""Finding the warehouse table behind each dataset of the catalogue."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import StrEnum

import msgspec

from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate, name_matches
from custodian_dagster.model.text import some_of
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.errors import QueryFailed, WarehouseDown
from custodian_dagster.warehouse.names import Fit, Match, TableIndex, without_instance
from custodian_dagster.warehouse.opening import open_warehouse
from custodian_dagster.warehouse.tables import Table

_WAREHOUSES_AT_ONCE = 8


class Problem(StrEnum):
    NO_WAREHOUSE = "no_warehouse"
    WAREHOUSE_DOWN = "warehouse_down"
    NOT_FOUND = "not_found"
    AMBIGUOUS = "ambiguous"


class Located(msgspec.Struct, frozen=True, tag=True):
    warehouse: WarehouseSettings
    table: Table


@dataclass(frozen=True, slots=True)
class Unlocated:
    problem: Problem
    detail: str
    warehouse: WarehouseSettings | None = None


@dataclass
class _Survey:
    """What one warehouse holds of the datasets asked for."""

    warehouse: WarehouseSettings
    matches: dict[str, Match] = field(default_factory=dict)
    misses: dict[str, Unlocated] = field(default_factory=dict)


def locate_tables(
    entities: Iterable[Entity], estate: Estate, warehouses: Sequence[WarehouseSettings]
) -> dict[str, Located | Unlocated]:
    """An answer for every entity. Measuring a namesake would be worse than no answer, so a doubt is reported."""
    members = {entity.urn: _stored_members(estate.table(entity.urn) or [entity]) for entity in entities}
    wanted = {member.urn: member for table in members.values() for member in table}
    with ThreadPoolExecutor(_WAREHOUSES_AT_ONCE) as pool:
        surveys = list(pool.map(lambda warehouse: _survey(warehouse, wanted, estate), dict.fromkeys(warehouses)))
    return {urn: _choose(table, surveys) for urn, table in members.items()}


def place_tables(
    estate: Estate, listings: Mapping[WarehouseSettings, Sequence[Table] | str]
) -> dict[str, Located | Unlocated]:
    """The same for every table, without columns, from what each warehouse listed or the reason why it did not."""
    surveys = []
    members = {urn: _stored_members(estate.table(urn)) for urn in estate.primaries}
    for warehouse, listing in listings.items():
        asked = [member for table in members.values() for member in table if may_hold(warehouse, member)]
        surveys.append(survey := _Survey(warehouse))
        if isinstance(listing, str):
            survey.misses = {entity.urn: Unlocated(Problem.WAREHOUSE_DOWN, listing, warehouse) for entity in asked}
        else:
            _match_names(survey, TableIndex(listing), asked, estate)
    return {urn: _choose(table, surveys) for urn, table in members.items()}


def _stored_members(table: list[Entity]) -> list[Entity]:
    """A dbt node is looked up by its own name only when it has no twin to say where it is."""
    return [member for member in table if member.platform != "dbt"] or table


def may_hold(warehouse: WarehouseSettings, entity: Entity) -> bool:
    instance = warehouse.platform_instance
    return (
        (entity.platform or "").lower() in (warehouse.platform, "dbt")
        and (not warehouse.env or warehouse.env.upper() == entity.env)
        and (not instance or not entity.instance or instance.casefold() == entity.instance.casefold())
        and (not warehouse.match or any(name_matches(pattern, entity) for pattern in warehouse.match))
    )


def _survey(warehouse: WarehouseSettings, wanted: dict[str, Entity], estate: Estate) -> _Survey:
    survey = _Survey(warehouse)
    asked = [entity for entity in wanted.values() if may_hold(warehouse, entity)]
    if not asked:
        return survey
    try:
        with open_warehouse(warehouse) as connection:
            _match_names(survey, TableIndex(connection.tables()), asked, estate)
            tables = list(dict.fromkeys(table for match in survey.matches.values() for table in match.tables))
            described = dict(zip(tables, connection.describe(tables), strict=True))
    except (WarehouseDown, QueryFailed) as error:
        detail = str(error) if isinstance(error, WarehouseDown) else f"Cannot list {warehouse.label}: {error}."
        down = Unlocated(Problem.WAREHOUSE_DOWN, detail, warehouse)
        return _Survey(warehouse, misses={entity.urn: down for entity in asked})
    for urn, match in survey.matches.items():
        survey.matches[urn] = Match(match.fit, tuple(described[table] for table in match.tables))
    return survey


def _match_names(survey: _Survey, index: TableIndex, asked: list[Entity], estate: Estate) -> None:
    warehouse = survey.warehouse
    # Datasets that nobody asked for take part too: they may have the better claim to a table.
    rivals = [e for e in estate.datasets if e.platform == warehouse.platform and may_hold(warehouse, e)]
    found = {entity.urn: index.find(_local_name(entity, warehouse)) for entity in (*rivals, *asked)}
    claims: dict[Table, list[tuple[Entity, Match]]] = defaultdict(list)
    for entity in rivals:
        if (match := found[entity.urn]) and not _of_another_instance(entity, match, warehouse):
            claims[match.tables[0]].append((entity, match))
    # A file's name is no identity, unless the catalogue is seen to use it as one.
    is_named = any(match and match.fit >= Fit.UNDER_PREFIX for match in found.values())
    takes_any_database = bool(warehouse.match) or (warehouse.file is not None and not is_named)

    for entity in asked:
        match = found[entity.urn]
        if match is None:
            survey.misses[entity.urn] = _absent(entity, index, warehouse, takes_any_database)
        elif _of_another_instance(entity, match, warehouse) or (
            match.fit is Fit.OTHER_DATABASE and not takes_any_database
        ):
            survey.misses[entity.urn] = _elsewhere(entity, warehouse)
        elif doubt := _contested(entity, match, claims[match.tables[0]], estate, warehouse):
            survey.misses[entity.urn] = doubt
        else:
            survey.matches[entity.urn] = match


def _local_name(entity: Entity, warehouse: WarehouseSettings) -> str:
    return without_instance(entity.name, entity.instance or warehouse.platform_instance)


def _of_another_instance(entity: Entity, match: Match, warehouse: WarehouseSettings) -> bool:
    """Whether the name starts with something, but not with the instance that the warehouse is reserved for."""
    unmarked = not entity.instance and _local_name(entity, warehouse) == entity.name
    return bool(warehouse.platform_instance and match.prefix and unmarked)


def _elsewhere(entity: Entity, warehouse: WarehouseSettings) -> Unlocated:
    return Unlocated(Problem.NO_WAREHOUSE, f"{entity.name} names another database than {warehouse.label}", warehouse)


def _absent(entity: Entity, index: TableIndex, warehouse: WarehouseSettings, takes_any_database: bool) -> Unlocated:
    parts = _local_name(entity, warehouse).casefold().split(".")
    in_another = len(parts) > 2 and index.catalogs and index.catalogs.isdisjoint(parts[:-2])
    if in_another and not takes_any_database:
        return _elsewhere(entity, warehouse)
    return Unlocated(Problem.NOT_FOUND, f"{entity.name} is not found in {warehouse.label}", warehouse)


def _contested(
    entity: Entity, match: Match, claims: list[tuple[Entity, Match]], estate: Estate, warehouse: WarehouseSettings
) -> Unlocated | None:
    """One table cannot be the data of two environments, instances or databases."""
    for rival, claim in claims:
        if rival.urn in estate.lineage.siblings(entity.urn):
            continue
        if rival.env == "PROD" and entity.env != "PROD":
            detail = f"{warehouse.label} is taken to hold the PROD table of this name; set `env` on it otherwise"
            return Unlocated(Problem.NO_WAREHOUSE, detail, warehouse)
        if entity.env == "PROD" and rival.env != "PROD":
            continue
        if match.prefix and not claim.prefix and claim.fit is Fit.DATABASE:
            return _elsewhere(entity, warehouse)
        ours, theirs = (entity.instance or match.prefix, rival.instance or claim.prefix)
        if rival.env != entity.env or (ours and theirs and ours.casefold() != theirs.casefold()):
            detail = f"{match.tables[0]} in {warehouse.label} could as well be {rival.name} ({rival.env})"
            return Unlocated(Problem.AMBIGUOUS, detail, warehouse)
    return None


def _choose(table: list[Entity], surveys: list[_Survey]) -> Located | Unlocated:
    for member in table:
        fits = [(survey.warehouse, match) for survey in surveys if (match := survey.matches.get(member.urn))]
        if not fits:
            continue
        best = max(_rank(member, *fit) for fit in fits)
        places = [(fit[0], found) for fit in fits if _rank(member, *fit) == best for found in fit[1].tables]
        if len(places) == 1:
            return Located(*places[0])
        names = some_of([f"{found} in {where.label}" for where, found in places])
        return Unlocated(Problem.AMBIGUOUS, f"{member.name} fits several tables: {names}")
    misses = [miss for member in table for survey in surveys if (miss := survey.misses.get(member.urn))]
    for problem in (Problem.WAREHOUSE_DOWN, Problem.AMBIGUOUS, Problem.NOT_FOUND, Problem.NO_WAREHOUSE):
        if miss := next((miss for miss in misses if miss.problem is problem), None):
            return miss
    return Unlocated(Problem.NO_WAREHOUSE, f"no {table[0].platform} warehouse is configured for it")


def _rank(entity: Entity, warehouse: WarehouseSettings, match: Match) -> tuple[bool, Fit, int]:
    """A warehouse that the settings reserve for a dataset comes before one that merely has such a table."""
    in_its_instance = bool(warehouse.platform_instance) and _local_name(entity, warehouse) != entity.name
    is_for_others = bool(warehouse.platform_instance) and not in_its_instance and not entity.instance
    return bool(warehouse.match) or in_its_instance, match.fit, bool(warehouse.env) - 2 * is_for_others
