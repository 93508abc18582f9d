"""How every table stands with every detector, whichever run last looked at it."""

from collections.abc import Iterable, Mapping
from datetime import datetime

import msgspec

from custodian_dagster.settings import Settings
from custodian_dagster.status.database import Database
from custodian_dagster.status.standing import Stamp, Standing
from custodian_dagster.storage.files import Location, location

_SCHEMA = """
    CREATE TABLE standings (urn, detector, has_problem, data, PRIMARY KEY (urn, detector)) WITHOUT ROWID;
    CREATE INDEX troubled ON standings (urn) WHERE has_problem;
"""
_STANDING = msgspec.json.Decoder(Standing)


class Header(msgspec.Struct):
    checks: tuple[str, ...] = ()
    """The detectors that look at tables. Kept here, so that an answer need not import them."""
    whole_runs: dict[str, Stamp] = {}
    """By detector, its latest result that had no scope of its own."""
    indexed_at: datetime | None = None
    """When the census in the index began."""


def _path(settings: Settings) -> Location:
    return location(settings.storage_url) / "status" / "standings.db"


class Board:
    def __init__(self, database: Database, header: Header) -> None:
        self.database, self.header = database, header

    @classmethod
    def open(cls, settings: Settings, *, to_change: bool = False) -> "Board | None":
        database = Database.open(_path(settings), to_change=to_change)
        return cls(database, database.header(Header)) if database else None

    @classmethod
    def empty(cls, settings: Settings) -> "Board":
        database = Database.create(_path(settings), _SCHEMA)
        database.set_header(Header())
        return cls(database, Header())

    def troubled(self) -> set[str]:
        return {urn for (urn,) in self.database.rows("SELECT urn FROM standings INDEXED BY troubled WHERE has_problem")}

    def of_table(self, urns: Iterable[str]) -> list[tuple[str, str, Standing]]:
        """Each with its urn and its detector."""
        query = "SELECT urn, detector, data FROM standings WHERE urn = ?"
        rows = (row for urn in urns for row in self.database.rows(query, urn))
        return [(urn, detector, _STANDING.decode(data)) for urn, detector, data in rows]

    def of_detector(self, detector: str, urns: Iterable[str] | None = None) -> dict[str, Standing]:
        if urns is not None:
            return {urn: standing for urn, name, standing in self.of_table(urns) if name == detector}
        rows = self.database.rows("SELECT urn, data FROM standings WHERE detector = ?", detector)
        return {urn: _STANDING.decode(data) for urn, data in rows}

    def put(self, detector: str, standings: Mapping[str, Standing]) -> None:
        rows = [
            (urn, detector, any(fault.is_problem for fault in each.faults), msgspec.json.encode(each))
            for urn, each in standings.items()
        ]
        self.database.insert("standings", sorted(rows))

    def replace(self, detector: str, before: Mapping[str, Standing], after: Mapping[str, Standing]) -> None:
        for urn in before.keys() - after.keys():
            self.database.rows("DELETE FROM standings WHERE urn = ? AND detector = ?", urn, detector)
        self.put(detector, after)

    def save(self) -> None:
        if self.database.is_changed or self.header != self.database.header(Header):
            self.database.set_header(self.header)
            self.database.save()
