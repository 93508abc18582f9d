"""The nearest measured tables upstream of a stale one. Those behind a hub are worked out once for all its readers."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache
from itertools import accumulate

from custodian_dagster.detectors.freshness.model.promises import Promise
from custodian_dagster.detectors.freshness.model.verdicts import Reason, State, Verdict

Urns = tuple[str, ...]


class Parents:
    """Measured tables, ordered so that the one which best explains a stale child is found without trying each."""

    def __init__(
        self, urns: Iterable[str], measured: Mapping[str, Verdict], needs: Callable[[str, datetime], datetime]
    ) -> None:
        self.urns = tuple(sorted(urns))
        self.stale = tuple(urn for urn in self.urns if measured[urn].state is State.STALE)
        self._emptied = [urn for urn in self.stale if measured[urn].reason is Reason.EMPTIED]
        self._undated = [urn for urn in self.stale if measured[urn].newest is None]
        self._dated = sorted((newest, urn) for urn in self.stale if (newest := measured[urn].newest))
        self._needs = [needs(urn, newest) for newest, urn in self._dated]
        self._least_need_from = list(accumulate(reversed(self._needs), min))[::-1]

    def causes(self, urn: str, child: Verdict, promise: Promise) -> list[str]:
        """Some that explain the child, among them the nearest in time. In a cycle it is one of its own parents."""
        time = child.newest or child.at_most
        if child.reason is Reason.EMPTIED:
            # A late source does not delete rows.
            found = self._emptied[:2] if child.newest is None else self._emptied
        elif time is None:
            found = list(self.stale[:2])
        elif child.newest is None:
            explaining = {self._dated[place][1] for place in self._explaining(0, time, promise)}
            found = [*self._undated[:2], *explaining]
        else:
            place = bisect_right(self._dated, time, key=_time)
            later = (self._dated[each][1] for each in self._explaining(place, time, promise))
            found = [*self._undated[:2], *self._last_before(place, urn), next(later, urn)]
        return [parent for parent in found if parent != urn]

    def _last_before(self, place: int, child: str) -> list[str]:
        """A parent that stopped no later than its child always explains it."""
        last = next((self._dated[each] for each in reversed(range(place)) if self._dated[each][1] != child), None)
        first = bisect_left(self._dated, last[0], key=_time) if last else place
        return [urn for _, urn in self._dated[first : min(first + 2, place)]]

    def _explaining(self, start: int, time: datetime, promise: Promise) -> Iterator[int]:
        """Not if the child had already fallen a whole promise behind while its parent was still being loaded."""
        for place in range(start, len(self._dated)):
            if time >= self._needs[place] or time >= promise.needs(self._dated[place][0]):
                yield place
            elif time < self._least_need_from[place]:
                return


def _time(dated: tuple[datetime, str]) -> datetime:
    return dated[0]


class MeasuredUpstream:
    def __init__(
        self,
        measured: Mapping[str, Verdict],
        promises: Mapping[str, Promise],
        upstream_of: Callable[[str], Iterable[str]],
    ) -> None:
        self._measured, self._upstream_of = measured, upstream_of
        self._needs = cache(lambda urn, time: promises[urn].needs(time))
        self._behind: dict[str, Parents] = {}
        self._unions: dict[tuple[int, ...], tuple[Sequence[Urns], Urns]] = {}

    def of(self, urn: str) -> tuple[list[Parents], bool]:
        """The first measured table on each path upstream, in groups, and whether there is any path at all."""
        parents = [parent for parent in dict.fromkeys(self._upstream_of(urn)) if parent != urn]
        direct = [parent for parent in parents if parent in self._measured]
        groups = [self._through(parent) for parent in parents if parent not in self._measured]
        return [*dict.fromkeys(groups), *([self._group(direct)] if direct else [])], bool(parents)

    def union(self, parts: Sequence[Urns], without: str) -> Urns:
        """In order. The readers of the same hubs share one tuple."""
        parts = [part for part in parts if part]
        # The entry holds its parts, so that their ids stay theirs.
        if (key := tuple(map(id, parts))) not in self._unions:
            self._unions[key] = parts, tuple(sorted(set[str]().union(*parts)))
        urns = self._unions[key][1]
        place = bisect_left(urns, without)
        return urns[:place] + urns[place + 1 :] if urns[place : place + 1] == (without,) else urns

    def _group(self, urns: Iterable[str]) -> Parents:
        return Parents(urns, self._measured, self._needs)

    def _through(self, start: str) -> Parents:
        """For a table or job that is not measured. One that only passes another's on shares its group."""
        passing: dict[str, None] = {}
        while start not in self._behind and start not in passing:
            passing[start] = None
            parents = list(self._upstream_of(start))
            if len(parents) != 1 or parents[0] in self._measured:
                break
            start = parents[0]
        group = self._behind.get(start) or self._group(self._nearest(start))
        self._behind.update(dict.fromkeys(passing, group))
        return group

    def _nearest(self, start: str) -> list[str]:
        seen, pending = {start}, [start]
        nearest: list[str] = []
        while pending:
            for parent in self._upstream_of(pending.pop()):
                if parent not in seen:
                    seen.add(parent)
                    (nearest if parent in self._measured else pending).append(parent)
        return nearest
