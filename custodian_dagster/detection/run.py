"""What a detector is given besides the estate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from custodian_dagster.catalog.census import Progress, take_census
from custodian_dagster.catalog.facts_usage import UsageReader, usage_reader
from custodian_dagster.catalog.profiles import OwnerNames
from custodian_dagster.catalog.protocol import CatalogError, CatalogReader
from custodian_dagster.catalog.records import RecordBook
from custodian_dagster.dbt.references import with_group_owners
from custodian_dagster.detection.last_good import Comparison
from custodian_dagster.model.assets import AssetInput
from custodian_dagster.model.errors import UsageError
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.run_reports import OrchestratorReader
from custodian_dagster.model.scope import Scope
from custodian_dagster.model.text import some_of
from custodian_dagster.settings import Settings
from custodian_dagster.storage.state import StateStore
from custodian_dagster.writeback.watermarks import why_behind


def no_progress(label: str, done: int, total: int | None) -> None:
    """For a run that nobody watches."""


@dataclass(frozen=True)
class Run:
    settings: Settings
    catalog: CatalogReader
    state: StateStore
    as_of: datetime
    """The time that is being judged."""
    now: datetime
    """When the run began, on the real clock."""
    write: bool = False
    scope: Scope = field(default_factory=Scope)
    """This run's own limit, on top of the one in the settings."""
    use_llm: bool = True
    progress: Progress = no_progress
    earlier: Mapping[str, Any] = field(default_factory=dict)
    """By detector, the results of this run that the one at work asked to come after."""
    read_orchestrator: OrchestratorReader | None = None
    """How the team's own assets fared on the Dagster instance, in a run that has one."""
    asset_inputs: Callable[[], Sequence[AssetInput] | None] = lambda: None
    """What the team's own Dagster assets depend on. None where the run cannot see them, as from the command line."""
    shared_records: Callable[[], RecordBook] | None = None
    """For a run whose steps read the records once among them."""

    @cached_property
    def records(self) -> RecordBook:
        return self.shared_records() if self.shared_records else RecordBook(self.catalog, self.state)

    @cached_property
    def owner_names(self) -> OwnerNames:
        return OwnerNames(self.catalog)

    @cached_property
    def read_usage(self) -> UsageReader:
        return usage_reader(self.ignored_users)

    @property
    def ignored_users(self) -> list[str]:
        # A warehouse account that people share must not be discounted, so it has to be named as ours.
        accounts = (warehouse.account or "" for warehouse in self.settings.warehouses)
        own = [account for account in accounts if "custodian" in account.casefold()]
        return [*self.settings.sweep.ignore_users, *own]

    @property
    def is_scoped(self) -> bool:
        return bool(self.scope or self.settings.scope.as_scope())

    @property
    def scope_text(self) -> str:
        return " and ".join(str(scope) for scope in (self.settings.scope.as_scope(), self.scope) if scope)

    def census(self, *, may_be_empty: bool = False) -> Estate:
        return self._comparison(may_be_empty).checked()

    def census_to_judge(self, *, may_be_empty: bool = False) -> Estate:
        """If it is whole, the next is compared with it. If it has collapsed, it keeps the lineage that it had."""
        try:
            offset = self.catalog.changes(None).offset
        except CatalogError:
            offset = ""
        return self._comparison(may_be_empty, offset).for_judging(write=self.write)

    def _comparison(self, may_be_empty: bool, log_offset: str | None = None) -> Comparison:
        estate = take_census(self.catalog, self.read_usage, self.now, self.progress, may_be_empty=may_be_empty)
        estate = with_group_owners(replace(estate, log_offset=log_offset), self.settings.dbt.manifest_path)
        return Comparison(estate, self.catalog, self.state, self.settings.census)

    def in_scope(self, estate: Estate) -> frozenset[str]:
        """The urns of the live datasets that this run may judge."""
        standing = self.settings.scope.as_scope()
        urns = self.scope.select(estate) & standing.select(estate) if standing else self.scope.select(estate)
        if self.is_scoped and estate.datasets and estate.coverage.complete and not urns and not self.scope.changed:
            platforms = some_of(sorted({entity.platform or "" for entity in estate.datasets}), 10)
            envs = some_of(sorted({entity.env or "" for entity in estate.datasets}), 10)
            known = f"the platforms are {platforms}, and the environments {envs}"
            raise UsageError(f"No dataset is in the scope ({self.scope_text}). Check it; {known}.")
        return urns

    def is_incremental(self, estate: Estate) -> bool:
        """Whether it judges only the tables near some changes. One that fell back on a whole census does not."""
        return bool(self.scope.changed and estate.coverage.merged)

    @property
    def widened(self) -> "Run":
        """The same run, not limited to the tables near the changes."""
        return replace(self, scope=replace(self.scope, changed=())) if self.scope.changed else self

    def may_move_baseline(self, detector: str) -> bool:
        """False for dry runs and backfills. They may only set a baseline where there is none."""
        return self.write and why_behind(self.state, detector, self.as_of, self.now) is None
