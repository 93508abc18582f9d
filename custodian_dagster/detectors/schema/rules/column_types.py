"""Whether a column's new type is the old one by another name, a wider one, or one that breaks its readers."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from custodian_dagster.detectors.schema.model import Field
from custodian_dagster.model.findings import Severity
from custodian_dagster.model.record_types import own_members

UNION = " | "


class _Type(NamedTuple):
    family: str
    size: float = math.inf
    """Digits before the point, bits of a float, or a length."""
    scale: float = 0
    element: str = ""
    signed: bool = True


_INTEGER_DIGITS = {
    3: "tinyint|int1|byte",
    5: "smallint|int2|int16|short|smallserial",
    7: "mediumint",
    10: "int|integer|int4|int32|serial",
    19: "bigint|int8|int64|long|bigserial",
    39: "hugeint|int128",
}
_ARRAY = re.compile(r"(?:array|list)[<(](.*)[>)]|(.*)\[\d*\]|array|list", re.I)
_UNSIGNED = re.compile(r"u(\w*int\w*)|(\w+) unsigned(?: zerofill)?")
_FAMILIES = {
    "text": r"n?(var|bp)?char(acter)?2?( varying)?|(n|ci|tiny|medium|long)?text|string|str|n?clob|(large_?)?utf8",
    "decimal": r"(big)?(decimal|numeric)|dec|number|decimal128",
    "boolean": r"bool(ean)?",
    "instant": r"timestamp_?l?tz|timestamp with (local )?time zone|datetimeoffset",
    "timestamp": r"timestamp(_?ntz|_[mn]?s)?( without time zone)?|(small)?datetime(2|64)?",
    "date": r"date(32)?",
    "time": r"time( without time zone)?",
    "binary": r"bytea|bytes|(var)?binary|(tiny|medium|long)?blob",
    "json": r"jsonb?|variant|super",
    "record": r"struct|record|row|object",
    "uuid": r"uuid|uniqueidentifier",
}
_PLATFORM_ALIASES = {
    "bigquery": {"(tiny|small|big|byte)?int(eger)?": "int64", "float": "double", "timestamp": "timestamptz"},
    "snowflake": {"(tiny|small|big|byte)?int(eger)?|number|decimal|numeric": "number(38,0)", "float4?|real": "double"},
    "postgres": {"float": "double"},
    "redshift": {"float": "double"},
    "mssql": {"float": "double", "bit": "boolean"},
    "mysql": {r"tinyint\(1\)": "boolean"},
    "sqlite": {"(tiny|small|big)?int(eger)?": "int64", "float|real": "double"},
    "clickhouse": {"int8": "tinyint"},
}
_CLASSES = {
    **dict.fromkeys(("integer", "decimal", "float", "boolean"), "number"),
    **dict.fromkeys(("instant", "timestamp", "date", "time"), "time"),
    "text": "text",
}
# Every old value has an equal in the new type, but arithmetic, formats or zones may differ.
_LOSSLESS = {
    ("integer", "float"),
    ("decimal", "float"),
    ("date", "timestamp"),
    ("date", "instant"),
    ("timestamp", "instant"),
    ("instant", "timestamp"),
}


@lru_cache(maxsize=4096)
def _parse(native: str, platform: str) -> _Type | None:
    text = re.sub(r" collate .*| not null", "", " ".join(native.lower().split())).removesuffix("()")
    while wrapped := re.fullmatch(r"(?:nullable|lowcardinality)\((.*)\)", text):
        text = wrapped[1]
    aliases = _PLATFORM_ALIASES.get(platform, {})
    text = next((name for pattern, name in aliases.items() if re.fullmatch(pattern, text)), text)
    if inner := _ARRAY.fullmatch(text):
        return _Type("array", element=inner[1] or inner[2] or "")
    name = " ".join(re.sub(r"[(<].*[)>]", " ", text).split())
    numbers = [int(number) for number in re.findall(r"\b\d+\b", text.partition("(")[2])]
    if "timezone=true" in text and name in ("timestamp", "datetime"):
        return _Type("instant")
    if unsigned := _UNSIGNED.fullmatch(name):
        # UInt8 counts bits, where int8 counts bytes.
        twin = _parse("tinyint" if name == "uint8" else unsigned[1] or unsigned[2], "")
        if twin and twin.family == "integer":
            return _Type("integer", twin.size + 0.5, signed=False)
    for digits, pattern in _INTEGER_DIGITS.items():
        if re.fullmatch(pattern, name):
            return _Type("integer", digits)
    if re.fullmatch("real|float(4|32)?", name):
        return _Type("float", 64 if numbers and numbers[0] > 24 else 32)
    if re.fullmatch("double([ _]precision)?|float(8|64)", name):
        return _Type("float", 64)
    family = next((family for family, pattern in _FAMILIES.items() if re.fullmatch(pattern, name)), None)
    if family == "decimal":
        precision, scale = [*numbers, 0][:2] if numbers else (math.inf, math.inf)
        return _Type(family, precision - scale if numbers else precision, scale)
    # Snowflake spells a text with no limit as its longest length.
    if family in ("text", "binary") and numbers and numbers[0] < 2**24:
        return _Type(family, numbers[0])
    return _Type(family) if family else None


def _compare(old: _Type, new: _Type, platform: str) -> Severity | None:
    if old.family == new.family == "array":
        both_known = old.element and new.element
        return retype_severity(_bare(old.element), _bare(new.element), platform) if both_known else None
    if old == new:
        return None
    if old.family == new.family or {old.family, new.family} == {"integer", "decimal"}:
        if new.size >= old.size and new.scale >= old.scale and new.signed >= old.signed:
            return Severity.INFO
        # A shorter text is read as before. A narrower number has lost digits.
        return Severity.WARNING if old.family in ("text", "binary") else Severity.CRITICAL
    return Severity.WARNING if (old.family, new.family) in _LOSSLESS else Severity.CRITICAL


@lru_cache(maxsize=4096)
def record_members(native: str) -> tuple[tuple[str, str], ...]:
    """The names and types in `STRUCT(a INT, b TEXT)` or `struct<a:int>`, or an array of them. Else empty."""
    while array := _ARRAY.fullmatch(native):
        native = array[1] or array[2] or ""
    return own_members(native)


def are_unlike(one: str, other: str, platform: str) -> bool:
    """Whether two types differ by more than any connector's spelling could: a number, a text, a time."""
    classes = {_CLASSES.get(parsed.family) if (parsed := _parse(native, platform)) else None for native in (one, other)}
    return len(classes) == 2 and None not in classes


def _bare(native: str) -> Field:
    return Field("", native.strip(), "", None)


def retype_severity(before: Field, after: Field, platform: str) -> Severity | None:
    """None if the type is the same. A record's members are fields of their own, and are not compared here."""
    if UNION in before.native_type or UNION in after.native_type:
        old_members, new_members = (
            {_parse(member, platform) or member.casefold() for member in field.native_type.split(UNION)}
            for field in (before, after)
        )
        if old_members == new_members:
            return None
        return Severity.WARNING if old_members < new_members else Severity.CRITICAL
    old, new = _parse(before.native_type, platform), _parse(after.native_type, platform)
    if old and new:
        return _compare(old, new, platform)
    # DataHub says `null` for a type that its connector does not know.
    kinds = {before.kind, after.kind}
    if len(kinds) == 2 and not kinds & {"", "null"} and kinds != {"string", "enum"}:
        return Severity.CRITICAL
    spellings = {"".join(field.native_type.casefold().split()) for field in (before, after)}
    return None if len(spellings) == 1 or "" in spellings or kinds == {"record"} else Severity.WARNING
