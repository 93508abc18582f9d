"""Using a second core for the work that Arrow and SQLite do without Python's lock."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Part = TypeVar("Part")


def store_each(parts: Iterable[Part], store: Callable[[Part], object]) -> None:
    """Stores one part while the next is being made."""
    with ThreadPoolExecutor(1, "storing") as pool:
        storing = None
        for part in parts:
            if storing:
                storing.result()
            storing = pool.submit(store, part)
        if storing:
            storing.result()
