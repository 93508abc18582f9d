"""Findings and snoozes as Markdown, for the pages and checks of Dagster's assets."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from custodian_dagster.detection.snoozes import EVERY_DETECTOR, Snooze, snooze_of
from custodian_dagster.model.damage import Symptom
from custodian_dagster.model.findings import Failure, Finding, Severity
from custodian_dagster.model.text import markdown_text, one_line, shorten, some_of
from custodian_dagster.render.commands import around_code, program, with_program
from custodian_dagster.render.markdown import FOLDED_LENGTH, markdown_link
from custodian_dagster.render.section import Subject

SNOOZED, SYMPTOMS = "snoozed", "symptoms"
_MOST_LISTED, _MOST_NAMES = 50, 10
_LONG_WORD = re.compile(r"\S{42,}")


@dataclass(frozen=True)
class Causes:
    subject: Subject
    findings: Sequence[Finding]
    echoes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By detector, the root of each echo."""
    snoozes: Sequence[Snooze] = ()
    explained_by: Mapping[str, Finding] = field(default_factory=dict)
    """By incident urn, the finding that an earlier run folded it into."""

    @cached_property
    def _ranked(self) -> list[Finding]:
        return sorted(self.findings, key=lambda it: (bool(it.snoozed_until), -it.severity.rank, -len(it.affected)))

    @cached_property
    def _echoes_of(self) -> dict[tuple[str, str], list[str]]:
        primary, found = self.subject.estate.lineage.primary, defaultdict(list)
        for detector, roots in self.echoes.items():
            for echo, root in {primary(echo): primary(root) for echo, root in roots.items()}.items():
                found[detector, root].append(echo)
        return found

    @cached_property
    def _by_urn(self) -> dict[str | None, list[Finding]]:
        found = defaultdict(list)
        for each in self.findings:
            found[each.urn].append(each)
        return found

    def entries(self, shown: int) -> dict[str, str]:
        """The gravest few, each short enough to show without a click. Then all, with their next steps."""
        due = [each for each in self._ranked if not each.snoozed_until and each.severity is not Severity.INFO]
        entries = {f"{at}. {each.severity}": self._brief(each) for at, each in enumerate(due[:shown], 1)}
        if self.findings:
            parts = [self._whole(each) for each in self._ranked[:_MOST_LISTED]]
            rest = len(self.findings) - len(parts)
            more = [f"And {rest:,} more, which the report's findings.csv lists."] * bool(rest)
            entries["all findings"] = "\n\n".join([*parts, *more]).ljust(FOLDED_LENGTH)
        return entries

    def failure(self, failure: Failure) -> str:
        """An item of a check's list, with the root, the echoes and the owner beneath it."""
        finding = next(
            (each for each in self._by_urn.get(failure.urn, ()) if failure.text.startswith(each.title)), None
        )
        owners = self.subject.estate.owners(failure.urn) if failure.urn else ()
        facts = self._facts(finding, _MOST_NAMES) if finding else [self._owners(owners)] * bool(failure.urn)
        title = markdown_link(shorten(one_line(failure.text), 600), self.subject.url(failure.urn))
        return "  \n  ".join([title, *map(markdown_text, facts)])

    def _brief(self, finding: Finding) -> str:
        title = f"**{markdown_link(_breakable(shorten(finding.title, 160)), self.subject.url(finding.urn))}**"
        lines = [title, *(markdown_text(_breakable(shorten(each, 220))) for each in self._facts(finding, 3))]
        while len(text := "  \n".join(lines)) >= FOLDED_LENGTH and len(lines) > 1:
            lines.pop()
        return text

    def _whole(self, finding: Finding) -> str:
        lines = [markdown_text(each) for each in (*filter(None, [finding.gist]), *self._facts(finding, _MOST_NAMES))]
        if finding.next_step:
            settings = self.subject.settings
            parts = around_code(
                with_program(one_line(finding.next_step), program(settings) if settings else "custodian")
            )
            # A space at either end of the prose is kept, which `markdown_text` would drop.
            said = (
                f"`{part}`" if at % 2 else markdown_text(f"x{part}x")[1:-1] for at, part in enumerate(parts) if part
            )
            lines.append(f"Next step: {''.join(said)}")
        title = markdown_link(finding.title, self.subject.url(finding.urn))
        return "\n".join([f"**{title}** ({finding.severity})\n", *(f"- {line}" for line in lines)])

    def _facts(self, finding: Finding, most: int) -> Iterator[str]:
        estate = self.subject.estate
        yield self._owners(finding.owners)
        if snooze := snooze_of(finding, estate, self.snoozes):
            yield snooze.sentence
        if root := self.explained_by.get(finding.incident_urn):
            yield f"Last seen as a symptom of: {root.title}"
        if echoes := self._echoes_of.get((finding.detector, estate.lineage.primary(finding.urn or ""))):
            yield f"Echoes: {some_of(sorted(map(estate.name, echoes)), most)}"
        if finding.symptoms:
            yield f"Symptoms: {some_of([each.title for each in finding.symptoms], most)}"

    def _owners(self, urns: Sequence[str]) -> str:
        return f"Owner: {some_of([*map(self.subject.owner_name, urns)], 3) or 'none on record'}"


def snoozes_text(subject: Subject, snoozes: Sequence[Snooze]) -> str:
    """Who, why and until when."""
    parts = [
        f"**{markdown_link(_breakable(subject.estate.name(each.urn)), subject.url(each.urn))}**"
        + f" ({each.detector} only)" * (each.detector != EVERY_DETECTOR)
        + f"  \n{markdown_text(each.sentence)}"
        for each in snoozes[:_MOST_LISTED]
    ]
    more = [f"And {len(snoozes) - len(parts):,} more, which `custodian snooze` lists."] * (len(snoozes) > len(parts))
    return "\n\n".join([*parts, *more]) or "No table is snoozed."


def symptoms_text(subject: Subject, explained: Sequence[tuple[Symptom, Finding]]) -> str:
    """Each symptom over its root."""
    parts = [
        f"**{markdown_text(_breakable(symptom.title))}**  \nA symptom of: "
        + markdown_link(_breakable(root.title), subject.url(root.urn))
        for symptom, root in explained[:_MOST_LISTED]
    ]
    return "\n\n".join([*parts, *[f"And {len(explained) - len(parts):,} more."] * (len(explained) > len(parts))])


def _breakable(text: str) -> str:
    """A long name would push the page's table off the screen."""
    return _LONG_WORD.sub(lambda word: re.sub(r"([^.]{0,30}\.|[^.]{30})", "\\1\N{ZERO WIDTH SPACE}", word[0]), text)
