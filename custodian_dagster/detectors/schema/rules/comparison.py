"""Compares a dataset's fields with its baseline."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from zlib import crc32

from custodian_dagster.detectors.schema.model import IN_WAREHOUSE, Change, Field, FieldChange
from custodian_dagster.detectors.schema.rules.column_types import UNION, are_unlike, record_members, retype_severity
from custodian_dagster.model.entity import Column
from custodian_dagster.model.findings import Severity

_ALIKE_NAMES = 0.75
_MOST_RENAME_PAIRS = 10_000


def fields_of(columns: Iterable[Column]) -> tuple[Field, ...]:
    """One field for each name. The members of a union, which v2 paths list apart, become one field."""
    fields: dict[str, Field] = {}
    for column in columns:
        described = f"{crc32(column.description.encode(errors='replace')):x}" if column.description else ""
        field = Field(column.name, column.native_type, column.kind, column.nullable, described)
        if twin := fields.get(column.name):
            members = {*twin.native_type.split(UNION), column.native_type}
            kind = twin.kind if twin.kind == column.kind else "union"
            field = Field(column.name, UNION.join(sorted(members)), kind, twin.nullable or column.nullable, described)
        fields[column.name] = field
    if records := [field for field in fields.values() if record_members(field.native_type)]:
        # Most connectors list a record's members as columns. dbt's DuckDB catalogue has them only in its type.
        parents = {name.rpartition(".")[0] for name in fields}
        for record in records:
            fields |= {} if record.name in parents else {member.name: member for member in _members(record)}
    return tuple(fields.values())


def _members(record: Field) -> Iterator[Field]:
    for name, native_type in record_members(record.native_type):
        member = Field(f"{record.name}.{name}", native_type, "", None)
        yield member
        yield from _members(member)


def _type(field: Field) -> str:
    return field.native_type or field.kind or "an unknown type"


def compare_schemas(baseline: Sequence[Field], current: Sequence[Field], platform: str = "") -> list[FieldChange]:
    """The changes, worst first. The order of fields is no change."""
    old, new = {field.name: field for field in baseline}, {field.name: field for field in current}
    unlisted = _unlisted_records(baseline, new, platform)
    unknown = tuple(f"{change.column}." for change in unlisted)
    gone = [field for field in baseline if field.name not in new and not field.name.startswith(unknown)]
    come = {field.name: field for field in current if field.name not in old}
    changes = unlisted + [
        change for field in baseline if field.name in new for change in _altered(field, new[field.name], platform)
    ]

    recased = {name.casefold(): name for name in come}
    for field in [field for field in gone if field.name.casefold() in recased]:
        if name := recased.pop(field.name.casefold(), None):
            gone.remove(field)
            detail = f"is now spelled {name}"
            changes.append(FieldChange(field.name, Change.RENAMED, Severity.WARNING, detail, renamed_to=name))
            changes += _altered(field, come.pop(name), platform)

    renames = _likely_renames(gone, list(come.values()), platform)
    for name in renames.values():
        del come[name]
    positions = {field.name: position for position, field in enumerate(baseline)}
    for field in gone:
        if name := renames.get(field.name):
            detail, types = f"was likely renamed to {name}", (_type(field), _type(new[name]))
            changes.append(FieldChange(field.name, Change.RENAMED, Severity.CRITICAL, detail, *types, name))
            continue
        # A new column of the same type in the same place may be a rename, or may be chance.
        successor = current[positions[field.name]] if positions[field.name] < len(current) else None
        replaced = successor and successor.name in come and _is_same_type(field, successor, platform)
        detail = (
            f"was removed, and {successor.name} has its place and type" if successor and replaced else "was removed"
        )
        changes.append(FieldChange(field.name, Change.REMOVED, Severity.CRITICAL, detail, before=_type(field)))
    changes += [
        FieldChange(name, Change.ADDED, Severity.INFO, f"was added as {_type(field)}", after=_type(field))
        for name, field in come.items()
    ]
    return sorted(changes, key=lambda change: (-change.severity.rank, change.column))


def _unlisted_records(baseline: Sequence[Field], new: Mapping[str, Field], platform: str) -> list[FieldChange]:
    """Spark cuts a long type short. The members that it no longer names are unknown, not removed."""
    parents = {name.rpartition(".")[0] for name in new}
    detail = "no longer lists its members, so they cannot be compared"
    return [
        FieldChange(field.name, Change.RETYPED, Severity.WARNING, detail, _type(field), _type(after))
        for field in baseline
        if (after := new.get(field.name)) and field.name not in parents and record_members(field.native_type)
        if not retype_severity(field, after, platform)
    ]


def _altered(before: Field, after: Field, platform: str) -> Iterator[FieldChange]:
    if before[1:3] != after[1:3] and (severity := retype_severity(before, after, platform)):
        old, new = (_type(before), _type(after)) if _type(before) != _type(after) else (before.kind, after.kind)
        yield FieldChange(before.name, Change.RETYPED, severity, f"changed from {old} to {new}", old, new)
    if (before.nullable, after.nullable) == (False, True):
        yield FieldChange(before.name, Change.NULLABILITY, Severity.WARNING, "may now be NULL", "required", "nullable")
    elif (before.nullable, after.nullable) == (True, False):
        yield FieldChange(before.name, Change.NULLABILITY, Severity.INFO, "is now required", "nullable", "required")


def _likely_renames(gone: Sequence[Field], come: Sequence[Field], platform: str) -> dict[str, str]:
    """Old name to new name, for fields of one type whose names or descriptions are alike."""
    if len(gone) * len(come) > _MOST_RENAME_PAIRS:
        return {}
    pairs = [
        (-likeness, old.name, new.name)
        for old in gone
        for new in come
        if _is_same_type(old, new, platform) and (likeness := _likeness(old, new)) >= _ALIKE_NAMES
    ]
    renames: dict[str, str] = {}
    for _, old_name, new_name in sorted(pairs):
        if old_name not in renames and new_name not in renames.values():
            renames[old_name] = new_name
    return renames


def _is_same_type(old: Field, new: Field, platform: str) -> bool:
    """A catalogue and a warehouse each spell a type in their own way."""
    if (old.kind == IN_WAREHOUSE) != (new.kind == IN_WAREHOUSE):
        return not are_unlike(old.native_type, new.native_type, platform)
    return not retype_severity(old, new, platform)


def _likeness(old: Field, new: Field) -> float:
    (old_parent, _, old_name), (new_parent, _, new_name) = old.name.rpartition("."), new.name.rpartition(".")
    if old.described and old.described == new.described:
        return 1.0
    if old_parent != new_parent:
        return float(old_name == new_name)
    old_words, new_words = (
        [word.casefold() for word in re.findall(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])|\d+", name)]
        for name in (old_name, new_name)
    )
    fewer, more = sorted((set(old_words), set(new_words)), key=len)
    if fewer and fewer <= more and len("".join(fewer)) > 2:
        return 0.9
    # `feature_1` and `feature_2`, or `col_a` and `col_b`, are neighbours in a series.
    if all(len(word) == 1 or word.isdigit() for word in fewer ^ more):
        return 0.0
    return SequenceMatcher(None, "".join(old_words), "".join(new_words)).ratio()


def _replacements(baseline: Sequence[Field], current: Sequence[Field], changes: Sequence[FieldChange]) -> Iterator[str]:
    """For each removed field, the new one of its type that has its place, or is the only such."""
    removed, added = ({each.column for each in changes if each.change is how} for how in (Change.REMOVED, Change.ADDED))
    come = {place: field for place, field in enumerate(current) if field.name in added}
    if len(removed) * len(come) > _MOST_RENAME_PAIRS:
        return
    for place, old in enumerate(baseline):
        alike = {at: new.name for at, new in come.items() if old.name in removed and _is_same_type(old, new, "")}
        yield from (name for at, name in alike.items() if at == place or len(alike) == 1)


def next_baseline(
    baseline: Sequence[Field], current: Sequence[Field], changes: Sequence[FieldChange]
) -> tuple[Field, ...]:
    """Takes in the harmless changes. A broken column stays as it was, so that the break is seen again tomorrow.

    What may have replaced it is left out, or undoing a rename would be a second break.
    """
    broken = {change.column for change in changes if change.is_break}
    successors = {change.renamed_to for change in changes if change.column in broken}
    successors.update(_replacements(baseline, current, changes))
    fields = [field for field in current if field.name not in broken and field.name not in successors]
    for position, field in enumerate(baseline):
        if field.name in broken:
            fields.insert(position, field)
    return tuple(fields)
