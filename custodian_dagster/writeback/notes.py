"""Rewriting our text in an incident, document or term without losing what people typed there."""

import re

from custodian_dagster.model.urns import digest

_FOOTER = "Custodian maintains the text above (revision {}). Notes added below this line are kept."
_FOUND_FOOTER = re.compile(
    r"(?:\n+[-*_]{3,})?\n+[*_]?Custodian maintains the text above \(revision (\w+)\)[^\n]*?kept\.[*_]?"
)
_CUT = "\n\n… The rest is left out, as DataHub cannot index a longer text."
_FENCE = re.compile(r"^`{3,}", re.MULTILINE)
_FOOTER_BYTES = 250
"""With room for what marks a cut."""


def with_notes(ours: str, current: str | None, most_bytes: int | None = None) -> str:
    """Our text, then whatever people added to the current one. Only ours is cut to keep within `most_bytes`."""
    # Quoted catalogue text must not pass for the footer.
    ours, current = ours.replace("Custodian maintains the text", "Custodian keeps the text"), current or ""
    footer = _FOUND_FOOTER.search(current)
    notes = current[footer.end() :] if footer else current
    if footer and footer[1] == _revision(_fitted(ours, notes, most_bytes)):
        return current
    if footer and footer[1] != _revision(above := current[: footer.start()]):
        notes = f"{notes.strip()}\n\nAn earlier text, as someone edited it:\n\n{above}"
    ours = _fitted(ours, notes, most_bytes)
    return f"{ours.rstrip()}\n\n---\n\n{_FOOTER.format(_revision(ours))}\n\n{notes.strip()}".rstrip()


def _fitted(ours: str, notes: str, most_bytes: int | None) -> str:
    if most_bytes is None:
        return ours
    raw, room = ours.encode(errors="replace"), most_bytes - _FOOTER_BYTES
    # If the notes alone are too long, giving up ours would gain nothing.
    if (taken := len(notes.strip().encode(errors="replace"))) < room:
        room -= taken
    if len(raw) <= room:
        return ours
    kept, open_fence = raw[:room].decode(errors="ignore").rstrip("`\\"), ""
    for fence in _FENCE.findall(kept):
        open_fence = fence if not open_fence else "" if len(fence) >= len(open_fence) else open_fence
    return f"{kept}\n{open_fence}".rstrip() + _CUT


def without_notes(text: str) -> str:
    """The part that is ours."""
    footer = _FOUND_FOOTER.search(text)
    return text[: footer.start()] if footer else text


def _revision(text: str) -> str:
    # DataHub's editor rewrites spacing and escapes on save, which is no edit.
    return digest(re.sub(r"[\s\\*_|`#-]", "", text))[:8]
