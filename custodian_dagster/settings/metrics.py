"""Declared metrics, known keys, and how far the search for rival definitions goes."""

from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, field_validator, model_validator

from custodian_dagster.model.settings_base import Duration, Names, SettingsGroup
from custodian_dagster.model.urns import entity_type

_Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class MetricColumn(SettingsGroup):
    """A column of a model, view or BI query. In the settings file, `MODEL.COLUMN` stands for one."""

    asset: _Word | None = None
    """The name of a dbt model or of a dataset, as fully as is needed to tell it from others."""
    urn: _Word | None = None
    """The dataset's urn, in place of `asset`."""
    column: _Word

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.asset is None) == (self.urn is None):
            raise ValueError("give either 'asset' or 'urn', together with 'column'")
        if self.urn is not None and not entity_type(self.urn):
            raise ValueError(f"{self.urn!r} is not an urn. Give a model's or a view's name as 'asset'")
        return self

    @property
    def place(self) -> str:
        return self.urn or self.asset or ""

    def __str__(self) -> str:
        return f"{self.place}.{self.column}"


def _split_column(value: object) -> object:
    if not isinstance(value, str):
        return value
    place, _, column = value.strip().rpartition(".")
    if not place or not column or (place.startswith("urn:") and not place.endswith(")")):
        raise ValueError(f"{value!r} names no column. Write MODEL.COLUMN, or {{urn: …, column: …}}")
    return {"urn" if place.startswith("urn:") else "asset": place, "column": column}


ColumnName = Annotated[MetricColumn, BeforeValidator(_split_column, json_schema_input_type=str | MetricColumn)]


class MetricRule(SettingsGroup):
    """A metric that a person has declared."""

    name: _Word
    canonical: ColumnName
    """The column whose definition is the right one."""
    aliases: Names = ()
    """Other column names that claim to be this metric."""
    description: str = ""
    """What the metric means. It opens the glossary term."""
    terms: Names = ()
    """Glossary terms, by urn or name, that mark a column as this metric. A term named like the metric always does."""
    include: tuple[ColumnName, ...] = ()
    """Columns to compare that no name, term or lineage leads to."""
    exclude: Names = ()
    """Globs on MODEL or MODEL.COLUMN for columns that are another metric altogether."""

    @field_validator("include", mode="before")
    @classmethod
    def _one_stands_for_a_list(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | dict) else given


def _distinct_names(rules: tuple[MetricRule, ...]) -> tuple[MetricRule, ...]:
    names = [rule.name.casefold() for rule in rules]
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise ValueError(f"the metric {twice[0]!r} is declared twice. A metric has one canonical definition")
    return rules


MetricRules = Annotated[tuple[MetricRule, ...], AfterValidator(_distinct_names)]


def _one_key(columns: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(name.strip() for column in columns for name in column.split(","))
    if not names or not all(names):
        raise ValueError("a key needs at least one column, such as [order_id]")
    return names


Keys = dict[str, Annotated[Names, AfterValidator(_one_key)]]
"""For a table or model, the columns that together are unique and never NULL."""


class MetricOptions(SettingsGroup):
    discover: bool = True
    """Look for rival definitions of metrics that nobody has declared."""
    counterexamples: int = Field(default=10, ge=0)
    """How many searches for rows that show a divergence the discovered metrics share. Declared ones have their own."""
    counterexample_time: Duration = timedelta(seconds=30)
    """The longest that one such search may take."""
    counterexample_budget: Duration = timedelta(seconds=60)
    """The longest that all the searches of a run may take together. Declared metrics are served first."""
    real_gap: bool = False
    """Also run the two definitions of a declared metric on the connected warehouse, read-only, and show the gap."""
    dialect: str | None = None
    """The sqlglot dialect of SQL whose platform does not tell it."""

    @field_validator("dialect")
    @classmethod
    def _known_dialect(cls, name: str | None) -> str | None:
        if name is not None:
            from sqlglot import Dialect

            name = name.strip().lower()
            Dialect.get_or_raise(name)
        return name
