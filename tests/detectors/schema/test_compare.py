import pytest

from custodian_dagster.detectors.schema.rules.comparison import compare_schemas, fields_of, next_baseline
from custodian_dagster.model.entity import Column


def schema(**types):
    return fields_of(Column(name, native) for name, native in types.items())


def summary(before, after, platform=""):
    return [(each.column, each.change, each.severity) for each in compare_schemas(before, after, platform)]


@pytest.mark.parametrize(
    ("platform", "before", "after", "severity"),
    [
        ("postgres", "int4", "INTEGER", None),
        ("postgres", "INTEGER()", "int", None),
        ("postgres", "character varying(20)", "VARCHAR(length=20)", None),
        ("postgres", "float8", "DOUBLE_PRECISION(precision=53)", None),
        ("postgres", "FLOAT", "double precision", None),
        ("postgres", "timestamp(6) with time zone", "TIMESTAMP(timezone=True)", None),
        ("postgres", "NUMERIC(precision=10, scale=2)", "decimal(10,2)", None),
        ("postgres", "integer[]", "ARRAY(INTEGER())", None),
        ("duckdb", "TEXT", "VARCHAR", None),
        ("duckdb", "bool", "BOOLEAN", None),
        ("snowflake", "NUMBER(38,0)", "INT", None),
        ("snowflake", "VARCHAR(16777216)", "STRING", None),
        ("bigquery", "INTEGER", "INT64", None),
        ("bigquery", "FLOAT", "FLOAT64", None),
        ("duckdb", "TIMESTAMP_NS", "TIMESTAMP", None),
        ("mysql", "int(10) unsigned", "INTEGER UNSIGNED", None),
        ("duckdb", "UINTEGER", "BIGINT", "info"),
        ("clickhouse", "UInt8", "UInt16", "info"),
        ("duckdb", "UBIGINT", "UTINYINT", "critical"),
        ("duckdb", "UINTEGER", "INTEGER", "critical"),
        ("mysql", "int", "bigint unsigned", "critical"),
        ("postgres", "int", "bigint", "info"),
        ("postgres", "varchar(10)", "text", "info"),
        ("postgres", "numeric(10,2)", "numeric(14,4)", "info"),
        ("postgres", "int", "numeric(18,2)", "info"),
        ("postgres", "real", "double precision", "info"),
        ("clickhouse", "Nullable(Int32)", "Int64", "info"),
        ("postgres", "int", "double precision", "warning"),
        ("postgres", "date", "timestamp", "warning"),
        ("postgres", "timestamp", "timestamptz", "warning"),
        ("postgres", "varchar(50)", "varchar(10)", "warning"),
        ("postgres", "geometry", "geography", "warning"),
        ("postgres", "bigint", "int", "critical"),
        ("postgres", "double precision", "int", "critical"),
        ("postgres", "numeric(10,2)", "numeric(10,0)", "critical"),
        ("postgres", "int", "varchar", "critical"),
        ("postgres", "text", "boolean", "critical"),
        ("postgres", "timestamp", "date", "critical"),
        ("hive", "array<int>", "array<string>", "critical"),
    ],
)
def test_retypes(platform, before, after, severity):
    assert summary(schema(x=before), schema(x=after), platform) == ([("x", "retyped", severity)] if severity else [])


@pytest.mark.parametrize(
    ("before", "after", "changes"), [("number", "string", 1), ("null", "string", 0), ("number", "number", 0)]
)
def test_the_class_decides_where_the_native_type_says_nothing(before, after, changes):
    old, new = (fields_of([Column("x", "", kind)]) for kind in (before, after))
    assert summary(old, new) == [("x", "retyped", "critical")] * changes


def test_order_and_path_version_are_no_change():
    v2 = [Column("a.b", "int", v2_path="[version=2.0].[type=struct].a.[type=int].b"), Column("c", "text")]
    assert summary(fields_of([Column("c", "text"), Column("a.b", "int")]), fields_of(v2)) == []


