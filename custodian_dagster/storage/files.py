"""Whole-file reads and writes that behave alike on a local folder and on object storage."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from upath import UPath

from custodian_dagster.model.errors import CustodianError, SettingsError
from custodian_dagster.storage.s3 import S3Path

Location = Path | S3Path | UPath


class StorageError(CustodianError):
    """Custodian's own files cannot be read or written."""


def location(url: str) -> Location:
    scheme, separator, rest = url.partition("://")
    if not separator:
        return Path(url)
    if scheme == "s3":
        bucket, _, key = rest.partition("/")
        return S3Path(bucket, key.strip("/"))
    try:
        path = UPath(url, use_listings_cache=False)
        _ = path.fs
    except (ImportError, ValueError) as error:
        raise SettingsError(f"storage: {scheme}:// cannot be opened ({error}). Install its fsspec driver.") from None
    return path


def read_file(path: Location) -> bytes | None:
    with _explained(path, "read"), suppress(FileNotFoundError):
        return path.read_bytes()
    return None


def file_exists(path: Location) -> bool:
    with _explained(path, "read"):
        return path.exists()


def write_file(path: Location, content: bytes | Path) -> None:
    """A reader sees the old content or the new, also if this process is killed. A `Path` is a file to copy."""
    with _explained(path, "written", "Free some space, or point CUSTODIAN_HOME or `storage` at a writable place"):
        if isinstance(path, Path):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".{uuid.uuid4().hex}.draft")
            try:
                shutil.copyfile(content, draft) if isinstance(content, Path) else draft.write_bytes(content)
                with draft.open("ab") as file:
                    os.fsync(file.fileno())
                draft.replace(path)
            except OSError:
                draft.unlink(missing_ok=True)
                raise
        else:
            path.write_bytes(content.read_bytes() if isinstance(content, Path) else content)


def fetch_file(path: Location, copy: Path) -> bool:
    """Copies it to a local file. False if there is none."""
    with _explained(path, "read"), suppress(FileNotFoundError):
        shutil.copyfile(path, copy) if isinstance(path, Path) else copy.write_bytes(path.read_bytes())
        return True
    return False


def delete_file(path: Location) -> None:
    with _explained(path, "deleted"):
        path.unlink(missing_ok=True)


def files_under(folder: Location) -> dict[str, datetime]:
    """When each file was written, by its path from the folder. Links are not followed."""
    with _explained(folder, "listed"):
        if isinstance(folder, S3Path):
            return folder.files()
        if isinstance(folder, Path):
            return _local_files(folder)
        start = len(folder.path.rstrip("/")) + 1
        found = folder.fs.find(folder.path)
        return {name[start:]: folder.fs.modified(name).astimezone(UTC) for name in found}


def _local_files(folder: Path) -> dict[str, datetime]:
    found = {}
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            # Another process may rename its draft, or prune, meanwhile.
            with suppress(FileNotFoundError):
                found[path.relative_to(folder).as_posix()] = datetime.fromtimestamp(path.lstat().st_mtime, UTC)
    return found


@contextmanager
def _explained(path: Location, verb: str, local_fix: str = "Check its permissions") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remote_fix = "Check `storage`, and the credentials and endpoint in the environment"
        fix = local_fix if isinstance(path, Path) else remote_fix
        raise StorageError(f"{path} cannot be {verb}: {error.strerror or error}. {fix}.") from error
