"""The text of a DROP statement for a person to run. It lives apart from `warehouse/`, which can run SQL."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from custodian_dagster.model.entity import Entity
from custodian_dagster.model.urns import decoded


class NoStatement(Exception):
    """Says why. A statement that might name another table is worse than none."""


class _Engine(NamedTuple):
    quotes: str
    levels: int
    """How many parts a full name has."""
    kinds: tuple[str, ...] = ()
    """What it drops with words other than TABLE and VIEW."""
    folds_up: bool = False
    backslash_escapes: bool = False


_MATERIALIZED = "MATERIALIZED VIEW"
_ENGINES = {
    "bigquery": _Engine("``", 3, (_MATERIALIZED, "EXTERNAL TABLE", "SNAPSHOT TABLE"), backslash_escapes=True),
    "clickhouse": _Engine("``", 2, backslash_escapes=True),
    "databricks": _Engine("``", 3, (_MATERIALIZED,)),
    "duckdb": _Engine('""', 3),
    "hive": _Engine("``", 2, (_MATERIALIZED,)),
    "mariadb": _Engine("``", 2),
    "mssql": _Engine("[]", 3, ("EXTERNAL TABLE",)),
    "mysql": _Engine("``", 2),
    "oracle": _Engine('""', 2, (_MATERIALIZED,), folds_up=True),
    "postgres": _Engine('""', 3, (_MATERIALIZED, "FOREIGN TABLE")),
    "presto": _Engine('""', 3, (_MATERIALIZED,)),
    "redshift": _Engine('""', 3, (_MATERIALIZED,)),
    "snowflake": _Engine('""', 3, (_MATERIALIZED, "DYNAMIC TABLE", "EXTERNAL TABLE"), folds_up=True),
    "sqlite": _Engine('""', 2),
    "trino": _Engine('""', 3, (_MATERIALIZED,)),
}
# In the others, quotes do not tell `orders` from `Orders`, or only under some settings.
_CASE_SENSITIVE = {"bigquery", "clickhouse", "oracle", "postgres", "snowflake"}
# By subtype: its own words, and those of an engine that has none for it.
_KINDS = {
    "dynamic table": ("DYNAMIC TABLE", "TABLE"),
    "materialized view": (_MATERIALIZED, "VIEW"),
    "external table": ("EXTERNAL TABLE", "TABLE"),
    "foreign table": ("FOREIGN TABLE", "TABLE"),
    "bigquery table snapshot": ("SNAPSHOT TABLE", "TABLE"),
    "secure view": ("VIEW", "VIEW"),
    "view": ("VIEW", "VIEW"),
    "table": ("TABLE", "TABLE"),
}


@dataclass(frozen=True, slots=True)
class Spelling:
    """What the catalogue knows beyond the urn, which connectors often write in lower case."""

    name: str = ""
    qualified_name: str = ""
    containers: Sequence[str] = ()
    """The names of its schema and then its database."""
    materialized: bool = False
    dbt_materialization: str = ""
    """What its dbt twin builds, for a dataset that is known only through dbt."""
    instances: Collection[str] = ()
    """Platform instances from the settings, for a dataset that does not state its own."""
    has_case_twin: bool = False
    """Another dataset's urn differs only in letter case."""


def is_droppable(entity: Entity) -> bool:
    """False for dbt nodes, BI datasets, streams and files."""
    return entity.platform in _ENGINES


def drop_statement(entity: Entity, spelling: Spelling) -> str:
    """With neither IF EXISTS nor CASCADE, so that a wrong name or an unseen dependant stops it."""
    engine = _ENGINES.get(entity.platform or "")
    if engine is None:
        raise NoStatement(f"it is a {entity.platform} dataset, which is removed in that tool")
    kind = _kind(entity, spelling, engine)
    parts = [_quoted(part, engine) for part in _name_parts(entity, spelling, engine)]
    if entity.platform == "mssql" and kind == "VIEW" and len(parts) == 3:
        # SQL Server takes no database name in DROP VIEW.
        return f"USE {parts[0]}; DROP VIEW {parts[1]}.{parts[2]};"
    return f"DROP {kind} {'.'.join(parts)};"


def _kind(entity: Entity, spelling: Spelling, engine: _Engine) -> str:
    stated = {subtype.casefold(): subtype for subtype in entity.subtypes}
    if unknown := [subtype for folded, subtype in stated.items() if folded not in _KINDS]:
        raise NoStatement(f"it is a {unknown[0]}, not a plain table or view")
    built = "" if stated or entity.sql else spelling.dbt_materialization.replace("_", " ")
    implied = "materialized view" if spelling.materialized else "view" if entity.is_view else "table"
    own, general = next(words for subtype, words in _KINDS.items() if subtype in stated or subtype in (implied, built))
    return own if own in engine.kinds else general


def _name_parts(entity: Entity, spelling: Spelling, engine: _Engine) -> list[str]:
    name = _without_instance(entity, spelling, engine)
    qualified = spelling.qualified_name
    if qualified.count(".") >= min(name.count("."), engine.levels - 1) and _ends_with(name, qualified):
        name = qualified
    parts = _split(name, spelling, engine)
    if not 0 < len(parts) <= engine.levels or not all(parts):
        raise NoStatement(
            f"its name cannot be split into {engine.levels} parts. If the first is a platform instance, "
            "give that as its warehouse's platform_instance in the settings"
        )
    if len(parts) == 1 and entity.platform not in ("sqlite", "duckdb"):
        raise NoStatement("its name has no schema, so the statement could reach a namesake")
    if not name.isprintable():
        raise NoStatement("its name holds control characters, which would not survive being copied")
    is_folded = engine.folds_up and name == name.lower()
    if spelling.has_case_twin and (is_folded or entity.platform not in _CASE_SENSITIVE):
        raise NoStatement("another table has its name in another letter case, and the statement could reach that one")
    if is_folded:
        return [part.upper() if part == part.lower() else part for part in parts]
    return parts


def _without_instance(entity: Entity, spelling: Spelling, engine: _Engine) -> str:
    name = decoded(entity.name)
    # Unless the dataset says so itself, a database may merely share an instance's name.
    possible = spelling.instances if name.count(".") >= engine.levels else ()
    for instance in [entity.instance] if entity.instance else possible:
        prefix = f"{decoded(instance)}."
        if name[: len(prefix)].casefold() == prefix.casefold():
            return name[len(prefix) :]
    return name


def _split(name: str, spelling: Spelling, engine: _Engine) -> list[str]:
    """From the end: the table's own name and its containers' may hold dots, and show the true letter case."""
    is_path = "." in spelling.name and name.count(".") - spelling.name.count(".") < engine.levels - 1
    own = spelling.name if _ends_with(name, spelling.name) and not is_path else name.rpartition(".")[2]
    parts: list[str] = []
    for known in (own, *spelling.containers)[: engine.levels]:
        if not known or not _ends_with(name, known):
            break
        found, name = name[-len(known) :], name[: -len(known) - 1]
        parts.insert(0, known if found == found.lower() else found)
    # What stands before a confirmed database can only be a platform instance.
    return parts if len(parts) == engine.levels or not name else [*name.split("."), *parts]


def _ends_with(name: str, ending: str) -> bool:
    return f".{name.lower()}".endswith(f".{ending.lower()}") and len(name.lower()) == len(name)


def _quoted(part: str, engine: _Engine) -> str:
    opening, closing = engine.quotes[0], engine.quotes[1]
    if engine.backslash_escapes:
        return opening + part.replace("\\", "\\\\").replace(closing, f"\\{closing}") + closing
    return opening + part.replace(closing, closing * 2) + closing
