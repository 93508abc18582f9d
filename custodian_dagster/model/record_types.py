"""The members of a record, read from the name of its type."""

import re

_RECORD = re.compile(r"(?:struct|row|tuple)\s*[(<](.+)[)>]", re.I | re.S)
# Hive and Spark leave any name unquoted before its colon.
_NAME = r""""((?:[^"]|"")+)"|`([^`]+)`|([^\s:"'`(<][^:"'`(<]*?(?=\s*:)|\w+)"""
_MEMBER = re.compile(rf"\s*(?:{_NAME})(?:\s*:\s*|\s+)(\w.*?)(?: comment '(?:[^'\\]|\\.)*')?\s*", re.I | re.S)
_TOKEN = re.compile(r"""(["'`]).*?\1|[(<>),]""", re.S)


def own_members(native: str) -> tuple[tuple[str, str], ...]:
    """The names and types in `STRUCT(a INT, b TEXT)` or `struct<a:int>`. Empty for any other type, arrays too."""
    if not (record := _RECORD.fullmatch(native)):
        return ()
    inner, depth, start, parts = f"{record[1]},", 0, 0, []
    for token in _TOKEN.finditer(inner):
        depth += (token[0] in "(<") - (token[0] in ")>")
        if token[0] == "," and not depth:
            parts.append(_MEMBER.fullmatch(inner, start, token.start()))
            start = token.end()
    members = tuple(((part[1] or part[2] or part[3]).replace('""', '"'), part[4]) for part in parts if part)
    return members if len(members) == len(parts) else ()
