"""The names and the lineage of the latest census, in a form in which one table is found without reading the rest."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from difflib import get_close_matches

import msgspec

from custodian_dagster.detectors.sweep.model.labels import DEPRECATION_CANDIDATE
from custodian_dagster.model.entity import Deprecation, Entity
from custodian_dagster.model.estate import OPAQUE_ID, AmbiguousName, Estate, NoSuchEntity
from custodian_dagster.model.urns import decoded
from custodian_dagster.settings import Settings
from custodian_dagster.status.database import Database
from custodian_dagster.storage.files import Location, location

OTHER_TYPES = ("dashboard", "chart", "mlModel", "mlModelGroup", "mlFeature", "dataJob")
"""What can be asked about by name, where no table has that name."""
_DBT_ID = "dbt_unique_id"
_SCHEMA = """
    CREATE TABLE nodes (id INTEGER PRIMARY KEY, data);
    CREATE TABLE keys (key, id, PRIMARY KEY (key, id)) WITHOUT ROWID;
"""
# Each row is a node with its keys.
_LOADING = (
    "INSERT INTO nodes SELECT json_extract(value, '$[0][0]'), json_extract(value, '$[0]') FROM json_each(?)",
    """INSERT OR IGNORE INTO keys SELECT name.value, json_extract(pair.value, '$[0][0]')
    FROM json_each(?) pair, json_each(pair.value, '$[1]') name ORDER BY 1""",
)


class Member(msgspec.Struct, array_like=True, frozen=True, gc=False):
    urn: str
    name: str
    title: str | None
    platform: str | None
    dbt_id: str | None


class Node(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """A table with its siblings, or any other entity."""

    id: int
    type: str
    members: tuple[Member, ...]
    producers: tuple[int, ...]
    deprecation: Deprecation | None
    is_staged: bool

    @property
    def urns(self) -> list[str]:
        return [member.urn for member in self.members]

    @property
    def name(self) -> str:
        first = self.members[0]
        return first.title if first.title and OPAQUE_ID.search(first.name) else first.name

    def entities(self) -> list[Entity]:
        return [
            Entity(
                each.urn,
                self.type,
                each.name,
                each.title,
                each.platform,
                custom_properties={_DBT_ID: each.dbt_id} if each.dbt_id else {},
                siblings=tuple(self.urns),
                deprecation=self.deprecation,
            )
            for each in self.members
        ]


class Census(msgspec.Struct, frozen=True):
    observed_at: datetime | None
    """None where there is no census, and the index holds only what was looked up in the catalogue."""
    gaps: tuple[str, ...] = ()


_NODE = msgspec.json.Decoder(Node)


def index_path(settings: Settings) -> Location:
    return location(settings.storage_url) / "status" / "tables.db"


class TableIndex:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.census: Census = database.header(Census)
        self._nodes: dict[int, Node] = {}

    @classmethod
    def open(cls, settings: Settings, *, to_change: bool = False) -> "TableIndex | None":
        database = Database.open(index_path(settings), to_change=to_change)
        return cls(database) if database else None

    @classmethod
    def of(cls, settings: Settings, estate: Estate, *, is_census: bool = True) -> "TableIndex":
        lineage = estate.lineage
        linked = {*lineage.consumed_urns()}
        wanted = (each for each in estate.rows if each.type in ("dataset", *OTHER_TYPES) or each.urn in linked)
        tables = dict.fromkeys(lineage.primary(each.urn) for each in wanted if not each.removed)
        ids = {member: number for number, urn in enumerate(tables) for member in lineage.siblings(urn)}
        nodes = (
            _node(estate, urn, number, map(ids.__getitem__, lineage.producers(urn)))
            for number, urn in enumerate(tables)
        )
        database = Database.create(index_path(settings), _SCHEMA)
        database.load(_LOADING, ((node, [key for each in node.members for key in _keys(each)]) for node in nodes))
        database.set_header(Census(estate.observed_at if is_census else None, tuple(estate.coverage.gaps)))
        return cls(database)

    def take_changes(self, estate: Estate) -> bool:
        """Rewrites the nodes that a merged census has read again. False if tables came, went or were regrouped."""
        merged, lineage, rows = estate.coverage.merged, estate.lineage, []
        if merged is None or (indexed_at := self.census.observed_at) is None or indexed_at < merged.whole_at:
            return False
        later = (urn for urn, time in merged.read_at.items() if time > indexed_at)
        for urn in {*later, *merged.affected}:
            old = self.of_urn(urn)
            if old is None and not (lineage.is_live(urn) and estate.entities[urn].type in ("dataset", *OTHER_TYPES)):
                continue
            producers = [self.of_urn(each) for each in lineage.producers(urn)]
            if old is None or not lineage.is_live(urn) or not all(producers):
                return False
            node = _node(estate, lineage.primary(urn), old.id, (each.id for each in producers if each))
            if node.members != old.members:
                return False
            rows.append((old.id, msgspec.json.encode(node)))
        self.database.insert("nodes", rows)
        self.database.set_header(Census(estate.observed_at, tuple(estate.coverage.gaps)))
        return True

    def added_to(self, estate: Estate) -> Estate:
        """A partial census, with the tables and the lineage that it has lost. Their absence shows nothing."""
        nodes = {
            each.id: each for each in (_NODE.decode(data) for (data,) in self.database.rows("SELECT data FROM nodes"))
        }
        lost = {
            entity.urn: entity
            for node in nodes.values()
            if not all(map(estate.lineage.is_live, node.urns))
            for entity in node.entities()
            if not estate.lineage.is_live(entity.urn)
        }
        edges = [(nodes[each].urns[0], node.urns[0]) for node in nodes.values() for each in node.producers]
        rows = (*(each for each in estate.rows if each.urn not in lost), *lost.values())
        return replace(estate, rows=rows, recalled_edges=(*estate.recalled_edges, *edges))

    def node(self, number: int) -> Node:
        if number not in self._nodes:
            self._nodes[number] = _NODE.decode(self.database.rows("SELECT data FROM nodes WHERE id = ?", number)[0][0])
        return self._nodes[number]

    def of_urn(self, urn: str) -> Node | None:
        return next((node for node in self._having([urn]) if urn in node.urns), None)

    def of_dbt_id(self, unique_id: str) -> list[Entity]:
        nodes = (node for node in self._having([unique_id]) if any(each.dbt_id == unique_id for each in node.members))
        return [node.entities()[0] for node in nodes]

    def resolve(self, name: str) -> str:
        """The urn, by the rules that every command has for names. A table goes before a dashboard or a model."""
        spellings = (name.strip(), name.strip().partition(":")[2])
        nodes = self._having(key for each in spellings for key in (_last_part(each), decoded(each).casefold()))
        if not nodes:
            known = self.database.rows("SELECT DISTINCT key FROM keys WHERE key NOT LIKE 'urn:%'")
            nodes = self._having(get_close_matches(_last_part(name), [key for (key,) in known], n=3))
        namesakes = Estate(tuple(entity for node in nodes for entity in node.entities()), datetime.now(UTC))
        try:
            return namesakes.resolve(name).urn
        except AmbiguousName:
            raise
        except NoSuchEntity:
            return namesakes.resolve(name, ("dataset", *OTHER_TYPES)).urn

    def upstream(self, start: Node, skipped: Container[int] = ()) -> Iterator[tuple[Node, int]]:
        """The table itself and all that feeds it, each with its fewest hops, nearest first."""
        reached, seen = [(start.id, 0)], {start.id}
        for number, hops in reached:
            yield (node := self.node(number)), hops
            new = [each for each in node.producers if each not in seen and each not in skipped]
            seen.update(new)
            reached += [(each, hops + 1) for each in new]

    def inputs(self, start: Node) -> list[Node]:
        """The tables that a dashboard or a model reads, by way of its charts, features and jobs."""
        reached = {start.id: start}
        for node in (pending := [start]):
            new = [self.node(each) for each in node.producers if each not in reached]
            reached.update((each.id, each) for each in new)
            pending += [each for each in new if each.type != "dataset"]
        return [node for node in reached.values() if node.type == "dataset"]

    def _having(self, keys: Iterable[str]) -> list[Node]:
        query = "SELECT id FROM keys WHERE key = ?"
        numbers = {number for key in keys for (number,) in self.database.rows(query, _storable(key))}
        return [self.node(number) for number in sorted(numbers)]


def _node(estate: Estate, urn: str, number: int, producers: Iterable[int]) -> Node:
    entities, deprecation, is_staged = estate.table(urn), None, False
    for each in entities:
        deprecation, is_staged = deprecation or each.deprecation, is_staged or DEPRECATION_CANDIDATE in each.tags
    members = tuple(map(_member, entities))
    return Node(number, entities[0].type, members, tuple(dict.fromkeys(producers)), deprecation, is_staged)


def _member(entity: Entity) -> Member:
    title = entity.title and _storable(entity.title)
    return Member(entity.urn, _storable(entity.name), title, entity.platform, entity.custom_properties.get(_DBT_ID))


def _keys(member: Member) -> Iterator[str]:
    return filter(None, (member.urn, _last_part(member.name), member.title and member.title.casefold(), member.dbt_id))


def _last_part(name: str) -> str:
    return decoded(name).rpartition(".")[2].casefold()


def _storable(text: str) -> str:
    """Half a surrogate pair cannot be encoded."""
    return text if text.isascii() else text.encode(errors="replace").decode()
