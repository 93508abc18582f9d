import copy
import gzip
import json
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from custodian_dagster.catalog import exports
from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.catalog.exports import BrokenExport
from custodian_dagster.catalog_files import export_proposals, load_paths
from tests.support.catalogs import table, value_of

ORDERS, RAW = table("orders"), table("größe")
MODEL = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,churn,PROD)"
AVRO = "com.linkedin.pegasus2avro"
seeded = settings(derandomize=True, database=None, deadline=None)


def proposal(aspect, value, urn=ORDERS, change="UPSERT"):
    return {"entityUrn": urn, "changeType": change, "aspectName": aspect, "aspect": {"json": value}}


def older(aspect, text, change="UPSERT"):
    return {**proposal(aspect, None, change=change), "aspect": {"value": text, "contentType": "application/json"}}


def snapshot(urn, *aspects):
    return {
        "auditHeader": None,
        "proposedSnapshot": {f"{AVRO}.metadata.snapshot.X": {"urn": urn, "aspects": list(aspects)}},
    }


def named(name, **options):
    return proposal("datasetProperties", {"name": name}, **options)


def save(path, records):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(records))
    return path


@pytest.fixture
def load(embedded, tmp_path):
    return lambda *records: load_paths(embedded, [save(tmp_path / "export.json", records)])


EVERY_FORM = [
    proposal("upstreamLineage", {"upstreams": [{"dataset": RAW, "type": "VIEW"}]}),
    older("datasetProperties", json.dumps({"description": "Größe", "customProperties": {"a": "1"}})),
    proposal(
        "upstreamLineage",
        [
            {"op": "add", "path": f"/upstreams/{table('fx')}", "value": {"dataset": table("fx"), "type": "COPY"}},
            {
                "op": "add",
                "path": "/fineGrainedLineages/NONE/urn:li:a:a/NONE/urn:li:b:b",
                "value": {"confidenceScore": 1},
            },
        ],
        change="PATCH",
    ),
    proposal(
        "globalTags",
        {"arrayPrimaryKeys": {"tags": ["tag"]}, "patch": [{"op": "add", "path": "/tags/urn:li:tag:a", "value": {}}]},
        change="PATCH",
    ),
    snapshot(RAW, {f"{AVRO}.schema.SchemaMetadata": {"fields": [{"type": {"type": {f"{AVRO}.schema.DateType": {}}}}]}}),
    proposal("operation", {"timestampMillis": 2, "lastUpdatedTimestamp": 1}),
    proposal("operation", {"timestampMillis": 1, "lastUpdatedTimestamp": 1}),
    proposal("structuredProperties", {"properties": [{"propertyUrn": "urn:li:structuredProperty:p", "values": [1.5]}]}),
    {
        "bucket": 86_400_000,
        "duration": "DAY",
        "resource": ORDERS,
        "metrics": {"fields": [{"fieldName": "id", "count": 2}]},
    },
    {"entityType": "tag", "entityKeyAspect": {"value": '{"name": "pii"}'}, "changeType": "UPSERT"},
]


def test_one_file_may_mix_every_form(embedded, load):
    summary = load(*EVERY_FORM)
    assert (summary.records, summary.aspects, summary.entities) == (10, 10, {"dataset": 2, "tag": 1})
    assert [edge["dataset"] for edge in value_of(embedded, ORDERS, "upstreamLineage")["upstreams"]] == [
        RAW,
        table("fx"),
    ]
    assert value_of(embedded, ORDERS, "datasetProperties")["description"] == "Größe"
    assert value_of(embedded, ORDERS, "globalTags") == {"tags": [{"tag": "urn:li:tag:a"}]}
    assert value_of(embedded, RAW, "schemaMetadata")["fields"] == [
        {"type": {"type": {"com.linkedin.schema.DateType": {}}}}
    ]
    assert [row["timestampMillis"] for row in embedded.timeseries([ORDERS], "operation")[ORDERS]] == [2, 1]
    assert value_of(embedded, ORDERS, "structuredProperties")["properties"][0]["values"] == [{"double": 1.5}]
    assert value_of(embedded, ORDERS, "datasetUsageStatistics") == {
        "timestampMillis": 86_400_000,
        "eventGranularity": {"unit": "DAY", "multiple": 1},
        "fieldCounts": [{"fieldPath": "id", "count": 2}],
    }
    assert value_of(embedded, "urn:li:tag:pii", "tagKey") == {"name": "pii"}


