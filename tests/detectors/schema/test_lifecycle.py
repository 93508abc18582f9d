from datetime import UTC, datetime, timedelta

import pytest

from custodian_dagster.acceptance import accept
from custodian_dagster.detectors.schema.detector import detect_schema
from custodian_dagster.detectors.schema.view import failures
from custodian_dagster.model.acceptance import Acceptance
from custodian_dagster.model.errors import Refused
from custodian_dagster.model.scope import Scope
from tests.support.aspects import NOW, dashboard, removed, table, urn
from tests.support.models import chart, derived, incident_states, model, model_urn, only_incident, schema

WHOLE, CUT = {"id": "int", "income": "numeric", "city": "text"}, {"id": "int", "city": "text"}
IMPACTED = ["custodian.incident_impacted"]


def changes(site, days=0, **options):
    result, receipts = site.detect(detect_schema, NOW + timedelta(days=days), **options)
    assert not receipts.having("failed")
    return [(row.urn, row.column, row.change, row.root) for row in result.rows]


def accepted(site, name, **options):
    with site.open_run(datetime.now(UTC)) as run:
        return accept(Acceptance(name, "risk-team", **options), run, run.catalog)


def begin(site, *more):
    site.add(schema("raw", **WHOLE), model("risk", "raw", ["income"]), *more)
    assert changes(site) == []
    return site


def test_a_models_source_drops_a_column_on_a_server_that_refuses_ml_incidents(remote_site):
    site = begin(remote_site, model("geo", "raw", ["city"]), model("churn", trained_on="raw"))
    site.add(schema("raw", **CUT))

    assert changes(site, 1) == [(urn("raw"), "income", "removed", None)]

    incident = only_incident(site)
    assert (incident["entities"], incident["type"], incident["priority"]) == ([urn("raw")], "DATA_SCHEMA", 0)
    assert incident["title"] == "raw lost column income (feeds models churn, risk)"
    assert "**Features hit:** income" in incident["description"]
    assert [site.tags(model_urn(name)) for name in ("risk", "churn", "geo")] == [IMPACTED, IMPACTED, []]

    site.add(schema("raw", **WHOLE))
    assert changes(site, 2) == []
    assert only_incident(site)["status"]["state"] == "RESOLVED"
    assert site.tags(model_urn("risk")) == []


def test_a_lasting_break_stays_open_and_is_not_rewritten_even_without_local_state(site):
    begin(site).add(schema("raw", **CUT))
    changes(site, 1)
    for day in (2, 3):
        result, receipts = site.detect(detect_schema, NOW + timedelta(days=day))
        assert ([row.column for row in result.rows], receipts.rows) == (["income"], ())
        site.forget_local_state()
    site.add(schema("raw", **WHOLE))
    changes(site, 4)
    assert only_incident(site)["status"]["state"] == "RESOLVED"


def test_a_rebuilt_baseline_resolves_nothing(remote_site):
    remote_site.gms.version = "v1.3.0"
    begin(remote_site).add(schema("raw", **CUT))
    changes(remote_site, 1)
    remote_site.forget_local_state()
    assert changes(remote_site, 2) == changes(remote_site, 3) == []
    assert only_incident(remote_site)["status"]["state"] == "ACTIVE"


def test_a_missing_schema_is_unknown(site):
    begin(site, schema("mart", **WHOLE), derived("mart", "raw"), dashboard("sales", "mart")).add(schema("raw"))
    result, _ = site.detect(detect_schema)
    assert (result.rows, result.unknown, site.incidents()) == ((), (urn("raw"),), {})

    site.add(schema("raw", **CUT), schema("mart", **CUT))
    changes(site, 1)
    site.add(schema("raw"))
    assert changes(site, 2) == [(urn("mart"), "income", "removed", urn("raw"))]
    assert incident_states(site) == {(urn("raw"), "DATA_SCHEMA"): "ACTIVE"}


def test_a_harmless_change_is_shown_once_and_a_dry_run_moves_nothing(site):
    begin(site).add(schema("raw", **WHOLE, age="int"))
    added = [(urn("raw"), "age", "added", None)]
    assert [changes(site, write=False), changes(site, -1), changes(site, 1), changes(site, 2)] == [added] * 3 + [[]]
    assert site.incidents() == {}
    site.add(schema("raw", **WHOLE))
    assert changes(site, 3) == [(urn("raw"), "age", "removed", None)]


@pytest.mark.parametrize("order", [("id", "gross", "city"), ("id", "city", "gross")])
def test_undoing_a_rename_to_an_unlike_name_ends_the_break(site, order):
    begin(site).add(schema("raw", **{name: WHOLE.get(name, "numeric") for name in order}))
    assert (urn("raw"), "income", "removed", None) in changes(site, 1)
    site.add(schema("raw", **WHOLE))
    assert changes(site, 2) == []
    assert only_incident(site)["status"]["state"] == "RESOLVED"


def test_a_break_that_nothing_reads_raises_no_incident(site):
    begin(site, schema("scratch", **WHOLE)).add(schema("scratch", **CUT))
    assert changes(site, 1) == changes(site, 2) == [(urn("scratch"), "income", "removed", None)]
    assert site.incidents() == {}


def spread(site):
    twin = urn("raw", "dbt")
    siblings = table(twin, siblings={"siblings": [urn("raw")], "primary": True})
    lineage = [derived("stage", twin), derived("mart", "stage", pay="income"), derived("report", "mart", total="pay")]
    begin(site, siblings, *lineage, chart("Earnings", "report", "total"), chart("Cities", "stage", "city"))
    site.add(
        schema(twin, **WHOLE),
        schema("stage", **WHOLE),
        schema("mart", id="int", pay="int"),
        schema("report", total="int"),
    )
    changes(site)
    site.add(*(schema(name, **CUT) for name in ("raw", twin, "stage")), schema("mart", id="int"))
    return twin


