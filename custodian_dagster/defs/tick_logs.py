"""The compute log manager of Custodian's instance: it keeps what sensors log, and captures no step's output."""

import time
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from dagster._core.storage.compute_log_manager import ComputeIOType
from dagster._core.storage.noop_compute_log_manager import NoOpComputeLogManager

from custodian_dagster.model.urns import digest

# As long as dagster.yaml keeps the ticks.
_KEPT_SECONDS = 30 * 24 * 3600


class TickLogs(NoOpComputeLogManager):
    @contextmanager
    def open_log_stream(self, log_key: Sequence[str], io_type: ComputeIOType) -> Generator[IO[Any] | None, None, None]:
        path = self._path(log_key, io_type)
        path.parent.mkdir(exist_ok=True)
        for each in path.parent.iterdir():
            with suppress(FileNotFoundError):
                if each.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    each.unlink()
        with path.open("a", encoding="utf-8") as stream:
            yield stream

    def get_log_data_for_type(
        self, log_key: Sequence[str], io_type: ComputeIOType, offset: int, max_bytes: int | None
    ) -> tuple[bytes | None, int]:
        if not (path := self._path(log_key, io_type)).exists():
            return None, offset
        data = path.read_bytes()[offset:][:max_bytes]
        return data, offset + len(data)

    def _path(self, log_key: Sequence[str], io_type: ComputeIOType) -> Path:
        return Path(self._instance.root_directory) / "ticks" / f"{digest(*log_key)}.{io_type.value}"
