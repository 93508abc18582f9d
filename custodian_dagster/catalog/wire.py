"""Brings an aspect's JSON, as any file or writer spells it, to the form that the server stores."""

import json
import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import msgspec

from custodian_dagster.catalog.protocol import Json
from custodian_dagster.catalog.registry import aspect_schema

_AVRO_PREFIX = "com.linkedin.pegasus2avro."
_DEEPEST = 64
_NUMBERS = ("int", "long", "float", "double")

_Convert = Callable[[Any], Any]


class Malformed(ValueError):
    """A value cannot be what its field holds."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.path: list[str] = []

    def __str__(self) -> str:
        return f"{'.'.join(self.path) or 'the value'} {self.problem}"


def parse_json(text: bytes | str | msgspec.Raw) -> Any:
    """Raises `json.JSONDecodeError`, which knows the line, or another `ValueError`."""
    try:
        try:
            return msgspec.json.decode(text)
        except (msgspec.DecodeError, UnicodeError):
            # Python's own writer, which connectors use, also emits NaN and halves of surrogate pairs.
            value = json.loads(text if isinstance(text, str) else bytes(text), parse_constant=lambda _: None)
            return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except RecursionError:
        raise ValueError("its JSON is nested too deeply") from None


class _ScrollPage(msgspec.Struct, rename="camel"):
    entities: list[dict[str, msgspec.Raw]] = []
    scroll_id: str | None = None


class _Aspect(msgspec.Struct):
    value: msgspec.Raw


def parse_scroll_page(decoders: Mapping[str, Callable[[bytes], Any]], text: bytes) -> Any:
    """`parse_json`, except that the aspects with a decoder hold what it gives. In an odd page all stay plain."""

    def parse(name: str, part: msgspec.Raw) -> Any:
        if name not in decoders:
            return parse_json(part)
        return {"value": decoders[name](bytes(msgspec.json.decode(part, type=_Aspect).value))}

    try:
        page = msgspec.json.decode(text, type=_ScrollPage)
        entities = [{name: parse(name, part) for name, part in each.items()} for each in page.entities]
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return parse_json(text)
    return {"entities": entities, "scrollId": page.scroll_id}


def wire_form(aspect: str, value: Any, *, strict: bool = False) -> Json:
    """Drops nulls and respells unions. Raises `Malformed` for a value of the wrong shape.

    `strict` is the server's treatment of a write: unknown fields are trimmed; required ones, symbols and urns checked.
    """
    if not isinstance(value, dict):
        raise _wrong("an object", value)
    try:
        converted: Json = _aspect_converter(aspect, strict)(value)
    except RecursionError:
        raise Malformed("is nested too deeply") from None
    return converted


def untyped_wire_form(value: Any, depth: int = 0) -> Any:
    """What can be done with no schema: for patches, custom aspects and fields newer than the client."""
    if depth > _DEEPEST:
        raise Malformed(f"is nested more than {_DEEPEST} levels deep")
    if isinstance(value, dict):
        return {_member(key): untyped_wire_form(item, depth + 1) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [untyped_wire_form(item, depth + 1) for item in value if item is not None]
    return value


def _member(name: str) -> str:
    return "com.linkedin." + name[len(_AVRO_PREFIX) :] if name.startswith(_AVRO_PREFIX) else name


def _wrong(wanted: str, value: Any) -> Malformed:
    found = {dict: "an object", list: "a list", str: "text", bool: "true or false", type(None): "null"}
    return Malformed(f"should be {wanted}, not {found.get(type(value), 'a number')}")


@cache
def _aspect_converter(aspect: str, strict: bool) -> _Convert:
    schema = aspect_schema(aspect)
    return _Compiler(strict).converter(schema) if schema else untyped_wire_form


class _Compiler:
    """Turns a schema into nested closures once, since a load walks millions of fields."""

    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self._records: dict[str, _Convert] = {}

    def converter(self, schema: Any) -> _Convert:
        match schema.type:
            case "record":
                return self._records.get(schema.fullname) or self._record(schema)
            case "union":
                return self._union(schema)
            case "array":
                return _list_of(self.converter(schema.items))
            case "map":
                return _map_of(self.converter(schema.values))
            case "enum" if self._strict:
                return _one_of(schema.symbols)
            case "boolean":
                return _boolean
            case number if number in _NUMBERS:
                return _number if self._strict else _lenient_number
            case _:
                return _text if self._strict else _lenient_text

    def _record(self, schema: Any) -> _Convert:
        strict = self._strict
        fields: dict[str, _Convert] = {}
        ready: dict[str, type | None] = {}
        # Avro has no unions with named members, so files spell one as a record with a discriminator.
        is_union = "fieldDiscriminator" in schema.fields_dict
        required = [field.name for field in schema.fields if not field.has_default] if strict and not is_union else []

        def convert(value: Any) -> Json:
            if type(value) is not dict:
                raise _wrong("an object", value)
            result = {}
            name = ""
            try:
                for name, item in value.items():
                    if item is None:
                        continue
                    if type(item) is ready.get(name):
                        result[name] = item
                    elif field := fields.get(name):
                        if (item := field(item)) is not None:
                            result[name] = item
                    elif not strict:
                        result[_member(name)] = untyped_wire_form(item)
                for name in required:
                    if name not in result:
                        raise Malformed("is required")
            except Malformed as error:
                error.path.insert(0, name)
                raise
            if is_union:
                result.pop("fieldDiscriminator", None)
            return result

        self._records[schema.fullname] = convert
        for field in schema.fields:
            plain = self.converter(field.type)
            fields[field.name] = _urns(plain) if strict and field.get_prop("Urn") else plain
            ready[field.name] = None if strict else _plain_type(field.type)
        return convert

    def _union(self, schema: Any) -> _Convert:
        branches = [branch for branch in schema.schemas if branch.type != "null"]
        members = {_member(_branch_name(branch)): self.converter(branch) for branch in branches}
        if len(branches) == 1 and len(schema.schemas) == 2:
            return _optional(branches[0], *members.values())

        def convert(value: Any) -> Json:
            if type(value) is dict and len(value) == 1:
                ((name, item),) = value.items()
                name = _member(name)
                if name in members:
                    return {name: members[name](item)}
            elif type(value) is str and "string" in members:
                return {"string": value}
            elif type(value) in (int, float) and "double" in members:
                return {"double": value}
            if self._strict or type(value) is not dict:
                raise Malformed(f"should be an object with one key out of {', '.join(members)}")
            unknown: Json = untyped_wire_form(value)
            return unknown

        return convert


def _plain_type(schema: Any) -> type | None:
    """The type of value that needs no conversion in a field of this schema."""
    if schema.type == "union":
        branches = [branch for branch in schema.schemas if branch.type != "null"]
        return _plain_type(branches[0]) if len(branches) == 1 and len(schema.schemas) == 2 else None
    return {"string": str, "enum": str, "boolean": bool, "int": int, "long": int}.get(schema.type)


def _branch_name(branch: Any) -> str:
    return str(getattr(branch, "fullname", branch.type))


def _optional(branch: Any, inner: _Convert) -> _Convert:
    """Avro's own JSON wraps an optional value in the name of its type. The wire form does not."""
    wrappers = {_branch_name(branch), _member(_branch_name(branch))}
    is_map = branch.type == "map"

    def convert(value: Any) -> Any:
        if type(value) is dict and len(value) == 1:
            ((name, item),) = value.items()
            if name in wrappers and (not is_map or type(item) is dict):
                return None if item is None else inner(item)
        return inner(value)

    return convert


