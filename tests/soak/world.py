"""A small random estate, and what is true of it. Nothing here asks Custodian."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from custodian_dagster.catalog.mutations import Deletion
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.model.times import to_millis
from tests.support.aspects import dashboard, removed, table, tags, urn
from tests.support.models import derived, model, schema

START = datetime(2026, 3, 10, 12, tzinfo=UTC)
PROMISE = timedelta(hours=24)
FRESHNESS, SCHEMA = "FRESHNESS", "DATA_SCHEMA"


@dataclass
class Table:
    name: str
    parent: "Table | None"
    loaded_at: datetime = START
    stalled: bool = False
    has_rule: bool = True
    deleted: bool = False
    has_column: bool = True
    column_is_due: bool = True
    """Whether the baseline has the column."""
    their_tags: set = field(default_factory=lambda: {"pii"})

    @property
    def urn(self):
        return urn(self.name)

    @property
    def is_broken(self):
        return self.column_is_due and not self.has_column and not self.deleted


class World:
    def __init__(self, random, catalog):
        self.catalog, self.now = catalog, START
        self.tables = []
        for number in range(random.randint(2, 4)):
            # One level deep, and only a leaf is ever deleted, which keeps the truth about roots this short.
            parent = self.tables[0] if number and random.random() < 0.5 else None
            self.tables.append(Table(f"shop.t{number}", parent))
        self.dead = {urn(f"shop.dead{number}"): "undecided" for number in range(3)}
        catalog.load([*model("risk", "shop.t0", ["x"]), *(write for each in self.dead for write in table(each))])
        # These show that the platform has lineage.
        catalog.load([*table("shop.source"), *table("shop.mart", reads=["shop.source"]), *dashboard("m", "shop.mart")])
        for each in self.tables:
            self.create(each)

    def create(self, each):
        each.deleted = False
        lineage = derived(each.name, each.parent.name, x="x") if each.parent else []
        labels = table(each.name, globalTags=tags(*sorted(each.their_tags)))
        self.catalog.load([*labels, *lineage, *removed(each.name, False), *dashboard(each.name, each.name)])
        self.set_column(each, True)
        self.load(each)

    def delete(self, each, *, hard):
        each.deleted = True
        self.catalog.load([Deletion(each.urn)] if hard else removed(each.name))

    def set_column(self, each, present):
        each.has_column = present
        self.catalog.load(schema(each.name, id="int", **({"x": "text"} if present else {})))

    def load(self, each):
        each.loaded_at, time = self.now, to_millis(self.now)
        row = {"timestampMillis": time, "lastUpdatedTimestamp": time, "operationType": "INSERT"}
        self.catalog.load([Write(each.urn, "operation", row)])

    def pass_time(self, hours):
        self.now += timedelta(hours=hours)
        for each in self.live:
            if not (each.stalled or (each.parent and each.parent.stalled)):
                self.load(each)

    @property
    def live(self):
        return [each for each in self.tables if not each.deleted]

    def is_stale(self, each):
        return each.has_rule and not each.deleted and self.now - each.loaded_at > PROMISE

    def is_stale_echo(self, each):
        parent = each.parent
        return bool(parent and self.is_stale(parent) and each.loaded_at >= parent.loaded_at - PROMISE)

    def roots(self):
        """By type and table, the faults that deserve an incident, each with what tells it from another outage."""
        found = {}
        for each in self.live:
            if self.is_stale(each) and not self.is_stale_echo(each):
                found[FRESHNESS, each.name] = f"{each.loaded_at:%Y-%m-%d %H:%M}"
            if each.is_broken and not (each.parent and each.parent.is_broken):
                found[SCHEMA, each.name] = "Column x"
        return found

    def has_recovered(self, kind, name):
        (each,) = (each for each in self.tables if each.name == name)
        is_well = each.has_column if kind == SCHEMA else each.has_rule and not self.is_stale(each)
        return is_well and not each.deleted
