"""How a difference is worded and quoted. Loads no sqlglot."""

import re

_SIDE = re.compile(r"\b([Tt]he) (canonical|candidate)\b")
_CONTEXT = 60
"""Characters kept on each side of a difference."""


def with_sides(summary: str, canonical: str, candidate: str) -> str:
    """The summary with other words for its two sides. A name from the SQL never follows "the", so none is touched."""
    return _SIDE.sub(lambda found: f"{found[1]} {candidate if found[2] == 'candidate' else canonical}", summary)


def shared_start(one: str, other: str) -> int:
    """How many characters they have in common before they part."""
    parted = (at for at, (ours, theirs) in enumerate(zip(one, other, strict=False)) if ours != theirs)
    return next(parted, min(len(one), len(other)))


def around_the_difference(one: str, other: str) -> tuple[str, str]:
    """Both, without a long start or end that they share."""
    start = shared_start(one, other)
    end = shared_start(one[start:][::-1], other[start:][::-1])
    head = one.rfind(" ", 0, start - _CONTEXT) + 1 if start > 2 * _CONTEXT and one != other else 0
    tail = end - _CONTEXT if end > 2 * _CONTEXT else 0

    def kept(text: str) -> str:
        return "… " * bool(head) + text[head : len(text) - tail] + " …" * bool(tail)

    return kept(one), kept(other)
