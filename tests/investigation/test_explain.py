import pytest

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.detectors.sweep.detector import detect_sweep
from custodian_dagster.investigation.descriptions import explain
from custodian_dagster.model.writes import Outcome
from tests.investigation.estates import EXPORT, MART, RAW, chain, schema, view
from tests.support.aspects import table, urn
from tests.support.llm import Status

SQL = "select day, sum(total) as revenue from shop.staged where paid group by 1"


def draft(site, *names, limit=200, **options):
    with site.open_run(**options) as run:
        return explain(run, run.catalog, names, limit)


def drafts_in(site, asset):
    entries = [each["documentation"] for each in (site.aspect(asset, "documentation") or {}).get("documentations", ())]
    pages = [
        page for page in site.catalog.list_urns("document") if not (site.aspect(page, "status") or {}).get("removed")
    ]
    infos = [site.aspect(page, "documentInfo") for page in pages]
    return entries, [info["contents"]["text"] for info in infos if info["relatedAssets"] == [{"asset": asset}]]


def test_the_plain_draft_tells_schema_sql_and_lineage(site):
    site.add(chain(), schema(MART, "day", "revenue"), view(MART, SQL))
    printed = site.cli("explain", "mart", "raw", "--json")
    assert [each["text"] for each in printed.json["drafts"]] == [
        "A view in postgres with 2 columns: day, revenue. It is built from shop.staged (postgres). "
        "It has one row for each day. It keeps the rows where paid. It computes revenue as SUM(total). "
        "It feeds shop.export (postgres)."
    ]
    assert printed.json["skipped"] == ["shop.raw (postgres) already has a description."]
    assert drafts_in(site, MART) == ([], [])


@pytest.mark.parametrize("sql", ["select {{ ref('a') }} from (", "select 'unclosed", "call refresh()"])
def test_sql_that_does_not_parse_adds_nothing(site, sql):
    site.add(table(urn("a.b", "some-new-engine")), view(urn("a.b", "some-new-engine"), sql))
    assert draft(site).rows[0].text == "A view in some-new-engine."


@pytest.mark.parametrize(("version", "counts"), [("v1.6.0", [1, 1]), ("v1.5.0", [0, 1])])
def test_a_draft_is_marked_written_once_and_gives_way_to_a_person(remote_site, version, counts):
    remote_site.gms.version = version
    remote_site.add(chain())
    assert {each.outcome for each in draft(remote_site, write=True).receipts.rows} == {Outcome.VERIFIED}
    found = drafts_in(remote_site, MART)
    assert [len(each) for each in found] == counts
    assert found[1][0].startswith("**Draft by Custodian")
    assert drafts_in(remote_site, RAW) == ([], [])
    assert draft(remote_site, write=True).receipts.rows == ()
    remote_site.add([Write(MART, "editableDatasetProperties", {"description": "Daily sales."})])
    draft(remote_site, write=True)
    assert drafts_in(remote_site, MART) == ([], [])
    assert remote_site.aspect(MART, "editableDatasetProperties") == {"description": "Daily sales."}


def test_a_draft_does_not_move_the_deadness_score(site):
    site.add(chain(), table("shop.old", reads=["shop.raw"], created=900))
    before, _ = site.detect(detect_sweep, write=False)
    assert site.cli("explain", "--write").status == 0
    assert drafts_in(site, urn("shop.old"))[0]
    assert site.detect(detect_sweep, write=False)[0].rows == before.rows


def test_the_limit_moves_on_to_tables_with_no_draft(site):
    site.add(chain())
    assert [draft(site, limit=1, write=True).rows[0].urn for _ in range(2)] == [EXPORT, MART]


def test_a_models_draft_is_marked_and_cached_and_a_failure_uses_the_template(site, model):
    site.configure(llm=model.settings())
    site.add(chain())
    model.script({"text": "Sales, built from the staged orders."}, Status(500))
    assert draft(site, "mart", write=True).rows[0].by_llm == "openai/first"
    assert "with the language model openai/first" in drafts_in(site, MART)[0][0]
    assert [tool["function"]["name"] for tool in model.requests[0]["tools"]] == ["get_notes", "get_columns", "get_sql"]
    both = draft(site, write=True)
    assert {row.urn: bool(row.by_llm) for row in both.rows} == {MART: True, EXPORT: False}
    assert ([each.urn for each in both.receipts.rows if ":dataset:" in each.urn], both.usage.templates) == ([EXPORT], 1)
