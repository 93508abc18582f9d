"""Tuning that is no longer done."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def collector_paused() -> Iterator[None]:
    yield


@contextmanager
def quick_sqlite_events(instance_folder: Path) -> Iterator[None]:
    yield
