"""The SQL that the catalogue holds (views, BI queries, compiled dbt), laid over what a manifest gave."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple, TypeVar

from custodian_dagster.metrics.engine import Fact, Model, Table
from custodian_dagster.metrics.sources.assets import Asset, Source, dialect_of, plain_name
from custodian_dagster.metrics.sources.catalogue_facts import StoredFacts, required_fields, with_parents_named
from custodian_dagster.metrics.sources.dbt_keys import Key
from custodian_dagster.metrics.sources.loaded import Asserted, loaded_assertions, loaded_metrics
from custodian_dagster.metrics.sources.manifest import NOT_COMPILED
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.labels import is_own

_LANGUAGES = {"m_query": "Power Query M", "dax": "DAX", "lookml": "LookML", "python": "Python"}
_BI_PLATFORMS = {"hex", "looker", "metabase", "mode", "powerbi", "preset", "redash", "sigma", "superset", "tableau"}

TestedKeys = Callable[[], Mapping[str, Sequence[Key]]]
"""By dataset urn, the keys that the catalogue's dbt tests assert. Asked for only if a manifest does not give them."""

_Siblings = list[Entity]
_Relation = TypeVar("_Relation", Model, Table)


class _Definition(NamedTuple):
    sql: str | None
    problem: str | None = None


def with_catalogue(
    project: Source, estate: Estate, tested: TestedKeys, dialect: str | None, stored: StoredFacts | None = None
) -> Source:
    """The project's models gain their urns, and every other dataset with SQL becomes an asset."""
    if not (project.assets or project.tables or any(entity.sql for entity in estate.rows)):
        return project
    return _Catalogue(estate, tested, dialect, stored or StoredFacts()).merge(project)


