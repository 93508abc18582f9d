"""Failed models and tests from `run_results.json`."""

import dagster as dg
import pytest

from custodian_dagster.definitions import defs
from custodian_dagster.model.scope import Scope
from tests.support.aspects import dashboard, table, urn
from tests.support.watch import DbtFiles, Watch, error, failed_on

MODELS = {"stg": [], "orders": ["stg"], "sales": ["orders"], "stores": []}
FAILED = "main.orders failed to build"
TYPO = error('Database Error in model orders\n  column "amout" does not exist\n  LINE 2: select amout\n          ^')


def named(name):
    return urn(f"main.{name}", "duckdb")


@pytest.fixture
def watch(site):
    site.configure(dbt={"manifest": "target"})
    site.add(*(table(named(name), reads=map(named, parents), owner="shop") for name, parents in MODELS.items()))
    site.add(dashboard("board", named("sales")))
    return Watch(site)


@pytest.fixture
def dbt(watch):
    files = DbtFiles(watch, **MODELS)
    files.add_test("not_null", "orders", "id")
    return files


def rows(watch):
    return {row.name: (row.state, row.root) for row in watch.results["pipelines"].rows}


def test_a_failed_model_is_one_alert_with_its_error_and_what_was_skipped(watch, dbt):
    dbt.ran(stg="success", orders=TYPO, not_null_orders="skipped", sales="skipped", stores="success")
    assert watch.run("pipelines") == [FAILED]
    assert watch.facts["Error"] == 'Database Error in model orders column "amout" does not exist LINE 2: select amout'
    assert (watch.facts["Skipped"], watch.facts["Model"]) == ("sales", "orders (dbt, models/orders.sql)")
    assert "board" in watch.facts["Affected"]
    assert rows(watch) == {
        "orders": ("FAILED", None),
        "sales": ("SKIPPED", named("orders")),
        "stg": ("SUCCEEDED", None),
        "stores": ("SUCCEEDED", None),
    }
    [incident] = watch.site.incidents().values()
    assert (incident["type"], incident["entities"], incident["priority"]) == ("OPERATIONAL", [named("orders")], 0)

    dbt.ran(orders=TYPO, sales="skipped")
    assert (watch.run("pipelines"), watch.receipts.rows) == ([], ())
    dbt.ran(orders="success", sales="success")
    assert (watch.run("pipelines"), watch.open_incidents) == ([f"Resolved: {FAILED}"], [])


@pytest.mark.parametrize("forgets", [False, True], ids=["with-local-state", "without"])
@pytest.mark.parametrize(
    "later",
    [
        {"stores": "success"},
        {"not_null_orders": "pass"},
        {"orders": "skipped"},
        {"which": "compile", "orders": "success"},
        {"which": "generate", "orders": "success"},
    ],
    ids=["another-model", "its-test", "a-skip", "a-compile", "docs"],
)
def test_a_later_run_clears_only_what_it_built(watch, dbt, later, forgets):
    dbt.ran(orders=TYPO)
    watch.run("pipelines")
    if forgets:
        watch.site.forget_local_state()
    dbt.ran(**later)
    assert (watch.run("pipelines"), watch.open_incidents) == ([], [FAILED])
    dbt.ran(orders="success")
    assert watch.run("pipelines") == [f"Resolved: {FAILED}"]


@pytest.mark.parametrize("result", [failed_on(7), {"status": "error", "failures": 7}], ids=["core", "fusion"])
def test_a_failed_test_names_its_table_and_its_rows(watch, dbt, result):
    dbt.ran(orders="success", not_null_orders=result, sales="skipped")
    assert watch.run("pipelines") == ["main.orders: the test not_null_orders failed on 7 rows"]
    assert (watch.facts["Failing rows"], watch.facts["Skipped"]) == ("7", "sales")
    assert rows(watch)["sales"] == ("SKIPPED", named("orders"))


def test_what_fusion_reuses_or_builds_with_a_warning_is_no_failure(watch, dbt):
    dbt.ran(stg="reused", orders="warn", not_null_orders="skipped", sales="skipped", stores="no-op")
    assert watch.run("pipelines") == []
    assert rows(watch) == {
        **dict.fromkeys(["stg", "orders", "stores"], ("SUCCEEDED", None)),
        "sales": ("SKIPPED", None),
    }


def test_a_warning_counts_only_when_the_settings_say_so(watch, dbt):
    dbt.ran(not_null_orders=failed_on(2, "warn"))
    assert watch.run("pipelines") == []
    assert [(row.state, row.warned) for row in watch.results["pipelines"].rows] == [("SUCCEEDED", True)]
    watch.site.configure(dbt={"manifest": "target"}, pipelines={"warnings": True})
    assert watch.run("pipelines") == ["main.orders: the test not_null_orders failed on 2 rows"]


