"""Dagster shows a check's last result, whatever that run looked at. A narrower or older look must not turn it green."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import dagster as dg
from dagster._core.storage.asset_check_execution_record import AssetCheckExecutionRecordStatus as Status

from custodian_dagster.defs.resources import Context
from custodian_dagster.defs.summaries import check_result
from custodian_dagster.model.text import moment
from custodian_dagster.model.times import is_ahead

AS_OF, ASIDE, CARRIED = "as of", "does not stand", "carried over"
_PAGE = 50


@dataclass(frozen=True)
class _Standing:
    as_of: datetime
    failures: list[str]


def standing_check(
    context: Context,
    key: dg.AssetCheckKey,
    failures: Sequence[str],
    severity: dg.AssetCheckSeverity,
    passed: str,
    *,
    as_of: datetime,
    scoped: bool = False,
    shown: Mapping[str, str] | None = None,
) -> dg.AssetCheckResult:
    """The run's own result, unless that would hide a failure which it cannot speak for."""
    standing = next(_standing(context.instance, key), None)
    is_older = standing is not None and as_of < standing.as_of
    metadata: dict[str, object] = {AS_OF: dg.MetadataValue.timestamp(as_of)}
    if is_older or (scoped and not failures):
        metadata[ASIDE] = True
        if standing and standing.failures and not failures:
            own = f"Nothing failed it as of {moment(as_of)}" if is_older else "Nothing in this run's scope fails it"
            failures = [f"{own}, but it stands failed as of {moment(standing.as_of)}.", *standing.failures]
            metadata[CARRIED] = True
    result = check_result(key.name, failures, severity, passed, shown)
    return result.with_metadata({**result.metadata, **metadata})  # type: ignore[dict-item]


def _standing(instance: dg.DagsterInstance, key: dg.AssetCheckKey) -> Iterator[_Standing]:
    """The results that spoke for their time, the last first."""
    history, cursor = instance.event_log_storage.get_asset_check_execution_history, None
    while records := history(key, _PAGE, cursor, {Status.SUCCEEDED, Status.FAILED}):
        cursor = records[-1].id
        for record in records:
            if (result := record.evaluation) is None or ASIDE in result.metadata:
                continue
            if AS_OF in result.metadata:
                as_of = datetime.fromtimestamp(float(str(result.metadata[AS_OF].value)), UTC)
            else:
                as_of = datetime.fromisoformat(record.partition or "1990-01-01").replace(tzinfo=UTC)
            lines = result.metadata["failed"].value if "failed" in result.metadata else None
            failures = [str(line) for line in lines] if isinstance(lines, list) else [result.description or key.name]
            if not is_ahead(as_of):
                yield _Standing(as_of, [] if result.passed else failures)
