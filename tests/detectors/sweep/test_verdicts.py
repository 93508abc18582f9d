"""The deadness rules, from aspects in a catalogue to verdicts."""

import json
from datetime import timedelta

import pytest

from custodian_dagster.catalog import registry
from custodian_dagster.catalog.census import CENSUS_ASPECTS
from custodian_dagster.catalog.facts_lineage import EDGE_FIELDS
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.detection.detector import keep_state
from custodian_dagster.detection.measured import with_newest_rows
from custodian_dagster.detectors.sweep.detector import detect_sweep
from tests.support.aspects import NOW, STAMP, ago, dashboard, operation, removed, table, tags, urn, usage, used_pair

T = urn("shop.t")
TWIN = urn("shop.t", "dbt")
COLUMN = f"urn:li:schemaField:({T},amount)"
JOB = "urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly,PROD),export)"
RUN = "urn:li:dataProcessInstance:run1"
MODEL = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,risk,PROD)"
CHART = "urn:li:chart:(looker,1)"
VIEW = {"viewProperties": {"materialized": False, "viewLogic": "select 1", "viewLanguage": "SQL"}}


@pytest.fixture
def judge(site):
    def verdicts(*groups):
        site.add(used_pair(), *groups)
        scores, _ = site.detect(detect_sweep, write=False)
        return {row.urn: row for row in scores.rows}

    return verdicts


def structured(name, value):
    entry = {"propertyUrn": f"urn:li:structuredProperty:{name}", "values": [{"string": value}]}
    return {"structuredProperties": {"properties": [entry]}}


def job_run(days):
    return [
        Write(RUN, "dataProcessInstanceInput", {"inputs": [T]}),
        Write(RUN, "dataProcessInstanceProperties", {"name": "run", "created": {"time": ago(days), "actor": "x"}}),
    ]


def query(name, days, statement, *subjects):
    stamp = {**STAMP, "time": ago(days)}
    properties = {"statement": {"value": statement, "language": "SQL"}, "created": stamp, "lastModified": stamp}
    return [
        Write(f"urn:li:query:{name}", "queryProperties", properties),
        Write(f"urn:li:query:{name}", "querySubjects", {"subjects": [{"entity": each} for each in subjects]}),
    ]


@pytest.mark.parametrize(
    ("estate", "verdict", "score"),
    [
        pytest.param([table(T)], "CANDIDATE", 0.80, id="bare"),
        pytest.param([table(T, description="Orders")], "ORPHAN", 0.65, id="described-and-usage-unknown"),
        pytest.param([table(T, description=" \n")], "CANDIDATE", 0.80, id="blank-description"),
        pytest.param([table(T, description="x"), usage(T, range(1, 8))], "CANDIDATE", 0.75, id="described-and-unread"),
        pytest.param([table(T, owner="a"), usage(T, range(1, 8))], "CANDIDATE", 0.65, id="exactly-at-the-threshold"),
        pytest.param([table(T, description="x", modified=200)], "ORPHAN", 0.75, id="stale-and-usage-unknown"),
        pytest.param([table(T, modified=91), usage(T, [1])], "CANDIDATE", 1.0, id="every-signal"),
        pytest.param([table(T, modified=90)], "CANDIDATE", 0.80, id="ninety-days-is-not-stale"),
        pytest.param([table(T, modified=400, **VIEW)], "CANDIDATE", 0.80, id="old-ddl-of-a-view"),
        pytest.param(
            [table(T, modified=2, subTypes={"typeNames": ["View"]})], "CANDIDATE", 0.80, id="new-ddl-of-a-view"
        ),
        pytest.param(
            [table(T), operation(T, 200), operation(T, 2, "ALTER")], "CANDIDATE", 0.90, id="alter-is-no-write"
        ),
        pytest.param([table(T, modified=2), usage(T, range(1, 30))], "CANDIDATE", 0.90, id="written-but-never-read"),
        pytest.param([table(T), usage(T, [101], 5), usage(T, [1])], "CANDIDATE", 0.90, id="read-before-the-window"),
        pytest.param([table(T, reads=[T])], "CANDIDATE", 0.80, id="self-edge"),
        pytest.param([table(T), job_run(101)], "CANDIDATE", 0.80, id="old-job-run"),
        pytest.param([table(T, created=31)], "CANDIDATE", 0.80, id="no-longer-new"),
        pytest.param(
            [table(T, owner="a", description="x", modified=200), usage(T, range(1, 101))],
            "CANDIDATE",
            0.60,
            id="stale-and-unread-for-a-full-window",
        ),
        pytest.param(
            [table(T, owner="a", description="x", modified=200), usage(T, range(1, 100))],
            "ORPHAN",
            0.60,
            id="one-day-short-of-the-window",
        ),
        pytest.param(
            [table(T, owner="a", description="x", modified=200), usage(T, [*range(1, 40), *range(60, 130)])],
            "ORPHAN",
            0.60,
            id="a-gap-in-the-window",
        ),
        pytest.param(
            [table(T, deprecation={"deprecated": True, "note": "", "actor": "a"}), dashboard("d", T)],
            "RETIRED",
            0.40,
            id="deprecated-comes-first",
        ),
    ],
)
def test_score_and_verdict(judge, estate, verdict, score):
    row = judge(*estate)[T]
    assert (row.verdict, row.score) == (verdict, score)


