"""Reading a dataset's columns, with what people added to them."""

from typing import Any

from custodian_dagster.catalog.protocol import Json
from custodian_dagster.model.entity import packed
from custodian_dagster.model.urns import simple_field_path

_KINDS: dict[str, str] = {}
_NOTHING: Json = {}
_NO_LABELS: list[str] = []


def schema_facts(schema: Json, edits: Json | None) -> dict[str, Any]:
    edited = {simple_field_path(edit["fieldPath"]): edit for edit in (edits or {}).get("editableSchemaFieldInfo", ())}
    primary_key = [simple_field_path(path) for path in schema.get("primaryKeys", ())]
    columns: list[Any] = []
    all_labels: list[str] = []
    # Plain tuples in the order of `Column`: this loop runs for every column of the estate.
    for field in schema.get("fields", ()):
        path = field["fieldPath"]
        name = simple_field_path(path) if path[:1] == "[" else path
        description, labels = field.get("description", ""), _NO_LABELS
        if "globalTags" in field or "glossaryTerms" in field:
            labels = labels_of(field)
        if edited and (edit := edited.get(name)):
            description = edit.get("description") or description
            labels = labels + labels_of(edit)
        if labels:
            all_labels += labels
        union = field.get("type", _NOTHING).get("type", _NOTHING)
        member = next(iter(union), "")
        kind = _KINDS.get(member) or _KINDS.setdefault(member, member.rpartition(".")[2].removesuffix("Type").lower())
        is_key = field.get("isPartOfKey", False) or name in primary_key
        native_type, v2_path = field.get("nativeDataType", ""), "" if name is path else path
        columns.append((name, native_type, kind, field.get("nullable"), is_key, description, labels, v2_path))
    return {
        "columns_json": packed(columns),
        "column_labels": tuple(dict.fromkeys(all_labels)),
        "foreign_tables": tuple({key["foreignDataset"]: None for key in schema.get("foreignKeys") or ()}),
        "primary_key": tuple(primary_key or (column[0] for column in columns if column[4])),
    }


def labels_of(field: Json) -> list[str]:
    tags = [entry["tag"] for entry in field.get("globalTags", _NOTHING).get("tags", ())]
    return tags + [entry["urn"] for entry in field.get("glossaryTerms", _NOTHING).get("terms", ())]
