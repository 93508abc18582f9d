from contextlib import closing

import duckdb
import pytest

from custodian_dagster.metrics import ColumnRef, Pattern, Verdict
from custodian_dagster.metrics.counterexamples import search as searching
from custodian_dagster.metrics.counterexamples.program import Linker
from custodian_dagster.metrics.counterexamples.results import CannotRun
from custodian_dagster.metrics.counterexamples.sandbox import BadValues, Sandbox
from custodian_dagster.metrics.counterexamples.search import Finder
from custodian_dagster.metrics.engine import Model, Project, Table
from tests.support.metrics import SHOP, SHOP_KEYS, library_of

PAIR = ColumnRef("ours", "v"), ColumnRef("theirs", "v")
PAID = "select sum(amount) as v from orders where status = 'paid'"


def finder(ours, theirs, models=None, seconds=60, **project):
    library = library_of({"ours": ours, "theirs": theirs} | (models or {}), **project)
    return Finder(library.project, library.models, seconds=seconds)


def search(*pair, **options):
    return finder(*pair, **options).find(*PAIR)


@pytest.mark.parametrize(("joined", "joins_left"), [("customers", 0), ("payments", 2)])
def test_a_lookup_that_supplies_nothing_is_not_run_if_its_own_joins_keep_its_key(joined, joins_left):
    wide = f"select o.order_id from orders as o left join {joined} as j on j.customer_id = o.customer_id"
    ours = "select sum(amount) as v from orders as o left join wide as w on w.order_id = o.order_id"
    library = library_of({"ours": ours, "theirs": PAID, "wide": wide})
    assert Linker(library.project, library.models).link(*PAIR).query.sql().count(" JOIN ") == joins_left


def replayed(found, sql):
    """The query's own text on the rows shown, with none of the search's machinery."""
    with closing(duckdb.connect()) as connection:
        for table, columns in SHOP.items():
            connection.execute(f"create table {table} ({', '.join(f'{c} {kind}' for c, kind in columns.items())})")
        for table in found.tables:
            marks = ", ".join("?" * len(table.columns))
            connection.executemany(
                f"insert into {table.table} ({', '.join(table.columns)}) values ({marks})", table.rows
            )
        return float(connection.execute(f"select coalesce(sum(v), 0) from ({sql})").fetchone()[0])


@pytest.mark.parametrize(
    ("ours", "theirs", "most_rows"),
    [
        pytest.param(PAID, "select channel, sum(amount) as v from orders group by 1", 2, id="filter"),
        pytest.param(PAID, PAID + " and not is_test", 2, id="flag"),
        pytest.param(PAID, PAID.replace("amount", "amount + tax"), 1, id="argument"),
        pytest.param(PAID, PAID + " and amount < 500", 2, id="threshold"),
        pytest.param(PAID, "select sum(amount) as v from invoices", 3, id="source"),
        pytest.param(
            PAID + " and ordered_at < '2024-02-01'", PAID + " and ordered_at <= '2024-01-31'", 2, id="last-day"
        ),
        pytest.param(
            "select count(*) as v from orders where status is distinct from 'void'",
            "select count(*) as v from orders where status <> 'void'",
            2,
            id="null",
        ),
        pytest.param(
            PAID,
            "select sum(amount) as v from orders left join payments using (order_id) where status = 'paid'",
            3,
            id="fan-out",
        ),
        pytest.param(
            "select avg(amount) as v from orders",
            "select avg(a) as v from (select channel, avg(amount) as a from orders group by all) as c",
            3,
            id="average-of-averages",
        ),
        pytest.param(
            "select channel, count(distinct customer_id) as v from orders group by 1",
            "select status, count(customer_id) as v from orders group by 1",
            2,
            id="distinct-at-another-grain",
        ),
    ],
)
def test_the_rows_shown_give_the_numbers_shown(ours, theirs, most_rows):
    found = search(ours, theirs).found
    assert found.row_count <= most_rows
    assert replayed(found, ours) == pytest.approx(found.canonical or 0)
    assert replayed(found, theirs) == pytest.approx(found.candidate or 0)
    assert found.canonical != found.candidate


