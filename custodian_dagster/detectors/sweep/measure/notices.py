"""Watching the tables that people retired: findings for their approvers, and drop statements."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.sweep.measure.decisions import undeprecated
from custodian_dagster.detectors.sweep.model.deadness import Deadness
from custodian_dagster.detectors.sweep.rules.consumers import Consumers
from custodian_dagster.detectors.sweep.rules.deadness import History, judge_deadness
from custodian_dagster.detectors.sweep.rules.drop_statement import NoStatement, Spelling, drop_statement, is_droppable
from custodian_dagster.detectors.sweep.rules.families import all_families, with_kin
from custodian_dagster.detectors.sweep.rules.notice import Retired, judge_notice
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.retirement import Decision, Notice, NoticeState
from custodian_dagster.model.text import some_of
from custodian_dagster.model.times import day

_ORDER = {state: place for place, state in enumerate(NoticeState)}


def watch_notices(estate: Estate, run: Run, approvals: Mapping[str, Decision], history: History) -> tuple[Notice, ...]:
    """Those that need a person come first."""
    if not approvals:
        return ()
    policy, plain = run.settings.sweep, undeprecated(estate, approvals)
    tables = with_kin(approvals, all_families(estate, history.warehouse))
    consumers = Consumers(plain, run.now - policy.read_window, sorted(tables))
    rows = {row.urn: row for row in judge_deadness(plain, history, policy, run.now, consumers)}
    notices = [
        judge_notice(estate, Retired(approval, rows[table], consumers.of(table)), policy, run.now)
        for table, approval in approvals.items()
    ]
    spellings = _spellings(estate, run, [each.urn for each in notices if each.state is NoticeState.CLEAR])
    notices = [
        _with_statement(estate, each, rows[each.urn], spellings) if each.state is NoticeState.CLEAR else each
        for each in notices
    ]
    return tuple(sorted(notices, key=lambda each: (_ORDER[each.state], each.removal_at, each.urn)))


def _stored_member(estate: Estate, urn: str) -> Entity:
    members = estate.table(urn)
    return next(filter(is_droppable, members), members[0])


def _spellings(estate: Estate, run: Run, tables: Sequence[str]) -> dict[str, Spelling]:
    if not tables:
        return {}
    members = [_stored_member(estate, table) for table in tables]
    stored = run.catalog.get([member.urn for member in members], ["datasetProperties", "viewProperties"])
    namesakes = Counter(entity.urn.casefold() for entity in estate.datasets)
    spellings = {}
    for member in members:
        aspects = stored[member.urn].aspects if member.urn in stored else {}
        properties = aspects.get("datasetProperties", {})
        warehouses = (each for each in run.settings.warehouses if each.platform == member.platform)
        builds = (each.custom_properties.get("materialization") for each in estate.table(member.urn))
        spellings[member.urn] = Spelling(
            name=properties.get("name", ""),
            qualified_name=properties.get("qualifiedName", ""),
            containers=_container_names(estate, member),
            dbt_materialization=next(filter(None, builds), ""),
            materialized=bool(aspects.get("viewProperties", {}).get("materialized")),
            instances=[each.platform_instance for each in warehouses if each.platform_instance],
            has_case_twin=namesakes[member.urn.casefold()] > 1,
        )
    return spellings


def _container_names(estate: Estate, member: Entity) -> list[str]:
    schema = estate.entities.get(member.parent or "")
    database = estate.entities.get(schema.parent or "") if schema else None
    return [container.name for container in (schema, database) if container]


def _with_statement(estate: Estate, notice: Notice, row: Deadness, spellings: Mapping[str, Spelling]) -> Notice:
    member = _stored_member(estate, notice.urn)
    try:
        if len(stored := [each.urn for each in estate.table(notice.urn) if is_droppable(each)]) > 1:
            # Their usage is pooled, so nothing shows that each was watched.
            raise NoStatement(f"it stands for several warehouse tables: {some_of(list(map(estate.label, stored)))}")
        statement = drop_statement(member, spellings[member.urn])
    except NoStatement as reason:
        return replace(notice, detail=f"{notice.detail} There is no drop statement: {reason}.")
    place = f"{member.platform}{f' instance {member.instance}' if member.instance else ''}, {member.env}"
    sentences = [notice.detail, f"The statement is for {place}."]
    if any(each.platform == "dbt" for each in estate.table(notice.urn)) and "not_built" not in row.reasons:
        sentences.append("Remove it from the dbt project first.")
    if row.last_write and row.last_write > notice.approved_at:
        sentences.append(f"It was still written on {day(row.last_write)}: stop that job first.")
    return replace(notice, detail=" ".join(sentences), drop_statement=statement)