@pytest.mark.parametrize(
    "consumer",
    [
        pytest.param(table("shop.child", reads=[T]), id="table"),
        pytest.param(
            table("shop.child", upstreamLineage={"upstreams": [], "fineGrainedLineages": [{"upstreams": [COLUMN]}]}),
            id="column",
        ),
        pytest.param([Write(JOB, "dataJobInputOutput", {"inputDatasets": [T]})], id="job"),
        pytest.param([Write(JOB, "dataJobInputOutput", {"inputDatasetEdges": [{"destinationUrn": T}]})], id="job-edge"),
        pytest.param([Write(JOB, "dataJobInputOutput", {"inputDatasetFields": [COLUMN]})], id="job-column"),
        pytest.param([Write(CHART, "chartInfo", {"inputs": [{"string": T}]})], id="chart"),
        pytest.param([Write(CHART, "inputFields", {"fields": [{"schemaFieldUrn": COLUMN}]})], id="chart-field"),
        pytest.param(dashboard("d", T), id="dashboard"),
        pytest.param([Write("urn:li:mlFeature:(a,b)", "mlFeatureProperties", {"sources": [T]})], id="feature"),
        pytest.param([Write("urn:li:mlPrimaryKey:(a,b)", "mlPrimaryKeyProperties", {"sources": [T]})], id="ml-key"),
        pytest.param([Write(MODEL, "mlModelTrainingData", {"trainingData": [{"dataset": T}]})], id="training-data"),
        pytest.param(job_run(99), id="job-run"),
        pytest.param(
            [*job_run(400), Write(MODEL, "mlModelProperties", {"trainingJobs": [RUN]})], id="old-training-run"
        ),
        pytest.param(
            [Write("urn:li:application:a", "applicationLineage", {"inputEdges": [{"destinationUrn": T}]})],
            id="application",
        ),
        pytest.param([Write("urn:li:api:a", "apiSignature", {"inputDatasetEdges": [{"destinationUrn": T}]})], id="api"),
        *(
            pytest.param([Write(holder, "repositoryLineage", {"inputEdges": [{"destinationUrn": T}]})], id=holder)
            for holder in ("urn:li:repository:r", "urn:li:dataFlow:(airflow,nightly,PROD)", JOB)
        ),
    ],
)
def test_any_consumer_vetoes(judge, consumer):
    assert judge(table(T, modified=400), usage(T, range(1, 120)), consumer)[T].verdict == "IN_USE"


