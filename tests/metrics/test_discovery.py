import pytest

from custodian_dagster.metrics.discovery.names import read_name
from custodian_dagster.metrics.engine import Limits, Project
from custodian_dagster.metrics.reconcile import reconcile
from custodian_dagster.settings.metrics import MetricRule
from tests.support.metrics import library_of

CANONICAL = "select channel, sum(amount) as revenue from orders where status = 'paid' group by 1"


def summed(name, where="status = 'paid'"):
    return f"select sum(amount) as {name} from orders where {where}"


def declared(models, **rule):
    rule = MetricRule(**{"name": "revenue", "canonical": "fct.revenue"} | rule)
    (metric,) = reconcile(library_of({"fct": CANONICAL} | models), [rule], with_discovery=False).metrics
    return {str(member.ref): member for member in metric.members[1:]}


def discovered(models):
    return [[str(member.ref) for member in metric.members] for metric in reconcile(library_of(models)).metrics]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("total_gross_amount", "total_daily_gross_amount"),
        ("order_count", "number_of_orders"),
        ("aov", "averageOrderValue"),
        ("total_taxes", "tax_amount"),
        ("qty_sold", "lifetime_sold_quantity"),
    ],
)
def test_spellings_of_one_name(one, other):
    assert read_name(one).key == read_name(other).key


@pytest.mark.parametrize("other", ["net_revenue", "revenue_this_month", "avg_revenue", "revenue_30d"])
def test_a_qualifier_makes_another_name(other):
    assert read_name("revenue").key != read_name(other).key


@pytest.mark.parametrize(
    ("sql", "link", "verdict"),
    [
        pytest.param(summed("revenue", "true"), "name", "DIVERGENT", id="same-name"),
        pytest.param("select sum(paid) as daily_revenue from payments", "name", "DIVERGENT", id="another-source"),
        pytest.param("select sum(paid) as takings from payments", "alias", "DIVERGENT", id="alias"),
        pytest.param(summed("x"), "lineage", "CONFORMING", id="same-number-under-any-name"),
        pytest.param(summed("turnover", "not is_test"), "lineage", "DIVERGENT", id="renamed-and-changed"),
        pytest.param("select sum(amount) as revenue from {{ ref('x') }} {% if", "name", "UNKNOWN", id="unreadable"),
        pytest.param("select order_id, amount as revenue from orders", "name", "DIVERGENT", id="row-level-in-a-mart"),
    ],
)
def test_finds_the_columns_that_claim_a_declared_metric(sql, link, verdict):
    (member,) = declared({"mart": sql}, aliases=["takings"]).values()
    assert (member.link, member.comparison.verdict) == (link, verdict)


@pytest.mark.parametrize(
    "sql",
    [
        pytest.param(summed("refunds", "status = 'refunded'"), id="same-column-other-rows"),
        pytest.param(summed("web_sales", "status = 'paid' and channel = 'web'"), id="name-gives-the-filter"),
        pytest.param("select sum(amount - tax) as net_revenue from orders", id="variant"),
        pytest.param(summed("total_amount", "true"), id="claims-nothing"),
        pytest.param("select avg(amount) as avg_revenue from orders", id="another-aggregate"),
        pytest.param("select count(*) as revenue_count from orders", id="a-count"),
    ],
)
def test_leaves_other_metrics_alone(sql):
    assert declared({"mart": sql}) == {}


def test_what_a_definition_is_made_from_is_no_rival():
    models = {
        "lines": "select order_id, status, channel, amount as revenue from orders",
        "by_status": "select status, channel, sum(revenue) as revenue from lines group by 1, 2",
        "fct": "select channel, sum(revenue) as revenue from by_status where status = 'paid' group by 1",
    }
    assert declared(models) == {}


def test_one_feeds_share_of_a_metric_is_no_rival_if_its_model_is_named_for_the_feed():
    models = {
        "shop_sales": "select sum(amount) as revenue from orders",
        "billed_sales": "select sum(amount) as revenue from invoices",
        "fct": "select sum(revenue) as revenue from (select * from shop_sales union all select * from billed_sales) u",
        "shop_channels": CANONICAL,
        "board_sales": CANONICAL,
    }
    assert list(declared(models)) == ["board_sales.revenue"]


@pytest.mark.parametrize(
    ("formula", "second"), [("a.amount - b.amount", "amount"), ("a.amount + b.shipping", "shipping")]
)
def test_one_term_of_a_formula_is_no_share_of_it(formula, second):
    models = {
        "int_orders": "select sum(amount) as amount from orders",
        "int_invoices": f"select sum(amount) as {second} from invoices",
        "fct": f"select {formula} as revenue from int_orders a cross join int_invoices b",
        "orders_daily": CANONICAL,
    }
    assert declared(models)["orders_daily.revenue"].comparison.verdict == "DIVERGENT"


def test_a_copy_shares_its_origins_verdict_until_it_drops_rows():
    members = declared(
        {
            "rival": CANONICAL.replace("'paid'", "'placed'"),
            "rolled_up": "select sum(revenue) as all_time from rival",
            "copied": "select * from fct",
            "narrowed": "select * from fct where channel = 'web'",
        }
    )
    assert {name: (member.comparison.verdict, str(member.copy_of)) for name, member in members.items()} == {
        "rival.revenue": ("DIVERGENT", "None"),
        "rolled_up.all_time": ("DIVERGENT", "rival.revenue"),
        "copied.revenue": ("CONFORMING", "fct.revenue"),
        "narrowed.revenue": ("DIVERGENT", "None"),
    }


