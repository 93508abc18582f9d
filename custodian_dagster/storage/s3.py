"""Objects in S3, or in a store that speaks its protocol."""

import os
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any


@dataclass(frozen=True, slots=True)
class S3Path:
    """The part of a path's interface that whole files need. Every failure is an `OSError`."""

    bucket: str
    key: str

    def __truediv__(self, name: str) -> "S3Path":
        return S3Path(self.bucket, f"{self.key}/{name}".lstrip("/"))

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    @property
    def parent(self) -> "S3Path":
        return S3Path(self.bucket, self.key.rpartition("/")[0])

    @property
    def _store(self) -> Any:
        return _connect(self.bucket, os.getpid(), frozenset(item for item in os.environ.items() if "AWS_" in item[0]))

    def read_bytes(self) -> bytes:
        with self._store.open_input_file(self.key) as file:
            return bytes(file.read())

    def write_bytes(self, content: bytes) -> None:
        with self._store.open_output_stream(self.key, compression=None) as file:
            file.write(content)

    def exists(self) -> bool:
        return bool(self._store.get_file_info(self.key).is_file)

    def unlink(self, missing_ok: bool = True) -> None:
        if self.exists():
            self._store.delete_file(self.key)

    def rmdir(self) -> None:
        """Deleting a folder's last file leaves an empty object in its name."""
        if not self.files():
            self._store.delete_dir(self.key)

    def files(self) -> dict[str, datetime]:
        from pyarrow.fs import FileSelector

        found = self._store.get_file_info(FileSelector(self.key, allow_not_found=True, recursive=True))
        return {each.path.removeprefix(f"{self.key}/"): each.mtime for each in found if each.is_file}


@lru_cache(maxsize=1)
def _connect(bucket: str, process: int, environment: frozenset[tuple[str, str]]) -> Any:
    """The arguments key the cache: a client must not cross a fork, and it reads the environment only once."""
    from pyarrow import fs

    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    region = region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket))
    store = fs.S3FileSystem(endpoint_override=endpoint, region=region, connect_timeout=10, allow_delayed_open=True)
    # S3 answers alike for a missing key and a missing bucket, which must not pass for an empty history.
    if store.get_file_info(bucket).type == fs.FileType.NotFound:
        raise OSError(f"NoSuchBucket (there is no bucket {bucket})")
    return fs.SubTreeFileSystem(bucket, store)
