"""A schema as it is compared, and the ways in which it can change."""

from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar, Literal, NamedTuple

from custodian_dagster.model.findings import Judgement, Severity

IN_WAREHOUSE = "warehouse"
"""The `kind` of a field whose name and type were read in a warehouse."""
SeenIn = Literal["warehouse", "catalogue"]


class Field(NamedTuple):
    name: str
    native_type: str
    kind: str
    nullable: bool | None
    described: str = ""
    """A digest of the description, by which a renamed column can be recognised."""


class Change(StrEnum):
    ADDED = "added"
    REMOVED = "removed"
    RETYPED = "retyped"
    NULLABILITY = "nullability"
    RENAMED = "renamed"


@dataclass(frozen=True, slots=True)
class FieldChange:
    column: str
    """Its name in the baseline, unless it was added."""
    change: Change
    severity: Severity
    detail: str
    """Completes a sentence that starts with the column's name."""
    before: str | None = None
    after: str | None = None
    renamed_to: str | None = None

    @property
    def is_break(self) -> bool:
        return self.severity is Severity.CRITICAL


@dataclass(frozen=True, slots=True)
class SchemaRow:
    """One change of one dataset."""

    urn: str
    column: str
    change: Change
    severity: Severity
    detail: str
    before: str | None = None
    after: str | None = None
    renamed_to: str | None = None
    root: str | None = None
    """For a break, the table upstream where the same one began. None on that table and its siblings."""
    seen_in: SeenIn = "catalogue"


@dataclass(frozen=True)
class SchemaResult:
    stored_as: ClassVar[str] = "schema"

    rows: tuple[SchemaRow, ...]
    judgement: Judgement
    compared: int = 0
    first_seen: tuple[str, ...] = ()
    """Datasets that had no baseline until now."""
    unknown: tuple[str, ...] = ()
    """Datasets that have a baseline, but no schema today."""
    only: tuple[str, ...] | None = None
    """Of an incremental run, the datasets that it judged."""
