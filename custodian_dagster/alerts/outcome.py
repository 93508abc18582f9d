"""What alerts need to know of a finished run."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Findings, Severity
from custodian_dagster.model.writes import IncidentState
from custodian_dagster.status.answers import Verdict


@dataclass(frozen=True, slots=True)
class CheckOutcome:
    name: str
    asset: str
    passed: bool
    severity: Severity = Severity.WARNING
    failures: tuple[str, ...] = ()
    detector: str | None = None
    """The detector whose findings the check sums up, if any."""


@dataclass(frozen=True, slots=True)
class Failure:
    step: str | None
    """None when the run failed outside its steps."""
    reason: str


@dataclass(frozen=True)
class RunOutcome:
    run_id: str
    job: str
    started_at: datetime
    findings: Findings
    incidents: tuple[IncidentState, ...] = ()
    checks: tuple[CheckOutcome, ...] = ()
    failures: tuple[Failure, ...] = ()
    succeeded_steps: frozenset[str] = frozenset()
    succeeded: bool = True
    scoped: bool = False
    """Whether the run had a scope of its own. The scope in the settings is every run's, so it does not count."""
    wrote: bool = False
    census: Callable[[], Estate | None] = field(default=lambda: None)
    """Loads the latest census, which few runs need."""
    verdicts: Callable[[Iterable[str]], Mapping[str, Verdict]] = field(default=lambda urns: {})
    """What `custodian status` says of each."""
