"""What the operating system or a database says about Custodian's own files, as a cause and a fix."""

import errno
import sqlite3

from custodian_dagster.model.text import one_line, shorten
from custodian_dagster.storage.files import StorageError

_FULL = "The disk is probably full, or a limit on file size is reached. Free some space, then run again."
_READ_ONLY = (
    "It is read-only or not open to this user. Make it writable, or point CUSTODIAN_HOME or DAGSTER_HOME elsewhere."
)
_DAMAGED = (
    "It is damaged. Stop `custodian watch` and `ui`, and move the folders `history` and `schedules` out of it. "
    "That loses only Dagster's list of past runs and ticks: results, baselines and decisions are kept elsewhere."
)
_BY_ERRNO = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), _FULL),
    **dict.fromkeys((errno.EROFS, errno.EACCES, errno.EPERM), _READ_ONLY),
}
_BY_SQLITE_CODE = {
    **dict.fromkeys((sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR), _FULL),
    **dict.fromkeys((sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM), _READ_ONLY),
    **dict.fromkeys((sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB), _DAMAGED),
    sqlite3.SQLITE_BUSY: "Another process keeps it locked. Let that end, then run again.",
}


def file_trouble(error: BaseException) -> StorageError | None:
    """None unless the error, or one behind it, is of a full or closed disk."""
    for cause in _causes(error):
        if isinstance(cause, OSError) and cause.errno in _BY_ERRNO:
            place = cause.filename or "A file of Custodian's"
            return StorageError(f"{place} cannot be used: {cause.strerror}. {_BY_ERRNO[cause.errno]}")
    return None


def dagster_trouble(error: BaseException, folder: object) -> StorageError | None:
    """The same for the databases of the Dagster instance in `folder`."""
    for cause in _causes(error):
        if isinstance(cause, sqlite3.Error):
            # The low byte is the primary result code. What has none of these is a table that is not as it was made.
            fix = _BY_SQLITE_CODE.get(getattr(cause, "sqlite_errorcode", 0) & 0xFF, _DAMAGED)
            return StorageError(f"Dagster's database in {folder} cannot be used: {cause}. {fix}")
        if type(cause).__module__.startswith("psycopg2"):
            # A URL that is misread is quoted in the message, with its password. A server's answer never is.
            answer = str(cause).partition(" failed: ")[2].partition("\n")[0] or type(cause).__name__
            fix = f"Check the server, and `storage` in {folder}/dagster.yaml"
            return StorageError(f"Dagster's database cannot be used: {shorten(one_line(answer), 300)}. {fix}.")
    return file_trouble(error)


def _causes(error: BaseException | None) -> list[BaseException]:
    """The first to be raised comes first: a failure to clean up after it says less."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain[::-1]
