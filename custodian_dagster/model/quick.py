"""Making frozen rows by the million. A frozen dataclass sets each field through a call, which is ten times slower."""

from collections.abc import Callable
from dataclasses import MISSING, field, fields, make_dataclass
from typing import Any, TypeVar

Row = TypeVar("Row")


def quick_maker(frozen: type[Row]) -> Callable[..., Row]:
    """Takes the arguments of a frozen dataclass with slots. It fills an unfrozen twin, which then changes its class."""
    described: Any = frozen
    twin_fields = [
        (each.name, each.type, field(default=each.default, default_factory=each.default_factory))
        if each.default is not MISSING or each.default_factory is not MISSING
        else (each.name, each.type)
        for each in fields(described)
    ]

    def freeze(row: Any) -> None:
        row.__class__ = frozen

    return make_dataclass(frozen.__name__, twin_fields, namespace={"__post_init__": freeze}, slots=True)
