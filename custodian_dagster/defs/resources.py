"""The resource that gives each step its catalogue, state and run options."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import dagster as dg
from pydantic import Field

from custodian_dagster.catalog.census import Progress
from custodian_dagster.catalog.opening import open_catalog
from custodian_dagster.catalog.protocol import Catalog
from custodian_dagster.catalog.records import RecordBook
from custodian_dagster.defs.team_assets import team_asset_inputs
from custodian_dagster.detection.recent_decisions import decisions_since
from custodian_dagster.detection.run import Run
from custodian_dagster.model.errors import UsageError
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.scope import Scope
from custodian_dagster.model.times import parse_as_of
from custodian_dagster.settings import Settings
from custodian_dagster.storage.past_days import MIDNIGHT_GRACE
from custodian_dagster.storage.state import StateStore
from custodian_dagster.writeback.plan import GENERATION_KEY

RESOURCE = "custodian"

Context = dg.AssetExecutionContext | dg.OpExecutionContext


def _names(description: str) -> Any:
    return Field(default=[], description=description)


class CustodianResource(dg.ConfigurableResource["Steward"]):
    """The catalogue, and Custodian's state."""

    # Dependencies, since config would be stored and shown with the run, and the settings hold secrets.
    settings: dg.ResourceDependency[Settings]
    progress: dg.ResourceDependency[Any]

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["Steward"]:
        if context.log and self.settings.deployment_warnings:
            context.log.warning(" ".join(self.settings.deployment_warnings))
        options = self.model_dump(exclude={"settings", "progress"})
        with closing(Steward(self.settings, options, self.progress)) as steward:
            yield steward


class CustodianRunResource(CustodianResource):
    """The catalogue, Custodian's state, and the options of a run."""

    # Any run config resets the fields that it leaves out to these defaults.
    write: bool | None = Field(
        default=None, description="Write to the catalogue; else only plan. By default as in the settings."
    )
    as_of: str = Field(
        default="",
        description="The time to judge, such as 2026-03-10T12:00Z. By default now, or the end of a past partition.",
    )
    use_llm: bool = Field(default=True, description="Let the configured model draft prose.")
    platforms: list[str] = _names("Judge only tables on these platforms.")
    domains: list[str] = _names("Judge only tables in these domains.")
    envs: list[str] = _names("Judge only tables in these environments, such as PROD.")
    names: list[str] = _names("Judge only tables whose name fits one of these globs.")
    models: list[str] = _names("Judge only the inputs of these ML models.")
    changed: list[str] = _names("For latest_census: the urns to read again. Only the tables near them are judged.")
    also_changed: list[str] = _names("For latest_census: further urns to read again, which affect no verdict.")


def steward_resource(settings: Settings, progress: Progress, *, has_options: bool = True) -> dg.ResourceDefinition:
    held: dict[str, Any] = {
        "settings": dg.ResourceDefinition.hardcoded_resource(settings),
        "progress": dg.ResourceDefinition.hardcoded_resource(progress),
    }
    resource = CustodianRunResource(**held, write=settings.write) if has_options else CustodianResource(**held)
    return resource.get_resource_definition()


def scope_of(options: dict[str, Any]) -> Scope:
    return Scope(
        *(tuple(options.get(key, ())) for key in ("platforms", "domains", "envs", "names", "models", "changed"))
    )


class Steward:
    def __init__(self, settings: Settings, options: dict[str, Any], progress: Progress) -> None:
        self.settings = settings
        self.scope = scope_of(options)
        self.also_changed: list[str] = options.get("also_changed", [])
        self.merged: Estate | None = None
        """What `latest_census` made in this process, so that the next step need not load it."""
        self._book: tuple[object, RecordBook] | None = None
        self._options = options
        self._progress = progress
        self.afterwards = ExitStack()
        """Closed once the step's outcome is recorded."""

    @cached_property
    def catalog(self) -> Catalog:
        return open_catalog(self.settings)

    @cached_property
    def state(self) -> StateStore:
        return StateStore(self.settings.storage_url)

    def run(self, context: Context) -> Run:
        """The same in every step of a Dagster run, whichever process it is in."""
        record = context.instance.get_run_record_by_id(context.run.run_id)
        now = datetime.fromtimestamp(record.start_time, UTC) if record and record.start_time else datetime.now(UTC)
        return Run(
            settings=self.settings,
            catalog=self.catalog,
            state=self.state,
            as_of=self._as_of(context, now),
            now=now,
            write=self.settings.write if self._options.get("write") is None else self._options["write"],
            scope=self.scope,
            use_llm=self._options.get("use_llm", True),
            progress=self._progress,
            asset_inputs=lambda: team_asset_inputs(context.job_def, RESOURCE),
            shared_records=self._records if self.scope.changed else None,
        )

    def _records(self) -> RecordBook:
        """An incremental run is short, so its steps share the records until someone writes or decides."""
        moment = self.state.read(GENERATION_KEY), decisions_since(self.state, datetime.fromtimestamp(0, UTC))
        if self._book is None or self._book[0] != moment:
            self._book = moment, RecordBook(self.catalog, self.state)
        return self._book[1]

    def _as_of(self, context: Context, now: datetime) -> datetime:
        given = parse_as_of(self._options["as_of"], now) if self._options.get("as_of") else None
        if not context.has_partition_key:
            return given or now
        start = datetime.fromisoformat(context.partition_key).replace(tzinfo=UTC)
        end = start + timedelta(days=1)
        if given and not start <= given < end:
            raise UsageError(f"as_of {given.isoformat()} is not on {context.partition_key}. Choose its partition.")
        # A run that was asked for just before midnight is still today's, not a backfill.
        return given or (now if now < end + MIDNIGHT_GRACE else end - timedelta(milliseconds=1))

    def close(self) -> None:
        self.afterwards.close()
        if "catalog" in self.__dict__:
            self.catalog.close()
