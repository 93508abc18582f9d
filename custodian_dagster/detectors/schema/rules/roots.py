"""Finds the table where a break began, so that one dropped column is one incident however far it spreads."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from custodian_dagster.detection.features import ColumnLineage
from custodian_dagster.detectors.schema.model import Change, FieldChange
from custodian_dagster.model.estate import Estate

Break = tuple[str, str, bool]
"""A table's primary urn, a column in lower case, and whether it was retyped rather than lost."""


def break_key(estate: Estate, urn: str, change: FieldChange) -> Break:
    return estate.lineage.primary(urn), change.column.casefold(), change.change is Change.RETYPED


def find_roots(estate: Estate, columns: ColumnLineage, breaks: Mapping[str, Sequence[FieldChange]]) -> dict[Break, str]:
    """For each break, the primary urn of the table furthest upstream that has the same one."""
    keys = dict.fromkeys(sorted(break_key(estate, urn, change) for urn in breaks for change in breaks[urn]))
    parents: dict[Break, Break] = {}
    for key in keys:
        for urn, column in columns.readers(key[0], key[1]):
            if column and urn != key[0] and (urn, column, key[2]) in keys:
                parents.setdefault((urn, column, key[2]), key)

    # Column lineage is often absent, or went with the column. The same name further up is then the evidence.
    tables_with = Counter(key[1:] for key in keys)
    unexplained = defaultdict(list)
    for key in keys:
        if key not in parents and tables_with[key[1:]] > 1:
            unexplained[key[0]].append(key)
    for table, orphans in unexplained.items():
        order, seen = [table], {table}
        for urn in order:
            if urn != table:
                parents.update((key, (urn, *key[1:])) for key in orphans if (urn, *key[1:]) in keys)
                if not (orphans := [key for key in orphans if key not in parents]):
                    break
            further = sorted({estate.lineage.primary(other) for other in estate.lineage.producers(urn)} - seen)
            order += further
            seen.update(further)

    roots: dict[Break, str] = {}
    for key in keys:
        path: dict[Break, None] = {}
        while key not in roots and key not in path and key in parents:
            path[key] = None
            key = parents[key]
        # A cycle has no top, so its first urn stands for it.
        root = min(list(path)[list(path).index(key) :])[0] if key in path else roots.get(key, key[0])
        roots.update(dict.fromkeys([*path, key], root))
    return roots


def with_known_roots(roots: Mapping[Break, str], known: Mapping[str, str]) -> dict[Break, str]:
    """For a census that cannot be trusted: a break stays the echo that it was."""
    return {key: known.get(_text(key), root) for key, root in roots.items()}


def echo_roots(roots: Mapping[Break, str]) -> dict[str, str]:
    """In the form that `with_known_roots` takes."""
    return {_text(key): root for key, root in roots.items() if root != key[0]}


def _text(key: Break) -> str:
    return " ".join(map(str, key))