@pytest.mark.parametrize(
    ("estate", "reasons"),
    [
        pytest.param([table(T, **structured("io.acme.retentionPeriod", "7 years"))], ["retention"], id="property"),
        pytest.param([table(T, custom={"Legal-Hold": "TRUE"})], ["legal_hold"], id="custom-property"),
        pytest.param([table(T, custom={"status": "Legal hold"})], ["legal_hold"], id="marker-as-value"),
        pytest.param([table(T, globalTags=tags("LegalHold"))], ["legal_hold"], id="tag"),
        pytest.param([table(T, globalTags=tags("db.gov.retention:7y"))], ["retention"], id="warehouse-tag"),
        pytest.param(
            [
                table(T, glossaryTerms={"terms": [{"urn": "urn:li:glossaryTerm:4f1c"}]}),
                [Write("urn:li:glossaryTerm:4f1c", "glossaryTermInfo", {"name": "Litigation hold", "definition": ""})],
            ],
            ["legal_hold"],
            id="term-named-by-an-id",
        ),
        pytest.param(
            [
                table(T, container={"container": "urn:li:container:s"}),
                [Write("urn:li:container:s", "globalTags", tags("legal_hold"))],
            ],
            ["legal_hold"],
            id="hold-on-its-schema",
        ),
        pytest.param([table(T), usage(T, [68], 3), usage(T, range(1, 68))], ["recently_read"], id="quarter-end-reader"),
        pytest.param([table(T), usage(T, [100], 1), usage(T, [1])], ["recently_read"], id="read-on-the-last-day"),
        pytest.param([table(T), usage(T, [-5], 1)], ["recently_read"], id="read-after-as-of"),
        pytest.param([table(T), usage(T, [1], 0, uniqueUserCount=2)], ["recently_read"], id="readers-but-no-total"),
        pytest.param([table(T), query("q", 9, "select * from t", COLUMN)], ["recently_read"], id="query-entity"),
        pytest.param([table(T), query("q", 9, "copy into @out from t", T)], ["recently_read"], id="unload"),
        pytest.param(
            [table(T), query("q", 9, "create table scratch.t as select * from t", T)], ["recently_read"], id="copy"
        ),
        pytest.param(
            [table(T), usage(T, [1], 0, fieldCounts=[{"fieldPath": "a", "count": 2}])], ["recently_read"], id="columns"
        ),
        pytest.param([table(T), usage("SHOP.T", [40], 2), usage("SHOP.T", [1])], ["possible_consumer"], id="case-read"),
        pytest.param([table(T), query("q", 9, "select 1", urn("SHOP.T"))], ["possible_consumer"], id="case-query"),
        pytest.param([table(T, modified=1), usage(T, [80])], ["recently_written"], id="usage-stopped-long-ago"),
        pytest.param([table(T, custom={"retention_duration": "7 years"})], ["retention"], id="a-term-is-no-setting"),
        pytest.param([table(T, **structured("status", "Legal hold, case 7"))], ["legal_hold"], id="hold-with-its-case"),
        pytest.param([table(T, globalTags=tags("dbt:custodian.keep"))], ["kept"], id="keep-tag-from-dbt"),
        pytest.param([table(T, modified=30)], ["recently_written"], id="modified"),
        pytest.param(
            [table(T), operation(T, 5, reported=4), operation(T, 300, reported=1)],
            ["recently_written"],
            id="reported-out-of-order",
        ),
        pytest.param([table(T, created=3, **VIEW)], ["too_new"], id="new"),
        pytest.param([table(T, globalTags=tags("custodian.keep"))], ["kept"], id="keep-tag"),
        pytest.param(
            [table(T, created=3, modified=3, custom={"retention": "1y", "legal_hold": "yes"})],
            ["retention", "legal_hold", "recently_written", "too_new"],
            id="every-reason-is-given",
        ),
    ],
)
def test_what_spares_a_table(judge, estate, reasons):
    row = judge(*estate)[T]
    assert row.verdict == "SPARED"
    assert sorted(row.reasons) == sorted(reasons)


