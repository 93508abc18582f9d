"""A census as typed tables."""

from dataclasses import replace
from datetime import UTC, datetime

import duckdb
from hypothesis import given, settings
from hypothesis import strategies as st

from custodian_dagster.catalog.facts_schema import packed_schema_facts
from custodian_dagster.model.entity import (
    Column,
    ColumnEdge,
    ColumnProperty,
    Deprecation,
    Entity,
    Sql,
    UsageBucket,
    packed,
)
from custodian_dagster.model.estate import Estate
from custodian_dagster.storage import census_tables
from custodian_dagster.storage.results import load_result, save_result
from tests.support.aspects import NOW, dashboard, table, urn, usage
from tests.support.models import schema

text = st.text('a\0é"\n', max_size=3)
texts = st.lists(text, max_size=2).map(tuple)
time = st.datetimes(datetime(1990, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC))
values = st.lists(text | st.floats(allow_nan=False), max_size=2).map(tuple)
column = st.builds(Column, text, text, text, st.none() | st.booleans(), st.booleans(), text, texts, text)
entities = st.builds(
    Entity,
    text,
    text,
    text,
    title=st.none() | text,
    removed=st.booleans(),
    upstreams=texts,
    downstreams=texts,
    custom_properties=st.dictionaries(text, text, max_size=2),
    properties=st.dictionaries(text, values, max_size=2),
    column_properties=st.lists(st.builds(ColumnProperty, text, text, values), max_size=2).map(tuple),
    deprecation=st.none() | st.builds(Deprecation, text, text, st.none() | time, st.none() | text),
    created_at=st.none() | time,
    latest_usage=st.none() | st.builds(UsageBucket, time, time, st.none() | st.integers(0, 2)),
    size_bytes=st.none() | st.integers(0, 2**62),
    sql=st.none() | st.builds(Sql, text, st.none() | text, text),
    columns_json=st.none() | st.lists(column, max_size=3).map(packed),
    column_edges_json=st.none() | st.lists(st.builds(ColumnEdge, text, text, text, st.none()), max_size=2).map(packed),
)


def test_any_entities_come_back_whole_and_can_be_stored_again(tmp_path, monkeypatch):
    monkeypatch.setattr(census_tables, "_ROW_GROUP", 2)

    @settings(derandomize=True, max_examples=40, deadline=None, database=None)
    @given(st.lists(entities, max_size=5))
    def check(rows):
        estate = loaded = Estate(tuple(rows), NOW)
        for _ in range(2):
            save_result(tmp_path / "day.parquet", loaded)
            loaded = load_result(tmp_path / "day.parquet")
            assert loaded == estate

    check()


def test_packed_columns_read_as_the_released_text():
    number = {"type": {"com.linkedin.schema.NumberType": {}}}
    fields = [
        {"fieldPath": "[version=2.0].[type=int].id", "nativeDataType": "int", "type": number, "nullable": False},
        {"fieldPath": "a\0b", "globalTags": {"tags": [{"tag": "urn:li:tag:pii"}]}},
    ]
    edits = {"editableSchemaFieldInfo": [{"fieldPath": "id", "description": "The key"}]}
    entity = Entity("u", "dataset", "t", **packed_schema_facts({"fields": fields, "primaryKeys": ["id"]}, edits))
    assert entity.columns_json == (
        '[["id","int","number",false,true,"The key",[],"[version=2.0].[type=int].id"],'
        '["a\\u0000b","","",null,false,"",["urn:li:tag:pii"],""]]'
    )
    assert replace(entity, name="other").columns == entity.columns
    assert (entity.primary_key, entity.column_labels) == (("id",), ("urn:li:tag:pii",))


def test_duckdb_joins_the_three_tables(site):
    site.add(table("shop.a", custom={"tier": "gold"}), usage("shop.a", [1], 7), schema("shop.a", id="int", note="text"))
    site.add(table("shop.b", reads=["shop.a"]), dashboard("sales", "shop.a"))
    with site.open_run() as run:
        save_result(site.folder / "day.parquet", run.census())
    query = """
        select e.name, e.custom_properties['tier'], e.latest_usage.queries, c.position, c.name, count(d.downstream)
        from 'day.parquet' e join 'columns/day.parquet' c using (urn) join 'edges/day.parquet' d on d.upstream = e.urn
        group by all order by c.position
    """
    assert duckdb.sql(query).fetchall() == [("shop.a", "gold", 7, 0, "id", 2), ("shop.a", "gold", 7, 1, "note", 2)]
    only = load_result(site.folder / "day.parquet", only=census_tables.having_urns([urn("shop.a")]))
    assert [[each.name for each in entity.columns] for entity in only.rows] == [["id", "note"]]