@pytest.mark.parametrize(
    ("before", "after", "changes"),
    [
        ("struct<a:int>", "struct<a:int,b:string>", [("x.b", "added", "info")]),
        ("struct<a:int>", "string", [("x", "retyped", "critical"), ("x.a", "removed", "critical")]),
        (
            'STRUCT("Post, code" TEXT, n DECIMAL(9,2))',
            "STRUCT(n DECIMAL(9,2))",
            [("x.Post, code", "removed", "critical")],
        ),
        ("STRUCT(a STRUCT(b INT, c INT))", "STRUCT(a STRUCT(b TEXT, c INT))", [("x.a.b", "retyped", "critical")]),
        ("STRUCT(a INT, b INT)[]", "STRUCT(a INT)[]", [("x.b", "removed", "critical")]),
        ("STRUCT(a INT, b TEXT)", "STRUCT(b VARCHAR, a INTEGER)", []),
        ("struct<a:int>", "struct<a:int,post-code 2:string>", [("x.post-code 2", "added", "info")]),
        ("struct<a:int COMMENT 'was: 1, 2'>", "struct<a:int COMMENT 'new'>", []),
        ("struct<a:int,b:int>", "struct<a:int,b:int,... 2 more fields>", [("x", "retyped", "warning")]),
        ("array<struct<a:struct<b:int>>>", "array", [("x", "retyped", "warning")]),
        (
            "STRUCT(a STRUCT(b INT), c INT)",
            "STRUCT(a STRUCT)",
            [("x.c", "removed", "critical"), ("x.a", "retyped", "warning")],
        ),
    ],
)
def test_members_that_stand_only_in_a_records_type_are_compared(before, after, changes):
    assert summary(schema(x=before), schema(x=after)) == changes


def test_members_that_are_listed_as_columns_count_once():
    before = schema(**{"x": "struct<A:int>", "x.a": "int"})
    assert [field.name for field in before] == ["x", "x.a"]


def test_a_union_may_grow_but_not_shrink():
    two, three = ([Column("x", native) for native in ("int", "string", "double")[:count]] for count in (2, 3))
    assert summary(fields_of(two), fields_of(two[::-1])) == []
    assert summary(fields_of(two), fields_of(three)) == [("x", "retyped", "warning")]
    assert summary(fields_of(three), fields_of(two)) == [("x", "retyped", "critical")]


@pytest.mark.parametrize(
    ("before", "after", "severity"), [(False, True, "warning"), (True, False, "info"), (None, True, None)]
)
def test_nullability(before, after, severity):
    old, new = (fields_of([Column("x", "int", nullable=nullable)]) for nullable in (before, after))
    assert summary(old, new) == ([("x", "nullability", severity)] if severity else [])


@pytest.mark.parametrize(
    ("old", "new", "is_rename"),
    [
        ("amount", "amount_usd", True),
        ("customerId", "customer_id", True),
        ("cust_id", "customer_id", True),
        ("adress", "address", True),
        ("email", "phone", False),
        ("feature_1", "feature_2", False),
        ("amount", "discount", False),
        ("created_at", "deleted_by", False),
    ],
)
def test_a_rename_needs_more_than_a_shared_type(old, new, is_rename):
    found = summary(schema(id="int", **{old: "text"}), schema(id="int", **{new: "text"}))
    apart = [(old, "removed", "critical"), (new, "added", "info")]
    assert found == ([(old, "renamed", "critical")] if is_rename else apart)


def test_a_description_reveals_a_rename_and_a_new_type_rules_one_out():
    old, new = (fields_of([Column(name, "int", description="Gross value.")]) for name in ("amount", "total"))
    assert compare_schemas(old, new)[0].renamed_to == "total"
    assert summary(schema(amount="int"), schema(amount_usd="text"))[0] == ("amount", "removed", "critical")


def test_letter_case_alone_is_no_break():
    assert summary(schema(ID="int"), schema(id="int")) == [("ID", "renamed", "warning")]


def test_the_baseline_takes_in_harmless_changes_and_holds_breaks():
    baseline = schema(id="int", amount="int", note="text", gone="date")
    current = schema(id="bigint", amount_usd="int", note="int", extra="bool")

    following = next_baseline(baseline, current, compare_schemas(baseline, current))

    assert summary(following, current) == [
        ("amount", "renamed", "critical"),
        ("gone", "removed", "critical"),
        ("note", "retyped", "critical"),
    ]
    assert summary(following, schema(id="bigint", amount="int", note="text", gone="date", extra="bool")) == []