def test_siblings_and_downstream_tables_join_their_roots_incident(site):
    twin = spread(site)

    assert set(changes(site, 1)) == {
        (urn("raw"), "income", "removed", None),
        (twin, "income", "removed", None),
        (urn("stage"), "income", "removed", urn("raw")),
        (urn("mart"), "pay", "removed", urn("raw")),
    }
    description = only_incident(site)["description"]
    assert "**Charts hit:** Earnings\n" in description
    assert "**Columns hit downstream:** report.total\n" in description


def test_an_echo_seen_before_its_root_hands_over(site):
    begin(site, schema("mart", **WHOLE), derived("mart", "raw"), dashboard("sales", "mart")).add(schema("mart", **CUT))
    changes(site, 1)
    site.add(schema("raw", **CUT))
    changes(site, 2)
    assert incident_states(site) == {(urn("raw"), "DATA_SCHEMA"): "ACTIVE", (urn("mart"), "DATA_SCHEMA"): "RESOLVED"}


def test_tables_that_feed_each_other_make_one_incident(site):
    begin(site, schema("mart", **WHOLE), derived("mart", "raw"), derived("raw", "mart"))
    site.add(schema("raw", **CUT), schema("mart", **CUT))
    changes(site, 1)
    assert incident_states(site) == {(urn("mart"), "DATA_SCHEMA"): "ACTIVE"}


def test_accepting_a_root_takes_its_echoes_and_outlives_local_state(site):
    spread(site)
    changes(site, 1)

    assert len(accepted(site, "raw", why="planned").sentences) == 4

    assert "risk-team (planned) accepted the new schema" in only_incident(site)["status"]["message"]
    assert site.tags(model_urn("risk")) == []
    result, receipts = site.detect(detect_schema, NOW + timedelta(days=2))
    assert (result.rows, receipts.rows) == ((), ())
    with pytest.raises(Refused, match="no schema break or drift"):
        accepted(site, "raw")
    site.forget_local_state()
    site.add(schema("raw", id="int"))
    assert changes(site, 3) == [(urn("raw"), "city", "removed", None)]
    assert only_incident(site)["status"]["state"] == "ACTIVE"


def test_accepting_one_column_leaves_the_other_broken(site):
    begin(site).add(schema("raw", id="int"))
    changes(site, 1)
    accepted(site, "raw", columns=["CITY"])
    assert changes(site, 2) == [(urn("raw"), "income", "removed", None)]
    assert only_incident(site)["status"]["state"] == "ACTIVE"


def test_a_flood_of_breaks_writes_baselines_only_for_its_incidents(site):
    names = [f"t{number}" for number in range(6)]
    site.configure(daily_limits={"incidents": 2})
    begin(site, *(schema(name, **WHOLE) for name in names), dashboard("all", *names))
    site.add(*(schema(name, **CUT) for name in names))

    assert len(changes(site, 1)) == 6

    with site.open_run() as run:
        assert (
            set(run.records.all("schema_baseline"))
            == {table for table, _ in incident_states(site)}
            == {urn("t0"), urn("t1")}
        )
    assert site.detect(detect_schema, NOW + timedelta(days=1))[1].rows == ()


def test_a_scoped_run_leaves_other_tables_alone(site):
    begin(site, schema("other", **WHOLE), dashboard("sales", "other")).add(schema("other", **CUT))
    changes(site, 1)
    site.add(schema("other", **WHOLE), schema("raw", **CUT))
    assert changes(site, 2, scope=Scope(models=("risk",))) == [(urn("raw"), "income", "removed", None)]
    assert set(incident_states(site).values()) == {"ACTIVE"}


@pytest.mark.parametrize("options", [{"exclude": "ra*"}, {"ignore_columns": "INC*"}, None])
def test_an_incident_closes_when_its_table_is_left_out_or_deleted(site, options):
    begin(site).add(schema("raw", **CUT))
    changes(site, 1)
    site.configure(schema_options=options)
    site.add(removed("raw", options is None))
    assert changes(site, 2) == []
    assert only_incident(site)["status"]["state"] == "RESOLVED"


def test_an_ignored_column_takes_its_members_with_it(site):
    site.configure(schema_options={"ignore_columns": "payload"})
    site.add(schema("raw", payload="STRUCT(a INT, b INT)", payload_2="STRUCT(a INT, b INT)"))
    changes(site, 0)
    site.add(schema("raw", payload="STRUCT(a INT)", payload_2="STRUCT(a INT)"))
    assert changes(site, 1) == [(urn("raw"), "payload_2.b", "removed", None)]


def test_the_commands(site):
    begin(site).add(schema("raw", id="text", city="text", income="numeric"))

    printed = site.cli("run", "--only", "schema", "--write", "--json", "--fail-on", "critical")

    (row,) = printed.json["schema"]
    assert (printed.status, printed.json["checks"]["schemas_stable"]) == (3, False)
    assert [row[key] for key in ("urn", "column", "change", "severity")] == [urn("raw"), "id", "retyped", "critical"]
    done = site.cli("accept", "raw", "--by", "risk-team")
    assert (done.status, only_incident(site)["status"]["state"]) == (0, "RESOLVED")
    assert "id changed from int to text" in done.stdout
    assert site.cli("accept", "raw", "--since", "soon").status == 2


def test_a_mended_break_does_not_fail_the_check_when_its_schema_goes_missing(site):
    begin(site)
    for day, columns in enumerate((CUT, WHOLE, {}), 1):
        site.add(schema("raw", **columns))
        result, _ = site.detect(detect_schema, NOW + timedelta(days=day))
    assert (result.unknown, failures(result, None)) == ((urn("raw"),), [])
