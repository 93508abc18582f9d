"""Rows that Custodian's account is not shown make no table empty, stale, short or stable."""

from datetime import timedelta

import pytest

from custodian_dagster.detectors.drift.measure.counting import count_shard
from custodian_dagster.detectors.freshness.model.verdicts import Sighting
from custodian_dagster.detectors.volume.model.monitors import Query
from tests.support.features import shard_for, table_source
from tests.support.freshness import NOW, judged, measure_tables
from tests.support.volume import count

pytestmark = pytest.mark.on("postgres")

ROWS = [("2026-03-01 12:00:00", "ann"), ("2026-03-10 11:00:00", "bob")]
SECURE = "ALTER TABLE base ENABLE ROW LEVEL SECURITY"
POLICY = "row-level security"
HIDDEN = {
    "no-policy": ("base", [SECURE], POLICY),
    "only-old-rows": ("base", [SECURE, "CREATE POLICY old ON base USING (owner = 'ann')"], POLICY),
    "behind-a-view": ("v", [SECURE, "CREATE VIEW v WITH (security_invoker) AS SELECT * FROM base"], POLICY),
    "own-rows": ("v", ["CREATE VIEW v AS SELECT * FROM base WHERE owner = current_user"], "who is asking"),
    "tenant": (
        "v",
        [
            "CREATE VIEW mine AS SELECT * FROM base WHERE owner = current_setting('app.tenant', true)",
            "CREATE VIEW v AS SELECT * FROM mine",
        ],
        "who is asking",
    ),
}


@pytest.mark.parametrize(("name", "statements", "cause"), HIDDEN.values(), ids=HIDDEN)
def test_every_detector_names_the_cause(scratch, name, statements, cause):
    for table in ("base", "open"):
        scratch.create(table, {"at": "TIMESTAMP", "owner": "TEXT"}, ROWS)
    scratch.execute(*statements)
    verdict, _ = judged(scratch, name, last_seen=Sighting(NOW - timedelta(days=1), 2))
    assert (verdict.state, verdict.reason) == ("UNMEASURED", "rows_hidden")
    volume = count(scratch, {name: Query("at"), "open": Query("at")})
    drift = count_shard(shard_for(table_source(scratch, name))).problem
    assert (volume[name].reason, drift.reason) == ("rows_hidden", "rows_hidden")
    assert all(cause in text for text in (verdict.evidence, volume[name].detail, drift.detail))
    assert (volume["open"].later_rows, measure_tables(scratch, [name, "open"])[1]["open"].rows) == (1, 2)


def test_a_view_that_hides_no_row_and_an_account_that_sees_all_are_measured(scratch):
    scratch.create("base", {"at": "TIMESTAMP", "owner": "TEXT"}, ROWS)
    scratch.execute(
        SECURE,
        "CREATE VIEW t AS SELECT at, owner = current_user AS own FROM base WHERE current_setting('TimeZone') <> ''",
    )
    assert judged(scratch)[0].state == "FRESH"
    scratch.execute(f"ALTER ROLE {scratch.account} BYPASSRLS")
    verdict, _ = judged(scratch, "base")
    scratch.execute(f"ALTER ROLE {scratch.account} NOBYPASSRLS")
    assert verdict.state == "FRESH"