@pytest.mark.parametrize(
    "marker",
    [
        {"custom": {"legal_hold": "false"}},
        {"custom": {"RETENTION_TIME": "1"}},
        {"custom": {"retention.ms": "604800000", "retention.bytes": "-1", "delete.retention.ms": "1"}},
        {"custom": {"delta.deletedFileRetentionDuration": "interval 7 days"}},
        {"custom": {"dbt_file_path": "models/retention.sql"}},
        {"custom": {"dbt_file_path": "models/legal_hold.sql", "dbt_unique_id": "model.shop.litigation"}},
        {"custom": {"status": "Legal hold released", "team": "Customer retention"}},
        {"globalTags": tags("legal_hold:False", "no_retention")},
        structured("legalHold", "No"),
    ],
    ids=str,
)
def test_what_is_no_hold(judge, marker):
    assert judge(table(T, **marker))[T].verdict == "CANDIDATE"


def test_hold_patterns_are_settings_and_counted(site):
    site.configure(sweep={"holds": {"retention": "sox*"}})
    site.add(used_pair(), table(T, globalTags=tags("SOX-7")), table("shop.u", custom={"retention": "1y"}))
    scores, _ = site.detect(detect_sweep, write=False)
    assert scores.spared_by_pattern == {"sox*": 1}
    assert [row.name for row in scores.rows if row.verdict == "CANDIDATE"] == ["shop.u"]


def test_a_reader_of_another_letter_case_spares_without_merging(judge):
    cased = urn("Shop.Orders")
    rows = judge(table(cased), table("shop.orders"), dashboard("d", "shop.orders"))
    assert (rows[cased].verdict, rows[cased].reasons) == ("SPARED", ("possible_consumer",))
    assert urn("shop.orders") in rows[cased].evidence[0]
    assert rows[urn("shop.orders")].verdict == "IN_USE"


def test_an_edge_to_a_phantom_spares_its_real_twin(judge):
    assert judge(table("Shop.Orders"), dashboard("d", "shop.orders"))[urn("Shop.Orders")].reasons == (
        "possible_consumer",
    )


@pytest.mark.parametrize(
    "pair",
    [
        pytest.param([table(T, reads=[TWIN]), table(TWIN)], id="model-edge"),
        pytest.param([table(T), table(TWIN, reads=[T])], id="source-edge"),
        pytest.param([table(T, siblings={"siblings": [TWIN], "primary": False}), table(TWIN)], id="aspect"),
    ],
)
class TestSiblings:
    def test_an_edge_between_them_is_no_use(self, judge, pair):
        rows = judge(*pair)
        assert [(rows[each].verdict, rows[each].table) for each in (T, TWIN)] == [("CANDIDATE", T)] * 2

    def test_a_consumer_of_one_keeps_both(self, judge, pair):
        rows = judge(*pair, dashboard("d", TWIN))
        assert {rows[T].verdict, rows[TWIN].verdict} == {"IN_USE"}

    def test_a_hold_outlives_a_deleted_model(self, judge, pair):
        assert judge(*pair, removed(TWIN))[T].verdict == "CANDIDATE"
        row = judge(table(TWIN, globalTags=tags("legal_hold")))[T]
        assert (row.verdict, row.evidence) == ("SPARED", ("Legal hold: tag legal_hold on a soft-deleted sibling.",))

    def test_a_reader_of_a_deleted_model_may_read_its_table(self, judge, pair):
        assert judge(*pair, removed(TWIN), dashboard("d", TWIN))[T].reasons == ("possible_consumer",)

    def test_owners_and_holds_are_pooled(self, judge, pair):
        row = judge(*pair, table(TWIN, owner="finance", custom={"legal_hold": "true"}))[T]
        assert (row.verdict, row.score) == ("SPARED", 0.55)


def test_a_namesake_with_no_edge_is_no_sibling(judge):
    assert judge(table(T), table(TWIN), dashboard("d", TWIN))[T].verdict == "CANDIDATE"