class _Catalogue:
    def __init__(self, estate: Estate, tested: TestedKeys, dialect: str | None, stored: StoredFacts) -> None:
        self._tested, self._tested_facts, self._foreign_keys = cache(tested), cache(stored.tested), stored.foreign_keys
        self._siblings: dict[str, _Siblings] = {}
        """By the name of a model or table."""
        self._estate = estate
        self._dialect = dialect
        self._free: dict[str, _Siblings] = {}
        self._by_node: dict[str, list[str]] = defaultdict(list)
        self._by_last_part: dict[str, list[str]] = defaultdict(list)
        for entity in sorted(estate.datasets, key=lambda entity: entity.urn):
            primary = estate.lineage.primary(entity.urn)
            self._free.setdefault(primary, estate.table(primary))
            if not _in_bi(entity):
                self._by_last_part[_last_part(entity.name).lower()].append(primary)
            if node_id := entity.custom_properties.get("dbt_unique_id"):
                self._by_node[node_id].append(primary)
        self._free |= {chart.urn: [chart] for chart in sorted(estate.live("chart"), key=lambda c: c.urn) if chart.sql}

    def merge(self, project: Source) -> Source:
        hosts = {asset.name: self._claim(asset) for asset in project.assets if asset.host is None}
        realms = Counter(self._realm(siblings) for siblings in hosts.values() if siblings)
        realm = realms.most_common(1)[0][0] if realms else ""
        assets = [self._located(asset, hosts[asset.host or asset.name], realm) for asset in project.assets]
        tables = [self._completed(table, realm) for table in project.tables]
        others = self._other_assets({asset.name.lower() for asset in assets})
        loaded = loaded_metrics(others, self._siblings)
        assets += others
        # Where a manifest has a metric of the same name, that one stands.
        taken = {asset.name for asset in assets}
        assets += {asset.name: asset for asset in reversed(loaded.assets) if asset.name not in taken}.values()
        tables += self._other_tables(
            assets, {table.name for table in tables} | {asset.name.lower() for asset in assets}
        )
        self._siblings |= hosts
        facts = self._schema_facts()
        return Source(
            tuple(replace(asset, model=_with_facts(asset.model, facts)) for asset in assets),
            tuple(_with_facts(table, facts) for table in tables),
            (*project.declarations, *loaded.declarations),
            (*project.notes, *loaded.notes),
            tuple({each.metric: each for each in (*loaded.recipes, *project.recipes)}.values()),
        )

    def _schema_facts(self) -> dict[str, list[Fact]]:
        """By the name of a model or table. dbt's schemas call every column required, and a view has no constraints."""
        tables = {
            name: [entity for entity in siblings if _is_warehouse(entity) and not entity.is_view and not entity.sql]
            for name, siblings in self._siblings.items()
        }
        entities = [entity for each in tables.values() for entity in each if entity.columns_json]
        found = required_fields(entities), self._foreign_keys([entity.urn for entity in entities])
        return {
            name: with_parents_named([fact for e in each for by in found for fact in by.get(e.urn, ())], self._name_of)
            for name, each in tables.items()
        }

    def _name_of(self, urn: str) -> str | None:
        return _relations(self._estate.table(urn))[0] if urn in self._estate.entities else None

    def _other_assets(self, taken: set[str]) -> list[Asset]:
        defined = {urn: found for urn, siblings in self._free.items() if (found := _definition(siblings))}
        labels = {urn: self._label(self._free[urn]) for urn in defined}
        names: dict[str, str] = {}
        # A warehouse's view has the first claim to its name, before the BI datasets that mirror it.
        for in_bi in (False, True):
            choices = {
                urn: (label, f"{label} ({self._free[urn][0].platform})", self._estate.label(urn))
                for urn, label in labels.items()
                if _in_bi(self._free[urn][0]) == in_bi
            }
            names |= _shortest_distinct(choices, taken)
        return [self._asset(names[urn], labels[urn], self._free.pop(urn), found) for urn, found in defined.items()]

    def _other_tables(self, assets: list[Asset], taken: set[str]) -> list[Table]:
        # Decoding the schema of every table in a large catalogue would cost more than all the SQL.
        words = {word for asset in assets for word in _words(asset.model.sql or "")}
        realms = {asset.model.realm for asset in assets}
        read = {
            urn: siblings
            for urn, siblings in self._free.items()
            if not _in_bi(siblings[0]) and words.issuperset(_words(_last_part(siblings[0].name)))
        }
        names: dict[str, str] = {}
        for has_sql in (True, False):
            choices = {
                urn: (".".join(first.name.lower().split(".")[-2:]), first.name.lower(), self._estate.label(urn))
                for urn, (first, *_) in read.items()
                if (self._realm(read[urn]) in realms) == has_sql
            }
            names |= _shortest_distinct(choices, taken)
        return [self._table(names[urn], siblings) for urn, siblings in read.items()]

    def _table(self, name: str, siblings: _Siblings) -> Table:
        self._siblings[name], asserted = siblings, self._asserted(siblings)
        return Table(
            name, _relations(siblings), _columns(siblings), asserted.keys, self._realm(siblings), asserted.facts
        )

    def _claim(self, asset: Asset) -> _Siblings:
        """The dataset of a dbt model: the one ingested from that very node, or else the one with its name."""
        by_node = [urn for name in asset.names for urn in self._by_node.get(name, ())]
        by_name = [] if asset.model.ephemeral else self._named(plain_name(asset.model.relations[0]))
        same_engine = [urn for urn in by_name if dialect_of(self._estate.entities[urn].platform) == asset.model.dialect]
        return self._take([urn for urn in by_node if urn in by_name] or by_node or same_engine or by_name)

    def _named(self, relation: str) -> list[str]:
        def fits(entity: Entity) -> bool:
            shorter, longer = sorted((entity.name.lower(), relation), key=len)
            return shorter == longer or ("." in shorter and longer.endswith(f".{shorter}"))

        candidates = self._by_last_part.get(_last_part(relation), ())
        return [urn for urn in candidates if any(map(fits, self._free.get(urn, ())))]

    def _take(self, urns: list[str]) -> _Siblings:
        urns = [urn for urn in dict.fromkeys(urns) if urn in self._free]
        if len(urns) > 1:
            urns = [urn for urn in urns if self._free[urn][0].env == "PROD"]
        return self._free.pop(urns[0]) if len(urns) == 1 else []

    def _located(self, asset: Asset, siblings: _Siblings, realm: str) -> Asset:
        model = replace(asset.model, realm=realm)
        if siblings and asset.host is None:
            known = {plain_name(relation) for relation in model.relations}
            more = () if model.ephemeral else [name for name in _relations(siblings) if plain_name(name) not in known]
            model = replace(
                model,
                relations=(*model.relations, *more),
                columns=model.columns or _columns(siblings),
                keys=(*model.keys, *_keys(siblings)),
            )
            stored = _definition(siblings)
            if model.problem == NOT_COMPILED and stored and not stored.problem:
                model = replace(model, sql=stored.sql, problem=None)
        return self._described(replace(asset, model=model), siblings)

    def _completed(self, table: Table, realm: str) -> Table:
        urns = [urn for urn in self._named(table.name) if not _definition(self._free[urn])]
        siblings = self._take([urn for urn in urns if self._realm(self._free[urn]) == realm] or urns)
        self._siblings[table.name] = siblings
        return replace(
            table, columns=table.columns or _columns(siblings), keys=(*table.keys, *_keys(siblings)), realm=realm
        )

    def _asset(self, name: str, label: str, siblings: _Siblings, definition: _Definition) -> Asset:
        properties = {key: value for entity in siblings for key, value in entity.custom_properties.items()}
        ephemeral = properties.get("materialization") == "ephemeral"
        dialect = dialect_of(self._warehouse_table(siblings).platform) or dialect_of(properties.get("manifest_adapter"))
        self._siblings[name], asserted = siblings, self._asserted(siblings)
        model = Model(
            name=name,
            sql=definition.sql,
            dialect=dialect or self._dialect or "",
            relations=(label,) if ephemeral else _relations(siblings),
            selectable=not _in_bi(siblings[0]),
            keys=asserted.keys,
            facts=asserted.facts,
            columns=_columns(siblings),
            ephemeral=ephemeral,
            incremental=properties.get("materialization") == "incremental",
            default_schema=self._warehouse_table(siblings).local_name.rpartition(".")[0] or None,
            problem=definition.problem,
            realm=self._realm(siblings),
        )
        return self._described(Asset(model, label), siblings)

    def _asserted(self, siblings: _Siblings) -> Asserted:
        """The primary key, and what dbt asserts: as loaded from a manifest, or else as ingestion has stored it."""
        asserted = loaded_assertions(siblings)
        if asserted is None:
            urns = [entity.urn for entity in siblings if any(each.platform == "dbt" for each in siblings)]
            facts = [fact for urn in urns for fact in self._tested_facts().get(urn, ())]
            keys = tuple(key for urn in urns for key in self._tested().get(urn, ()))
            asserted = Asserted(keys, tuple(with_parents_named(facts, self._name_of)))
        return replace(asserted, keys=tuple(dict.fromkeys((*_keys(siblings), *asserted.keys))))

    def _described(self, asset: Asset, siblings: _Siblings) -> Asset:
        if not siblings:
            return asset
        urns = tuple(entity.urn for entity in siblings)
        if asset.host:
            return replace(asset, urns=urns)
        terms: dict[str, set[str]] = defaultdict(set)
        for entity in siblings:
            for column in (entity.columns or ()) if entity.column_labels else ():
                for urn in column.labels:
                    if urn.startswith("urn:li:glossaryTerm:"):
                        terms[column.name.lower()] |= {urn.lower(), self._estate.name(urn).lower()}
        consumers = [self._estate.entities[urn] for urn in self._estate.lineage.consumers(urns[0])]
        readers = [entity for entity in consumers if not is_own(entity.urn) and not _definition([entity])]
        wrappers = [
            name for entity in self._wrappers(siblings[0]) for name in (entity.urn, entity.title or entity.name)
        ]
        return replace(
            asset,
            urns=urns,
            names=(*asset.names, *(entity.name for entity in siblings), *wrappers),
            column_terms={column: frozenset(names) for column, names in terms.items()},
            readers=asset.readers + len(readers),
        )

    def _wrappers(self, entity: Entity) -> list[Entity]:
        """Data sources of a BI tool that hold nothing but this query. People know the query by their titles."""
        if not _in_bi(entity):
            return []
        lineage = self._estate.lineage
        return [
            consumer
            for consumer in (self._estate.entities[urn] for urn in lineage.consumers(entity.urn))
            if consumer.type == "dataset"
            and consumer.platform == entity.platform
            and consumer.sql is None
            and lineage.producers(consumer.urn) == [entity.urn]
        ]

    def _label(self, siblings: _Siblings) -> str:
        first = siblings[0]
        if first.type != "dataset":
            return first.name
        if not _in_bi(first):
            return next((_dbt_name(entity) for entity in siblings if entity.platform == "dbt"), _last_part(first.name))
        titles = [entity.title or _last_part(entity.name) for entity in (first, *self._wrappers(first))]
        return next((title for title in titles if not title.startswith("Custom SQL")), first.name)

    def _warehouse_table(self, siblings: _Siblings) -> Entity:
        """The dataset that tells in which engine the SQL runs: itself, or else what it reads."""
        nearby = (self._estate.entities[urn] for urn in self._upstream(siblings[0]))
        return next((entity for entity in nearby if _is_warehouse(entity)), siblings[0])

    def _upstream(self, entity: Entity) -> list[str]:
        return [entity.urn] if _is_warehouse(entity) else list(self._estate.lineage.upstream(entity.urn))

    def _realm(self, siblings: _Siblings) -> str:
        entity = self._warehouse_table(siblings)
        return " ".join(filter(None, (entity.platform, entity.instance, entity.env)))


