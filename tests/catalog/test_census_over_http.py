"""A server's pages are decoded by schema, and must give what plain JSON gives."""

import pytest

from custodian_dagster.catalog.census import take_census
from custodian_dagster.catalog.facts_schema import Schema, decode_schema
from custodian_dagster.catalog.facts_usage import usage_reader
from custodian_dagster.catalog.wire import parse_json, parse_scroll_page
from tests.support.aspects import NOW, table, urn

FIELDS = [
    {"fieldPath": "größe", "nativeDataType": "int", "nullable": False, "description": "In “cm”"},
    {"fieldPath": "id", "nativeDataType": "text"},
]
DECODERS = {"schemaMetadata": decode_schema}


def test_a_census_over_http_equals_one_of_the_same_store(embedded, remote):
    embedded.load([*table("a", schemaMetadata={"fields": FIELDS, "primaryKeys": ["id"]}), *table("b", reads=["a"])])
    local, served = (take_census(each, usage_reader(), NOW, lambda *_: None) for each in (embedded, remote))
    assert served.datasets == local.datasets
    assert [(each.name, each.is_key) for each in served.datasets[0].columns] == [("größe", False), ("id", True)]


def test_only_the_reader_that_asked_gets_decoded_aspects(embedded, remote):
    embedded.load(table("a", schemaMetadata={"fields": FIELDS}))
    decoded, plain = (
        next(iter(each.scroll("dataset", ["schemaMetadata"])))[0] for each in (remote.decoding(DECODERS), remote)
    )
    assert decoded.urn == plain.urn == urn("a")
    assert isinstance(decoded.aspects["schemaMetadata"], Schema)
    assert plain.aspects["schemaMetadata"]["fields"][0]["fieldPath"] == "größe"


@pytest.mark.parametrize(
    "entity",
    [
        rb'{"urn": "a", "schemaMetadata": null}',
        rb'{"urn": "a", "schemaMetadata": {"value": {"fields": 7}}}',
        rb'{"urn": "a", "schemaMetadata": {"value": {"fields": [{"fieldPath": "\ud83d"}]}}}',
    ],
)
def test_an_odd_entity_is_read_as_plain_json(entity):
    page = b'{"entities": [%s], "scrollId": "next"}' % entity
    assert parse_scroll_page(DECODERS, page) == parse_json(page)