def _list_of(inner: _Convert) -> _Convert:
    def convert(value: Any) -> list[Any]:
        if not isinstance(value, list | tuple):
            raise _wrong("a list", value)
        return [inner(item) for item in value if item is not None]

    return convert


def _map_of(inner: _Convert) -> _Convert:
    def convert(value: Any) -> Json:
        if type(value) is not dict:
            raise _wrong("an object", value)
        return {key: inner(item) for key, item in value.items() if item is not None}

    return convert


def _one_of(symbols: list[str]) -> _Convert:
    def convert(value: Any) -> Any:
        if value not in symbols:
            raise Malformed(f"should be one of {', '.join(symbols)}, not {value!r}")
        return value

    return convert


def _urns(inner: _Convert) -> _Convert:
    def convert(value: Any) -> Any:
        result = inner(value)
        for item in result if isinstance(result, list) else [result]:
            if isinstance(item, str) and not item.startswith("urn:li:"):
                raise Malformed(f"should be an urn, not {item!r}")
        return result

    return convert


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    raise _wrong("text", value)


def _lenient_text(value: Any) -> str:
    if type(value) is str:
        return value
    # Connectors put bare numbers and flags into custom properties.
    return str(value).lower() if type(value) in (int, float, bool) else _text(value)


def _boolean(value: Any) -> bool:
    if type(value) is bool:
        return value
    raise _wrong("true or false", value)


def _number(value: Any) -> float:
    if isinstance(value, int | float) and type(value) is not bool and (type(value) is int or math.isfinite(value)):
        return value
    raise _wrong("a finite number", value)


def _lenient_number(value: Any) -> float | None:
    if type(value) is int:
        return value
    if type(value) is str and len(value) < 20 and value.isascii() and value.isdigit():
        return int(value)
    return None if type(value) is float and not math.isfinite(value) else _number(value)
