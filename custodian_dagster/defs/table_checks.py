"""The check `custodian_status`, on a team's own assets."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from custodian_dagster.defs.team_assets import DBT_UNIQUE_ID, TABLE_METADATA
from custodian_dagster.model.errors import CustodianError, UsageError
from custodian_dagster.model.estate import AmbiguousName, NoSuchEntity
from custodian_dagster.model.text import markdown_table, markdown_text, one_line
from custodian_dagster.model.urns import digest
from custodian_dagster.settings import Settings
from custodian_dagster.status.answers import Problem, Status, TableStatus
from custodian_dagster.status.asking import Statuses, open_statuses
from custodian_dagster.status.wording import age, place

CHECK = "custodian_status"
_MOST_PROBLEMS = 20

Asset = dg.AssetsDefinition | dg.AssetSpec | dg.AssetKey | str
Assets = Mapping[Any, str | None] | Iterable[Asset] | Asset


@dataclass(frozen=True)
class _Target:
    key: dg.AssetKey
    names: tuple[str, ...]
    """What its table may be called, the likeliest first."""
    dbt_id: str | None = None


def table_checks(
    settings: Settings, assets: Assets, *, blocking: bool, at_risk_blocks: bool
) -> list[dg.AssetChecksDefinition]:
    given = assets if isinstance(assets, Mapping) else dict.fromkeys([assets] if isinstance(assets, Asset) else assets)
    groups = [_targets(settings, asset, table) for asset, table in given.items()]
    targets = {each.key: each for group in groups for each in group}
    # A step that fails stops all that waits for any of its checks, so a blocking check has a step to itself.
    steps = [[each] for each in targets.values()] if blocking else [[*_take(targets, group)] for group in groups]
    return [_step(settings, each, blocking, at_risk_blocks) for each in steps if each]


def _take(targets: dict[dg.AssetKey, _Target], group: Sequence[_Target]) -> Iterator[_Target]:
    return (targets.pop(each.key) for each in group if each.key in targets)


def _targets(settings: Settings, asset: Any, table: str | None) -> list[_Target]:
    if isinstance(asset, dg.AssetsDefinition):
        specs = list(asset.specs)
    else:
        specs = [asset if isinstance(asset, dg.AssetSpec) else dg.AssetSpec(_key(asset))]
    if table is None:
        return [_described(settings, spec) for spec in specs]
    if len(specs) != 1:
        raise UsageError(f"The table {table!r} is given for {len(specs)} assets at once. Give each by its key.")
    return [_Target(specs[0].key, (table,))]


def _key(asset: Any) -> dg.AssetKey:
    return dg.AssetKey.from_user_string(asset) if isinstance(asset, str) else dg.AssetKey.from_coercible(asset)


def _described(settings: Settings, spec: dg.AssetSpec) -> _Target:
    if given := settings.pipelines.assets.get(spec.key.to_user_string()):
        return _Target(spec.key, (given,))
    values = (getattr(each, "value", each) for name in TABLE_METADATA if (each := spec.metadata.get(name)))
    named = tuple(re.sub(r'["`]', "", str(each)) for each in values)
    # An asset's key often begins with a prefix that is no schema.
    by_key = tuple(".".join(spec.key.path[start:]) for start in range(len(spec.key.path)))
    return _Target(spec.key, named or by_key, spec.metadata.get(DBT_UNIQUE_ID))


def _step(
    settings: Settings, targets: Sequence[_Target], blocking: bool, at_risk_blocks: bool
) -> dg.AssetChecksDefinition:
    description = "Passes when Custodian has measured the table lately, and knows of no problem on it or upstream."
    specs = [dg.AssetCheckSpec(CHECK, asset=each.key, description=description, blocking=blocking) for each in targets]
    first = targets[0].key
    name = re.sub(r"\W", "_", f"{CHECK}_{first.path[-1]}_{digest(*first.path)[:6]}", flags=re.ASCII)

    @dg.multi_asset_check(name=name, specs=specs, can_subset=len(specs) > 1)
    def check(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        selected = {key.asset_key for key in context.selected_asset_check_keys}
        wanted = [each for each in targets if each.key in selected]
        for target, answer in zip(wanted, _answers(settings, wanted), strict=True):
            last = context.instance.get_latest_materialization_event(target.key)
            is_rebuilt = last is not None and last.run_id == context.run.run_id
            yield _result(target.key, answer, is_rebuilt=is_rebuilt, at_risk_blocks=at_risk_blocks)

    return check


def _answers(settings: Settings, targets: Sequence[_Target]) -> list[TableStatus]:
    """Custodian's own trouble is no reason to stop a team's run."""

    def unknown(target: _Target, error: CustodianError) -> TableStatus:
        return TableStatus("", target.names[0], Status.UNKNOWN, one_line(str(error)), None)

    def answer(statuses: Statuses, target: _Target) -> TableStatus:
        try:
            return _answer(statuses, target)
        except NoSuchEntity as error:
            return unknown(target, error)

    try:
        with open_statuses(settings) as statuses:
            return [answer(statuses, each) for each in targets]
    except CustodianError as error:
        return [unknown(each, error) for each in targets]


def _answer(statuses: Statuses, target: _Target) -> TableStatus:
    """A project that is catalogued in several environments has one id for all, so the table's name decides."""
    by_id = statuses.index.of_dbt_id(target.dbt_id) if target.dbt_id else []
    in_production = [each for each in by_id if each.env == "PROD"] or by_id
    *names, last = (*target.names, *([in_production[0].urn] if len(in_production) == 1 else []))
    for name in [by_id[0].urn] if len(by_id) == 1 else names:
        try:
            return statuses.of(name)
        except NoSuchEntity as error:
            if isinstance(error, AmbiguousName) and not by_id:
                raise
    return statuses.of(last)


def _result(key: dg.AssetKey, answer: TableStatus, *, is_rebuilt: bool, at_risk_blocks: bool) -> dg.AssetCheckResult:
    def stops(problem: Problem) -> bool:
        # Else the run that mends a failed build would be stopped by it.
        is_mended = is_rebuilt and problem.is_failed_build and problem.hops == 0
        return (problem.is_own or at_risk_blocks) and not (problem.snoozed_until or is_mended)

    now = datetime.now(UTC)
    metadata: dict[str, Any] = {
        "status": answer.status.value,
        "table": dg.MetadataValue.text(answer.urn or answer.name),
    }
    if answer.judged_at:
        metadata["judged_at"] = dg.MetadataValue.timestamp(answer.judged_at)
    if answer.problems:
        header = ["Where", "Problem", "Owner", "Age", "Next step"]
        metadata["problems"] = dg.MetadataValue.md(
            markdown_table(header, [_row(each, now) for each in answer.problems[:_MOST_PROBLEMS]])
        )
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=CHECK,
        passed=answer.status is Status.OK,
        severity=dg.AssetCheckSeverity.ERROR if any(map(stops, answer.problems)) else dg.AssetCheckSeverity.WARN,
        description=f"{answer.status}: {markdown_text(' '.join([answer.reason, *answer.notes]))}",
        metadata=metadata,
    )


def _row(problem: Problem, now: datetime) -> list[object]:
    title = f"{problem.title} (snoozed)" if problem.snoozed_until else problem.title
    return [place(problem), title, ", ".join(problem.owners), age(problem.since, now), problem.next_step]
