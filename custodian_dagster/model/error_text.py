"""Making another tool's error fit to be quoted in an incident or an alert."""

import os
import re
from collections.abc import Iterable

from custodian_dagster.model.text import one_line, shorten

_LONGEST = 600
_READ_AT_MOST = 20_000
_SHORTEST_SECRET = 6
_SECRET_NAME = (
    r"(?:passw(?:or)?d|pwd|passphrase|secret|token|credentials?|signature|(?:api|access|private|account)[_-]?key)"
)
_SECRET_VARIABLE = re.compile(rf"(?!PWD$)(?:^|_|PG){_SECRET_NAME}(?:_|$)|WEBHOOK", re.I)
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_VALUE = r"""(?:"[^"\n]*"|'[^'\n]*'|[^\s,;&)"']+)"""
_SECRETS = [
    re.compile(pattern, re.I)
    for pattern in (
        r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[\s\S]*?(?=-----END|\Z)",
        r"(://[^\s:/@]{0,200}:)\S{1,300}(?=@)",
        r"(hooks\.slack\.com/)\S+",
        r"(\b(?:bearer|authorization['\"]?: ?['\"]?(?:basic|token)) +)[\w.~+/=-]{8,}",
        rf"((?:(?<!unexpected )(?<!invalid ){_SECRET_NAME}(?:_key|_id)?|\bsig)['\"]? ?[=:] ?){_VALUE}",
        r"(\b(?:password|identified by|secret) +)'[^'\n]*'",
        r"()\b(?-i:(?:AKIA|ASIA)[A-Z0-9]{16}|xox[a-z]-[\w-]+|gh[pousr]_\w{20,}|dapi[0-9a-f]{32}|sk-[\w-]{20,})",
        r"()\b(?-i:eyJ)[\w-]{8,}\.[\w-]+\.[\w-]*",
    )
]
# How PostgreSQL, DuckDB, Snowflake, BigQuery and MySQL quote the row or the value that they refused.
_ROWS = [
    re.compile(pattern, re.I)
    for pattern in (
        r"(failing row contains |row values: ).*",
        r"(\bkey \([^)\n]{1,200}\)=)\(.*\)",
        r"(duplicate (?:key|entry) )(?:\".*?\"|'.*?')",
        r"((?:invalid input (?:syntax|value) for [\w ]{1,60}|out of range|invalid \w+ field format): )\".*\"",
        r"(could not (?:convert|parse) string )(?:'.*'|\".*\")",
        r"((?:value|date|timestamp) )'.*'(?= is not recognized)",
        r"(bad \w+ value: |original line: ).*",
    )
]


def quotable(error: str, secrets: Iterable[str] = ()) -> str:
    """One short line, without these secrets, those of the environment, what looks like one, or quoted rows."""
    text = _COLOURS.sub("", error[:_READ_AT_MOST])
    known = {*secrets, *(value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name))}
    for secret in sorted((each for each in known if len(each) >= _SHORTEST_SECRET), key=len, reverse=True):
        text = text.replace(secret, "***")
    for pattern in _SECRETS:
        text = pattern.sub(r"\1***", text)
    for pattern in _ROWS:
        text = pattern.sub(r"\1…", text)
    # The caret under a line of SQL means nothing once the lines are joined.
    return shorten(one_line(re.sub(r"(?m)^[ \t]*\^+[ \t]*$", "", text)), _LONGEST)


def complaint(error: str) -> str:
    """How the database's words begin, without what dbt adds: the node that failed, its file and numbers of lines."""
    return re.sub(r"^.*?Error in \w+ \S+ \(.*?\)|compiled [Cc]ode at .*|LINE \d+.*|\d+", "", error).strip()[:120]
