"""Planning the entities of ours that hold text: documents, records and glossary terms."""

from collections.abc import Sequence

import msgspec

from custodian_dagster.catalog.protocol import Forbidden, Json, StoredEntity
from custodian_dagster.catalog.records import record_properties
from custodian_dagster.catalog.registry import ASSET_TYPES
from custodian_dagster.model.findings import Document, Record, Term
from custodian_dagster.model.text import one_line, shorten
from custodian_dagster.model.urns import entity_type
from custodian_dagster.model.writes import LocalRecord, Stage
from custodian_dagster.writeback.draft import Draft, aspect_of, version_of
from custodian_dagster.writeback.entries import audit_stamp
from custodian_dagster.writeback.notes import with_notes

_INFO, _SETTINGS = "documentInfo", "documentSettings"
# The index refuses a longer text, and with it the whole update, although the write succeeds.
_MAX_TEXT_BYTES = 32_000
_MAX_ASSETS = 500
_RELATABLE = {*ASSET_TYPES, "glossaryTerm", "tag", "domain"}
_RECORD_TEXT = "Custodian keeps state in this document's properties. Deleting it makes Custodian forget that state."
_NO_DOCUMENTS = "This server is older than 1.4 and has no documents: none is written, and records stay in local state."


def plan_documents(draft: Draft, documents: Sequence[Document]) -> None:
    if documents and not draft.records.in_catalog:
        draft.notices.append(_NO_DOCUMENTS)
        return
    try:
        stored = draft.read((document.urn for document in documents), [_INFO, _SETTINGS, "status"], stamps=True)
    except Forbidden as refusal:
        if len(documents) == 1:
            draft.notices.append(f"The document {documents[0].title!r} is left as it is. {refusal}")
        else:
            plan_documents(draft, documents[: len(documents) // 2])
            plan_documents(draft, documents[len(documents) // 2 :])
        return
    for document in documents:
        entity = stored.get(document.urn)
        draft.set_removed(entity, document.withdrawn, name=document.title)
        if not document.withdrawn:
            _plan_page(draft, document, entity, {}, "document", Stage.FINDINGS)
            if not aspect_of(entity, _SETTINGS):
                # Before v1.6, a document is listed only if it says so.
                listed = {"showInGlobalContext": True}
                draft.put(document.urn, _SETTINGS, listed, "list among the documents", name=document.title)


def plan_records(draft: Draft, records: Sequence[Record], stage: Stage = Stage.DECISIONS) -> None:
    """A forgotten record keeps its document, soft-deleted, since the server offers us no way to delete one."""
    if gap := draft.records.gap:
        raise Forbidden(f"Nothing was written. {gap}")
    plain = [(record, msgspec.json.decode(msgspec.json.encode(record.data))) for record in records]
    changed = [(record, data) for record, data in plain if data != draft.records.get(record.kind, record.key)]
    if not draft.records.in_catalog:
        draft.local_records += [LocalRecord(record.kind, record.key, data, record.after) for record, data in changed]
        return
    stored = draft.read((record.urn for record, _ in changed), [_INFO, _SETTINGS, "status"], stamps=True)
    for record, _ in changed:
        entity, needs = stored.get(record.urn), record.after
        title = record.title or aspect_of(entity, _INFO).get("title") or f"Custodian record: {record.kind}"
        page = Document(f"record.{record.kind}", record.key, title, record.markdown or _RECORD_TEXT, record.assets)
        _plan_page(draft, page, entity, record_properties(record), "record", stage, needs)
        draft.set_removed(entity, record.data is None, name=title, stage=stage, needs=needs)
        if not aspect_of(entity, _SETTINGS):
            draft.put(
                record.urn,
                _SETTINGS,
                {"showInGlobalContext": False},
                "hide from search",
                name=title,
                stage=stage,
                needs=needs,
            )


def _plan_page(
    draft: Draft,
    page: Document,
    entity: StoredEntity | None,
    properties: Json,
    noun: str,
    stage: Stage,
    needs: Sequence[str] = (),
) -> None:
    current = aspect_of(entity, _INFO)
    assets = [urn for urn in dict.fromkeys(page.assets) if entity_type(urn) in _RELATABLE][:_MAX_ASSETS]
    wanted = {
        "title": shorten(one_line(page.title), 250),
        "contents": {"text": with_notes(page.markdown, current.get("contents", {}).get("text"), _MAX_TEXT_BYTES)},
        "relatedAssets": [{"asset": urn} for urn in assets],
        "customProperties": {**current.get("customProperties", {}), **properties},
    }
    if all((current.get(field) or None) == (value or None) for field, value in wanted.items()):
        return
    stamp = audit_stamp(draft.now)
    blank = {"status": {"state": "PUBLISHED"}, "source": {"sourceType": "NATIVE"}, "created": stamp}
    value = {**blank, **current, **wanted, "lastModified": stamp}
    summary = f"{'update' if current else 'create'} the {noun}"
    draft.put(
        page.urn, _INFO, value, summary, name=page.title, stage=stage, if_version=version_of(entity, _INFO), needs=needs
    )


def plan_terms(draft: Draft, terms: Sequence[Term]) -> None:
    aspect = "glossaryTermInfo"
    stored = draft.read((term.urn for term in terms), [aspect, "status"], stamps=True)
    for term in terms:
        entity = stored.get(term.urn)
        draft.set_removed(entity, term.withdrawn, name=term.name, stage=Stage.DEFINITIONS)
        if term.withdrawn:
            continue
        draft.created.add(term.urn)
        current = aspect_of(entity, aspect)
        definition = with_notes(term.markdown, current.get("definition"), _MAX_TEXT_BYTES)
        value = {"name": term.name, "termSource": "INTERNAL", **current, "definition": definition}
        if value != current:
            summary, version = f"{'update' if current else 'create'} the glossary term", version_of(entity, aspect)
            draft.put(term.urn, aspect, value, summary, name=term.name, stage=Stage.DEFINITIONS, if_version=version)
