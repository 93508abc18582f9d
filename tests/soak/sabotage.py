"""Three safeguards taken out, to show that the stories can fail."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest.mock import patch

from custodian_dagster.writeback import apply, incidents, marks
from custodian_dagster.writeback.attached_labels import remember_attached


def held_back_passes_for_dismissed():
    def unflagged(value, held_back=False, **changes):
        return replace(value, **changes)

    return patch.object(incidents, "replace", unflagged)


def only_the_record_remembers():
    return patch.object(incidents, "recall", lambda record, info: record)


@contextmanager
def labels_are_noted_only_once_verified():
    def verified(changes, readings):
        return [change for change, (outcome, _) in zip(changes, readings, strict=True) if outcome == "verified"]

    def only_after_a_loss(draft, *arguments, note=marks._note_attached):
        if not draft.has_written("freshness"):
            note(draft, *arguments)

    def nothing_ahead(plan, state):
        remember_attached(state, (), plan.attached)

    with ExitStack() as stack:
        stack.enter_context(patch.object(apply, "_note_additions", nothing_ahead))
        stack.enter_context(patch.object(apply, "_known_absent", verified))
        stack.enter_context(patch.object(marks, "_note_attached", only_after_a_loss))
        yield


SABOTAGES = {
    held_back_passes_for_dismissed: ("silenced alert",),
    only_the_record_remembers: ("lost edit", "silenced incident"),
    labels_are_noted_only_once_verified: ("wrong tags", "wrong impact tag"),
}
"""Each with the failures that count as finding it."""
