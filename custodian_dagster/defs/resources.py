"""The resource that gives each step its catalogue, state and run options."""

import gc
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import dagster as dg

from custodian_dagster.catalog.census import Progress
from custodian_dagster.catalog.opening import open_catalog
from custodian_dagster.catalog.protocol import Catalog
from custodian_dagster.detection.run import Run
from custodian_dagster.model.errors import UsageError
from custodian_dagster.model.scope import Scope
from custodian_dagster.model.times import parse_as_of
from custodian_dagster.settings import Settings
from custodian_dagster.storage.state import StateStore

RESOURCE = "custodian"
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000

Context = dg.AssetExecutionContext | dg.OpExecutionContext


def _names(description: str) -> dg.Field:
    return dg.Field([str], default_value=[], description=description)


def steward_resource(settings: Settings, progress: Progress, *, has_options: bool = True) -> dg.ResourceDefinition:
    """The settings are held here and not in the run's config, where their secrets would be stored and shown."""
    options = {
        "write": dg.Field(bool, default_value=settings.write, description="Write to the catalogue; else only plan."),
        "as_of": dg.Field(
            str,
            default_value="",
            description="The time to judge, such as 2026-03-10T12:00Z. By default now, or the end of a past partition.",
        ),
        "use_llm": dg.Field(bool, default_value=True, description="Let the configured model draft prose."),
        "platforms": _names("Judge only tables on these platforms."),
        "domains": _names("Judge only tables in these domains."),
        "envs": _names("Judge only tables in these environments, such as PROD."),
        "names": _names("Judge only tables whose name fits one of these globs."),
        "models": _names("Judge only the inputs of these ML models."),
    }

    defaults = {name: field.default_value for name, field in options.items()}

    @dg.resource(config_schema=options if has_options else {}, description="The catalogue, and Custodian's state.")
    def steward(context: dg.InitResourceContext) -> Iterator[Steward]:
        if context.log and settings.deployment_warnings:
            context.log.warning(" ".join(settings.deployment_warnings))
        resource = Steward(settings, defaults | context.resource_config, progress)
        thresholds = gc.get_threshold()
        # A census is millions of objects with no cycles, which the collector would otherwise search again and again.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *thresholds[1:])
        try:
            yield resource
        finally:
            gc.set_threshold(*thresholds)
            resource.close()

    return steward


def scope_of(options: dict[str, Any]) -> Scope:
    return Scope(*(tuple(options.get(key, ())) for key in ("platforms", "domains", "envs", "names", "models")))


class Steward:
    def __init__(self, settings: Settings, options: dict[str, Any], progress: Progress) -> None:
        self.settings = settings
        self.scope = scope_of(options)
        self._options = options
        self._progress = progress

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
            write=self._options["write"],
            scope=self.scope,
            use_llm=self._options["use_llm"],
            progress=self._progress,
        )

    def _as_of(self, context: Context, now: datetime) -> datetime:
        given = parse_as_of(self._options["as_of"], now) if self._options["as_of"] else None
        if not context.has_partition_key:
            return given or now
        start = datetime.fromisoformat(context.partition_key).replace(tzinfo=UTC)
        end = start + timedelta(days=1)
        if given and not start <= given < end:
            raise UsageError(f"as_of {given.isoformat()} is not on {context.partition_key}. Choose its partition.")
        # A run that was asked for just before midnight is still today's, not a backfill.
        return given or (now if now < end + timedelta(minutes=15) else end - timedelta(milliseconds=1))

    def close(self) -> None:
        if "catalog" in self.__dict__:
            self.catalog.close()
