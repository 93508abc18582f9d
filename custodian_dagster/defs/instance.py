"""The Dagster instance that the command line, the UI and the daemon share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import dagster as dg
from filelock import FileLock

from custodian_dagster.model.errors import CustodianError, SettingsError
from custodian_dagster.settings import Settings
from custodian_dagster.shipped import shipped_file
from custodian_dagster.storage.files import write_file
from custodian_dagster.storage.troubles import dagster_trouble


def instance_folder(settings: Settings) -> Path:
    """`DAGSTER_HOME`, or an instance of our own, set up on first use."""
    if named := os.environ.get("DAGSTER_HOME"):
        if not (folder := Path(named).expanduser().absolute()).is_dir():
            raise SettingsError(
                f"DAGSTER_HOME names {folder}, which is not a folder. Create it, or unset the variable."
            )
        return folder
    folder = settings.home / "dagster"
    if not (folder / "dagster.yaml").exists():
        write_file(folder / "dagster.yaml", shipped_file("dagster.yaml").read_bytes())
    return folder


def open_instance(settings: Settings) -> dg.DagsterInstance:
    folder = instance_folder(settings)
    try:
        # Two first runs at once would both create the instance's tables. A deployment's folder may be read-only.
        with _explained(folder), FileLock(folder / "open.lock") if os.access(folder, os.W_OK) else nullcontext():
            return dg.DagsterInstance.from_config(str(folder))
    except dg.DagsterInvalidConfigError as error:
        raise SettingsError(f"{folder / 'dagster.yaml'} cannot be used: {error.errors[0].message}") from None


@contextmanager
def using_instance(settings: Settings) -> Iterator[dg.DagsterInstance]:
    """A full disk, or a database that is read-only or damaged, becomes an error that says so."""
    with _explained(instance_folder(settings)), open_instance(settings) as instance:
        yield instance


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except CustodianError:
        raise
    except Exception as error:
        if trouble := dagster_trouble(error, folder):
            raise trouble from None
        raise
