import pytest

from custodian_dagster.defs.summaries import summary
from custodian_dagster.render.links import Link


def shown(*arguments, **options):
    return {key: each.value for key, each in summary(*arguments, **options).items()}


def test_a_cell_is_text_and_only_a_link_leads_anywhere():
    cells = [Link("a]b", "https://hub.example/x"), Link("nowhere"), "[x](https://other.example) | y"]
    row = shown("Headline", ["A", "B", "C"], [cells])["summary"].splitlines()[-1]
    assert row == r"| [a\]b](https://hub.example/x) | nowhere | \[x\](https\://other.example) \| y |"


def test_a_short_summary_is_left_whole():
    assert shown("Fine.", ["Table"], [["orders"]]) == {"summary": "**Fine.**\n\n| Table |\n| --- |\n| orders |"}


def test_a_long_summary_keeps_its_worst_rows_without_their_evidence():
    page = shown("Bad.", ["Table", "State", "Why"], [[f"t{each}", "STALE", "a | b " * 40] for each in range(80)])
    assert list(page) == ["summary", "details"]
    assert "| Table | State |\n| --- | --- |\n| t0 | STALE |\n" in page["summary"]
    assert page["details"].endswith("And 30 more.")


@pytest.mark.parametrize(("headline", "name"), [("Bad.", "n " * 150), ("Bad.", "n" * 3000), ("Bad." + "*" * 2000, "n")])
def test_any_summary_is_short_enough_to_show_without_a_click(headline, name):
    glance = shown(headline, ["Table", "Why"], [[name, "why"]] * 50)["summary"]
    assert len(glance) < 1000
    assert glance.startswith("**Bad.")


def test_a_short_table_that_is_too_wide_for_the_page_is_narrowed_too():
    name = "warehouse.analytics.finance.order_history (snowflake)"
    row = [Link(name, "https://hub.example/x"), "STALE", "3 d", "no", "why"]
    page = shown("Bad.", ["Table", "State", "Age", "Drift", "Why"], [row], key="models")
    name = "…\N{WORD JOINER}finance.order_history (snowflake)"
    narrowed = f"| [{name}](https://hub.example/x) | STALE | 3\N{NO-BREAK SPACE}d |\n"
    assert narrowed in page["models"]
    assert "warehouse.analytics" in page["models: details"] and len(page["models: details"]) == 1000


def test_a_column_that_would_lie_off_the_page_is_left_to_the_details():
    page = shown("Sent.", ["Outcome", "Entity", "Change", "Problem"], [["verified", "e" * 40, "c" * 40, ""]])
    assert "| Outcome | Entity |\n" in page["summary"]
