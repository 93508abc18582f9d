from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.note_reading import TODAY, is_evidence, labelled
from custodian_dagster.investigation.rules.notes.reading import read_notes

TEXTS = [text for text, _ in labelled("tuning")]


def notes(text, **more):
    return read_notes(text, TODAY, timedelta(days=30), **more)


def test_no_harmless_text_is_evidence():
    assert [text for text, reports in labelled("tuning") if not reports and is_evidence(text)] == []


def test_every_report_is_evidence_but_the_known_misses():
    missed = [text for text, reports in labelled("tuning") if reports and not is_evidence(text)]
    assert missed == [
        "The extractor is hard-coded to the 2025 folder.",
        "The nightly run takes so long that it is cut off before it finishes.",
        "Until the vendor fixes their side, this is a copy of February.",
        "The team that owned the feed was disbanded and nobody runs it.",
        "Marketing asked us to stop the Braze sync, so it's off.",
        "Durations are reported in ms since agent 2.3, earlier rows are seconds.",
        "We are reloading history this week, so totals will move around.",
        "Cookie banner change means roughly half of sessions are no longer tracked.",
        "The spreadsheet this reads from was deleted.",
        "Half the stores still run the old POS, whose export we can no longer read.",
        "New stores aren't in the mapping sheet, so their sales fall out of the join.",
        "Prices were loaded with a comma as the decimal separator and came out as null.",
        "Our IP got banned by the site.",
        "The merge key changed, so updates are inserted as new rows.",
        "Do not use for March, the numbers are still being restated.",
    ]


@given(st.lists(st.sampled_from(TEXTS) | st.text(max_size=30), max_size=6), st.sampled_from([" ", "\n", "\r\n\r\n- "]))
def test_a_quote_is_always_a_slice_of_the_text(parts, glue):
    text = glue.join(parts)
    assert all(note.quote and note.quote in text for note in notes(text))


def test_a_wrapped_line_is_quoted_whole():
    line = "The extractor has been\n  failing since the upgrade."
    assert [note.quote for note in notes(f"Orders.\r\n\r\n* {line}\r\n* Ask the platform team.")] == [line]


@pytest.mark.parametrize("written", ["2026-03-04", "4 March", "March 4th", "Mar 4, 2026", "04.03.2026"])
def test_dates_as_people_write_them(written):
    assert notes(f"The feed broke on {written}.")[0].at == datetime(2026, 3, 4, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        pytest.param("```\nThe load is failing.\n```", False, id="code"),
        pytest.param("## Symptoms\n- The load is failing.", False, id="what-if-section"),
        pytest.param("The load is failing.\nUpdate: fixed.", False, id="fixed-below"),
        pytest.param("The load is failing.\nIt should be fixed by Friday.", True, id="fix-promised"),
        pytest.param("2026-03-08: the load is failing.\n2026-01-02: fixed the rounding.", True, id="newest-first"),
        pytest.param("The feed broke on 2026-13-45.", True, id="impossible-date"),
    ],
)
def test_what_surrounds_a_line_matters(text, counts):
    assert is_evidence(text) is counts
