"""What earlier runs left: baselines in the catalogue, and the last counts in the local state."""

from collections.abc import Mapping, Set
from dataclasses import replace

from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.volume.model.baselines import RECORD, Baseline, Memory
from custodian_dagster.model.times import is_ahead

_WRITTEN, _DRY = "volume/last_counted", "volume/last_counted_dry"


class VolumeMemory:
    """Dry runs remember apart, so that what one has seen is still news to the next run that writes."""

    def __init__(self, run: Run, *, write: bool) -> None:
        self._as_of, self._key = run.as_of, _WRITTEN if write else _DRY
        self.records = run.records.typed(RECORD, Baseline)
        written, dry = _read(run, _WRITTEN), _read(run, _DRY)
        self._stored = {_WRITTEN: written, _DRY: dry}
        self._own = written if write else dry
        newer = {urn: each for urn, each in dry.items() if urn not in written or each.as_of >= written[urn].as_of}
        self._last = dry | written if write else written | newer

    @property
    def tables(self) -> set[str]:
        return {*self.records, *self._last}

    def recall(self, urn: str, counted_by: str) -> Memory:
        """Of a later run, only the totals, which cannot be counted again."""
        last = self._last.get(urn)
        if last is None or last.counted_by != counted_by:
            return Memory(self._as_of, counted_by)
        return last if last.as_of <= self._as_of else Memory(last.as_of, counted_by, totals=last.totals)

    def recorded(self, urn: str) -> Baseline:
        return self.records.get(urn, Baseline())

    def baseline(self, urn: str) -> Baseline:
        """The record, or what the last run made of it if that never reached the catalogue."""
        last, recorded = self._last.get(urn), self.recorded(urn)
        return last.unwritten if last and last.recorded == recorded and last.as_of <= self._as_of else recorded

    def to_keep(self, seen: Mapping[str, Memory], long_gone: Set[str]) -> dict[str, object]:
        fresh = {
            urn: replace(memory, as_of=self._as_of, recorded=self.recorded(urn))
            for urn, memory in seen.items()
            if urn not in self._own or self._own[urn].as_of <= self._as_of
        }
        stored = {**self._stored, self._key: self._own | fresh}
        kept = {key: {urn: each[urn] for urn in each if urn not in long_gone} for key, each in stored.items()}
        return {key: each for key, each in kept.items() if each != self._stored[key]}


def _read(run: Run, key: str) -> dict[str, Memory]:
    """Of what a clock that was ahead has counted, only the totals hold."""
    stored: dict[str, Memory] = run.state.read(key, dict[str, Memory]) or {}
    now = max(run.now, run.as_of)
    return {
        urn: Memory(run.as_of, each.counted_by, totals=each.totals) if is_ahead(each.as_of, now) else each
        for urn, each in stored.items()
    }
