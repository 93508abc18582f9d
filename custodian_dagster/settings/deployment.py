"""Where steps run, how they are kept from writing at once, and how long results are kept."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from custodian_dagster.model.settings_base import Duration, SettingsGroup


def _executor_name(value: object) -> object:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


def _scheme(url: SecretStr) -> str:
    scheme, separator, _ = url.get_secret_value().partition("://")
    return scheme.lower() if separator else ""


class Retention(SettingsGroup):
    """How long files are kept. History, such as baselines and last reads, and each asset's latest day always stay."""

    enabled: bool = True
    """Whether old files are deleted at all."""
    partitions: Duration = timedelta(days=90)
    """Each asset's result for a day."""
    runs: Duration = timedelta(days=3)
    """What passes between a run's steps, and the results of a run with a scope or only some detectors."""
    run_history: Duration = timedelta(days=30)
    """Dagster's own record of a run, with its events. The daily job's stay at least as long as `partitions`."""
    reports: Duration = timedelta(days=30)
    """HTML reports and saved digests."""
    receipts: Duration = timedelta(days=366)
    """The trail of writes to the catalogue."""


class DeploymentSettings(SettingsGroup):
    executor: Annotated[Literal["in_process", "multiprocess", "celery"], BeforeValidator(_executor_name)] = "in_process"
    """What runs the steps of runs from schedules, sensors and the UI. Results do not depend on it."""
    processes: Annotated[int, Field(ge=1)] | None = None
    """How many steps `multiprocess` runs at once. By default one for each core."""
    broker_url: SecretStr | None = None
    """For `celery`: Redis, as `redis://host:6379/0`."""
    worker_timeout: Duration = timedelta(minutes=2)
    """For `celery`: how long a worker may be silent before its step is taken for dead."""
    lock_url: SecretStr | None = None
    """A PostgreSQL database for advisory locks, wherever more than one machine runs Custodian. Else files in `home`."""
    shard_retries: int = Field(default=2, ge=0, le=10)
    """How often a failed shard of freshness or drift is tried again, before its tables are UNMEASURED."""
    shard_retry_delay: Duration = timedelta(seconds=1)
    """The pause before each retry."""
    max_runtime: Duration = timedelta(hours=12)
    """After this long, Dagster's daemon ends a run and marks it as failed. That also clears one that was killed."""
    retention: Retention = Retention()

    @field_validator("broker_url")
    @classmethod
    def _redis_url(cls, given: SecretStr | None) -> SecretStr | None:
        if given and _scheme(given) not in ("redis", "rediss"):
            raise ValueError("this is not a Redis URL. Write it as redis://host:6379/0")
        return given or None

    @field_validator("lock_url")
    @classmethod
    def _postgres_url(cls, given: SecretStr | None) -> SecretStr | None:
        if not given:
            return None
        if _scheme(given).partition("+")[0] not in ("postgres", "postgresql"):
            raise ValueError("this is not a PostgreSQL URL. Write it as postgresql://user@host/database")
        return SecretStr(f"postgresql://{given.get_secret_value().partition('://')[2]}")

    @model_validator(mode="after")
    def _celery_is_complete(self) -> Self:
        if self.executor == "celery" and not self.broker_url:
            raise ValueError("the celery executor needs a queue. Set broker_url to a Redis URL")
        if self.executor == "celery" and not self.lock_url:
            raise ValueError(
                "the celery executor needs a lock that all workers see, or two could write at once. "
                "Set lock_url to a PostgreSQL database, such as Dagster's own"
            )
        return self
