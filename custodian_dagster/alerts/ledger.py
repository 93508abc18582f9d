"""What people have been told, and what they are still to be told."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime

from custodian_dagster.model.closings import Ending
from custodian_dagster.model.findings import Severity
from custodian_dagster.model.times import is_ahead
from custodian_dagster.settings import Settings
from custodian_dagster.storage.lock import named_lock
from custodian_dagster.storage.state import StateStore

FALLBACK = ""
"""The destination of what no route takes."""

_KEY = "alerts/ledger"
_RUNS_REMEMBERED = 500


@dataclass(frozen=True, slots=True)
class Alert:
    """One piece of news. All text is plain."""

    key: str
    """Names the cause."""
    title: str
    severity: Severity
    time: datetime
    resolved: bool = False
    """Whether it tells of an end, of whichever kind."""
    text: str = ""
    facts: tuple[tuple[str, str], ...] = ()
    next_step: str = ""
    urn: str | None = None
    run_id: str | None = None
    destination: str = FALLBACK
    """A route's name, which is never its webhook's address."""
    ending: Ending = Ending.RECOVERED

    @property
    def headline(self) -> str:
        return f"{self.ending.headline}: {self.title}" if self.resolved else self.title


@dataclass(frozen=True, slots=True)
class Cause:
    """Something that was alerted and has not ended."""

    title: str
    since: datetime
    destination: str = FALLBACK
    detector: str | None = None
    """Set for a finding."""
    urn: str | None = None
    is_incident: bool = False
    dismissed: str | None = None
    """The evidence on which a person resolved its incident."""
    announced: bool = True
    """False when a person had resolved the incident before there was an alert."""
    needs: tuple[str, ...] = ()
    """The detectors that a run must have had for its pass to count."""
    occurrence: int | None = None
    """Which opening of its incident was told."""


@dataclass
class Ledger:
    causes: dict[str, Cause] = field(default_factory=dict)
    outbox: list[Alert] = field(default_factory=list)
    newest: dict[str, datetime] = field(default_factory=dict)
    """For each thing that is followed, the time of the latest word on it."""
    runs: list[str] = field(default_factory=list)
    held_until: dict[str, datetime] = field(default_factory=dict)
    """By destination, when Slack said that it would listen again."""

    def is_newest(self, subject: str, time: datetime) -> bool:
        """Whether nothing later has been heard on the subject. If so, the time is noted."""
        if self.is_outdated(subject, time):
            return False
        self.newest[subject] = time
        return True

    def is_outdated(self, subject: str, time: datetime) -> bool:
        return time < (newest := self.newest.get(subject, time)) and not is_ahead(newest)

    def note_run(self, run_id: str) -> None:
        self.runs = [*self.runs, run_id][-_RUNS_REMEMBERED:]

    def queue(self, alerts: list[Alert]) -> None:
        """A cause that comes and goes while Slack is away keeps at most two places in the outbox."""
        outbox = [*self.outbox, *alerts]
        last = {(alert.key, alert.resolved): alert for alert in outbox}
        self.outbox = [alert for alert in outbox if last[alert.key, alert.resolved] is alert]


@contextmanager
def open_ledger(settings: Settings, wait_seconds: float) -> Iterator[Ledger]:
    """Held under a lock, which is why the command line and the daemon never both tell of one run."""
    with named_lock(settings, "alerts", wait_seconds):
        yield StateStore(settings.storage_url).read(_KEY, Ledger) or Ledger()


def save_ledger(settings: Settings, ledger: Ledger) -> None:
    StateStore(settings.storage_url).write(_KEY, ledger)
