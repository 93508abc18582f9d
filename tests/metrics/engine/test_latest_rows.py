"""A history table that flags its latest rows in one step, and is filtered on the flag in another."""

import pytest

from custodian_dagster.metrics import compare_sql
from tests.support.metrics import SHOP, SHOP_KEYS

FLAGGED = "select *, {}() over (partition by {} order by paid desc) = 1 as is_latest from payments"


@pytest.mark.parametrize(
    ("function", "partition", "kept", "conforms"),
    [
        ("row_number", "order_id", "is_latest", True),
        ("row_number", "order_id", "is_latest = true and paid > 0", True),
        ("row_number", "order_id", "not is_latest", False),
        ("row_number", "order_id", "is_latest or paid > 0", False),
        ("row_number", "order_id, customer_id", "is_latest", False),
        ("rank", "order_id", "is_latest", False),
    ],
)
def test_a_join_to_the_latest_rows_repeats_nothing(function, partition, kept, conforms):
    total = "select sum(amount) as m from orders"
    joined = f"{total} left join (select * from history where {kept}) as latest using (order_id)"
    models = {"history": FLAGGED.format(function, partition)}
    found = compare_sql(total, "m", joined, "m", dialect="postgres", schema=SHOP, keys=SHOP_KEYS, models=models)
    assert (found.verdict == "CONFORMING") == conforms
