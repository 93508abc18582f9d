"""Reading usage and operation rows."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import lru_cache

from custodian_dagster.catalog.protocol import Json
from custodian_dagster.model.entity import UsageBucket
from custodian_dagster.model.query_label import is_own_query
from custodian_dagster.model.times import from_millis, is_in_seconds

UsageReader = Callable[[Json], UsageBucket | None]

_BUCKET_SECONDS = {
    "SECOND": 1,
    "MINUTE": 60,
    "HOUR": 3600,
    "DAY": 86400,
    "WEEK": 7 * 86400,
    "MONTH": 30 * 86400,
    "QUARTER": 91 * 86400,
    "YEAR": 365 * 86400,
}
# Connectors keep this many of a bucket's queries; a full list may hide others.
_TOP_QUERIES = 10
_NO_DATA_CHANGE = {"ALTER", "DROP"}
_NO_DATA_CHANGE_WORDS = ("ALTER", "DROP", "COMMENT", "GRANT", "REVOKE", "RENAME", "VIEW", "OPTIMIZE", "VACUUM")


def usage_reader(ignored_users: Iterable[str] = ()) -> UsageReader:
    """Reads a `datasetUsageStatistics` row, leaving out Custodian's queries and those of the named accounts."""
    ignored = {user.casefold().removeprefix("urn:li:corpuser:") for user in ignored_users}

    def read(row: Json) -> UsageBucket | None:
        size = row.get("eventGranularity") or {}
        seconds = _BUCKET_SECONDS.get(size.get("unit", "DAY"), 86400) * (size.get("multiple") or 1)
        return _bucket(row.get("timestampMillis"), seconds, _queries(row, ignored))

    return read


@lru_cache(4096)
def _bucket(stamp: int | None, seconds: int, queries: int | None) -> UsageBucket | None:
    """A quiet day is the same bucket for every table."""
    if stamp is None or (start := from_millis(stamp)) is None:
        return None
    # No window of time finds the rows before one in seconds, so it cannot show that they were quiet.
    return UsageBucket(
        start, start + timedelta(seconds=seconds), None if not queries and is_in_seconds(stamp) else queries
    )


def _queries(row: Json, ignored: set[str]) -> int | None:
    users, texts = row.get("userCounts") or (), row.get("topSqlQueries") or ()
    total, people = row.get("totalSqlQueries"), row.get("uniqueUserCount")
    by_user: int = sum(user.get("count", 1) for user in users) if users else 0
    # Any trace of a reader outweighs a missing or zero total.
    queries: int = total or by_user or people or len(texts)
    if not queries and (columns := row.get("fieldCounts")):
        queries = max(column.get("count", 1) for column in columns)
    if not queries:
        return None if total is None and people is None else 0
    if 0 < len(texts) < _TOP_QUERIES and max(people or 0, len(users)) <= 1 and all(map(is_own_query, texts)):
        return 0
    if ignored:
        discounted: int = sum(user.get("count", 1) for user in users if _account_names(user) & ignored)
        return max(queries, by_user) - discounted
    return queries


def _account_names(user: Json) -> set[str]:
    names = {user.get("user", "").removeprefix("urn:li:corpuser:").casefold(), user.get("userEmail", "").casefold()}
    return names | {name.partition("@")[0] for name in names}


def data_write_time(operation: Json) -> datetime | None:
    """When an `operation` row says that the data changed. None if it reports only DDL or maintenance."""
    custom = operation.get("customOperationType", "").upper()
    if operation.get("operationType") in _NO_DATA_CHANGE or any(word in custom for word in _NO_DATA_CHANGE_WORDS):
        return None
    return from_millis(operation.get("lastUpdatedTimestamp"))
