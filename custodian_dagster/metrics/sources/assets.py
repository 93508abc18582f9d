"""What every source of SQL yields."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sqlglot import Dialect

from custodian_dagster.metrics.engine import Model, Table
from custodian_dagster.metrics.sources.recipes import Recipe
from custodian_dagster.settings.metrics import MetricRule

_DIALECT_OF_PLATFORM = {
    "alloydb": "postgres",
    "cockroachdb": "postgres",
    "glue": "hive",
    "greenplum": "postgres",
    "mariadb": "mysql",
    "motherduck": "duckdb",
    "mssql": "tsql",
    "postgresql": "postgres",
    "presto-on-hive": "presto",
    "sqlserver": "tsql",
    "synapse": "tsql",
    "timescaledb": "postgres",
    "unity-catalog": "databricks",
    "vertica": "postgres",
}


@dataclass(frozen=True)
class Asset:
    """A dbt model, view or BI query. Siblings in the catalogue are one asset."""

    model: Model
    label: str
    """What people call it. Unlike the model's name, it may be shared."""
    urns: tuple[str, ...] = ()
    """Its datasets in the catalogue, the primary first."""
    names: tuple[str, ...] = ()
    """Other dotted names that the settings may use for it."""
    column_terms: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For a lower-case column, the urns and lower-case names of its glossary terms."""
    readers: int = 0
    """Dashboards, exposures and other consumers whose SQL we do not hold."""
    host: str | None = None
    """For a dbt metric, which has no table of its own, the model that it aggregates."""

    @property
    def name(self) -> str:
        return self.model.name


@dataclass(frozen=True)
class Declaration:
    rule: MetricRule
    declared_in: str


@dataclass(frozen=True)
class Source:
    assets: tuple[Asset, ...] = ()
    tables: tuple[Table, ...] = ()
    declarations: tuple[Declaration, ...] = ()
    notes: tuple[str, ...] = ()
    """What was met and left out, with the reason."""
    recipes: tuple[Recipe, ...] = ()
    """One for each dbt metric, whether or not it has a total to declare."""

    def with_recipe_queries(self) -> "Source":
        """For comparing two versions. The queries define nothing, so an audit does not see them."""
        hosts = {asset.name: asset.model for asset in self.assets}
        queries = (
            Asset(model, recipe.label, host=recipe.host)
            for recipe in self.recipes
            if recipe.host in hosts
            for model in recipe.models(hosts[recipe.host])
        )
        return replace(self, assets=(*self.assets, *queries))


def dialect_of(platform: str | None) -> str | None:
    """sqlglot's name for a DataHub platform or a dbt adapter, if it has one."""
    name = _DIALECT_OF_PLATFORM.get((platform or "").lower(), (platform or "").lower())
    return name if name and Dialect.get(name) else None


def plain_name(relation: str) -> str:
    """A relation's dotted name without quotes, in lower case."""
    return relation.translate(str.maketrans("", "", '"`[]')).lower()