def _with_facts(relation: _Relation, facts: Mapping[str, list[Fact]]) -> _Relation:
    return replace(relation, facts=(*relation.facts, *facts[relation.name])) if facts.get(relation.name) else relation


def _shortest_distinct(choices: Mapping[str, tuple[str, ...]], taken: set[str]) -> dict[str, str]:
    """For each urn, the first of its names that is its alone, or else the urn. Adds them to `taken`."""
    wanted = Counter(name for names in choices.values() for name in {name.lower() for name in names})
    chosen = {
        urn: next((name for name in names if wanted[name.lower()] == 1 and name.lower() not in taken), urn)
        for urn, names in choices.items()
    }
    taken.update(name.lower() for name in chosen.values())
    return chosen


def _in_bi(entity: Entity) -> bool:
    return entity.type != "dataset" or entity.platform in _BI_PLATFORMS


def _is_warehouse(entity: Entity) -> bool:
    return entity.platform != "dbt" and not _in_bi(entity)


def _definition(siblings: _Siblings) -> _Definition | None:
    """The best SQL among siblings: dbt's, which is what people edit, unless only the warehouse's is compiled."""
    found = []
    for entity in sorted(siblings, key=lambda entity: entity.platform != "dbt"):
        if entity.custom_properties.get("node_type") == "snapshot":
            return None
        if entity.sql is None or not (entity.sql.text or entity.sql.compiled or "").strip():
            continue
        language = (entity.custom_properties.get("language") or entity.sql.language or "sql").lower()
        if "sql" not in language:
            found.append(_Definition(None, f"{_LANGUAGES.get(language, language)}, not SQL"))
        elif entity.platform != "dbt":
            found.append(_Definition(entity.sql.text or entity.sql.compiled))
        elif entity.sql.compiled or not re.search(r"\{[{%#]", entity.sql.text):
            found.append(_Definition(entity.sql.compiled or entity.sql.text))
        else:
            found.append(_Definition(None, NOT_COMPILED))
    return min(found, key=lambda definition: definition.problem is not None, default=None)


def _last_part(name: str) -> str:
    return name.rpartition(".")[2]


def _dbt_name(entity: Entity) -> str:
    """The model's name, which an alias makes differ from its table's."""
    return entity.title or _last_part(entity.name)


def _words(name: str) -> list[str]:
    return re.findall(r"[\w$]+", name.lower())


def _quoted(part: str) -> str:
    return '"' + part.replace('"', '""') + '"'


def _relations(siblings: _Siblings) -> tuple[str, ...]:
    """At most three parts: what comes before them is a platform instance, declared or not."""
    names = (entity.local_name.lower().split(".")[-3:] for entity in siblings)
    return tuple(dict.fromkeys(".".join(map(_quoted, parts)) for parts in names))


def _columns(siblings: _Siblings) -> dict[str, str]:
    columns = next((columns for entity in siblings if (columns := entity.columns)), ())
    return {column.name: column.native_type or column.kind for column in columns if "." not in column.name}


def _keys(siblings: _Siblings) -> tuple[Key, ...]:
    keys = (
        entity.primary_key or tuple(column.name for column in entity.columns or () if column.is_key)
        for entity in siblings
    )
    return tuple(dict.fromkeys(tuple(column.lower() for column in key) for key in keys if key))
