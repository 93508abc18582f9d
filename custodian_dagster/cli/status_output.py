"""A table's status in the terminal."""

from datetime import UTC, datetime

from rich.text import Text

from custodian_dagster.model.text import counted, one_line
from custodian_dagster.render.commands import with_program
from custodian_dagster.render.terminal import print_text, say, show_table
from custodian_dagster.status.answers import Status, TableStatus
from custodian_dagster.status.wording import age, particulars, place

_MOST_PROBLEMS = 10
_COLOURS = {Status.BROKEN: "red", Status.AT_RISK: "yellow", Status.UNKNOWN: "magenta", Status.OK: "green"}


def show_status(answer: TableStatus, *, is_first: bool, called: str = "custodian") -> None:
    now, mark = datetime.now(UTC), f" ({answer.retirement})" if answer.retirement in ("staged", "retired") else ""
    verdict = (answer.status.value, f"bold {_COLOURS[answer.status]}")
    print_text(Text.assemble("" if is_first else "\n", verdict, "  ", (one_line(answer.name), "bold"), mark))
    for line in (answer.reason, *answer.notes):
        say(with_program(one_line(line), called))
    for problem in answer.problems[:_MOST_PROBLEMS]:
        about = f"  ({problem.severity} {problem.detector}, {place(problem)})"
        print_text(Text.assemble("\n  ", (one_line(problem.title), "bold"), (about, "dim")))
        for label, text in particulars(problem, now):
            say(f"    {label}: {with_program(one_line(text), called)}")
    if (more := len(answer.problems) - _MOST_PROBLEMS) > 0:
        say(f"\n  … and {counted(more, 'more problem')}, in --json.", "dim")
    if answer.checked or answer.never_checked:
        say()
    rows = [[each.detector, each.result, f"{age(each.at, now)} ago", one_line(each.detail)] for each in answer.checked]
    show_table(["Checked", "Result", "When", "Evidence"], rows)
    if answer.never_checked:
        say(f"Never checked: {', '.join(answer.never_checked)}.", "dim")