def test_an_export_round_trips(embedded, load, tmp_path):
    load(*EVERY_FORM, snapshot(MODEL))
    exported = list(export_proposals(embedded))
    with EmbeddedCatalog(tmp_path / "copy.db") as second:
        load_paths(second, [save(tmp_path / "copy.json", exported)])
        assert list(export_proposals(second)) == exported
        assert second.counts() == {"dataset": 2, "mlModel": 1, "tag": 1}
        assert len(second.timeseries([ORDERS], "operation")[ORDERS]) == 2


@pytest.mark.parametrize(
    ("record", "aspect"),
    [
        ("ml.metadata.MLModelProperties", "mlModelProperties"),
        ("ml.metadata.TrainingData", "mlModelTrainingData"),
        ("ml.metadata.Metrics", "mlModelMetrics"),
        ("acme.RetentionRule", "retentionRule"),
    ],
)
def test_a_snapshots_classes_map_to_their_true_aspects(embedded, load, record, aspect):
    load(snapshot(MODEL, {f"{AVRO}.{record}": {}}))
    assert value_of(embedded, MODEL, aspect) == {}


@pytest.mark.parametrize(
    ("aspect", "written", "stored"),
    [
        ("datasetProperties", {"name": None, "description": {"string": "x"}}, {"description": "x"}),
        ("datasetProperties", {"created": {f"{AVRO}.common.TimeStamp": {"time": 5}}}, {"created": {"time": 5}}),
        ("datasetProperties", {"customProperties": {"string": "x"}}, {"customProperties": {"string": "x"}}),
        ("datasetProperties", {"customProperties": {"a": 1, "b": True}}, {"customProperties": {"a": "1", "b": "true"}}),
        ("datasetProperties", {"later": {"a": None, "b": 1}}, {"later": {"b": 1}}),
        ("datasetProperties", {"name": "cut \ud83d"}, {"name": "cut ?"}),
        ("chartInfo", {"inputs": {"array": [RAW, {"string": RAW}]}}, {"inputs": [{"string": RAW}] * 2}),
        (
            "cost",
            {"cost": {"fieldDiscriminator": "costId", "costId": 1.0, "costCode": None}},
            {"cost": {"costId": 1.0}},
        ),
        ("datasetProfile", {"timestampMillis": 1, "rowCount": float("nan")}, {"timestampMillis": 1}),
    ],
)
def test_values_are_brought_to_the_wire_form(embedded, load, aspect, written, stored):
    load(proposal(aspect, written))
    assert value_of(embedded, ORDERS, aspect) == stored


@pytest.mark.parametrize("shown", ["Größe 注文", "Größe 注文".encode().decode("latin-1")])
def test_avros_own_json_is_read(embedded, load, shown):
    body = {f"{AVRO}.mxe.GenericAspect": {"value": f'{{"name": "{shown}"}}', "contentType": "application/json"}}
    load({"entityUrn": {"string": ORDERS}, "aspectName": {"string": "datasetProperties"}, "aspect": body})
    assert value_of(embedded, ORDERS, "datasetProperties") == {"name": "Größe 注文"}


def test_deletes_and_creates_apply_in_order(embedded, load):
    load(
        named("first", change="CREATE"),
        named("second", change="CREATE"),
        proposal("status", {"removed": True}),
        {"entityUrn": ORDERS, "changeType": "DELETE", "aspectName": "status"},
        proposal("operation", {"timestampMillis": 1}, urn=RAW),
        {"entityUrn": RAW, "changeType": "DELETE"},
        {"entityUrn": table("never"), "changeType": "DELETE"},
    )
    assert list(embedded.list_urns("dataset")) == [ORDERS]
    assert value_of(embedded, ORDERS, "status") is None
    load(named("third", change="CREATE_ENTITY"), named("new", urn=RAW, change="CREATE_ENTITY"))
    assert [value_of(embedded, urn, "datasetProperties")["name"] for urn in (ORDERS, RAW)] == ["first", "new"]
    assert embedded.timeseries([RAW], "operation") == {RAW: []}


