"""One fault at a chosen write: to the catalogue, to local state or to Slack."""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest.mock import patch

from custodian_dagster.alerts import outbox
from custodian_dagster.alerts.slack import NotPosted, Trouble
from custodian_dagster.catalog.protocol import CatalogError, CatalogUnreachable, WriteRefused
from custodian_dagster.storage import results, state
from custodian_dagster.storage.files import StorageError, write_file
from custodian_dagster.writeback import apply

CRASHES = ("dies before", "dies after")
KINDS = {
    "catalogue": (*CRASHES, "refused", "refused for good", "dropped", "answer lost", "readback fails", "goes down"),
    "local": (*CRASHES, "refused"),
    "slack": (*CRASHES, "refused for good"),
}
PLACES = {
    "catalogue": ("", "", "incidentInfo", "record.incident", "record.", "globalTags", "structuredProp", "assertion"),
    "local": ("", "", "placed_labels", "watermarks", "ledger", "baselines"),
    "slack": ("",),
}


class Crash(BaseException):
    """The process is gone, so no handler may act on it."""


@dataclass
class Fault:
    medium: str = ""
    kind: str = ""
    place: str = ""
    """Only writes whose name holds this are counted."""
    skip: int = 0
    fired: bool = False

    @classmethod
    def draw(cls, random):
        medium = random.choices(list(KINDS), (14, 5, 1))[0]
        place = random.choice(PLACES[medium])
        skip = random.randrange(2 if place or medium == "slack" else 12)
        return cls(medium, random.choice(KINDS[medium]), place, skip * random.randrange(2) if place else skip)

    def around(self, medium, name, write, refusal):
        if self.fired and self.kind == "goes down" and medium == self.medium:
            raise CatalogUnreachable("The catalogue is down.")
        if medium != self.medium or self.place not in name or (self.fired and self.kind != "refused for good"):
            return write()
        if self.skip and not self.fired:
            self.skip -= 1
            return write()
        self.fired = True
        if self.kind in ("dies after", "answer lost", "readback fails"):
            write()
        if self.kind in CRASHES:
            raise Crash
        if self.kind in ("answer lost", "goes down"):
            raise CatalogUnreachable("No answer came.")
        if self.kind.startswith("refused"):
            raise refusal
        return None


class Surroundings:
    """The catalogue, the disk and Slack, as Custodian reaches them."""

    def __init__(self, catalog, hear):
        self._catalog, self._hear = catalog, hear
        self.fault = Fault()

    @contextmanager
    def in_place(self):
        with ExitStack() as stack:
            for module in (state, results):
                stack.enter_context(patch.object(module, "write_file", self.write_file))
            stack.enter_context(patch.object(outbox, "PACE_SECONDS", 0))
            stack.enter_context(patch.object(apply, "INDEX_WAIT_SECONDS", 0))
            yield self

    def __getattr__(self, name):
        return getattr(self._catalog, name)

    def get(self, *arguments, **options):
        if self.fault.fired and self.fault.kind in ("readback fails", "goes down"):
            raise CatalogError("The catalogue cannot be read.")
        return self._catalog.get(*arguments, **options)

    def write(self, writes):
        """One at a time, since a server's batch is not atomic."""
        for each in writes:
            name, refusal = f"{each.urn} {each.aspect}", WriteRefused("The write is refused.")
            self.fault.around("catalogue", name, lambda each=each: self._catalog.write([each]), refusal)

    def write_file(self, path, content):
        name = f"{path.parent.name}/{path.name}"
        self.fault.around("local", name, lambda: write_file(path, content), StorageError("The disk is full."))

    def post(self, destination, message):
        away = NotPosted(Trouble.REFUSED, "Slack is away")
        self.fault.around("slack", "", lambda: self._hear(message["text"]), away)