def test_a_cycle_that_feeds_nothing_is_one_group(judge):
    a, b = urn("shop.a"), urn("shop.b")
    cycle = [*table(a, reads=[b]), *table(b, reads=[a], description="Half of a loop")]
    assert {(row.verdict, row.score) for key, row in judge(cycle).items() if key in (a, b)} == {("ORPHAN", 0.65)}
    rows = judge(dashboard("d", a))
    assert {rows[a].verdict, rows[b].verdict} == {"IN_USE"}


def test_a_soft_deleted_consumer_is_named_but_does_not_count(judge):
    rows = judge(table(T), table("shop.child", reads=[T]), removed("shop.child"))
    assert rows[T].verdict == "CANDIDATE"
    assert "Soft-deleted and so no consumer: shop.child (postgres)." in rows[T].evidence
    assert urn("shop.child") not in rows


def test_unknown_usage_is_never_called_unused(judge):
    row = judge(table(T))[T]
    assert row.signals["no_queries"] is None and row.signals["stale"] is None
    assert "usage_not_observed" in row.reasons


def test_a_platform_with_neither_lineage_nor_usage_is_unknown(judge):
    topic = urn("events", "kafka")
    assert judge(table(topic))[topic].reasons == ("no_lineage_or_usage",)
    assert judge(usage(urn("other", "kafka"), [1], 4))[topic].verdict == "CANDIDATE"


def test_a_short_window_is_stated_and_claims_no_disuse(judge):
    row = judge(table(T, owner="a", description="x", modified=200), usage(T, range(1, 31)))[T]
    assert row.verdict == "ORPHAN"
    assert row.unread.end - row.unread.start == timedelta(days=30)
    assert any("since 2026-02-08: observed for less than 100 days" in line for line in row.evidence)


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"topSqlQueries": ["/* custodian-dagster */ SELECT MAX(a) FROM t"]}, "CANDIDATE"),
        ({"topSqlQueries": ["/* custodian-dagster */ SELECT 1", "select * from t"]}, "SPARED"),
        ({"userCounts": [{"user": "urn:li:corpuser:Profiler", "count": 24}]}, "CANDIDATE"),
        ({"userCounts": [{"user": "urn:li:corpuser:profiler", "count": 23}]}, "SPARED"),
    ],
)
def test_our_own_queries_are_no_use(site, judge, fields, verdict):
    site.configure(sweep={"ignore_users": "profiler"})
    assert judge(table(T), usage(T, [1, 2], 24, **fields))[T].verdict == verdict


def test_the_query_that_builds_a_table_is_no_read_of_it(judge):
    lineage = {"upstreams": [{"dataset": urn("shop.source"), "query": "urn:li:query:q"}]}
    built = query("q", 1, "insert into t select * from source", T, urn("shop.source"))
    assert judge(table(T, upstreamLineage=lineage), built)[T].verdict == "CANDIDATE"


def test_a_ref_with_no_edge_spares(judge):
    caller = {
        "viewProperties": {"materialized": True, "viewLogic": "select * from {{ ref('t') }}", "viewLanguage": "SQL"}
    }
    rows = judge(table(T, reads=[TWIN]), table(TWIN), table(urn("shop.caller", "dbt"), **caller))
    assert rows[T].reasons == ("dbt_reference",)


@pytest.mark.parametrize(
    ("section", "key", "verdict"), [("exposures", "exposure.p.x", "SPARED"), ("nodes", "test.p.x", "CANDIDATE")]
)
def test_the_manifest_can_be_ahead_of_the_catalogue(site, judge, section, key, verdict):
    manifest = {"nodes": {"model.p.t": {"database": "db", "schema": "SHOP", "name": "model_t", "alias": "T"}}}
    manifest.setdefault(section, {})[key] = {"depends_on": {"nodes": ["model.p.t"]}}
    (site.folder / "manifest.json").write_text(json.dumps(manifest))
    site.configure(dbt={"manifest": "manifest.json"})
    assert judge(table(T))[T].verdict == verdict


