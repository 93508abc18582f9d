"""Remembering which tags and terms we attached.

DataHub's dbt source keeps an entity's other tags and terms, but rewrites them without their attribution. Ours would
then pass for a person's, and stay for good.
"""

from collections.abc import Iterable

from custodian_dagster.model.writes import Action, Change
from custodian_dagster.storage.state import StateStore
from custodian_dagster.writeback.entries import TAGS, TERMS

_STATE_KEY = "placed_labels"


def read_attached(state: StateStore) -> dict[str, set[str]]:
    """By entity, the urns of the labels."""
    return state.read(_STATE_KEY, dict[str, set[str]]) or {}


def remember_attached(state: StateStore, verified: Iterable[Change]) -> None:
    if not (changes := [change for change in verified if change.aspect in (TAGS, TERMS)]):
        return
    attached = read_attached(state)
    for change in changes:
        labels = attached.setdefault(change.urn, set())
        if change.action is Action.ADD:
            labels.add(change.key)
        else:
            labels.discard(change.key)
    state.write(_STATE_KEY, {urn: sorted(labels) for urn, labels in attached.items() if labels})
