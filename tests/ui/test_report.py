"""The report in Chromium."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from custodian_dagster.detectors.sweep.model.deadness import Verdict
from tests.support.browser import open_tab
from tests.support.report import HOSTILE, Report, dataset, deadness, everywhere, subject_of, swept

pytestmark = pytest.mark.services


@pytest.fixture
def demo_url(built_demo):
    return Path(built_demo.json["report"]).as_uri()


@pytest.fixture
def long_url(tmp_path):
    sizes = {"unsized": None, "small": 900, "large": 2_000_000_000} | {f"t{each}": 1000 + each for each in range(30)}
    rows = [*(deadness(name, size=size) for name, size in sizes.items()), deadness("forgotten", Verdict.IN_USE)]
    return Report.of(subject_of([dataset(row.name) for row in rows], swept(*rows))).save(tmp_path)


def test_the_demos_report_is_whole_and_asks_for_nothing(browser, demo_url):
    with open_tab(browser, demo_url) as tab:
        page = tab.page
        expect(page.locator("h1")).to_contain_text("findings need a person")
        finding = page.locator(".finding", has_text="raw_shipments is stale")
        finding.locator("summary").click()
        expect(finding.get_by_text("at most 24 h old")).to_be_visible()
        expect(page.locator(".lineage").first).to_contain_text("Logistics")
        assert page.locator(".charts img").first.evaluate("image => image.naturalWidth") > 0
        # The width of names is estimated where the picture is made.
        assert page.locator(".lineage g").evaluate_all(
            "boxes => boxes.every(box => box.getBBox().width <= box.querySelector('rect').getBBox().width)"
        )
        assert (tab.errors, tab.outside) == ([], [])


@pytest.mark.parametrize("width", [390, 1024])
def test_nothing_spills_over_a_small_screen(browser, demo_url, width):
    with open_tab(browser, demo_url, viewport={"width": width, "height": 800}) as tab:
        tab.page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
        assert tab.page.evaluate("document.documentElement.scrollWidth") <= width


def test_on_a_phone_no_cell_lies_off_the_screen_and_long_tables_still_fold(browser, demo_url):
    with open_tab(browser, demo_url, viewport={"width": 390, "height": 800}) as tab:
        tab.page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
        edges = tab.page.locator(".table td").evaluate_all("all => all.map(td => td.getBoundingClientRect().right)")
        assert max(edges) <= 390
        expect(tab.page.locator("#writes tbody tr:visible")).to_have_count(12)


@pytest.mark.parametrize(("scheme", "other"), [("light", "dark"), ("dark", "light")])
def test_the_theme_follows_the_system_until_it_is_switched(browser, long_url, scheme, other):
    background = {"light": "rgb(247, 247, 245)", "dark": "rgb(19, 21, 25)"}
    with open_tab(browser, long_url, color_scheme=scheme) as tab:
        expect(tab.page.locator("body")).to_have_css("background-color", background[scheme])
        tab.page.get_by_role("button", name="Light or dark").click()
        expect(tab.page.locator("body")).to_have_css("background-color", background[other])
        tab.page.reload()
        expect(tab.page.locator("body")).to_have_css("background-color", background[other])


def test_search_reaches_folded_rows_and_closed_groups_and_undoes_itself(browser, long_url):
    with open_tab(browser, long_url) as tab:
        page, shown = tab.page, tab.page.locator("#sweep tbody tr:visible")
        expect(shown).to_have_count(12)
        page.keyboard.press("/")
        page.keyboard.type("T29 consumes")
        expect(shown).to_contain_text(["t29"])
        expect(page.get_by_role("status")).to_have_text("1 match on this page. sweep.csv has every dataset.")
        page.get_by_role("searchbox").fill("forgotten")
        expect(shown).to_contain_text(["forgotten"])
        page.get_by_role("searchbox").fill("")
        expect(shown).to_have_count(12)
        page.get_by_role("button", name="Show all 33").click()
        expect(shown).to_have_count(33)


@pytest.mark.parametrize("width", [390, 1440])
def test_a_search_for_a_full_name_shows_every_match_and_leaves_no_dead_link(browser, demo_url, width):
    with open_tab(browser, demo_url, viewport={"width": width, "height": 800}) as tab:
        page = tab.page
        page.get_by_role("searchbox").fill('"shop"."main"."treasury_report"')
        for section in ("findings", "sweep", "metrics"):
            expect(page.locator(f"#{section} [data-item]:visible").first).to_contain_text("treasury_report")
        expect(page.locator("#metrics .case:visible").get_by_text("Counterexample")).to_be_visible()
        assert page.locator("[data-item]:not([hidden])").evaluate_all("all => all.every(it => it.checkVisibility())")
        expect(page.locator(".finding:visible")).to_be_in_viewport()
        assert page.locator("nav a:visible").evaluate_all(
            "all => all.every(link => document.querySelector(link.hash).checkVisibility())"
        )
        page.get_by_role("searchbox").fill("shop.main.no_such_table")
        expect(page.get_by_role("status")).to_contain_text("No match on this page. sweep.csv has every dataset.")
        expect(page.get_by_role("status").get_by_role("link").first).to_have_attribute("href", "sweep.csv")
        assert tab.errors == []


def test_all_findings_open_at_once_and_a_command_is_copied_whole(browser, demo_url):
    with open_tab(browser, demo_url, permissions=["clipboard-read", "clipboard-write"]) as tab:
        page = tab.page
        page.get_by_role("button", name="Open all").click()
        expect(page.locator(".finding > dl:visible")).to_have_count(page.locator(".finding").count())
        expect(page.locator(".finding", has_text="raw_shipments is stale")).to_contain_text("Data platform")
        page.locator(".finding", has_text="looks unused").get_by_role("button").first.click()
        expect(page.locator(".copy.done")).to_have_count(1)
        copied = page.evaluate("navigator.clipboard.readText()")
        assert copied == 'custodian --demo approve shop.main.orders_backup_old --by "$(whoami)"'
        page.get_by_role("button", name="Close all").click()
        expect(page.locator(".finding > dl:visible")).to_have_count(0)


def test_on_paper_every_row_column_and_picture_is_whole_and_light(browser, demo_url):
    a4_within_margins = {"width": 703, "height": 1000}
    with open_tab(browser, demo_url, viewport=a4_within_margins, color_scheme="dark") as tab:
        page = tab.page
        page.emulate_media(media="print")
        assert page.locator("[data-item]").evaluate_all("all => all.every(it => it.checkVisibility())")
        edges = page.locator("td, .lineage, img, code").evaluate_all(
            "all => all.map(it => it.getBoundingClientRect().right)"
        )
        assert max(edges) <= 703
        expect(page.locator(".charts img").first).to_have_css("filter", "none")
        expect(page.locator("h1")).to_have_css("color", "rgb(29, 33, 40)")


def test_sizes_sort_by_value_with_the_unknown_last_both_ways(browser, long_url):
    with open_tab(browser, long_url) as tab:
        table = tab.page.locator("#sweep table").first
        for first in ("large", "small"):
            table.get_by_role("button", name="Size").click()
            names = table.locator("td.name a").all_text_contents()
            assert (names[0], names[-1]) == (first, "unsized")
            expect(table.locator("tbody tr").first).to_be_visible()


def test_every_row_is_there_without_scripts(browser, long_url):
    with open_tab(browser, long_url, java_script_enabled=False) as tab:
        expect(tab.page.locator("#sweep tbody tr:visible")).to_have_count(33)
        expect(tab.page.get_by_role("searchbox")).to_be_hidden()


def test_markup_in_the_catalogue_is_shown_as_text(browser, tmp_path):
    with open_tab(browser, Report.of(everywhere(HOSTILE)).save(tmp_path)) as tab:
        expect(tab.page.locator(".finding .title")).to_contain_text('<img src=x onerror="document.title=1">')
        assert tab.page.title().startswith("Custodian")
        assert tab.page.locator("img").evaluate_all("images => images.map(each => each.naturalWidth > 0)") == [True]
        assert (tab.errors, tab.outside) == ([], [])


def test_the_policy_would_stop_a_script_that_got_past_the_escaping(browser, long_url, tmp_path):
    page = tmp_path / "report.html"
    page.write_bytes(page.read_bytes().replace(b"</main>", b"</main><script>document.title = 'ran'</script>"))
    with open_tab(browser, long_url) as tab:
        assert tab.page.title() != "ran"
        assert any("Content Security Policy" in error for error in tab.errors)
