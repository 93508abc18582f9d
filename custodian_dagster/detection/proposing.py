"""What proposing any rule takes: whether a table waits for dbt, and settings in which names stay names."""

import re
from collections.abc import Mapping, Sequence

import yaml

from custodian_dagster.detection.names import NameIndex
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.text import one_line


def pattern_for(urn: str, estate: Estate, names: NameIndex) -> str:
    """The name, unless as a pattern it would take in another table."""
    name = estate.name(urn)
    return name if {estate.lineage.primary(entity.urn) for entity in names.matching(name)} == {urn} else urn


def waits_for_dbt(urn: str, estate: Estate) -> bool:
    """Whether its rows come only when dbt runs, however often their source is loaded."""
    members = (member for table in (urn, *estate.lineage.upstream(urn)) for member in estate.table(table))
    kinds = {member.custom_properties.get("materialization") for member in members}
    return not kinds <= {None, "view", "ephemeral", "seed"}


def comment(text: str) -> str:
    return "".join(char if char.isprintable() else "\ufffd" for char in one_line(text))


def flow(rule: Mapping[str, str | bool | Sequence[str]]) -> str:
    """One line of YAML, in which no name can end the line or be taken for a variable."""

    def scalar(text: str | bool | Sequence[str]) -> str:
        if isinstance(text, bool):
            return str(text).lower()
        if not isinstance(text, str):
            return f"[{', '.join(map(scalar, text))}]"
        plain = text.replace(".", "_").isidentifier() or text[:-1].isdigit()
        if plain and yaml.safe_load(text) == text:
            return text
        escaped = re.sub(r"\$\{\w+\}", r"$\g<0>", text)
        return yaml.safe_dump(escaped, default_style='"', width=2**31, allow_unicode=True).strip()

    return "{" + ", ".join(f"{key}: {scalar(value)}" for key, value in rule.items()) + "}"
