"""Planning tags, terms and property values, and the definitions that they need."""

from collections.abc import Collection, Sequence

from custodian_dagster.catalog.protocol import Json, StoredEntity
from custodian_dagster.model.findings import Mark
from custodian_dagster.model.labels import KEEP_TAG, Owned, Property, Tag, own_prefix
from custodian_dagster.model.text import one_line, shorten
from custodian_dagster.model.urns import entity_type, short_name
from custodian_dagster.model.writes import Action, Stage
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
_AMBER, _RED, _GREY, _GREEN = "#d97706", "#dc2626", "#6b7280", "#16a34a"
_TAGS: dict[str, tuple[str, str]] = {
    Tag.DEPRECATION_CANDIDATE: (_AMBER, "Looks unused, and waits for a person to approve or reject its retirement."),
    Tag.STALE: (_RED, "Its data is older than was promised."),
    Tag.STALE_UPSTREAM: (_AMBER, "Its data is older than was promised, because a table upstream is stale."),
    Tag.UNMEASURED: (_GREY, "It has a freshness promise that could not be checked."),
    Tag.INCIDENT_IMPACTED: (_RED, "It depends on something that has an open incident."),
    Tag.METRIC_CANONICAL: (_GREEN, "It holds the agreed definition of a metric."),
    Tag.METRIC_NONCONFORMING: (_AMBER, "It computes a metric differently from the agreed definition."),
    KEEP_TAG: (_GREEN, "Add this to a table, and Custodian will never propose to retire it."),
}
_PROPERTIES: dict[str, tuple[str, str, str]] = {
    Property.DEADNESS_SCORE: ("Deadness score", "number", "From 0 to 1: how much suggests that nobody needs it."),
    Property.REASON: ("Why it looks unused", "string", "The evidence for proposing its retirement."),
    Property.FRESHNESS_EVIDENCE: ("Freshness evidence", "string", "The promise beside the measurement."),
    Property.CANONICAL_SQL: ("Canonical SQL", "string", "The agreed SQL of a metric."),
}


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
        keep_values = mark.keep_values and len(draft.changes) == before
        if owned.terms:
            attached = entry_keys(TERMS, aspect_of(entity, TERMS))
            ours = [term for term in attached if term.startswith(own_prefix("glossaryTerm"))]
            _plan_entries(draft, entity, TERMS, "term", mark.terms, ours)
        _plan_properties(draft, entity, mark, owned, keep_values)


def _plan_entries(
    draft: Draft, entity: StoredEntity, aspect: str, noun: str, wanted: Collection[str], owned: Collection[str]
) -> None:
    value = aspect_of(entity, aspect)
    present = entry_keys(aspect, value)
    for key in dict.fromkeys(wanted):
        if key not in present:
            draft.add(
                entity.urn, aspect, Action.ADD, f"add {noun} {draft.findings.name(key)}", key=str(key), value=True
            )
    for key, removal in own_labels(draft, entity, aspect).items():
        if key in owned and key not in wanted:
            summary = f"remove {noun} {draft.findings.name(key)}"
            draft.add(entity.urn, aspect, Action.REMOVE, summary, key=key, value=removal)


def own_labels(draft: Draft, entity: StoredEntity, aspect: str) -> dict[str, str | None]:
    """The entries of a shared list that we may remove, each with the value that its removal takes."""
    value, attached = aspect_of(entity, aspect), set(draft.attached.get(entity.urn, ()))
    # The score shows that we staged the table, even when the local state is lost.
    if Property.DEADNESS_SCORE in entry_keys(PROPERTIES, aspect_of(entity, PROPERTIES)):
        attached.add(Tag.DEPRECATION_CANDIDATE)
    stripped: dict[str, str | None] = {key: UNSIGNED for key in unsigned_keys(aspect, value) if key in attached}
    # Beside a signed entry of ours, an unsigned one is a person's.
    return stripped | dict.fromkeys(entry_keys(aspect, value, ours=True))


def _plan_properties(draft: Draft, entity: StoredEntity, mark: Mark, owned: Owned, keep_values: bool) -> None:
    for urn in owned.properties:
        wanted, found = mark.properties.get(urn), entry_value(PROPERTIES, aspect_of(entity, PROPERTIES), urn)
        if isinstance(wanted, str) and len(wanted.encode()) > _MAX_VALUE_BYTES:
            wanted = wanted.encode()[:_MAX_VALUE_BYTES].decode(errors="ignore") + "…"
        if wanted is None and found is not None:
            draft.add(entity.urn, PROPERTIES, Action.REMOVE, f"clear {short_name(urn)}", key=str(urn))
        elif wanted != found and not (keep_values and found is not None):
            summary = f"set {short_name(urn)} = {shorten(one_line(str(wanted)), 120)}"
            draft.add(entity.urn, PROPERTIES, Action.ADD, summary, key=str(urn), value=wanted)


def plan_definitions(draft: Draft, marks: Sequence[Mark]) -> None:
    """Defines what the plan or the marks use. A definition that exists is left as people have it."""
    used = {change.key for change in draft.changes if change.action is Action.ADD}
    used.update(label for mark in marks for label in (*mark.tags, *mark.properties))
    if Tag.DEPRECATION_CANDIDATE in used:
        used.add(KEEP_TAG)
    needed = sorted(str(urn) for urn in used if urn in _TAGS or urn in _PROPERTIES)
    draft.detector = ""
    for kind, aspect in (("tag", "tagProperties"), ("structuredProperty", "propertyDefinition")):
        urns = [urn for urn in needed if entity_type(urn) == kind]
        stored = draft.read(urns, [aspect, "status"])
        for urn in urns:
            if not aspect_of(stored.get(urn), aspect):
                summary = f"define the {'tag' if kind == 'tag' else 'property'}"
                draft.put(urn, aspect, _definition(urn), summary, name=short_name(urn), stage=Stage.DEFINITIONS)
            draft.set_removed(stored.get(urn), False, name=short_name(urn), stage=Stage.DEFINITIONS)


def _definition(urn: str) -> Json:
    if urn in _TAGS:
        colour, description = _TAGS[urn]
        return {"name": short_name(urn), "description": description, "colorHex": colour}
    title, value_type, description = _PROPERTIES[urn]
    holders = ("dataset", "glossaryTerm", "chart") if urn == Property.CANONICAL_SQL else ("dataset",)
    return {
        "qualifiedName": short_name(urn),
        "displayName": title,
        "description": description,
        "valueType": f"urn:li:dataType:datahub.{value_type}",
        "entityTypes": [f"urn:li:entityType:datahub.{holder}" for holder in holders],
        "cardinality": "SINGLE",
    }