@pytest.mark.parametrize(
    "measure",
    [
        "sum(amount)",
        "avg(amount)",
        "count(distinct customer_id)",
        "max(amount)",
        "sum(amount) - sum(tax)",
        "sum(amount) / nullif(sum(tax), 0)",
        "round(sum(amount) / 7.0, 0)",
        "count(*) / 2",
        "coalesce(avg(amount), 0)",
    ],
)
def test_another_group_by_alone_is_no_counterexample(measure, monkeypatch):
    monkeypatch.setattr(searching, "_MOST_DRAWS", 60)
    result = search(
        f"select channel, {measure} as v from orders group by 1",
        f"select status, {measure} as v from orders group by 1",
    )
    assert result.found is None
    assert "the numbers agreed on" in result.sentence


@pytest.mark.parametrize(
    "theirs",
    [
        pytest.param("select channel, sum(amount) as v from orders group by rollup (channel)", id="subtotals"),
        pytest.param("select 'all' as label, status, sum(amount) as v from orders group by 1, 2", id="constant-group"),
        pytest.param("select sum(amount) as v from orders left join customers using (customer_id)", id="keyed-lookup"),
        pytest.param(
            "select t.v from (select sum(amount) as v from orders) as t cross join orders", id="repeated-total"
        ),
    ],
)
def test_the_same_number_laid_out_otherwise_is_no_counterexample(theirs, monkeypatch):
    monkeypatch.setattr(searching, "_MOST_DRAWS", 60)
    assert search("select sum(amount) as v from orders", theirs).found is None


@pytest.mark.parametrize(
    ("dialect", "ours", "theirs"),
    [
        pytest.param("duckdb", PAID, PAID.replace("sum(amount)", "round(sum(amount), 2)"), id="declared-scale"),
        pytest.param(
            "bigquery",
            PAID.replace("amount", "tax / 8"),
            PAID.replace("amount", "cast(tax / 8 as numeric)"),
            id="bare-decimal",
        ),
        pytest.param(
            "snowflake",
            PAID,
            "select status = 'paid' as ok, sum(amount) as v from orders where ok group by ok",
            id="alias-in-a-filter",
        ),
        pytest.param(
            "duckdb", PAID + " and ordered_at < now()", PAID + " and ordered_at < current_timestamp", id="clocks"
        ),
    ],
)
def test_running_in_duckdb_makes_no_difference_of_its_own(dialect, ours, theirs, monkeypatch):
    monkeypatch.setattr(searching, "_MOST_DRAWS", 60)
    assert "the numbers agreed" in search(ours, theirs, dialect=dialect).sentence


def numbers_on(rows, *pair, **project):
    bench = finder(*pair, **project).bench(*PAIR)
    with Sandbox(60) as sandbox:
        bench.set_up(sandbox)
        outcome = bench.run(sandbox, bench.database(rows))
    return outcome.candidate.value, outcome.canonical.value


def test_a_one_to_many_join_repeats_an_order_level_amount():
    pair = "select sum(tax) as v from orders", "select sum(tax) as v from orders left join payments using (order_id)"
    rows = {
        "orders": [{"order_id": 1, "tax": 3}],
        "payments": [{"payment_id": 1, "order_id": 1}, {"payment_id": 2, "order_id": 1}],
    }
    assert library_of({"ours": pair[0], "theirs": pair[1]}).compare(*PAIR).patterns == (Pattern.JOIN_GRAIN,)
    assert numbers_on(rows, *pair) == (6, 3)
    found = search(*pair).found
    assert (found.row_count, found.candidate) == (3, 2 * found.canonical)

    one_payment_each = SHOP_KEYS | {"payments": ["order_id"]}
    library = library_of({"ours": pair[0], "theirs": pair[1]}, keys=one_payment_each)
    assert library.compare(*PAIR).verdict is Verdict.CONFORMING
    assert search(*pair, keys=one_payment_each).found is None


