"""Where schema baselines are kept: all of them in the state store, and those that must last in the catalogue too."""

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass
from zlib import compress, crc32, decompress

import msgspec

from custodian_dagster.detectors.schema.model import Field, FieldChange
from custodian_dagster.storage.state import StateStore

RECORD = "schema_baseline"
_FILES = 16
_FIELDS = msgspec.json.Decoder(tuple[Field, ...])


@dataclass(frozen=True, slots=True)
class DurableBaseline:
    """The baseline of an open incident, or one that a person accepted. It overrules the state store."""

    fields: tuple[Field, ...]
    accepted_by: str = ""


class Baseline(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    fingerprint: str
    """Of the schema when it last agreed with the baseline. While that holds, nothing is decoded."""
    packed: bytes
    breaks: tuple[FieldChange, ...] = ()
    was_broken: bool = False
    """Only such a baseline can show a recovery. One that was rebuilt after the break knows nothing of it."""

    @property
    def fields(self) -> tuple[Field, ...]:
        return _FIELDS.decode(decompress(self.packed))


def pack(fields: tuple[Field, ...]) -> bytes:
    return compress(msgspec.json.encode(fields), level=1)


class Baselines:
    """Spread over a few files, so that one change does not rewrite every table's baseline."""

    def __init__(self, state: StateStore) -> None:
        self._state = state
        self._files: dict[str, dict[str, Baseline]] = {}

    def get(self, urn: str) -> Baseline | None:
        return self._read(_file_of(urn)).get(urn)

    def urns(self) -> set[str]:
        return {urn for number in range(_FILES) for urn in self._read(_file_key(number))}

    def broken(self) -> list[str]:
        files = (self._read(_file_key(number)) for number in range(_FILES))
        return [urn for file in files for urn, baseline in file.items() if baseline.was_broken]

    def to_keep(
        self, baselines: dict[str, Baseline], dropped: Set[str] = frozenset(), *, replace: bool
    ) -> dict[str, object]:
        """The files that change. Without `replace`, only gaps are filled."""
        by_file: dict[str, dict[str, Baseline]] = defaultdict(dict, {_file_of(urn): {} for urn in dropped})
        for urn, baseline in baselines.items():
            by_file[_file_of(urn)][urn] = baseline
        keep: dict[str, object] = {}
        for key, changed in by_file.items():
            stored = self._read(key)
            merged = stored | (changed if replace else _without_moving(changed, stored))
            if (merged := {urn: each for urn, each in merged.items() if urn not in dropped}) != stored:
                keep[key] = merged
        return keep

    def _read(self, key: str) -> dict[str, Baseline]:
        if key not in self._files:
            self._files[key] = self._state.read(key, dict[str, Baseline]) or {}
        return self._files[key]


def _without_moving(changed: dict[str, Baseline], stored: dict[str, Baseline]) -> dict[str, Baseline]:
    """A baseline still learns that it saw a break, or a team that never writes would never hear of the recovery."""
    return {
        urn: msgspec.structs.replace(old, was_broken=old.was_broken or new.was_broken)
        if (old := stored.get(urn))
        else new
        for urn, new in changed.items()
    }


def _file_of(urn: str) -> str:
    return _file_key(crc32(urn.encode(errors="replace")) % _FILES)


def _file_key(number: int) -> str:
    return f"schema_baselines/{number:02}"
