"""Removing Custodian's own writes. People's metadata and decisions, deprecations and all definitions stay."""

from dataclasses import replace
from datetime import UTC, datetime

from custodian_dagster.catalog.own_entities import list_own
from custodian_dagster.catalog.protocol import Catalog, StoredEntity
from custodian_dagster.catalog.registry import types_holding
from custodian_dagster.catalog.scan import scan
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.registry import DETECTORS, ownership
from custodian_dagster.detectors.sweep.measure.ledger import ledger_records, read_ledger
from custodian_dagster.detectors.sweep.model.ledger import Ledger
from custodian_dagster.model.findings import Findings, Record
from custodian_dagster.model.labels import IMPACT
from custodian_dagster.model.text import counted
from custodian_dagster.model.urns import dataset_key, entity_type, short_name
from custodian_dagster.model.writes import Action, Stage
from custodian_dagster.retirement.review import Decided, deciding, has_failed
from custodian_dagster.writeback import impacts, incidents
from custodian_dagster.writeback.apply import preview
from custodian_dagster.writeback.assertions import assertion_target, withdraw_assertion
from custodian_dagster.writeback.draft import Draft, aspect_of, version_of
from custodian_dagster.writeback.entries import DOCUMENTATION, PROPERTIES, TAGS, TERMS, entry_keys
from custodian_dagster.writeback.marks import own_labels
from custodian_dagster.writeback.pages import plan_records
from custodian_dagster.writeback.plan import finish

_STAYS = (
    "People's metadata and decisions, approved deprecations, post-mortems, the record of last reads, "
    "and the definitions of tags, properties and terms stay."
)
_OWNED = (IMPACT, *ownership().values())
_TAGS = frozenset(tag for each in _OWNED for tag in each.tags)
_PROPERTIES = frozenset(urn for each in _OWNED for urn in each.properties)
_WITHDRAWN_FAMILIES = (*(family for each in _OWNED for family in each.summaries), "overflow")


def preview_purge(run: Run) -> Decided:
    draft, problem = _plan(run)
    return Decided((_STAYS,), preview(finish(draft)), problem)


def purge(run: Run, catalog: Catalog) -> Decided:
    with deciding(run, catalog, overrules=DETECTORS) as (_, writer):
        draft, problem = _plan(run)
        if run.settings.write:
            draft.notices.append("The settings say `write: true`, so the next run writes its findings again.")
        if has_failed(writer.apply(draft)):
            problem = f"The purge is unfinished. Run it again to complete it. {problem}".strip()
        return Decided((_STAYS,), writer.receipts, problem)


def _plan(run: Run) -> tuple[Draft, str]:
    now = datetime.now(UTC)
    draft = Draft.begin(run.catalog, run.state, Findings((), now, owned=ownership()), now)
    gaps = _plan_labels(draft, run)
    _plan_incidents(draft)
    for urn, entity in _own(draft, "assertion", ["assertionInfo"]).items():
        withdraw_assertion(draft, entity, _name(assertion_target(entity) or urn))
    if draft.records.in_catalog:
        for urn, entity in _own(draft, "document", ["documentInfo"], *_WITHDRAWN_FAMILIES).items():
            draft.set_removed(entity, True, name=aspect_of(entity, "documentInfo").get("title", urn))
    _plan_bookkeeping(draft)
    return draft, f"Some entities could not be read, and may still carry labels. {' '.join(gaps)}" if gaps else ""


def _plan_labels(draft: Draft, run: Run) -> list[str]:
    """Looks on every type of entity, soft-deleted ones too: a census reads only those that hold lineage."""
    gaps, left = [], set()

    def take(page: list[StoredEntity]) -> None:
        for entity in page:
            _plan_entity(draft, entity)
            tags = entity.aspects.get(TAGS)
            if _TAGS.intersection(entry_keys(TAGS, tags)).difference(own_labels(draft, entity, TAGS)):
                left.add(entity.urn)

    for kind, aspects in types_holding([TAGS, TERMS, PROPERTIES, DOCUMENTATION]).items():
        run.progress(f"Reading {kind} entities", 0, None)
        if problem := scan(run.catalog, kind, aspects, take).problem:
            gaps.append(f"{kind}: {problem}")
    if left:
        holders = counted(len(left), "entity", "entities")
        draft.notices.append(f"On {holders}, a custodian tag was added by someone else, and is left there.")
    return gaps


def _plan_entity(draft: Draft, entity: StoredEntity) -> None:
    ours = {aspect: own_labels(draft, entity, aspect) for aspect in (TAGS, TERMS, PROPERTIES, DOCUMENTATION)}
    removals = [
        *((TAGS, key, f"remove tag {short_name(key)}") for key in ours[TAGS] if key in _TAGS),
        *((TERMS, key, "detach the metric's term") for key in ours[TERMS]),
        *((PROPERTIES, key, f"clear {short_name(key)}") for key in ours[PROPERTIES] if key in _PROPERTIES),
        *((DOCUMENTATION, key, "remove the drafted description") for key in ours[DOCUMENTATION]),
    ]
    for aspect, key, summary in removals:
        draft.add(entity.urn, aspect, Action.REMOVE, summary, name=_name(entity.urn), key=key, value=ours[aspect][key])


def _plan_incidents(draft: Draft) -> None:
    for urn, entity in _own(draft, "incident", [incidents.INFO]).items():
        info = aspect_of(entity, incidents.INFO)
        if info.get("status", {}).get("state") == incidents.ACTIVE:
            value = incidents.resolved(draft, info, "its writes were purged. Nothing shows that the cause is gone.")
            version, title = version_of(entity, incidents.INFO), info.get("title", urn)
            draft.put(urn, incidents.INFO, value, "close the incident", name=title, if_version=version)


def _plan_bookkeeping(draft: Draft) -> None:
    """Nothing stays staged. Last reads are kept: DataHub has forgotten them, and they stop a wrong proposal."""
    records = [Record(impacts.RECORD, key, None) for key in draft.records.all(impacts.RECORD)]
    if (ledger := read_ledger(draft.records)) != Ledger():
        records += ledger_records(replace(ledger, staged={}, overview=""), draft.records)
    plan_records(draft, records, Stage.DECISIONS)


def _own(draft: Draft, kind: str, aspects: list[str], *families: str) -> dict[str, StoredEntity]:
    urns = [urn for family in families or ("",) for urn in list_own(draft.catalog, kind, family).whole()]
    return draft.read(urns, aspects if kind == "incident" else [*aspects, "status"], stamps=True)


def _name(urn: str) -> str:
    key = dataset_key(urn)
    return f"{short_name(urn)} ({key.platform if key else entity_type(urn)})"