def test_joining_through_customers_loses_payments_that_have_none():
    pair = (
        "select sum(paid) as v from payments",
        "select sum(paid) as v from customers join payments using (customer_id)",
    )
    rows = {
        "customers": [{"customer_id": 1}],
        "payments": [{"payment_id": 1, "customer_id": 1, "paid": 10}, {"payment_id": 2, "paid": 5}],
    }
    assert library_of({"ours": pair[0], "theirs": pair[1]}).compare(*PAIR).patterns == (Pattern.JOIN_GRAIN,)
    assert numbers_on(rows, *pair) == (10, 15)
    found = search(*pair).found
    assert {table.table: len(table.rows) for table in found.tables} == {"customers": 1, "payments": 2}
    assert 0 < found.candidate < found.canonical


def test_rows_keep_a_key_that_is_declared_on_a_model(monkeypatch):
    monkeypatch.setattr(searching, "_MOST_DRAWS", 60)
    pair = "select sum(tax) as v from orders", "select sum(tax) as v from orders left join stg using (order_id)"
    models = {"stg": "select distinct order_id, paid from payments"}
    assert search(*pair, models=models).found
    assert search(*pair, models=models, keys=SHOP_KEYS | {"stg": ["order_id"]}).found is None


def test_tables_of_unknown_shape_get_their_columns_from_the_sql():
    models = {"stg": "with source as (select * from raw.sales) select * from source where not is_void"}
    found = search(
        "select sum(price) as v from raw.sales where sold_at >= '2024-01-01'",
        "select kind, sum(price) as v from stg where sold_at >= '2024-01-01' group by kind",
        models=models,
        schema={},
        keys={},
    ).found
    assert [(table.table, table.columns) for table in found.tables] == [
        ("raw.sales", ("is_void", "kind", "price", "sold_at"))
    ]


@pytest.mark.parametrize(
    "second",
    [
        "select distinct customer_id, channel, tax from orders",
        "(select customer_id, channel, tax from orders union select customer_id, status, tax from orders)",
        "(select customer_id, channel, tax from orders order by channel limit 50)",
    ],
)
def test_an_input_of_a_union_keeps_the_columns_that_decide_its_rows(second):
    theirs = f"select sum(amount) as v from (select order_id, status, amount from orders union all {second}) as u"
    found = search(PAID, theirs).found
    rows = {"orders": [{"order_id": n, "customer_id": n, "status": "paid", "amount": 1, "tax": 10} for n in (1, 2)]}

    assert found.candidate != found.canonical
    assert numbers_on(rows, PAID, theirs) == ((42 if " union " in second else 22), 2)


@pytest.mark.parametrize(
    ("earlier", "joined", "runs"),
    [
        ("select * from theirs", "left join earlier as e using (order_id)", True),
        ("select 1", "left join theirs as e using (order_id)", True),
        ("select * from theirs", "join earlier as e using (order_id)", False),
        ("select max(v) as v from theirs", "left join earlier as e on true where amount > e.v", False),
    ],
)
def test_a_model_that_looks_up_its_earlier_rows_is_run_as_on_its_first_build(earlier, joined, runs):
    theirs = f"with earlier as ({earlier}) select o.order_id, coalesce(e.v, amount) as v from orders as o {joined}"
    models = {"ours": Model("ours", PAID, "postgres"), "theirs": Model("theirs", theirs, "postgres", incremental=True)}
    result = Finder(Project(models.values(), [Table("orders", columns=SHOP["orders"])]), models).find(*PAIR)
    if runs:
        assert result.found.candidate == replayed(result.found, "select amount as v from orders")
    else:
        assert result.why_not == "theirs reads its own earlier rows"


