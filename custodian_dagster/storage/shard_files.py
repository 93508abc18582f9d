"""What passes between the steps of a sharded detector, as MessagePack.

The reader declares the type that it expects, so a file can make it run no code. Whatever may hold a secret is
written as a reference to the settings, and looked up again by the reader.
"""

import os
from functools import partial
from pathlib import Path
from typing import Any, get_origin

import msgspec

from custodian_dagster import __version__
from custodian_dagster.model.errors import CustodianError, SettingsError
from custodian_dagster.model.settings_base import SettingsGroup
from custodian_dagster.settings import Settings
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.storage.files import Location, StorageError, read_file, write_file

FORMAT = f"2 of release {__version__}"


def save_shard_file(path: Location, value: object, settings: Settings) -> None:
    write_file(path, msgspec.msgpack.encode((FORMAT, value), enc_hook=partial(_plain, _secrets(settings))))


def load_shard_file(path: Location, settings: Settings, shape: Any = Any) -> Any:
    if (content := read_file(path)) is None:
        raise StorageError(f"{path} is missing. Check that every worker has the same `storage`, and start a new run.")
    try:
        found, body = msgspec.msgpack.decode(content, type=tuple[str, msgspec.Raw])
        if found != FORMAT:
            raise StorageError(f"{path} has format {found}, not {FORMAT}. Run the same release on every worker.")
        return msgspec.msgpack.decode(body, type=shape, dec_hook=partial(_restored, _secrets(settings)))
    except (msgspec.DecodeError, UnicodeError) as error:
        raise StorageError(f"{path} is damaged ({error}). Start a new run.") from None


def _secrets(settings: Settings) -> dict[str, Any]:
    return {
        **{f"warehouses[{at}] ({each.label})": each for at, each in enumerate(settings.warehouses)},
        **{f"drift[{at}].arguments ({each.match})": each.arguments for at, each in enumerate(settings.drift)},
    }


def _plain(secrets: dict[str, Any], value: Any) -> Any:
    def name_of(secret: object) -> str:
        return list(secrets)[list(secrets.values()).index(secret)]

    if isinstance(value, WarehouseSettings):
        return name_of(value)
    if isinstance(value, SettingsGroup):
        arguments = getattr(value, "arguments", None)
        return value.model_dump(mode="json", exclude={"arguments"}, exclude_defaults=True), arguments and name_of(
            arguments
        )
    if isinstance(value, CustodianError):
        return [str(argument).encode(errors="replace").decode() for argument in value.args]
    if isinstance(value, Path):
        return os.fsencode(value)
    if type(value).__module__ == "numpy":
        return (value.shape, value.astype("<f8").tobytes()) if value.shape else value.item()
    raise TypeError(f"A {type(value).__name__} cannot pass between steps")


def _restored(secrets: dict[str, Any], kind: Any, plain: Any) -> Any:
    def secret(name: str) -> Any:
        if name not in secrets:
            raise SettingsError(f"This worker's settings lack {name}. Give every worker the same settings file.")
        return secrets[name]

    kind = get_origin(kind) or kind
    if kind is WarehouseSettings:
        return secret(plain)
    if issubclass(kind, SettingsGroup):
        fields, arguments = plain
        return kind.model_validate(fields | ({"arguments": secret(arguments)} if arguments else {}))
    if issubclass(kind, CustodianError):
        return kind(*plain)
    if kind is Path:
        return Path(os.fsdecode(plain))
    import numpy as np

    return np.frombuffer(plain[1], "<f8").reshape(plain[0]).copy()