def test_a_measurement_overrules_last_modified(site, judge):
    with site.open_run() as run:
        keep_state(run.state, with_newest_rows(run.state, {T: NOW - timedelta(days=200)}, NOW))
    row = judge(table(T, modified=1))[T]
    assert (row.verdict, row.signals["stale"]) == ("CANDIDATE", True)


def test_candidates_are_ranked_by_size_and_name_what_they_free(judge):
    sizes = [
        Write(urn(name), "datasetProfile", {"timestampMillis": 1, "sizeInBytes": size})
        for name, size in (("shop.u", 5), (T, 9))
    ]
    job = [
        Write(
            JOB, "dataJobInputOutput", {"inputDatasets": [urn("shop.feed"), urn("shop.source")], "outputDatasets": [T]}
        )
    ]
    rows = judge(table("shop.a"), table("shop.u"), table(T), table("shop.feed"), job, sizes)
    assert [row.name for row in rows.values()][:3] == ["shop.t", "shop.u", "shop.a"]
    assert rows[T].frees == (JOB, urn("shop.feed"))


def test_a_chain_thousands_deep(judge):
    chain = [write for n in range(1, 3000) for write in table(f"shop.c{n}", reads=[f"shop.c{n - 1}"])]
    assert len(judge(table("shop.c0"), chain)[urn("shop.c2999")].frees) == 2999


@pytest.mark.parametrize(
    "statement", ['INSERT INTO "SHOP"."T" VALUES (1)', "truncate table t", "CREATE TABLE IF NOT EXISTS shop.t(a int)"]
)
def test_a_query_that_only_writes_a_table_is_no_read_of_it(judge, statement):
    assert judge(table(T), query("q", 1, statement, T))[T].verdict == "CANDIDATE"


def test_one_table_of_a_cycle_does_not_vouch_for_the_usage_of_another(judge):
    a, b = urn("shop.a"), urn("shop.b")
    row = judge(table(a, reads=[b]), table(b, reads=[a], description="x"), usage(a, range(1, 30)))[b]
    assert (row.verdict, row.signals["no_queries"]) == ("ORPHAN", None)
    row = judge(usage(b, range(1, 10)))[a]
    assert (row.verdict, row.unread.end - row.unread.start) == ("CANDIDATE", timedelta(days=9))


def test_the_census_reads_every_lineage_edge_that_the_client_knows_to_start_at_a_dataset():
    from datahub.metadata.schema_classes import KEY_ASPECTS

    def reads_datasets(field):
        marks = (field.get_prop("Relationship") or {}).values()
        return any(isinstance(m, dict) and m.get("isLineage") and "dataset" in m.get("entityTypes", ()) for m in marks)

    edges = {
        (kind, aspect, field.name)
        for kind in KEY_ASPECTS
        for aspect in registry.aspects_of(kind)
        if (schema := registry.aspect_schema(aspect))
        for field in schema.fields
        if reads_datasets(field)
    }
    read = {
        (kind, aspect, field)
        for kind, aspects in CENSUS_ASPECTS.items()
        for aspect in EDGE_FIELDS.keys() & aspects
        for field in (*EDGE_FIELDS[aspect].upstream, *EDGE_FIELDS[aspect].downstream)
    }
    assert ("chart", "chartInfo", "inputEdges") in edges and edges - read == set()


def test_times_given_in_seconds_are_not_taken_for_1970(judge):
    def row(name, queries):
        return [Write(urn(name), "datasetUsageStatistics", {"timestampMillis": yesterday, "totalSqlQueries": queries})]

    yesterday = ago(1) // 1000
    new = [Write(T, "datasetProperties", {"created": {"time": yesterday}, "lastModified": {"time": yesterday}})]
    rows = judge(new, row(T, 3), table("shop.u"), row("shop.u", 0))
    assert rows[T].reasons == ("recently_read", "recently_written", "too_new")
    assert rows[urn("shop.u")].signals["no_queries"] is None
