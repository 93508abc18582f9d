"""The lines of SQL that changed, also where dbt has them and the catalogue does not yet."""

from collections.abc import Iterable
from difflib import SequenceMatcher

from custodian_dagster.dbt.artifacts import read_artifact
from custodian_dagster.investigation.evidence import Evidence
from custodian_dagster.model.errors import SettingsError
from custodian_dagster.model.text import one_line, shorten

_MOST_LINES, _LONGEST_LINE = 40, 200


def project_sql(evidence: Evidence) -> dict[str, str]:
    """By urn, each model's SQL as the dbt manifest has it."""
    ids = {each.urn: key for each in evidence.assets if (key := each.custom_properties.get("dbt_unique_id"))}
    if not (ids and (path := evidence.run.settings.dbt.manifest_path)):
        return {}
    try:
        nodes = read_artifact(path).get("nodes") or {}
    except SettingsError as error:
        evidence.gaps.append(str(error))
        return {}
    models = {urn: nodes.get(key, {}) for urn, key in ids.items()}
    return {urn: sql for urn, node in models.items() if (sql := node.get("raw_code") or node.get("raw_sql"))}


def changed_lines(old: str, new: str) -> tuple[str, ...]:
    """A diff with a line of context. Blank lines, indentation and letter case are no change."""
    before, after = _numbered(old), _numbered(new)
    matcher = SequenceMatcher(None, _folded(before), _folded(after))
    lines = []
    for group in matcher.get_grouped_opcodes(1):
        lines.append(f"@@ line {after[min(group[0][3], len(after) - 1)][0] if after else 1} @@")
        for tag, start, end, new_start, new_end in group:
            lines += [f"- {line}" for _, line in before[start:end] if tag != "equal"]
            lines += [f"{' ' if tag == 'equal' else '+'} {line}" for _, line in after[new_start:new_end]]
    more = [f"… and {len(lines) - _MOST_LINES:,} more lines"] if len(lines) > _MOST_LINES else []
    return (*(shorten(line, _LONGEST_LINE) for line in lines[:_MOST_LINES]), *more)


def _numbered(sql: str) -> list[tuple[int, str]]:
    return [(number, line.rstrip()) for number, line in enumerate(sql.splitlines(), 1) if line.strip()]


def _folded(lines: Iterable[tuple[int, str]]) -> list[str]:
    return [one_line(line).lower() for _, line in lines]