@pytest.mark.parametrize("how", ["deleted", "excluded"])
def test_a_model_that_no_longer_counts_is_no_recovery(watch, dbt, how):
    dbt.ran(orders=TYPO)
    watch.run("pipelines")
    if how == "deleted":
        del dbt.nodes["model.shop.orders"]
        dbt.save()
        dbt.ran(stores="success")
    else:
        watch.site.configure(dbt={"manifest": "target"}, pipelines={"exclude": "ord*"})
    assert (watch.run("pipelines"), watch.open_incidents) == ([f"Rule removed: {FAILED}"], [])


def test_a_model_that_the_catalogue_lacks_is_told_without_an_incident(watch, dbt):
    dbt.add("model.shop.refunds", ["orders"])
    dbt.ran(refunds=TYPO)
    assert (watch.run("pipelines"), watch.open_incidents) == (["The model refunds failed to build"], [])
    dbt.ran(refunds="success")
    assert watch.run("pipelines") == ["Resolved: The model refunds failed to build"]


def test_a_withheld_error_is_stored_nowhere(watch, dbt):
    watch.site.configure(dbt={"manifest": "target"}, pipelines={"quote_errors": False})
    dbt.ran(orders=TYPO)
    assert watch.run("pipelines") == [FAILED]
    assert watch.facts["Error"] == "withheld by `pipelines.quote_errors`"
    stored = [path for path in watch.site.settings.home.rglob("*") if path.is_file()]
    assert [path for path in stored if b"amout" in path.read_bytes()] == []
    assert "amout" not in repr(watch.results["pipelines"])


def test_the_password_of_a_configured_warehouse_is_removed_wherever_it_stands(watch, dbt):
    warehouse = {"platform": "postgres", "url": "postgresql://etl:h%40rd2guess@127.0.0.1/shop"}
    watch.site.configure(dbt={"manifest": "target"}, warehouses=[warehouse])
    dbt.ran(orders=error("login with h@rd2guess was refused"))
    watch.run("pipelines")
    assert watch.facts["Error"] == "login with *** was refused"


@pytest.mark.parametrize("content", ['{"metadata": {"gener', '{"results": 3}', "[]"])
def test_a_damaged_file_is_named_and_closes_nothing(watch, dbt, content):
    dbt.ran(orders=TYPO)
    watch.run("pipelines")
    (dbt.folder / "run_results.json").write_text(content)
    assert (watch.run("pipelines"), watch.open_incidents) == ([], [FAILED])
    [problem] = watch.results["pipelines"].problems
    assert "run_results.json" in problem
    assert "dbt again" in problem


def test_the_results_of_several_commands_are_read_from_a_folder(watch, dbt):
    watch.site.configure(dbt={"manifest": "target"}, pipelines={"run_results": ["kept"]})
    (watch.site.folder / "kept").mkdir()
    dbt.ran(which="run", stores=TYPO)
    (dbt.folder / "run_results.json").rename(watch.site.folder / "kept" / "run_results_run.json")
    dbt.ran(which="test", not_null_orders="pass")
    assert watch.run("pipelines") == ["main.stores failed to build"]


def test_a_scoped_run_judges_only_its_tables(watch, dbt):
    dbt.ran(orders=TYPO, stores=TYPO)
    assert watch.run("pipelines", scope=Scope(names=("stores",))) == ["main.stores failed to build"]
    assert list(rows(watch)) == ["stores"]


def test_the_sensor_asks_for_a_run_only_when_something_begins_or_ceases_to_fail(watch, dbt):
    definitions, asked = defs(), []
    sensor = definitions.resolve_sensor_def("pipeline_failures")
    with dg.DagsterInstance.ephemeral() as instance:
        context = dg.build_sensor_context(instance)
        for statuses in (
            {"orders": "success", "not_null_orders": failed_on(2, "warn")},
            {"orders": TYPO, "sales": "skipped"},
            {"orders": TYPO},
            {"stores": "success"},
            {"orders": "success"},
        ):
            dbt.ran(**statuses)
            asked.append(isinstance(sensor(context), dg.RunRequest))
    assert asked == [False, True, False, False, True]
    assets = {key.path[-1] for key in definitions.resolve_job_def(sensor.job_name).asset_layer.executable_asset_keys}
    assert {"pipeline_runs", "schema_changes", "volume_measurements", "catalog_writeback"} <= assets


@pytest.mark.parametrize(("result", "outcome"), [(failed_on(1), "failed"), (TYPO, "could not run")])
def test_a_unit_test_blames_the_model_and_counts_no_rows(watch, dbt, result, outcome):
    dbt.add("unit_test.shop.orders.adds_up", ["orders"], name="adds_up", model="orders")
    dbt.ran(adds_up=result, orders="skipped")
    assert watch.run("pipelines") == [f"main.orders: the unit test adds_up {outcome}"]
    assert "Failing rows" not in watch.facts and watch.ledger.outbox[0].next_step.startswith("Mend the model")