@pytest.mark.parametrize(
    ("dialect", "ours", "theirs"),
    [
        pytest.param(
            "postgres",
            "select sum(cast(nullif(trim(seats), '') as int)) as v from halls",
            "select max(cast(nullif(trim(seats), '') as int)) as v from halls",
            id="number-as-text",
        ),
        pytest.param(
            "duckdb",
            "select count(*) as v from halls",
            "select count(*) as v from halls where list_contains(uses, 'dance')",
            id="value-in-a-list",
        ),
        pytest.param(
            "duckdb",
            "select count(*) as v from halls",
            "select count(*) as v from (select unnest(uses) from halls)",
            id="unnested-list",
        ),
        pytest.param(
            "bigquery",
            "select count(*) as v from halls",
            "select array_length(array_agg(seats ignore nulls order by seats)) as v from halls",
            id="ignore-nulls",
        ),
        pytest.param(
            "bigquery",
            "select count(*) as v from halls",
            "select count(safe.sqrt(seats * 1 - 4)) as v from halls",
            id="safe-function",
        ),
        pytest.param(
            "duckdb",
            "select count(*) as v from halls",
            "select sum(len(list_filter([1, 2, 3], n -> n > 1))) as v from halls",
            id="lambda",
        ),
        pytest.param(
            "postgres",
            "select count(*) as v from halls",
            "select count(*) as v from (select (regexp_matches(name, '(a)'))[1] as part from halls) as matched",
            id="one-row-for-a-match",
        ),
        pytest.param(
            "postgres",
            "select count(*) as v from (select case when true then wing end as w from halls) as h where w in (1, 2)",
            "select count(*) as v from (select case when true then wing end as w from halls) as h where w = 1",
            id="text-that-meets-a-number",
        ),
    ],
)
def test_values_suit_what_the_sql_does_with_them(dialect, ours, theirs):
    result = search(ours, theirs, dialect=dialect, schema={}, keys={})
    assert result.found, result.why_not
    assert result.found.canonical and result.found.candidate


def test_a_window_that_reads_the_clock_is_run_at_a_stated_moment():
    recent = "select count(*) as v from orders where ordered_at >= current_date - interval '{} days'"
    result = search(recent.format(30), recent.format(28))
    assert result.found.clock == "2024-06-15 12:00"
    assert result == search(recent.format(30), recent.format(28))


@pytest.mark.parametrize(
    ("theirs", "why"),
    [
        ("select sum(to_euros(amount)) as v from orders", "to_euros"),
        ("select sum(amount) as v from orders where random() < 0.5", "another result each time"),
        ("select sum(amount) as v from {{ ref('orders') }}", "template"),
        ("select sum(amount as v from orders", "does not parse"),
    ],
)
def test_says_why_nothing_could_be_run(theirs, why):
    result = search(PAID, theirs)
    assert result.found is None
    assert why in result.sentence


def test_sql_cannot_reach_files(tmp_path):
    private = tmp_path / "private.csv"
    private.write_text("amount\n7\n")
    result = search(PAID, f"select sum(amount) as v from read_csv('{private}')", dialect="duckdb")
    assert result.found is None
    assert "disabled by configuration" in result.why_not or "Permission" in result.why_not


@pytest.mark.parametrize("statement", ["SET enable_external_access = true", "COPY (SELECT 1) TO '{folder}/out.csv'"])
def test_the_sandbox_cannot_be_opened_from_inside(statement, tmp_path):
    with Sandbox(60) as sandbox, pytest.raises((CannotRun, BadValues)):
        sandbox.query(statement.format(folder=tmp_path))
    assert not list(tmp_path.iterdir())


def test_the_searches_of_a_run_share_one_budget():
    endless = "select sum(a.range * b.range) as v from range(100000000) as a, range(100000000) as b"
    library = library_of(
        {"ours": PAID, "theirs": endless, "all": "select sum(amount) as v from orders"}, dialect="duckdb"
    )
    easy = PAIR[0], ColumnRef("all", "v")
    shared = Finder(library.project, library.models, seconds=600, budget_seconds=0.3)

    assert Finder(library.project, library.models).find(*easy).found
    assert "counterexample_budget" in shared.find(*PAIR).why_not
    assert "counterexample_budget" in shared.find(*easy).why_not


def test_endless_sql_is_stopped():
    endless = "select sum(a.range * b.range) as v from range(100000000) as a, range(100000000) as b"
    assert search(PAID, endless, dialect="duckdb", seconds=0.3).why_not == "the search reached its limit of 0.3 s"
