"""All that the rest of Custodian needs to know about a detector."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

from custodian_dagster.detection.run import Run
from custodian_dagster.model.acceptance import Acceptance, Taken
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Failure, Finding, Judgement
from custodian_dagster.model.investigation import AllClear
from custodian_dagster.model.labels import Owned
from custodian_dagster.model.looks import Look
from custodian_dagster.render.section import Section, Subject
from custodian_dagster.settings import Settings
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.lock import history_lock
from custodian_dagster.storage.results import load_result
from custodian_dagster.storage.state import StateStore


class DetectorResult(Protocol):
    """A frozen dataclass."""

    stored_as: ClassVar[str]
    """Its name in stored files, fixed for good."""

    @property
    def rows(self) -> tuple[Any, ...]: ...

    @property
    def judgement(self) -> Judgement: ...


Result = TypeVar("Result", bound=DetectorResult)


FindingKind = Literal["problem", "proposal", "dispute"]


@dataclass(frozen=True)
class Detected(Generic[Result]):
    result: Result
    keep: Mapping[str, object] = field(default_factory=dict)
    """State to store, by key. A dry run may set a first baseline here, and never moves one."""


@dataclass(frozen=True)
class Wakes:
    """Which changes are worth a run of a detector."""

    aspects: frozenset[tuple[str, str]] = frozenset()
    """Entity types with an aspect. `status` stands also for an entity that appears or is deleted."""
    on_all_but: frozenset[tuple[str, str]] | None = None
    """For a detector that rests on the whole census, the few aspects that it does not."""
    on_gap: bool = False
    """Whether to run it when changes may have been missed."""
    on_failure: bool = False
    """Whether to run it when a build or a test begins to fail, or stops, since it may find the cause."""
    applies: Callable[[Settings], bool] = lambda settings: True

    def includes(self, change: tuple[str, str]) -> bool:
        return change in self.aspects or (self.on_all_but is not None and change not in self.on_all_but)


@dataclass(frozen=True)
class Clues:
    """What an investigation may take from the detector's latest result."""

    findings: Iterable[Finding]
    all_clears: Iterable[AllClear] = ()


@dataclass(frozen=True)
class Check(Generic[Result]):
    """A warning on the detector's asset."""

    name: str
    description: str
    failures: Callable[[Result, Estate], list[Failure]]


@dataclass(frozen=True)
class Detector(Generic[Result]):
    name: str
    title: str
    asset: str
    description: str
    result: type[Result]
    detect: Callable[[Estate, Run], Detected[Result]]
    """It writes nothing. A `Sharding` reads its warehouses in parallel."""
    view: Callable[[Result, Subject], Sequence[Section]]
    """What the terminal, Dagster and the report show."""
    json: Callable[[Result], Mapping[str, Any]]
    """Top-level keys of `--json`."""

    json_key: str = ""
    """Of its rows in `--json`, an empty list when it did not run. By default its name."""
    check: Check[Result] | None = None
    after: tuple[str, ...] = ()
    """Detectors that go first, when they are in the same run. Their results are in `Run.earlier`."""
    kinds: tuple[str, ...] = ("python",)
    reads_manifest: bool = False
    measures_the_past: bool = False
    """Whether it can measure a past day again. If not, a backfill leaves that day's stored result alone."""
    needs_catalog: Callable[[Settings], bool] = lambda settings: True
    """False where the settings name its whole input, so that an empty catalogue is no error."""

    owns: Owned = field(default_factory=Owned)
    """The labels and assertions that are defined, removed again and purged. Writing any other is an error."""
    wakes_on: Wakes = Wakes()
    accept: Callable[[Acceptance, Estate, Run], Taken | None] | None = None
    """Its part of `custodian accept`. None when the request is not meant for it."""
    clues: Callable[[Result], Clues] | None = None
    looks: Callable[[Result, Estate, Settings], Iterable[Look]] | None = None
    """What it saw of each table, for `custodian status`. Its findings count without this, but give no all-clear."""
    echo: str = ""
    """What is wrong with an echo, such as "is stale". Set it if the result's rows have an `urn` and a `root`."""
    kind_of: Callable[[Finding], FindingKind] = lambda finding: "problem"
    """Digests sort by it, and a proposal to retire a table gets a caution where others get an explanation."""
    facts_for_llm: Callable[[Finding], Sequence[tuple[str, str]]] = lambda finding: ()
    """The facts that hold no value of the data, and so may go to a language model."""

    def run(self, estate: Estate, run: Run, detect: Callable[[Estate, Run], Detected[Result]] | None = None) -> Result:
        """Detects, or concludes with `detect`, and keeps the state under the lock that covered its reading."""
        with history_lock(run.settings, self.name):
            detected = (detect or self.detect)(estate, run)
            keep_state(run.state, detected.keep)
        return detected.result

    def echoes(self, result: Result) -> dict[str, str]:
        """The root of each table that only repeats a fault from upstream."""
        return {
            row.urn: row.root
            for row in (result.rows if self.echo else ())
            if row.urn and row.root not in (None, row.urn)
        }

    def latest(self, settings: Settings) -> Result | None:
        """The last stored result that covers every table."""
        path = Results(settings.storage_url).latest(self.asset)
        return load_result(path, self.result) if path else None


def keep_state(state: StateStore, keep: Mapping[str, object]) -> None:
    for key, value in keep.items():
        state.write(key, value)
