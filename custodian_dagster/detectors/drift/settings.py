"""Settings for drift monitors and schema baselines."""

import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from custodian_dagster.model.settings_base import FilePath, Names, SettingsGroup, TimeZoneName

MIN_HISTORY_DAYS = 14


def _folded(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _check_adapter(name: str) -> str:
    if not re.fullmatch(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*", name.strip()):
        raise ValueError(f"{name!r} does not name a function. Write it as package.module:function")
    return name.strip()


RuleName = Annotated[Literal["calibrated", "classic"], BeforeValidator(_folded)]
Share = Annotated[float, Field(gt=0, lt=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Floors(SettingsGroup):
    """The smallest effect of each check that may raise an alarm under the calibrated rule."""

    shape: Share = 0.08
    """Kuiper's V: the largest gap up plus the largest gap down between the two distribution functions."""
    mix: Share = 0.08
    """The largest change in one category's share."""
    missing: Share = 0.05
    """The change in the share of missing values."""
    new_values: Share = 0.02
    """The rise in the share of rows with a category that the reference lacks."""
    scale: Annotated[float, Field(gt=1, allow_inf_nan=False)] = 3
    """The factor by which the typical magnitude changed."""
    sign: Share = 0.25
    """The change in the negative share of the values that are not zero."""


class DriftOptions(SettingsGroup):
    """Defaults for every drift rule. A rule may give any of them for itself."""

    rule: RuleName = "calibrated"
    """`calibrated` holds each change against the column's own history; `classic` applies `psi` and `ks_pvalue`."""
    psi: Positive = 0.2
    """Under `classic`, a column with a PSI above this has drifted."""
    ks_pvalue: Share = 0.05
    """Under `classic`, a numeric column with a KS p-value below this has drifted."""
    alpha: Share = 0.01
    """Under `calibrated`, the significance level shared by all the checks of a table."""
    history_multiplier: Positive = 2
    """Under `calibrated`, how many times its usual large daily change an effect must be."""
    floors: Floors = Floors()
    reference_days: Annotated[int, Field(ge=MIN_HISTORY_DAYS, le=366)] = 28
    """How many days before the judged one make the rolling reference."""
    min_rows: Annotated[int, Field(ge=2)] = 30
    """With fewer rows than this on either side, a column is UNMEASURED."""
    watch_features: bool = True
    """Whether the columns of model features are watched wherever their table has a time column declared."""
    mask_values: bool = False
    """Keeps bucket edges and category labels, which are real values, out of incidents, pictures and reports."""


class DriftReference(SettingsGroup):
    """A fixed reference, such as a model's training data: a span of days, other data, or a span of other data."""

    start: date | None = None
    """The first day."""
    end: date | None = None
    """The last day, included."""
    table: str | None = None
    """A dataset, by name or urn."""
    query: str | None = None
    """A SELECT, run in the same warehouse as the rule."""
    path: FilePath | None = None
    """Parquet or CSV: a file, a folder or a glob."""

    @property
    def has_own_data(self) -> bool:
        return bool(self.table or self.query or self.path)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if sum(given is not None for given in (self.table, self.query, self.path)) > 1:
            raise ValueError("give only one of table, query and path")
        if (self.start is None) != (self.end is None):
            raise ValueError("give both start and end")
        if self.start and self.end and self.start > self.end:
            raise ValueError(f"start {self.start} is after end {self.end}. Swap them")
        if self.start is None and not self.has_own_data:
            raise ValueError("give start and end, or a table, query or path")
        return self


class CsvFormat(SettingsGroup):
    """How to read a CSV file where its content does not tell."""

    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    encoding: str | None = None
    """Needed only for a file that is neither UTF-8 nor UTF-16, such as cp1252."""


class DriftRule(DriftOptions):
    """Watches the columns of each matching dataset: the last complete day against a reference."""

    match: Annotated[str, Field(min_length=1)]
    """A glob on the dataset's name, or an urn. With `query`, `path` or `adapter`: the dataset that the data stands
    for, which gets the incident, or any name if the catalogue has none."""
    time_column: str | None = None
    """Says which day a row belongs to. Only a rule whose reference is other data can do without it."""
    timezone: TimeZoneName = "UTC"
    """Where days begin and end, and the zone of times that carry none."""
    format: str | None = None
    """For times kept as text other than ISO 8601: a strptime format such as %d/%m/%Y."""
    unit: (
        Annotated[
            Literal["seconds", "milliseconds", "microseconds", "nanoseconds", "date_key"], BeforeValidator(_folded)
        ]
        | None
    ) = None
    """For times kept as numbers. Inferred from their size when not given."""
    columns: Names = ()
    """Names or globs. Every column but the time column when not given."""
    exclude: Names = ()
    """Names or globs to leave out."""
    categorical: Names = ()
    """Numeric columns that hold codes, to be judged as categories."""
    where: str | None = None
    """A SQL condition that rows must meet, for a segment or a partition filter."""
    reference: DriftReference | None = None
    """A fixed reference in place of the rolling one."""
    query: str | None = None
    """A SELECT to read in place of the table."""
    platform: str | None = None
    """The warehouse that runs `query`, when `match` names no dataset and there are several."""
    path: FilePath | None = None
    """Parquet or CSV to read in place of the table: a file, a folder or a glob."""
    csv: CsvFormat = CsvFormat()
    adapter: Annotated[str, AfterValidator(_check_adapter)] | None = None
    """`package.module:function`, returning a DataFrame, to read in place of the table."""
    adapter_folder: FilePath = Field(default=Path(), validate_default=True)
    """Where to look for the adapter's module if it is not installed. By default, beside the settings file."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for the adapter."""

    @property
    def has_own_source(self) -> bool:
        return bool(self.query or self.path or self.adapter)

    def over(self, options: DriftOptions) -> Self:
        """This rule, with the shared options wherever it gives none of its own."""
        inherited = {name: getattr(options, name) for name in options.model_fields_set - self.model_fields_set}
        own_floors = {name: getattr(self.floors, name) for name in self.floors.model_fields_set}
        return self.model_copy(update={**inherited, "floors": options.floors.model_copy(update=own_floors)})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(given is not None for given in (self.query, self.path, self.adapter)) > 1:
            raise ValueError("give only one of query, path and adapter")
        if self.arguments and not self.adapter:
            raise ValueError("arguments are passed to an adapter. Name one, or remove them")
        if not self.time_column and not (self.reference and self.reference.has_own_data and not self.reference.start):
            raise ValueError(f"the rule for {self.match!r} needs time_column, which says what day a row belongs to")
        return self
