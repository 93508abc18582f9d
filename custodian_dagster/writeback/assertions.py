"""Planning assertions and their daily results."""

from custodian_dagster.catalog.protocol import Json, StoredEntity
from custodian_dagster.model.findings import Assertion, Judgement
from custodian_dagster.model.labels import SOURCE, own_prefix, own_urn
from custodian_dagster.model.times import day, from_millis, is_ahead, to_millis
from custodian_dagster.model.writes import Action, Stage
from custodian_dagster.writeback.draft import Draft, aspect_of, is_deleted, is_removed

_INFO, _PLATFORM, _RESULT = "assertionInfo", "dataPlatformInstance", "assertionRunEvent"
_CUSTOM = "customAssertion"


def plan_assertions(draft: Draft, judgement: Judgement, existing: list[str]) -> None:
    detector = judgement.detector
    targets = draft.read((assertion.entity for assertion in judgement.assertions), ["status"])
    wanted = {
        own_urn("assertion", detector, assertion.entity, assertion.key): assertion
        for assertion in judgement.assertions
        if assertion.entity in targets and not is_removed(targets[assertion.entity])
    }
    ours = [urn for urn in existing if urn.startswith(own_prefix("assertion", detector))]
    stored = draft.read(ours, [_INFO, _PLATFORM, _RESULT, "status"])
    last = _last_results(draft, judgement, {urn: stored.get(urn) for urn in wanted})
    for urn, assertion in wanted.items():
        # The badge counts any last result but SUCCESS as failing, so one that no longer holds must go.
        if assertion.result == "INIT" and last[urn].get("result", {}).get("type") in ("INIT", "ERROR"):
            withdraw_assertion(draft, stored[urn], draft.findings.name(assertion.entity))
            continue
        _plan_one(draft, urn, assertion, stored.get(urn))
        _plan_result(draft, judgement, urn, assertion, last[urn], aspect_of(stored.get(urn), _RESULT))
    others = {urn: assertion_target(entity) for urn, entity in stored.items() if urn not in wanted}
    tables = draft.read(filter(None, others.values()), ["status"])
    for urn, target in others.items():
        is_begun, is_gone = is_removed(stored[urn]) or not target, is_deleted(tables.get(target))
        if is_begun or (draft.findings.may_be_deleted(target, judgement) if is_gone else judgement.closing(target)):
            withdraw_assertion(draft, stored[urn], draft.findings.name(target or urn))


def assertion_target(assertion: StoredEntity) -> str:
    """Empty once it is withdrawn."""
    return str(aspect_of(assertion, _INFO).get(_CUSTOM, {}).get("entity", ""))


def withdraw_assertion(draft: Draft, assertion: StoredEntity, name: str) -> None:
    """A table's badge follows the edge from `customAssertion`, which a soft delete leaves in place."""
    info, name = aspect_of(assertion, _INFO), f"assertion on {name}"
    draft.set_removed(assertion, True, name=name)
    if _CUSTOM in info:
        value = {field: part for field, part in info.items() if field != _CUSTOM}
        draft.add(assertion.urn, _INFO, Action.PUT, "take off the table's health", name=name, value=value, key=_CUSTOM)


def _last_results(draft: Draft, judgement: Judgement, stored: dict[str, StoredEntity | None]) -> dict[str, Json]:
    """The newest result of each, but for those that a wrong clock dated in the future."""
    last, now = {urn: aspect_of(entity, _RESULT) for urn, entity in stored.items()}, max(draft.now, judgement.as_of)
    if ahead := [urn for urn, row in last.items() if is_ahead(from_millis(row.get("timestampMillis")), now)]:
        rows = draft.catalog.timeseries(ahead, _RESULT, end_ms=to_millis(now), limit=1)
        last.update((urn, next(iter(rows[urn]), {})) for urn in ahead)
    return last


def _name(draft: Draft, assertion: Assertion) -> str:
    return f"{assertion.kind} assertion on {draft.findings.name(assertion.entity)}"


def _plan_one(draft: Draft, urn: str, assertion: Assertion, entity: StoredEntity | None) -> None:
    name = _name(draft, assertion)
    logic = {"logic": assertion.logic} if assertion.logic else {}
    custom = {"type": assertion.kind, "entity": assertion.entity, **logic}
    current = aspect_of(entity, _INFO)
    found = current.get(_CUSTOM, {})
    if current.get("description") != assertion.description or any(found.get(key) != custom[key] for key in custom):
        info = {"type": "CUSTOM", "description": assertion.description, _CUSTOM: custom}
        value = {"source": {"type": "EXTERNAL"}, **current, **info}
        draft.put(urn, _INFO, value, "update" if current else "create", name=name, stage=Stage.DECISIONS)
    if not aspect_of(entity, _PLATFORM):
        draft.put(urn, _PLATFORM, {"platform": SOURCE}, "mark as Custodian's", name=name, stage=Stage.DECISIONS)
    draft.set_removed(entity, False, name=name)


def _plan_result(draft: Draft, judgement: Judgement, urn: str, assertion: Assertion, last: Json, newest: Json) -> None:
    if assertion.result in (None, "INIT"):
        return
    name = _name(draft, assertion)
    event = {
        "timestampMillis": to_millis(judgement.as_of),
        "runId": f"custodian-{day(judgement.as_of)}",
        "assertionUrn": urn,
        "asserteeUrn": assertion.entity,
        "status": "COMPLETE",
        "result": {"type": assertion.result, "nativeResults": dict(assertion.details)},
    }
    if _needs_result(last, assertion, judgement):
        draft.add(urn, _RESULT, Action.APPEND, f"record {assertion.result}", name=name, value=event)
    # DataHub shows the newest row as the assertion's state. A row cannot be deleted, but one of its time replaces it.
    if newest != last and newest.get("result", {}).get("type") != assertion.result:
        value, summary = {**event, "timestampMillis": newest["timestampMillis"]}, "correct a result dated in the future"
        draft.add(urn, _RESULT, Action.APPEND, summary, name=name, value=value, stage=Stage.BOOKKEEPING)


def _needs_result(last: Json, assertion: Assertion, judgement: Judgement) -> bool:
    last_at = from_millis(last.get("timestampMillis"))
    if last_at is None:
        return True
    differs = day(last_at) != day(judgement.as_of) or last.get("result", {}).get("type") != assertion.result
    return differs and to_millis(last_at) <= to_millis(judgement.as_of)
