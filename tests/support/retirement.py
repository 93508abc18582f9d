"""A site with staged tables, and people's decisions without Dagster. Decisions use the real clock, so these do too."""

from datetime import UTC, datetime, timedelta

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.detectors.sweep.detector import detect_sweep
from tests.support.aspects import PERSON, table, urn, usage, used_pair

OLD = urn("shop.public.old")
TWIN = urn("shop.public.old", "dbt")
OTHER = urn("shop.public.other")
CANDIDATE_TAG = "custodian.deprecation_candidate"


def now(days=0):
    return datetime.now(UTC) + timedelta(days=days)


def usage_on(name, days, queries=0):
    """Daily rows. Today is 0, and later days are positive."""
    midnight = now().replace(hour=0, minute=0, second=0, microsecond=0)
    return usage(name, [-day for day in days], queries, midnight=midnight)


def sweep(site, days=0, **options):
    """A writing sweep, `days` from now on the clock."""
    time = now(days)
    return site.detect(detect_sweep, time, now=time, **options)[0]


def row_of(scores, table_urn=OLD):
    return next(row for row in scores.rows if row.urn == table_urn)


def stage(site, *, twin=False):
    """Stages OLD, with its dbt twin if asked, and OTHER."""
    site.add(used_pair(), table(OLD), table(OTHER), table(TWIN, siblings={"siblings": [OLD], "primary": True}) * twin)
    sweep(site)
    assert site.tags(OLD) == site.tags(OTHER) == [CANDIDATE_TAG]


def decide(site, decision, *arguments, **options):
    with site.open_run() as run:
        return decision(run, run.catalog, *arguments, **options)


def is_deprecated(site, table_urn=OLD):
    return bool((site.aspect(table_urn, "deprecation") or {}).get("deprecated"))


def persons_deprecation(table_urn, note="Moved to the lake.", deprecated=True):
    return [Write(table_urn, "deprecation", {"deprecated": deprecated, "note": note, "actor": PERSON})]


def snapshot(site):
    return list(site.catalog.dump())
