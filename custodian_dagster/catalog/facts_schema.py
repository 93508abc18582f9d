"""Reading a dataset's columns, with what people added to them."""

from functools import lru_cache
from itertools import chain, compress
from typing import Annotated, Any

import msgspec

from custodian_dagster.catalog.protocol import Json
from custodian_dagster.model.urns import simple_field_path
from custodian_dagster.storage.packed_columns import ColumnLists, PackedColumns

_NOTHING: Json = {}


class _Type(msgspec.Struct, frozen=True, gc=False):
    type: Annotated[dict[str, msgspec.Raw], msgspec.Meta(max_length=1)] = {}


class _Field(msgspec.Struct, rename="camel", gc=False):
    field_path: str
    native_data_type: str = ""
    type: _Type = _Type()
    nullable: bool | None = None
    is_part_of_key: bool = False
    description: str = ""
    global_tags: Json | None = None
    glossary_terms: Json | None = None


class Schema(msgspec.Struct, rename="camel", gc=False):
    """What a census uses of `schemaMetadata`, which is most of a catalogue's bytes."""

    fields: list[_Field] = []
    primary_keys: tuple[str, ...] = ()
    foreign_keys: tuple[Json, ...] | None = None


_decode = msgspec.json.Decoder(Schema).decode


def decode_schema(text: bytes) -> Schema | Json:
    """One of another shape stays plain, and is then reported with its entity."""
    try:
        return _decode(text) if len(text) > len("{}") else {}
    except msgspec.ValidationError:
        return msgspec.json.decode(text, type=Json)


def schema_facts(schema: Json, edits: Json | None) -> dict[str, Any]:
    facts = packed_schema_facts(schema, edits)
    return facts | {"columns_json": facts["columns_json"].json()}


def packed_schema_facts(given: Schema | Json, edits: Json | None) -> dict[str, Any]:
    schema = given if isinstance(given, Schema) else _decode(msgspec.json.encode(given))
    fields = schema.fields
    lists = ColumnLists(
        paths := [each.field_path for each in fields],
        [each.native_data_type for each in fields],
        [_kind(member) for each in fields for member in each.type.type or ("",)],
        [each.nullable for each in fields],
        [each.is_part_of_key for each in fields],
    )
    if "[version=" in "".join(paths):
        lists.name = [simple_field_path(path) for path in paths]
        lists.v2_path = ["" if name == path else path for name, path in zip(lists.name, paths, strict=True)]
    if edits or [each for each in fields if each.description or each.global_tags or each.glossary_terms]:
        _add_texts(lists, fields, edits or {})
    if primary_key := tuple(map(simple_field_path, schema.primary_keys)):
        lists.is_key = [is_key or name in primary_key for name, is_key in zip(lists.name, lists.is_key, strict=True)]
    facts: dict[str, Any] = {
        "columns_json": PackedColumns.of(lists),
        "column_labels": (),
        "foreign_tables": (),
        "primary_key": primary_key or tuple(compress(lists.name, lists.is_key)),
    }
    if lists.labels:
        facts["column_labels"] = tuple(dict.fromkeys(chain.from_iterable(lists.labels)))
    if schema.foreign_keys:
        facts["foreign_tables"] = tuple({key["foreignDataset"]: None for key in schema.foreign_keys})
    return facts


@lru_cache(1024)
def _kind(member: str) -> str:
    return member.rpartition(".")[2].removesuffix("Type").lower()


def _add_texts(lists: ColumnLists, fields: list[_Field], edits: Json) -> None:
    edited = {simple_field_path(edit["fieldPath"]): edit for edit in edits.get("editableSchemaFieldInfo", ())}
    descriptions = [each.description for each in fields]
    labels = [
        _labels(each.global_tags, each.glossary_terms) if each.global_tags or each.glossary_terms else []
        for each in fields
    ]
    for place, name in enumerate(lists.name if edited else ()):
        if edit := edited.get(name):
            descriptions[place] = str(edit.get("description") or descriptions[place])
            labels[place] += labels_of(edit)
    lists.description, lists.labels = descriptions, labels


def labels_of(field: Json) -> list[str]:
    return _labels(field.get("globalTags"), field.get("glossaryTerms"))


def _labels(tags: Json | None, terms: Json | None) -> list[str]:
    urns = [str(entry["tag"]) for entry in (tags or _NOTHING).get("tags", ())]
    return urns + [str(entry["urn"]) for entry in (terms or _NOTHING).get("terms", ())]
