"""Which stale tables are only echoes of a stale table upstream."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from custodian_dagster.detectors.freshness.model.promises import Promise
from custodian_dagster.detectors.freshness.model.verdicts import Reason, State, Verdict

_UNKNOWN_TIME = datetime.min.replace(tzinfo=UTC)


class Basis(StrEnum):
    """Why a stale table is, or is not, its own root."""

    ECHO = "echo"
    NO_LINEAGE = "no_lineage"
    UNMEASURED_PARENTS = "unmeasured_parents"
    FRESH_PARENTS = "fresh_parents"
    STOPPED_FIRST = "stopped_first"
    CYCLE = "cycle"


@dataclass(frozen=True, slots=True)
class Attribution:
    basis: Basis
    root: str | None = None
    """None on a root."""
    parents: tuple[str, ...] = ()
    """The nearest measured tables upstream that the basis speaks of."""


def attribute(
    verdicts: Mapping[str, Verdict], promises: Mapping[str, Promise], upstream_of: Callable[[str], Iterable[str]]
) -> dict[str, Attribution]:
    """An attribution for each stale table. `upstream_of` gives direct parents, be they tables or jobs."""
    measured = {urn: verdict for urn, verdict in verdicts.items() if verdict.state in (State.FRESH, State.STALE)}
    found: dict[str, Attribution] = {}
    for urn in sorted(urn for urn, verdict in measured.items() if verdict.state is State.STALE):
        nearest, has_lineage = _nearest_measured(urn, measured, upstream_of)
        stale = [parent for parent in nearest if measured[parent].state is State.STALE]
        causes = [
            parent for parent in stale if _explains(measured[parent], promises[parent], measured[urn], promises[urn])
        ]
        if causes:
            closest = min(causes, key=lambda parent: (_gap(measured[parent], measured[urn]), parent))
            found[urn] = Attribution(Basis.ECHO, closest, (closest,))
        elif nearest:
            found[urn] = Attribution(
                Basis.STOPPED_FIRST if stale else Basis.FRESH_PARENTS, None, tuple(stale or nearest)
            )
        else:
            found[urn] = Attribution(Basis.UNMEASURED_PARENTS if has_lineage else Basis.NO_LINEAGE)
    return _traced_to_roots(found, measured)


def _nearest_measured(
    start: str, measured: Mapping[str, Verdict], upstream_of: Callable[[str], Iterable[str]]
) -> tuple[list[str], bool]:
    """The first measured table on each path upstream, and whether there is any path at all."""
    seen, pending = {start}, [start]
    nearest: list[str] = []
    while pending:
        for parent in upstream_of(pending.pop()):
            if parent not in seen:
                seen.add(parent)
                (nearest if parent in measured else pending).append(parent)
    return sorted(nearest), len(seen) > 1


def _explains(parent: Verdict, parent_promise: Promise, child: Verdict, child_promise: Promise) -> bool:
    """Not if the child had already fallen a whole promise behind while its parent was still being loaded."""
    if child.reason is Reason.EMPTIED:
        # A late source does not delete rows.
        return parent.reason is Reason.EMPTIED
    child_time = child.newest or child.at_most
    if parent.newest is None or child_time is None:
        return True
    return child_time >= min(child_promise.needs(parent.newest), parent_promise.needs(parent.newest))


def _gap(parent: Verdict, child: Verdict) -> timedelta:
    return abs(parent.newest - child.newest) if parent.newest and child.newest else timedelta.max


def _traced_to_roots(found: dict[str, Attribution], measured: Mapping[str, Verdict]) -> dict[str, Attribution]:
    roots: dict[str, str] = {}
    for start in list(found):
        path: dict[str, None] = {}
        urn = start
        while urn not in roots and urn not in path and (parent := found[urn].root):
            path[urn] = None
            urn = parent
        if urn in path:
            # Tables that feed each other would all be echoes, and nobody would be told. The oldest stands for them.
            cycle = list(path)[list(path).index(urn) :]
            urn = min(cycle, key=lambda member: (measured[member].newest or _UNKNOWN_TIME, member))
            found[urn] = Attribution(Basis.CYCLE, None, found[urn].parents)
        roots.update(dict.fromkeys([*path, urn], roots.get(urn, urn)))
    return {urn: Attribution(own.basis, own.root and roots[urn], own.parents) for urn, own in found.items()}
