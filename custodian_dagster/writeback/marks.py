"""Planning tags, terms and property values, and the definitions that they need."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

from custodian_dagster.catalog.protocol import Forbidden, Json, StoredEntity
from custodian_dagster.model.findings import Mark
from custodian_dagster.model.labels import IMPACT, SOURCE, Owned, PropertyText, TagText, own_prefix
from custodian_dagster.model.text import one_line
from custodian_dagster.model.urns import entity_type, short_name
from custodian_dagster.model.writes import Action, Change, Stage
from custodian_dagster.writeback.draft import Draft, aspect_of, is_removed
from custodian_dagster.writeback.entries import (
    PROPERTIES,
    TAGS,
    TERMS,
    UNSIGNED,
    entry_keys,
    entry_value,
    unsigned_keys,
)

# Longer values are refused, or on older servers stored and never indexed.
_MAX_VALUE_BYTES = 32_000
_SETTINGS = "structuredPropertySettings"
PLATFORM_INFO = "dataPlatformInfo"


def plan_marks(draft: Draft, marks: Sequence[Mark], owned: Owned) -> None:
    aspects = ["status", TAGS, *([PROPERTIES] if owned.properties else []), *([TERMS] if owned.terms else [])]
    stored = draft.read((mark.urn for mark in marks), aspects)
    for mark in marks:
        # Any write to an unknown urn would create it.
        entity = stored.get(mark.urn) or (StoredEntity(mark.urn, {}) if mark.urn in draft.created else None)
        if entity is None:
            continue
        if is_removed(entity) and mark.urn not in draft.created:
            mark = Mark(mark.urn)
        before = len(draft.changes)
        _plan_entries(draft, entity, TAGS, "tag", mark.tags, owned.tags)
        tag_changes = draft.changes[before:]
        if owned.terms:
            attached = entry_keys(TERMS, aspect_of(entity, TERMS))
            ours = [term for term in attached if term.startswith(own_prefix("glossaryTerm"))]
            _plan_entries(draft, entity, TERMS, "term", mark.terms, ours)
        _plan_properties(draft, entity, mark, owned, tag_changes)


def _plan_entries(
    draft: Draft, entity: StoredEntity, aspect: str, noun: str, wanted: Collection[str], owned: Collection[str]
) -> None:
    value = aspect_of(entity, aspect)
    present = entry_keys(aspect, value)
    _note_attached(draft, entity, aspect, owned)
    for key in dict.fromkeys(wanted):
        if key not in present:
            draft.add(
                entity.urn, aspect, Action.ADD, f"add {noun} {draft.findings.name(key)}", key=str(key), value=True
            )
    for key, removal in own_labels(draft, entity, aspect).items():
        if key in owned and key not in wanted:
            summary = f"remove {noun} {draft.findings.name(key)}"
            draft.add(entity.urn, aspect, Action.REMOVE, summary, key=key, value=removal)


def _note_attached(draft: Draft, entity: StoredEntity, aspect: str, labels: Collection[str]) -> None:
    """Brings what is known of these labels in line with the entity. One that a person shares with us is theirs."""
    value = aspect_of(entity, aspect)
    shared = set(entry_keys(aspect, value, ours=True)).intersection(unsigned_keys(aspect, value))
    ours = set(own_labels(draft, entity, aspect)) - shared
    draft.seen_attached[entity.urn] = draft.attached_to(entity.urn).difference(labels) | ours.intersection(labels)
    draft.seen_labels.update((entity.urn, label) for label in ours)


def check_attached(draft: Draft, detectors: Collection[str]) -> None:
    """Forgets labels that were taken off unseen, or one that a person adds later would pass for ours."""
    theirs = [owned for name, owned in draft.owned.items() if name in detectors]
    tags, has_terms = {tag for owned in theirs for tag in owned.tags}, any(owned.terms for owned in theirs)
    impacted, changing = set(draft.findings.impact_tagged), {(each.urn, each.key) for each in draft.changes}
    unseen = (
        {
            (urn, label)
            for urn, labels in draft.attached.items()
            for label in labels
            if label in tags
            or (label in IMPACT.tags and urn not in impacted)
            or (has_terms and entity_type(label) == "glossaryTerm")
        }
        - changing
        - draft.seen_labels
    )
    try:
        stored = draft.read(sorted(urn for urn, _ in unseen), [TAGS, TERMS])
    except Forbidden:
        return  # The census names what the account may not read, and a later run looks again.
    for urn, label in unseen:
        if not any(label in entry_keys(aspect, aspect_of(stored.get(urn), aspect)) for aspect in (TAGS, TERMS)):
            draft.seen_attached[urn] = draft.attached_to(urn) - {label}


def own_labels(draft: Draft, entity: StoredEntity, aspect: str) -> dict[str, str | None]:
    """The entries of a shared list that we may remove, each with the value that its removal takes."""
    value, attached = aspect_of(entity, aspect), draft.attached_to(entity.urn)
    properties = entry_keys(PROPERTIES, aspect_of(entity, PROPERTIES))
    attached.update(
        tag for each in draft.owned.values() for tag, witness in each.witnesses.items() if witness in properties
    )
    attached.update(_traced(draft, entity))
    stripped: dict[str, str | None] = {key: UNSIGNED for key in unsigned_keys(aspect, value) if key in attached}
    # Beside a signed entry of ours, an unsigned one is a person's.
    return stripped | dict.fromkeys(entry_keys(aspect, value, ours=True))


def _traced(draft: Draft, entity: StoredEntity) -> Iterator[str]:
    """The tags that our properties say we wanted. A person may have been first, which only the local state knows."""
    for detector, owned in draft.owned.items():
        if owned.traces and not draft.has_written(detector):
            for tag, (urn, pattern) in owned.traces.items():
                if re.match(pattern, str(entry_value(PROPERTIES, aspect_of(entity, PROPERTIES), urn)), re.DOTALL):
                    yield tag


def _plan_properties(draft: Draft, entity: StoredEntity, mark: Mark, owned: Owned, tag_changes: list[Change]) -> None:
    # The values may be the only sign that a tag without its source is ours, so they outlast it.
    waits = any(change.value == UNSIGNED for change in tag_changes)
    order: dict[str, Any] = {"stage": Stage.BOOKKEEPING, "needs": (entity.urn,)} if waits else {}
    start, end = mark.kept_between
    for urn in owned.properties:
        wanted, found = mark.properties.get(urn), entry_value(PROPERTIES, aspect_of(entity, PROPERTIES), urn)
        if isinstance(wanted, str) and len(wanted.encode()) > _MAX_VALUE_BYTES:
            wanted = wanted.encode()[:_MAX_VALUE_BYTES].decode(errors="ignore") + "…"
        still_fits = found is not None and str(found).startswith(start) and str(found).endswith(end)
        if wanted is None and found is not None:
            draft.add(entity.urn, PROPERTIES, Action.REMOVE, f"clear {short_name(urn)}", key=str(urn), **order)
        elif wanted != found and not (mark.keep_values and still_fits and not tag_changes):
            summary = f"set {short_name(urn)} = {one_line(str(wanted))}"
            draft.add(entity.urn, PROPERTIES, Action.ADD, summary, key=str(urn), value=wanted, **order)


def plan_definitions(draft: Draft, marks: Sequence[Mark]) -> None:
    """Defines what the plan or the marks use. A definition that exists is left as people have it."""
    used = {change.key for change in draft.changes if change.action is Action.ADD}
    used.update(label for mark in marks for label in (*mark.tags, *mark.properties))
    needed: dict[str, TagText | PropertyText] = {}
    for owned in (IMPACT, *draft.owned.values()):
        for texts in (owned.tags, owned.properties):
            needed.update({urn: texts[urn] for urn in texts if urn in used})
        needed.update({} if used.isdisjoint(owned.tags) else owned.offered)
    draft.detector = ""
    for kind, aspect in (("tag", "tagProperties"), ("structuredProperty", "propertyDefinition")):
        urns = [urn for urn in sorted(needed) if entity_type(urn) == kind]
        stored = draft.read(urns, [aspect, "status", *[_SETTINGS] * (kind == "structuredProperty")])
        for urn in urns:
            if not aspect_of(stored.get(urn), aspect):
                summary = f"define the {'tag' if kind == 'tag' else 'property'}"
                draft.put(
                    urn, aspect, _definition(urn, needed[urn]), summary, name=short_name(urn), stage=Stage.DEFINITIONS
                )
            draft.set_removed(stored.get(urn), False, name=short_name(urn), stage=Stage.DEFINITIONS)
            if kind == "structuredProperty" and not aspect_of(stored.get(urn), _SETTINGS):
                shown = {"showInAssetSummary": True, "hideInAssetSummaryWhenEmpty": True}
                draft.put(urn, _SETTINGS, shown, "show in assets' summaries", name=short_name(urn))
    if any(change.action in (Action.ADD, Action.APPEND) for change in draft.changes):
        _plan_platform(draft)


def _plan_platform(draft: Draft) -> None:
    """The name beside our tags and assertions. Tried only along with those, as the account may not be allowed to."""
    with suppress(Forbidden):
        if not aspect_of(draft.read([SOURCE], [PLATFORM_INFO]).get(SOURCE), PLATFORM_INFO):
            info = {"name": "custodian", "displayName": "Custodian", "type": "OTHERS", "datasetNameDelimiter": "."}
            draft.put(SOURCE, PLATFORM_INFO, info, "name the platform", name="Custodian", stage=Stage.DEFINITIONS)


def _definition(urn: str, text: TagText | PropertyText) -> Json:
    if isinstance(text, TagText):
        return {"name": short_name(urn), "description": text.description, "colorHex": text.colour}
    return {
        "qualifiedName": short_name(urn),
        "displayName": text.title,
        "description": text.description,
        "valueType": f"urn:li:dataType:datahub.{text.value_type}",
        "entityTypes": [f"urn:li:entityType:datahub.{holder}" for holder in text.holders],
        "cardinality": "SINGLE",
    }
