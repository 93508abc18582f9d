"""The whole settings file."""

from datetime import date
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from custodian_dagster.detectors.drift.settings import DriftOptions, DriftRule
from custodian_dagster.detectors.freshness.settings import FreshnessOptions, FreshnessRule
from custodian_dagster.detectors.pipelines.settings import PipelineSettings
from custodian_dagster.detectors.schema.settings import SchemaOptions
from custodian_dagster.detectors.sweep.settings import SweepSettings
from custodian_dagster.detectors.volume.settings import VolumeOptions, VolumeRule
from custodian_dagster.model.scope import Scope
from custodian_dagster.model.settings_base import (
    FilePath,
    Names,
    SettingsGroup,
    TimeZoneName,
    check_cron,
    settings_folder,
)
from custodian_dagster.model.text import some_of
from custodian_dagster.settings.census import CensusSettings
from custodian_dagster.settings.datahub import DataHubSettings, ServerUrl
from custodian_dagster.settings.dbt import DbtSettings
from custodian_dagster.settings.deployment import DeploymentSettings
from custodian_dagster.settings.investigation import InvestigationSettings
from custodian_dagster.settings.llm import LlmSettings
from custodian_dagster.settings.mail import MailSettings
from custodian_dagster.settings.metrics import Keys, MetricOptions, MetricRules
from custodian_dagster.settings.retirement import RetirementSettings
from custodian_dagster.settings.slack import SlackSettings
from custodian_dagster.settings.status import StatusSettings
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.settings.watch import WatchSettings


class ScopeSettings(SettingsGroup):
    """The tables that every run is limited to."""

    platforms: Names = ()
    domains: Names = ()
    envs: Names = ()
    names: Names = ()

    def as_scope(self) -> Scope:
        return Scope(self.platforms, self.domains, self.envs, self.names)


class DailyLimits(SettingsGroup):
    """How many of each may be new on one day. The rest wait, and one summary names them."""

    stagings: int = Field(default=200, ge=0)
    incidents: int = Field(default=200, ge=0)
    impact_tags: int = Field(default=200, ge=0)


class Settings(SettingsGroup):
    write: bool = False
    """Whether runs write to the catalogue. Otherwise they only show their plan."""
    history_start: date = date(2026, 1, 1)
    """The first daily partition."""
    schedule: Annotated[str, AfterValidator(check_cron)] = "0 6 * * *"
    """When the daily run starts."""
    timezone: TimeZoneName = "UTC"
    """The zone of `schedule`. Partitions are always UTC days."""
    home: FilePath = Field(default=Path(".custodian"), validate_default=True)
    """The folder of the embedded catalogue and the Dagster instance. By default `CUSTODIAN_HOME`."""
    storage: str | None = None
    """Where results, reports and history go: a folder, or a URL such as `s3://bucket/custodian`. By default `home`."""
    ignore_environment: bool = False
    """Take no server or Slack address from the environment, as the demo does."""
    datahub: DataHubSettings = DataHubSettings()
    dagster_url: ServerUrl = "http://127.0.0.1:3000"
    """The address of the Dagster UI, for links in alerts."""
    report_url: ServerUrl | None = None
    """Where the folder `reports/` is served, for Dagster's link to the report. By default `custodian ui` serves it."""
    scope: ScopeSettings = ScopeSettings()
    census: CensusSettings = CensusSettings()
    daily_limits: DailyLimits = DailyLimits()
    sweep: SweepSettings = SweepSettings()
    warehouses: tuple[WarehouseSettings, ...] = ()
    freshness: tuple[FreshnessRule, ...] = ()
    freshness_options: FreshnessOptions = FreshnessOptions()
    volume: tuple[VolumeRule, ...] = ()
    volume_options: VolumeOptions = VolumeOptions()
    schema_options: SchemaOptions = SchemaOptions()
    drift: tuple[DriftRule, ...] = ()
    drift_options: DriftOptions = DriftOptions()
    pipelines: PipelineSettings = PipelineSettings()
    dbt: DbtSettings = DbtSettings()
    keys: Keys = Field(default_factory=dict)
    metrics: MetricRules = ()
    metric_options: MetricOptions = MetricOptions()
    status: StatusSettings = StatusSettings()
    watch: WatchSettings = WatchSettings()
    mail: MailSettings = MailSettings()
    slack: SlackSettings = SlackSettings()
    investigation: InvestigationSettings = InvestigationSettings()
    llm: LlmSettings = LlmSettings()
    retirement: RetirementSettings = RetirementSettings()
    deployment: DeploymentSettings = DeploymentSettings()

    @field_validator("storage")
    @classmethod
    def _anchored_folder(cls, given: str | None, info: ValidationInfo) -> str | None:
        if not given:
            return None
        scheme, separator, rest = given.partition("://")
        if not separator or scheme.lower() == "file":
            return str(settings_folder(info) / Path(rest or given).expanduser())
        if not (bucket := rest.partition("/")[0]):
            raise ValueError("this names no bucket. Write it as s3://bucket/folder")
        if ":" in bucket and "@" in rest:
            raise ValueError("this URL is shown in reports, so it must hold no password. Put that in the environment")
        return f"{scheme.lower()}://{rest}"

    @model_validator(mode="after")
    def _workers_share_all(self) -> Self:
        if self.deployment.executor == "celery" and not self.storage:
            raise ValueError(
                "deployment.executor: Celery's workers pass results through `storage`. "
                "Set it to s3://bucket/folder, or to a folder that they all mount"
            )
        if self.deployment.executor == "celery" and not self.uses_server:
            raise ValueError(
                "deployment.executor: Celery's workers cannot share the embedded catalogue, which is a local file. "
                "Set datahub.url, or choose multiprocess"
            )
        return self

    @model_validator(mode="after")
    def _warehouses_keep_notes(self) -> Self:
        for warehouse in self.warehouses:
            warehouse.keep_notes_in(f"{self.storage_url}/own_reads")
        return self

    @property
    def deployment_warnings(self) -> list[str]:
        """What works on one machine, in a set-up that looks meant for several."""
        warnings = []
        if self.has_object_storage and not self.deployment.lock_url:
            warnings.append(
                "Results are in object storage, but locks are files on this machine, so a run on another could write "
                "at the same time. Set deployment.lock_url to a PostgreSQL database."
            )
        files = [each.label for each in self.warehouses if each.file] + [each.match for each in self.drift if each.path]
        if files and self.deployment.executor == "celery":
            warnings.append(f"Every worker needs the files of {some_of(files, 5)}, at the same path.")
        return warnings

    @property
    def has_object_storage(self) -> bool:
        return "://" in (self.storage or "")

    @property
    def storage_root(self) -> str:
        return (self.storage or str(self.home)).rstrip("/")

    @property
    def uses_server(self) -> bool:
        return bool(self.datahub.url)

    @property
    def embedded_path(self) -> Path:
        return self.home / "catalog.db"

    @property
    def storage_url(self) -> str:
        """History of the embedded catalogue is kept apart from a server's, so that trying one never skews the other."""
        return f"{self.storage_root}/{'datahub' if self.uses_server else 'embedded'}"
