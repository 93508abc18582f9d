"""Telling a person who launched a decision from the UI what is wrong, in the terms of its form."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import dagster as dg

from custodian_dagster.defs.failures import clear_failures
from custodian_dagster.defs.wiring import DAILY_JOB, LAUNCHER_TAG
from custodian_dagster.model.errors import CustodianError

# The form's name for a flag, where it is another.
_FIELDS: Mapping[str, str] = {
    "for": "snooze_for",
    "schema": "only_schema",
    "drift": "only_drift",
    "volume": "only_volume",
}
_COMMANDS = {
    "`custodian sweep --write`": f"a run of {DAILY_JOB} with `write: true`",
    "`custodian accept --census`": "the job custodian_accept with `census: true`",
}
# The fields that a message speaks of in other words.
_PHRASES = {
    "DataHub user name": {"approver", "by"},
    "The reason": {"why"},
    "end date": {"until"},
    "The length of time": {"keep_for", "snooze_for"},
    "and a length of time": {"keep_for", "snooze_for"},
}
# With the next word, unless it keeps its capital as a name does.
_BREAK = re.compile(r"([.:]) (?:(?!Custodian|Dagster)([A-Z][a-z]*)(?= ))?")


@contextmanager
def clear_refusals(context: dg.OpExecutionContext) -> Iterator[None]:
    with clear_failures():
        try:
            yield
        except CustodianError as error:
            if LAUNCHER_TAG not in context.run.tags:
                error.args = (in_terms_of_the_form(str(error), context.op_config),)
            context.resources.custodian.afterwards.enter_context(_no_stack_trace())
            raise


def in_terms_of_the_form(message: str, fields: Mapping[str, object]) -> str:
    def field(flag: re.Match[str]) -> str:
        name = _FIELDS.get(flag[1], flag[1])
        return f"`{name}`" if name in fields else flag[0]

    for command, job in _COMMANDS.items():
        message = message.replace(command, job)
    message = re.sub(r"`custodian (approve|reject|restore)`", r"the job custodian_\1", message)
    message = re.sub(r"(?<!\S)--([a-z]+)(?: (?:NAME|DATE)\b)?", field, message)
    for phrase, names in _PHRASES.items():
        for name in fields.keys() & names:
            message = message.replace(phrase, f"{phrase} (`{name}`)", 1)
    problems = re.split(r"\n(?! )", re.sub(r"^(Nothing was \w+)\.\n", r"\1: ", message))
    return " ".join(map(_as_one_sentence, problems))


def _as_one_sentence(problem: str) -> str:
    """The cause and the fix, which the terminal gives apart."""
    line = " ".join(re.sub(r"(?<!:)\n", ",", problem).split())
    line += "" if line.endswith((".", "?")) else "."
    return _BREAK.sub(lambda found: f"{found[1].replace('.', ';')} {(found[2] or '').lower()}", line)


@contextmanager
def _no_stack_trace() -> Iterator[None]:
    """Dagster records the stack of a deliberate failure too, and shows it under the message."""
    before, sys.tracebacklimit = getattr(sys, "tracebacklimit", 1000), 0
    try:
        yield
    finally:
        sys.tracebacklimit = before
