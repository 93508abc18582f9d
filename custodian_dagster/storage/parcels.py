"""What passes between the steps of a sharded detector, as versioned JSON.

It names only Custodian's own plain classes, so reading one runs no foreign code. Whatever may hold a secret is
written as a reference to the settings, and looked up again by the reader.
"""

import base64
import dataclasses
import importlib
import json
from collections.abc import Callable
from datetime import date, datetime, timedelta
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any, cast
from zoneinfo import ZoneInfo

from custodian_dagster import __version__
from custodian_dagster.model.errors import CustodianError, SettingsError
from custodian_dagster.model.settings_base import SettingsGroup
from custodian_dagster.settings import Settings
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.storage.files import Location, StorageError, read_file, write_file

FORMAT = f"1 of release {__version__}"
_PLAIN = {str, int, float, bool, type(None)}
_COLLECTIONS = {kind.__name__: kind for kind in (tuple, list, set, frozenset)}


def save_parcel(path: Location, value: object, settings: Settings) -> None:
    packed = _Packer(settings).pack(value)
    write_file(path, f"{json.dumps({'format': FORMAT})}\n{json.dumps(packed, separators=(',', ':'))}\n".encode())


def load_parcel(path: Location, settings: Settings) -> Any:
    if (content := read_file(path)) is None:
        raise StorageError(f"{path} is missing. Check that every worker has the same `storage`, and start a new run.")
    header, _, body = content.partition(b"\n")
    references = _references(settings)
    try:
        if (found := json.loads(header)["format"]) != FORMAT:
            raise StorageError(f"{path} has format {found}, not {FORMAT}. Run the same release on every worker.")
        return json.loads(body, object_hook=lambda tagged: _unpack(tagged, references))
    except (ValueError, LookupError, TypeError, ImportError, AttributeError) as error:
        raise StorageError(f"{path} is damaged ({error}). Start a new run.") from None


def _references(settings: Settings) -> dict[str, Any]:
    return {
        **{f"warehouses[{at}] ({each.label})": each for at, each in enumerate(settings.warehouses)},
        **{f"drift[{at}].arguments ({each.match})": each.arguments for at, each in enumerate(settings.drift)},
    }


class _Packer:
    """Anything but a plain value becomes an object with one key, which names its kind."""

    def __init__(self, settings: Settings) -> None:
        self._references = {name: value for name, value in _references(settings).items() if value}
        self._arguments = [name for name, value in self._references.items() if isinstance(value, dict)]

    def pack(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind in _PLAIN:
            return value
        if kind in _COLLECTIONS.values():
            return {kind.__name__: [self.pack(item) for item in value]}
        if isinstance(value, dict):
            if name := next((name for name in self._arguments if self._references[name] == value), None):
                return {"setting": name}
            return {"dict": [[self.pack(key), self.pack(item)] for key, item in value.items()]}
        if isinstance(value, WarehouseSettings):
            return {"setting": next(name for name, each in self._references.items() if each == value)}
        if isinstance(value, Enum):
            return {_name(kind): [value.value]}
        if isinstance(value, CustodianError):
            return {_name(kind): [self.pack(argument) for argument in value.args]}
        if names := _field_names(kind):
            return {_name(kind): [self.pack(getattr(value, name)) for name in names]}
        return self._pack_leaf(value)

    def _pack_leaf(self, value: Any) -> Any:
        if isinstance(value, datetime):
            return {"datetime": [value.isoformat(), getattr(value.tzinfo, "key", None)]}
        if isinstance(value, date):
            return {"date": [value.isoformat()]}
        if isinstance(value, timedelta):
            return {"timedelta": [value.days, value.seconds, value.microseconds]}
        if isinstance(value, Path):
            return {"path": [str(value)]}
        if type(value).__module__ == "numpy":
            if not value.shape:
                return value.item()
            return {"array": [value.shape, base64.b64encode(value.astype("<f8", casting="safe").tobytes()).decode()]}
        raise TypeError(f"A {type(value).__name__} cannot pass between steps")


def _unpack(tagged: dict[str, Any], references: dict[str, Any]) -> Any:
    ((tag, content),) = tagged.items()
    if tag == "setting":
        if content not in references:
            raise SettingsError(f"This worker's settings lack {content}. Give every worker the same settings file.")
        return references[content]
    if tag == "dict":
        return dict(content)
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](content)
    return _builder(tag)(*content)


def _name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


@cache
def _field_names(kind: Any) -> tuple[str, ...]:
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind))
    return tuple(kind.model_fields) if issubclass(kind, SettingsGroup) else ()


@cache
def _builder(tag: str) -> Callable[..., Any]:
    leaves: dict[str, Callable[..., Any]] = {
        "datetime": _moment,
        "date": date.fromisoformat,
        "timedelta": timedelta,
        "path": Path,
        "array": _array,
    }
    if tag in leaves:
        return leaves[tag]
    module, _, name = tag.partition(":")
    kind: Any = getattr(importlib.import_module(module), name) if module.startswith("custodian_dagster.") else None
    if kind is not None and _name(kind) == tag:
        if issubclass(kind, Enum | CustodianError):
            return cast(Callable[..., Any], kind)
        if names := _field_names(kind):
            build: Callable[..., Any] = kind.model_construct if issubclass(kind, SettingsGroup) else kind
            return lambda *values: build(**dict(zip(names, values, strict=True)))
    raise LookupError(f"{tag} is not a value of ours")


def _moment(text: str, zone: str | None) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment.astimezone(ZoneInfo(zone)) if zone else moment


def _array(shape: list[int], content: str) -> Any:
    import numpy as np

    return np.frombuffer(base64.b64decode(content), "<f8").reshape(shape).copy()
