"""Three safeguards taken out, to show that the stories can fail."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest.mock import patch

from custodian_dagster.writeback import apply, incidents, marks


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

    with ExitStack() as stack:
        stack.enter_context(patch.object(apply, "_note_additions", lambda *_: None))
        stack.enter_context(patch.object(apply, "_known_absent", verified))
        stack.enter_context(patch.object(marks, "_note_attached", lambda *_: None))
        yield


SABOTAGES = {
    held_back_passes_for_dismissed: ("silenced alert",),
    only_the_record_remembers: ("lost edit", "silenced incident"),
    labels_are_noted_only_once_verified: ("wrong tags", "wrong impact tag"),
}
"""Each with the failures that count as finding it."""
