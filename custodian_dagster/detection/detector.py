"""All that the rest of Custodian needs to know about a detector."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from custodian_dagster.detection.run import Run
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Judgement
from custodian_dagster.settings import Settings
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.results import load_result


class DetectorResult(Protocol):
    """A frozen dataclass."""

    stored_as: ClassVar[str]
    """Its name in stored files, fixed for good."""

    @property
    def rows(self) -> tuple[Any, ...]: ...

    @property
    def judgement(self) -> Judgement: ...


Result = TypeVar("Result", bound=DetectorResult)


@dataclass(frozen=True)
class Check(Generic[Result]):
    """A warning on the detector's asset."""

    name: str
    description: str
    failures: Callable[[Result, Estate], list[str]]
    """One plain line for each thing that fails it."""


@dataclass(frozen=True)
class Detector(Generic[Result]):
    name: str
    title: str
    asset: str
    description: str
    result: type[Result]
    detect: Callable[[Estate, Run], Result]

    after: tuple[str, ...] = ()
    """Detectors that go first, when they are in the same run. Their results are in `Run.earlier`."""
    kinds: tuple[str, ...] = ("python",)
    reads_manifest: bool = False
    needs_catalog: Callable[[Settings], bool] = lambda settings: True
    """False where the settings name its whole input, so that an empty catalogue is no error."""

    def latest(self, settings: Settings) -> Result | None:
        """The last stored result that covers every table."""
        path = Results(settings.storage_url).latest(self.asset)
        return load_result(path, self.result) if path else None
