"""A warehouse and a catalogue each spell names and types in their own way, which is no change."""

from collections.abc import Iterable, Sequence

from custodian_dagster.detectors.schema.model import IN_WAREHOUSE, Field
from custodian_dagster.detectors.schema.rules.column_types import are_unlike
from custodian_dagster.detectors.schema.rules.comparison import fields_of
from custodian_dagster.model.entity import Column


def warehouse_fields(columns: Iterable[tuple[str, str]], catalogued: Sequence[Field]) -> tuple[Field, ...]:
    """The warehouse says which columns there are. The catalogue adds what it cannot: descriptions, NULLs, members."""
    listed = fields_of(Column(name, native_type) for name, native_type in columns)
    known = {field.name.casefold(): field for field in catalogued}
    fields = [
        known.get(field.name.casefold(), field)._replace(
            name=field.name, native_type=field.native_type, kind=IN_WAREHOUSE
        )
        for field in listed
    ]
    names = {field.name.casefold() for field in listed}
    opaque = names - {name.rpartition(".")[0] for name in names}
    members = (field for field in catalogued if field.name.casefold() not in names)
    return (*fields, *(field for field in members if field.name.partition(".")[0].casefold() in opaque))


def respelled(baseline: Sequence[Field], current: Sequence[Field], platform: str) -> tuple[Field, ...]:
    """The baseline, with what the other source gave it put as the present one would, unless it is another type."""
    if not any(field.kind == IN_WAREHOUSE for field in (*baseline, *current)):
        return tuple(baseline)
    by_name = {field.name: field for field in current}
    by_folded_name = {field.name.casefold(): field for field in current}
    fields = []
    for old in baseline:
        new = by_name.get(old.name) or by_folded_name.get(old.name.casefold())
        if new is None:
            # With no type, it came from dbt's documentation and may never have been in the table.
            fields += [old] if old.native_type or old.kind == IN_WAREHOUSE else []
        elif (old.kind == IN_WAREHOUSE) == (new.kind == IN_WAREHOUSE):
            fields.append(old)
        elif are_unlike(old.native_type, new.native_type, platform):
            fields.append(old._replace(name=new.name))
        else:
            fields.append(old._replace(name=new.name, native_type=new.native_type, kind=new.kind))
    return tuple(fields)
