"""The notes that Custodian's sessions leave of their own reads: a file each, since they run in many processes."""

import uuid
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import msgspec

from custodian_dagster.model.urns import digest
from custodian_dagster.model.warehouse_statistics import Counters, OwnReads
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.storage.files import StorageError, delete_file, files_under, location, read_file, write_file

_GIVEN_UP_AFTER = timedelta(hours=6)


class Session(msgspec.Struct):
    touched: set[str] = set()
    """The bare names, in lower case, of the tables and views that it has queried."""
    reads: dict[str, int] | None = None
    """What it added to each counter. None until the server has published all of that."""
    failed: bool = False
    """It ended without learning what it added."""


class Sessions:
    def __init__(self, warehouse: WarehouseSettings) -> None:
        self._folder = location(warehouse.notes_url) / digest(warehouse.address) if warehouse.notes_url else None

    def writer(self) -> Callable[[Session], None]:
        """For one new session. A note that cannot be written makes its reads count as use, which is safe."""
        name = f"{uuid.uuid4().hex}.json"

        def write(session: Session) -> None:
            if self._folder:
                with suppress(StorageError):
                    write_file(self._folder / name, msgspec.json.encode(session))

        return write

    def around(self, read: Callable[[], Counters | None], counted: Collection[str]) -> tuple[Counters | None, OwnReads]:
        """The counters, and our share of them. `counted` are the sessions that an earlier, stored, reading took in."""
        before = self._notes(counted)
        if (counters := read()) is None:
            return None, OwnReads()
        # Only a session that ended before the reading is wholly in it.
        ended = {name: note for name, note in before.items() if note.reads is not None or note.failed}
        running = self._notes(counted, known=ended.keys())
        reads: Counter[str] = Counter()
        for note in ended.values():
            reads.update(note.reads or {})
        lost = frozenset(table for note in ended.values() if note.failed for table in note.touched)
        busy = frozenset(table for note in running.values() for table in note.touched)
        return counters, OwnReads(reads, busy, lost, tuple(sorted(ended)))

    def _notes(self, counted: Collection[str], known: Collection[str] = ()) -> dict[str, Session]:
        if self._folder is None:
            return {}
        notes = {}
        for name, written_at in files_under(self._folder).items():
            if name in counted:
                delete_file(self._folder / name)
            elif name.endswith(".json") and name not in known:
                with suppress(msgspec.DecodeError):
                    note = notes[name] = msgspec.json.decode(read_file(self._folder / name) or b"", type=Session)
                    note.failed |= note.reads is None and datetime.now(UTC) - written_at > _GIVEN_UP_AFTER
        return notes
