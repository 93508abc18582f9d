"""An engine's record of use is either right or absent."""

from custodian_dagster.detectors.freshness.detector import detect_freshness
from tests.support.aspects import table, urn, used_pair
from tests.support.engines.site import configure
from tests.support.retirement import now, sweep


def test_anothers_read_counts_and_ours_does_not_or_else_use_is_unknown(scratch, site):
    for name in ("wanted", "watched"):
        scratch.create(name, {"at": "DATE"}, ["2020-01-01"])
        site.add(table(urn(f"{scratch.schema}.{name}", scratch.engine)))
    site.add(used_pair())
    configure(site, scratch, freshness=[{"match": "watched", "column": "at", "every": "1d"}])
    published = ["SELECT pg_stat_force_next_flush()"] if scratch.engine == "postgres" else []
    sweep(site)
    measured, _ = site.detect(detect_freshness, now(5), now=now(5))
    assert [row.state for row in measured.rows if row.promise] == ["STALE"]
    scratch.execute(f"SELECT * FROM {scratch.quoted('wanted')}", *published)

    rows = {row.name.rpartition(".")[2]: row for row in sweep(site, 10).rows}

    wanted, watched = rows["wanted"], rows["watched"]
    assert watched.last_read is None
    if scratch.engine in ("postgres", "mysql"):
        assert "recently_read" in wanted.reasons
        assert watched.unread
    else:
        assert (wanted.unread, watched.unread) == (None, None)