@pytest.mark.parametrize("listed", [["b.json", "sub/a.json"], [{"path": "b.json"}, {"path": "sub/a.json"}]])
@pytest.mark.parametrize("given_path", ["", "index.json"])
def test_a_datapack_loads_in_the_order_of_its_index(embedded, tmp_path, listed, given_path):
    pack = tmp_path / "pack"
    save(pack / "index.json", {"files": listed})
    for name in ("b.json", "sub/a.json", "unlisted.json"):
        save(pack / name, [named(name)])
    assert load_paths(embedded, [pack / given_path]).files == (pack / "b.json", pack / "sub/a.json")
    assert value_of(embedded, ORDERS, "datasetProperties") == {"name": "sub/a.json"}


def test_a_folder_loads_by_name_and_skips_what_is_no_export(embedded, tmp_path):
    folder = tmp_path / "exports"
    for name in ("2.JSON", "1.json", "index.json", "._2.json", "notes.txt"):
        save(folder / name, [named(name)])
    assert [file.name for file in load_paths(embedded, [folder]).files] == ["1.json", "2.JSON", "index.json"]


def test_an_empty_list_is_pointed_out(load):
    assert load().notes[0].endswith("export.json holds no records.")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "the file is empty"),
        (json.dumps([named("a"), named("b")], indent=1).encode()[:-30], "breaks off at line"),
        (b'[\n{"entityUrn": oops}]', "line 2, column 15"),
        (json.dumps(named("a")).encode() + b"\n\n{oops}\n", "line 3, column 2"),
        (b"source:\n  type: snowflake\n", "not valid JSON at line 1"),
        ('["Größe"]'.encode("cp1252"), "Save it as UTF-8"),
        (gzip.compress(b"[]"), "gzip"),
        (b"[" * 100_000 + b"]" * 100_000, "nested too deeply"),
        ([named("a"), 7], "record 2: a record should be an object"),
        ([{"name": "orders"}], "no DataHub record (its keys: name)"),
        ([named("a", urn="orders")], "entityUrn should be an urn"),
        ([named("a", urn=ORDERS[:-6])], "<environment>"),
        ([named("a", change="MERGE")], "changeType 'MERGE'"),
        ([{"entityUrn": ORDERS, "aspectName": "status"}], "should hold its content"),
        ([older("status", '{"removed": ')], "value is not valid JSON"),
        ([proposal("upstreamLineage", {"upstreams": RAW})], "upstreams should be a list, not text"),
        ([proposal("status", {"removed": "false"})], "removed should be true or false"),
        ([proposal("custom", json.loads('{"a":' * 100 + "1" + "}" * 100))], "more than 64 levels"),
        ([named("a"), proposal("operation", {})], "record 2: in operation of urn:li:dataset"),
        ([named("a"), older("status", '[{"op": "copy", "path": "/a"}]', "PATCH")], "record 2: in status of urn:li:"),
        ([snapshot(ORDERS, {"a": {}, "b": {}})], "one key is a class name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_export_is_named_and_nothing_is_loaded_from_any_path(embedded, tmp_path, content, said):
    broken = tmp_path / "broken.json"
    broken.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with pytest.raises(BrokenExport) as raised:
        load_paths(embedded, [save(tmp_path / "good.json", [named("a", urn=RAW)]), broken])
    assert str(raised.value).startswith(f"Cannot load {broken}")
    assert said in str(raised.value)
    assert embedded.counts() == {}


@pytest.mark.parametrize(
    ("index", "said"),
    [
        ({"files": ["gone.json"]}, "which is missing"),
        ({"files": ["../export.json"]}, "outside the datapack's folder"),
        ({"files": [{"name": "a"}]}, "entry 1 has no path"),
        ({"files": "a.json"}, "should list"),
    ],
)
def test_a_broken_datapack_is_named(embedded, tmp_path, index, said):
    with pytest.raises(BrokenExport, match=said):
        load_paths(embedded, [save(tmp_path / "pack" / "index.json", index).parent])


def test_a_missing_path_an_empty_folder_and_a_huge_file_are_refused(embedded, load, tmp_path, monkeypatch):
    with pytest.raises(BrokenExport, match="no such file or folder"):
        load_paths(embedded, [tmp_path / "typo.json"])
    with pytest.raises(BrokenExport, match=r"holds no \.json"):
        load_paths(embedded, [tmp_path])
    monkeypatch.setattr(exports, "LARGEST_FILE_BYTES", 10)
    with pytest.raises(BrokenExport, match="Split it"):
        load(named("a"))


@settings(seeded, max_examples=60)
@given(
    text=st.text(max_size=12),
    form=st.sampled_from(["proposal", "older", "snapshot", "patch"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32"]),
    as_lines=st.booleans(),
    escaped=st.booleans(),
)
def test_every_form_and_encoding_gives_the_same_aspect(text, form, encoding, as_lines, escaped):
    record = {
        "proposal": named(text),
        "older": older("datasetProperties", json.dumps({"name": text})),
        "snapshot": snapshot(ORDERS, {f"{AVRO}.dataset.DatasetProperties": {"name": text, "uri": None}}),
        "patch": proposal("datasetProperties", [{"op": "add", "path": "/name", "value": text}], change="PATCH"),
    }[form]
    lines = [json.dumps(each, ensure_ascii=escaped) for each in (named("replaced"), record)]
    content = "\r\n".join(lines) + "\r\n" if as_lines else f"[{','.join(lines)}]"
    with tempfile.TemporaryDirectory() as folder, EmbeddedCatalog(Path(folder, "catalog.db")) as catalog:
        Path(folder, "export").write_bytes(content.encode(encoding))
        load_paths(catalog, [Path(folder, "export")])
        assert value_of(catalog, ORDERS, "datasetProperties") == {"name": text}


def places(node):
    for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
        yield node, key
        yield from places(node[key])


def test_any_one_damaged_value_loads_or_is_refused_whole(embedded, load):
    outcomes = set()
    for position in range(len(list(places(EVERY_FORM)))):
        for damage in (None, "", "/fineGrainedLineages", 10**30, [], [[]], {}, {"string": [1]}):
            records = copy.deepcopy(EVERY_FORM)
            parent, key = list(places(records))[position]
            parent[key] = damage
            before = embedded.changes(None).offset
            try:
                load(*records)
            except BrokenExport as error:
                assert ", record " in str(error)
                assert embedded.changes(None).offset == before
                outcomes.add("refused")
            else:
                outcomes.add("loaded")
    assert outcomes == {"loaded", "refused"}


@pytest.mark.outside_data
def test_public_exports_hold_the_datasets_that_another_reader_found(tmp_path):
    if not (data := os.environ.get("CUSTODIAN_TEST_DATA")):
        pytest.skip("CUSTODIAN_TEST_DATA is not set")
    expected = json.loads(Path(data, "exports_expected.json").read_text())
    wanted = {f"exports/{name}": facts["datasets"] for name, facts in expected.items()} | {"showcase-ecommerce": 67}
    found = {}
    for number, name in enumerate(wanted):
        with EmbeddedCatalog(tmp_path / f"{number}.db") as catalog:
            load_paths(catalog, [Path(data, name)])
            entities = [entity for page in catalog.scroll("dataset", ["status"]) for entity in page]
        found[name] = sum(not entity.aspects.get("status", {}).get("removed") for entity in entities)
    assert found == wanted


@pytest.mark.parametrize("name", ["UpstreamLineage", "upstream_lineage"])
def test_an_aspect_in_another_spelling_is_not_lost(load, embedded, name):
    lineage = {"upstreams": [{"dataset": RAW, "type": "VIEW"}]}
    assert load(proposal(name, lineage)).notes == ()
    assert value_of(embedded, ORDERS, "upstreamLineage") == lineage


def test_a_misspelt_aspect_is_pointed_out_and_a_garbled_one_refused(load):
    [note] = load(proposal("upstreamLinage", {}), proposal("acmeCostCentre", {})).notes
    assert "Did you mean 'upstreamLineage'?" in note
    with pytest.raises(BrokenExport, match="should be a name"):
        load(proposal("**status**", {}))
