"""Remembering which tags and terms we attached.

DataHub's dbt source keeps an entity's other tags and terms, but rewrites them without their attribution. Ours would
then pass for a person's, and stay for good. So a label is noted before it is sent, and whenever it is seen signed.
"""

from collections.abc import Iterable, Mapping

from custodian_dagster.model.writes import Action, Change
from custodian_dagster.storage.state import StateStore
from custodian_dagster.writeback.entries import TAGS, TERMS

_STATE_KEY = "placed_labels"


def read_attached(state: StateStore) -> dict[str, set[str]]:
    """By entity, the urns of the labels."""
    return state.read(_STATE_KEY, dict[str, set[str]]) or {}


def remember_attached(
    state: StateStore, changes: Iterable[Change], corrected: Mapping[str, Iterable[str]] | None = None
) -> None:
    """Takes the `corrected` labels of some entities, and then the changes as made."""
    changes = [change for change in changes if change.aspect in (TAGS, TERMS)]
    if not (changes or corrected):
        return
    before = read_attached(state)
    attached = {urn: set(labels) for urn, labels in {**before, **(corrected or {})}.items()}
    for change in changes:
        labels = attached.setdefault(change.urn, set())
        if change.action is Action.ADD:
            labels.add(change.key)
        else:
            labels.discard(change.key)
    if (attached := {urn: labels for urn, labels in attached.items() if labels}) != before:
        state.write(_STATE_KEY, {urn: sorted(labels) for urn, labels in attached.items()})
