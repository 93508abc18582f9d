"""The settings under `pipelines:`."""

from datetime import timedelta
from fnmatch import fnmatchcase

from pydantic import Field

from custodian_dagster.model.settings_base import Duration, FilePath, Names, SettingsGroup


class PipelineSettings(SettingsGroup):
    """Which failed runs and tests count, and how they are told."""

    quote_errors: bool = True
    """Quote each error, without secrets. Turn it off where errors may hold data that alerts must not."""
    warnings: bool = False
    """Count a test that only warns as failed."""
    exclude: Names = ()
    """Globs on the names of models, tests and jobs, or of their tables, whose failures do not count."""
    max_age: Duration = timedelta(days=14)
    """A failure in DataHub or Dagster that is older than this when first seen belongs to an abandoned job."""
    run_results: tuple[FilePath, ...] = ()
    """More `run_results.json` files, or folders of them, besides the one beside the manifest."""
    catalogue: bool = True
    """Read the job runs and the assertions that other tools record in DataHub."""
    dagster: bool = True
    """Read the runs of your own assets on the same Dagster instance."""
    poll_interval: Duration | None = timedelta(minutes=10)
    """How often the daemon looks for a new failure in dbt's results and in Dagster. Null leaves it to the daily run."""
    assets: dict[str, str] = Field(default_factory=dict)
    """The table of a Dagster asset, such as `raw/orders: shop.public.orders`, where its metadata and key do not say."""

    def excludes(self, name: str) -> bool:
        return any(fnmatchcase(name.casefold(), pattern.casefold()) for pattern in self.exclude)
