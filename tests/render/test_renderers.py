"""What each renderer does with any view."""

import subprocess
import sys
from pathlib import Path

import pytest

from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.findings import Finding, Severity
from custodian_dagster.render.blocks import Code, Diff, Excerpt, Facts, Group, Place, Text, first_of, only
from custodian_dagster.render.markdown import section_entries
from custodian_dagster.render.section import Section, sheet
from custodian_dagster.render.tables import table
from custodian_dagster.render.terminal import show_sections
from custodian_dagster.reporting.html.page import report_files, report_sections
from tests.support.report import HOSTILE, Report, everywhere, subject_of, swept


@pytest.fixture(params=[Place.TERMINAL, Place.DAGSTER, Place.REPORT], ids=lambda place: place.name)
def place(request):
    return request.param


@pytest.fixture
def draw(place, capsys):
    def text_of(*sections):
        if place is Place.TERMINAL:
            show_sections(sections)
            return capsys.readouterr().out
        if place is Place.DAGSTER:
            return "\n".join(section_entries(sections).values())
        subject = subject_of([], swept())
        return Report(dict(report_files(subject, [*report_sections(subject), *sections]))).text(sections[0].name)

    return text_of


def toy(*blocks):
    return Section("toy", "Toys", "Two are broken", blocks=blocks)


def test_every_kind_of_text_is_drawn(draw):
    diff = Diff([Excerpt("-", "canonical", "wheels", "cart"), Excerpt("+", "candidate", "")])
    inside = [Text("prose", "label"), Facts([("Colour", "green"), ("Unsaid", "")]), Code(["mend it;"]), diff]
    text = draw(toy(table(["Toy"], ["kite"], lambda name: [name]), Group("More", "", inside, "more")))
    wanted = ["Two are broken", "kite", "label", "prose", "green", "mend it;", "wheels", "cart", "nothing like it"]
    assert [each for each in wanted if each not in text] == []
    assert "Unsaid" not in text


def test_what_is_empty_or_meant_for_another_place_is_left_out(draw, place):
    empty = Group("Vacant", "Vacant", [table(["Toy"], [], list)], "vacant")
    text = draw(toy(empty, Group("More", "", [only(place, Text("here")), only(~place, Text("there"))], "more")))
    assert "here" in text and "there" not in text and "Vacant" not in text


def test_only_what_is_drawn_is_made_and_the_rest_is_counted(draw, place):
    made = set()
    rows = table(["Toy"], range(100_000), lambda number: made.add(number) or [f"toy{number}"])
    text = draw(toy(rows, first_of(2, "box", range(3), lambda number: Text(f"box{number}"), key="boxes")))
    most, rest = {Place.TERMINAL: (25, "99,975"), Place.DAGSTER: (50, "99,950"), Place.REPORT: (250, "100,000")}[place]
    assert made == set(range(most)) and rest in text
    assert "box1" in text and "box2" not in text


def test_a_sheet_is_made_only_when_it_is_read():
    made = []
    rows = sheet(["real", "double"], [1, 2], double=lambda number: made.append(number) or 2 * number).rows
    assert made == []
    assert list(rows) == [[1, 2], [2, 4]]


@pytest.mark.parametrize("name", everywhere("orders").results)
def test_no_view_lets_text_act_in_the_terminal_or_in_markdown(name, capsys):
    subject = everywhere(HOSTILE)
    sections = all_detectors()[name].view(subject.results[name], subject)
    show_sections(sections)
    printed, entries = capsys.readouterr().out, section_entries(sections)
    assert "<img src=x" in printed and "\\<img src=x" in "".join(entries.values())
    assert not {"\x1b", "\u202e"} & set(printed + "".join([*entries, *entries.values()]))
    outside_code = "".join(part for entry in entries.values() for part in entry.split("```")[::2])
    assert "<img" not in outside_code.replace("\\<", "")


def test_a_finding_has_the_repr_whose_digest_open_incidents_have_stored():
    assert repr(Finding("sweep", "a", Severity.INFO, "b", gist="It is late.")) == (
        "Finding(detector='sweep', cause='a', severity=<Severity.INFO: 'info'>, title='b', urn=None, facts=(), "
        "next_step='', affected=(), owners=(), incident_type=None, impacted=(), evidence='', narrative='', "
        "snoozed_until=None)"
    )


def test_views_load_no_renderer():
    heavy = "dagster", "rich", "jinja2", "sqlglot", "duckdb", "scipy"
    views = ", ".join(f"custodian_dagster.detectors.{name}.view" for name in all_detectors())
    code = f"import sys, {views}; print(sorted(sys.modules.keys() & {heavy}))"
    done = subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
