"""What `custodian status` takes from a result."""

from collections.abc import Iterator

from custodian_dagster.detectors.volume.model.verdicts import VolumeResult, VolumeState
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.looks import Look, Seen
from custodian_dagster.model.text import counted
from custodian_dagster.settings import Settings

_SEEN = {VolumeState.NORMAL: Seen.PASSED, VolumeState.ANOMALOUS: Seen.FAILED}


def looks(result: VolumeResult, estate: Estate, settings: Settings) -> Iterator[Look]:
    for row in result.rows:
        if row.urn:
            detail = row.detail or row.reason or row.state.lower()
            if row.state is VolumeState.NORMAL and row.rows is not None:
                detail = f"{counted(row.rows, 'row')} {f'on {row.day}' if row.time_column else 'in all'}, as expected"
            yield Look(row.urn, _SEEN.get(row.state, Seen.UNKNOWN), detail, root=row.root)
