"""Which stale tables are only echoes of a stale table upstream."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from custodian_dagster.detectors.freshness.model.promises import Promise
from custodian_dagster.detectors.freshness.model.verdicts import State, Verdict
from custodian_dagster.detectors.freshness.rules.parents import MeasuredUpstream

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
    upstream = MeasuredUpstream(measured, promises, upstream_of)
    for urn in sorted(urn for urn, verdict in measured.items() if verdict.state is State.STALE):
        groups, has_lineage = upstream.of(urn)
        causes = [cause for group in groups for cause in group.causes(urn, measured[urn], promises[urn])]
        if causes:
            closest = min(causes, key=lambda parent: (_gap(measured[parent], measured[urn]), parent))
            found[urn] = Attribution(Basis.ECHO, closest, (closest,))
        elif stale := upstream.union([group.stale for group in groups], urn):
            found[urn] = Attribution(Basis.STOPPED_FIRST, None, stale)
        elif nearest := upstream.union([group.urns for group in groups], urn):
            found[urn] = Attribution(Basis.FRESH_PARENTS, None, nearest)
        else:
            found[urn] = Attribution(Basis.UNMEASURED_PARENTS if has_lineage else Basis.NO_LINEAGE)
    return _traced_to_roots(found, measured)


def with_known_roots(
    found: Mapping[str, Attribution], known: Mapping[str, str], verdicts: Mapping[str, Verdict]
) -> dict[str, Attribution]:
    """For a census that cannot be trusted: a stale table stays the echo that it was, unless its root has recovered."""
    recovered = {urn for urn, verdict in verdicts.items() if verdict.state is State.FRESH}
    kept = {urn: root for urn, root in known.items() if urn in found and root not in recovered}
    roots = {urn: kept.get(urn) or kept.get(own.root or "") for urn, own in found.items()}
    return {
        urn: Attribution(Basis.ECHO, root, (root,)) if (root := roots[urn]) and root not in (urn, own.root) else own
        for urn, own in found.items()
    }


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