def test_people_can_add_and_remove_members():
    models = {"sandbox_a": summed("revenue", "true"), "ledger": "select sum(paid) as cash from payments"}
    assert list(declared(models, include="ledger.cash", exclude="sandbox_*")) == ["ledger.cash"]


def test_a_column_named_for_one_declared_metric_is_not_taken_by_another():
    rules = [MetricRule(name="revenue", canonical="fct.revenue"), MetricRule(name="gmv", canonical="orders_all.gmv")]
    library = library_of({"fct": CANONICAL, "orders_all": summed("gmv", "true"), "mart": summed("gmv")})
    revenue, gmv = reconcile(library, rules).metrics
    assert (len(revenue.members), [str(member.ref) for member in gmv.members]) == (1, ["orders_all.gmv", "mart.gmv"])


@pytest.mark.parametrize(
    ("canonical", "message"), [("fcts.revenue", "Did you mean fct?"), ("fct.revenu", "Did you mean revenue?")]
)
def test_a_mistyped_canonical_is_reported_with_the_nearest_name(canonical, message):
    found = reconcile(library_of({"fct": CANONICAL}), [MetricRule(name="revenue", canonical=canonical)])
    assert not found.metrics
    assert message in found.unresolved[0].problem


def test_proposes_the_most_depended_on_definition_and_folds_its_copies():
    models = {"a": summed("total_revenue", "true"), "b": CANONICAL, "c": "select * from b"}
    assert discovered(models) == [["b.revenue", "c.revenue", "a.total_revenue"]]


@pytest.mark.parametrize(
    "models",
    [
        pytest.param({"a": CANONICAL, "b": "select * from a"}, id="one-definition-and-its-copy"),
        pytest.param(
            {"a": "select sum(amount) as revenue, sum(amount - tax) as total_revenue from orders"}, id="one-model"
        ),
        pytest.param(
            {"a": "select sum(tax) as tax from orders", "b": "select sum(tax) as tax from invoices"}, id="common-word"
        ),
        pytest.param({"a": summed("sales"), "b": summed("refunds", "status = 'refunded'")}, id="sales-and-refunds"),
        pytest.param(
            {
                name: f"select max({c}) as order_id, min(ordered_at) as first from orders"
                for name, c in [("a", "order_id"), ("b", "tax")]
            },
            id="keys-and-dates",
        ),
    ],
)
def test_finds_no_rivals_where_there_are_none(models):
    assert discovered(models) == []


def test_conflicts_between_marts_rank_above_helpers_and_agreement():
    models = {
        "a": "select count(*) as order_count from orders",
        "b": "select count(order_id) as order_count from orders",
        "int_c": "select sum(tax) as tax_collected from orders",
        "int_d": "select sum(tax) as tax_collected from orders where not is_test",
        "e": summed("revenue"),
        "f": summed("revenue", "true"),
    }
    assert [metric.name for metric in reconcile(library_of(models)).metrics] == [
        "revenue",
        "tax_collected",
        "order_count",
    ]


def test_a_discovered_copy_stands_alone_only_if_it_filters():
    models = {
        "a": "select customer_id, sum(amount) as revenue from orders group by 1",
        "b": summed("total_revenue"),
        "joined": "select region, revenue from customers left join a using (customer_id)",
        "filtered": "select * from a where customer_id > 100",
    }
    (metric,) = reconcile(library_of(models)).metrics
    assert {member.ref.model: bool(member.copy_of) for member in metric.members} == {
        "a": False,
        "joined": True,
        "filtered": False,
        "b": False,
    }


def test_a_running_total_that_is_gap_filled_later_is_one_definition():
    models = {
        "a": "select ordered_at, sum(sum(amount)) over (order by ordered_at) as rolling_sales from orders group by 1",
        "b": "select coalesce(rolling_sales, lag(rolling_sales) over (order by ordered_at)) as rolling_sales from a",
    }
    assert discovered(models) == []


def test_running_figures_that_stay_inside_helpers_are_no_metric():
    running = "select sum(amount) over (order by ordered_at) as running_spend from orders where status = '{}'"
    assert discovered({"int_a": running.format("paid"), "int_b": running.format("open")}) == []
    assert discovered({"a": running.format("paid"), "b": running.format("open")}) != []


def test_one_recipe_on_tables_that_each_model_is_named_for_is_no_rivalry():
    def clusters(*names):
        models = {
            name: f"select sum(amount) as revenue from {region}.orders"
            for name, region in zip(names, ("eu", "us"), strict=True)
        }
        return len(reconcile(library_of(models, schema={}, keys={})).metrics)

    assert clusters("sales_eu", "sales_us") == 0
    assert clusters("finance", "growth") == 1


def test_discovery_gives_up_on_two_models_whose_columns_are_past_the_limits():
    names = ["revenue", "profit", "margin", "income"]
    wide = "select " + ", ".join(f"sum(amount + {at}) as {name}" for at, name in enumerate(names)) + " from {}"
    models = {"a": wide.format("orders"), "b": wide.format("invoices")}

    def reasons(*rules):
        library = library_of(models)
        library.project = Project(library.models.values(), library.source.tables, limits=Limits(rewritings=1))
        return [metric.members[1].comparison.reason for metric in reconcile(library, rules).metrics]

    assert sum(reason.startswith("Not tried") for reason in reasons()) == 2
    every = [MetricRule(name=name, canonical=f"a.{name}") for name in names]
    assert [reason.endswith("rewritings.") for reason in reasons(*every)] == [True] * 4
