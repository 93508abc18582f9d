"""Walking a person through the staged tables. It only gathers answers: nothing is written from here."""

import sys
from dataclasses import dataclass, field

from custodian_dagster.cli.deciding import looking
from custodian_dagster.cli.terminal import complain, heading, say
from custodian_dagster.detectors.sweep.model.deadness import Deadness, Verdict
from custodian_dagster.model.errors import Refused, UsageError
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.text import byte_size, counted, some_of
from custodian_dagster.model.times import day
from custodian_dagster.narration.cautions import cached_caution
from custodian_dagster.retirement.people import reason_text
from custodian_dagster.retirement.review import Review, verdict_text
from custodian_dagster.settings import Settings

_CHOICES = {"approve": ("a", "y", "yes"), "reject": ("r",), "skip": ("s", "", "n", "no"), "quit": ("q",)}


@dataclass
class Answers:
    approved: list[str] = field(default_factory=list)
    rejected: dict[str, str] = field(default_factory=dict)
    """By urn, the reason."""


def walk(settings: Settings) -> Answers:
    with looking(settings) as run:
        review = Review(run)
        if gaps := review.estate.coverage.gaps:
            raise Refused(f"The census is partial, so nothing can be approved. {gaps[0].rstrip('.')}.")
        estate, rows = review.estate, list(review.verdicts(review.staged).values())
    if not rows:
        say(f"Nothing is staged in {estate.source}. `custodian sweep --write` stages candidates.")
        return Answers()
    if not sys.stdin or not sys.stdin.isatty():
        raise UsageError(
            "With no table named, approve asks about each staged one, and that needs a terminal. Name the tables, "
            f"as in `custodian approve TABLE --by NAME`. Staged: {some_of([row.name for row in rows], 10)}."
        )
    say(f"{counted(len(rows), 'table')} staged in {estate.source}. Nothing is written until you confirm at the end.")
    for row in rows:
        if row.verdict is not Verdict.CANDIDATE:
            say(f"{estate.label(row.urn)} is passed over, as it is now {verdict_text(row)}", "dim")
    try:
        answers = _ask_about([row for row in rows if row.verdict is Verdict.CANDIDATE], review)
        if (answers.approved or answers.rejected) and _is_confirmed(answers, estate):
            return answers
    except (EOFError, KeyboardInterrupt):
        say()
        raise Refused("Stopped. Nothing was changed.") from None
    say("Nothing was changed.")
    return Answers()


def _ask_about(rows: list[Deadness], review: Review) -> Answers:
    answers = Answers()
    for number, row in enumerate(rows, 1):
        heading(f"{number} of {len(rows)}", review.estate.label(row.urn))
        for label, text in _evidence(row, review):
            say(f"  {label:<10} {text}")
        choice = _choice()
        if choice == "quit":
            break
        if choice == "approve":
            answers.approved.append(row.urn)
        elif choice == "reject":
            answers.rejected[row.urn] = _reason()
    return answers


def _evidence(row: Deadness, review: Review) -> list[tuple[str, str]]:
    estate, staging = review.estate, review.ledger.staged.get(row.urn)
    facts = [
        *(("" if index else "Evidence", sentence) for index, sentence in enumerate(row.evidence)),
        ("Caution", str(cached_caution(review.run.state, row.urn) or "")),
        ("Score", f"{row.score:.2f}"),
        ("Size", byte_size(row.size_bytes)),
        ("Owners", some_of([*review.run.owner_names.of(estate.owners(row.urn))])),
        ("With it", some_of([estate.label(urn) for urn in estate.lineage.siblings(row.urn)[1:]])),
        ("Frees", some_of([estate.label(urn) for urn in row.frees])),
        ("Staged", day(staging.since) if staging else ""),
        ("Earlier", earlier.sentence if (earlier := review.decisions.latest([row.urn])) else ""),
        ("Urn", row.urn),
    ]
    return [(label, text) for label, text in facts if text]


def _choice() -> str:
    while True:
        typed = input("[a]pprove, [r]eject, [s]kip or [q]uit? (skip) ").strip().lower()
        for choice, spellings in _CHOICES.items():
            if typed in (choice, *spellings):
                return choice
        say("Type a, r, s or q.")


def _reason() -> str:
    while True:
        try:
            return reason_text(input("Why is it needed? "), required=True)
        except UsageError as error:
            complain(str(error))


def _is_confirmed(answers: Answers, estate: Estate) -> bool:
    say()
    for verb, urns in (("Deprecate", answers.approved), ("Keep", answers.rejected)):
        for urn in urns:
            say(f"{verb:<10} {estate.label(urn)}")
    # No default: one Enter too many must neither write nor throw the answers away.
    while (typed := input("Write these decisions? [y/n] ").strip().lower()) not in ("y", "yes", "n", "no"):
        say("Type y or n.")
    return typed.startswith("y")
