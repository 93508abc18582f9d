"""An investigation as Markdown. It names moments and never ages, so a rerun on the same evidence reads the same."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, time

from custodian_dagster.model.investigation import Clue, Investigation, Suspect
from custodian_dagster.model.text import (
    capitalized,
    counted,
    markdown_code,
    markdown_table,
    markdown_text,
    moment,
    some_of,
)
from custodian_dagster.model.times import day

OPEN = "**Status:** open"
_MOST_ROWS = 300


def title_of(found: Investigation) -> str:
    return f"Post-mortem: {found.names[found.target]}, {day(found.opened_at)}"


def when(at: datetime) -> str:
    """A note's date has no time of day."""
    return day(at) if at.time() == time() else moment(at)


def post_mortem(found: Investigation) -> str:
    sections = {
        "Summary": _summary(found),
        "Root cause": _root_cause(found),
        "Symptoms": _bullets(each.title for each in found.symptoms),
        "Recommended actions": ["\n".join(f"{n}. {markdown_text(text)}" for n, text in enumerate(found.actions, 1))],
        "Blast radius": _blast_radius(found),
        "Owners to notify": _owners(found),
        "Timeline": _table(["When", "What"], [[when(event.at), event.text] for event in found.timeline]),
        "Ruled out": _table(["Asset", "Why"], ruled_out(found)),
        "Earlier post-mortems": _bullets(
            f"{each.title} ({each.urn}){f', which pointed to {each.cause}' if each.cause else ''}"
            for each in found.earlier
        ),
        "What was checked": [markdown_text(checked_sentence(found))],
        "What could not be read": _bullets(found.gaps),
    }
    body = (f"## {title}\n\n" + "\n\n".join(parts) for title, parts in sections.items() if parts)
    return "\n\n".join([OPEN, *body])


def checked_sentence(found: Investigation) -> str:
    deepest = max(suspect.hops for suspect in found.suspects)
    upstream = f" and all {counted(len(found.suspects) - 1, 'asset')} upstream, to {counted(deepest, 'hop')}"
    return f"On the target{upstream if deepest else ''}: {'; '.join(found.checked)}."


def rivals(found: Investigation) -> list[Suspect]:
    """Those with evidence that the cause outweighs."""
    return [suspect for suspect in found.suspects[1:] if not suspect.ruled_out]


def ruled_out(found: Investigation) -> list[list[object]]:
    """One row for each reason."""
    names: dict[str, list[str]] = defaultdict(list)
    for suspect in found.suspects:
        if suspect.ruled_out:
            names[suspect.ruled_out].append(found.names[suspect.urn])
    return [[some_of(assets, 25), capitalized(reason)] for reason, assets in names.items()]


def _summary(found: Investigation) -> list[str]:
    parts = [f"**Reported:** {markdown_text(found.context)}"] if found.context else []
    parts.append(markdown_text(found.summary))
    return [
        *parts,
        *([f"**Drafted by a language model:** {markdown_text(found.narrative)}"] if found.narrative else []),
    ]


def _root_cause(found: Investigation) -> list[str]:
    if found.cause is None:
        return ["Undetermined. No asset is blamed for its place in the lineage alone."]
    parts = _quoted(found, found.cause)
    if found.sql_diff:
        parts += ["Its SQL has changed:", markdown_code("\n".join(found.sql_diff), "diff")]
    if not found.cause.by_llm:
        others = [clue for clue in found.suspects[0].clues[1:] if not clue.dismissed]
        parts += ["Also on record there:", *_bullets(map(_inline, others))] if others else []
    if others_with_evidence := rivals(found):
        lines = (f"{found.names[each.urn]}: {_inline(each.clues[0])}" for each in others_with_evidence)
        parts += ["Weaker evidence points elsewhere too:", *_bullets(lines)]
    return parts + (_quoted(found, found.llm_lead) if found.llm_lead else [])


def _quoted(found: Investigation, clue: Clue) -> list[str]:
    by = f"Proposed by the language model {markdown_text(clue.by_llm)}, and not confirmed: " if clue.by_llm else ""
    intro = f"{by}**{markdown_text(found.names[clue.urn])}**, from its {markdown_text(clue.place)}:"
    # In a code block the line stays exactly as it was written, and inert.
    return [intro, markdown_code(clue.quote, "text")]


def _inline(clue: Clue) -> str:
    return f"{clue.statement} (“{clue.quote}”)"


def _blast_radius(found: Investigation) -> list[str]:
    rows: list[list[object]] = [
        [each.hops, each.name, each.type, ", ".join(found.names[urn] for urn in each.owners) or "none"]
        for each in found.blast_radius
        if not each.is_twin
    ]
    parts = _table(["Hops", "Asset", "Kind", "Owners"], rows) or ["Lineage shows nothing downstream."]
    if found.also_fed:
        names = some_of([found.names[urn] for urn in found.also_fed], 25)
        parts.append(markdown_text(f"The cause also feeds {names}, which may have the same fault."))
    return parts


def _owners(found: Investigation) -> list[str]:
    def listed(urns: Sequence[str], limit: int) -> str:
        return some_of([found.names[urn] for urn in urns], limit)

    parts = _table(["Owner", "Of"], [[found.names[owner], listed(urns, 6)] for owner, urns in found.owners.items()])
    return parts + ([f"**No owner:** {markdown_text(listed(found.unowned, 50))}"] if found.unowned else [])


def _table(header: list[str], rows: list[list[object]]) -> list[str]:
    more = [f"And {len(rows) - _MOST_ROWS:,} more, which `--json` lists."] if len(rows) > _MOST_ROWS else []
    return [markdown_table(header, rows[:_MOST_ROWS]), *more] if rows else []


def _bullets(lines: Iterable[str]) -> list[str]:
    listed = [f"- {markdown_text(line)}" for line in lines]
    more = [f"- and {len(listed) - _MOST_ROWS:,} more"] if len(listed) > _MOST_ROWS else []
    return ["\n".join(listed[:_MOST_ROWS] + more)] if listed else []
