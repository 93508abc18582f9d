"""A column of every built-in type, changed grossly, is never STABLE."""

import re

import pytest

from custodian_dagster.warehouse.tables import column_kind
from tests.support.features import shard_for, table_source, verdicts

NUMBERS, WORDS, TRUTHS = ("1", "100"), ("aa", "zz"), ("true", "false")
DAYS, CLOCKS = ("2001-01-01", "2030-01-01"), ("01:00:00", "23:00:00")
DOCUMENTS = ('{"a": 1}', '{"b": 900}')
UUIDS = tuple(f"{digit * 8}-{digit * 4}-4{digit * 3}-8{digit * 3}-{digit * 12}" for digit in "19")


def named(*groups):
    return {name: pair for names, pair in groups for name in names.split("|")}


def shaped(form):
    return tuple(form.replace("#", number) for number in ("2", "90"))


# By type, its text before and after. Every value of the first list's types is compared.
POSTGRES = (
    named(
        ("int2|int4|int8|float4|float8|numeric|money|cents|small_cents", NUMBERS),
        ("text|varchar|bpchar|name|mood", WORDS),
        ("bool", TRUTHS),
        ("interval|interval day to second(3)", ("1 day", "90 days")),
    ),
    named(
        ('"char"|bytea|tsvector|tsquery|refcursor', WORDS),
        ("oid|xid|xid8|cid|regclass|regcollation|regconfig|regdictionary|regnamespace|regoper", NUMBERS),
        ("regoperator|regproc|regprocedure|regrole|regtype|int2vector|oidvector", NUMBERS),
        ("date|timestamp|timestamptz", DAYS),
        ("time|timetz", CLOCKS),
        ("json|jsonb", DOCUMENTS),
        ("jsonpath", ("$.a", "$.z")),
        ("xml", ("<a/>", "<z/>")),
        ("uuid", UUIDS),
        ("bit|varbit", ("0", "1")),
        ("inet|cidr", shaped("#.0.0.0/8")),
        ("macaddr", shaped("#:00:00:00:00:00")),
        ("macaddr8", ("02:00:00:00:00:00:00:00", "90:00:00:00:00:00:00:00")),
        ("point|tid|pair", shaped("(#,#)")),
        ("line", shaped("{#,1,1}")),
        ("lseg|box|path|polygon", shaped("((0,0),(#,#))")),
        ("circle", shaped("<(0,0),#>")),
        ("int4range|int8range|numrange", shaped("[1,#)")),
        ("int4multirange|int8multirange|nummultirange", shaped("{[1,#)}")),
        ("daterange|tsrange|tstzrange", tuple(f"[{day},)" for day in DAYS)),
        ("datemultirange|tsmultirange|tstzmultirange", tuple(f"{{[{day},)}}" for day in DAYS)),
        ("pg_lsn", shaped("#/0")),
        ("pg_snapshot|txid_snapshot", shaped("#:#:")),
        ("aclitem", ("=r/custodian", "=w/custodian")),
        ("int4[]|text[]|numeric(9,2)[]|money[]|interval[]", shaped("{#}")),
    ),
)
# No statement can write a value of these.
POSTGRES_INTERNAL = r"pg_(node_tree|ndistinct|dependencies|mcv_list|brin_.*)|gtsvector"
DUCKDB = (
    named(
        ("tinyint|smallint|integer|bigint|hugeint|utinyint|usmallint|uinteger|ubigint|uhugeint|bignum", NUMBERS),
        ("float|double|decimal(9,2)", NUMBERS),
        ("varchar|enum('aa', 'zz')", WORDS),
        ("boolean", TRUTHS),
        ("interval", ("1 day", "90 days")),
    ),
    named(
        ("date|timestamp|timestamp_s|timestamp_ms|timestamp_ns|timestamp with time zone|timestamptz_ns", DAYS),
        ("time|time_ns|time with time zone", CLOCKS),
        ("blob|variant|union(word varchar, n integer)", WORDS),
        ("bit", ("0", "1")),
        ("uuid", UUIDS),
        ("json", DOCUMENTS),
        ("geometry", shaped("POINT(# #)")),
        ("integer[]|integer[1]|interval[]", shaped("[#]")),
        ("struct(a integer)", shaped("{a: #}")),
        ("map(varchar, integer)", shaped("{a=#}")),
    ),
)
MYSQL = (
    named(
        ("tinyint|smallint|mediumint|int|bigint|decimal(9,2)|float|double", NUMBERS),
        ("int(5) unsigned zerofill|decimal(9,2) unsigned|double unsigned|float zerofill", NUMBERS),
        ("boolean", ("1", "0")),
        ("year", ("1950", "2100")),
        ("char(2)|varchar(9)|tinytext|text|mediumtext|longtext|enum('aa','zz')|set('aa','zz')", WORDS),
        ("varchar(9) character set latin1|nchar(2)|text character set utf16 collate utf16_bin", WORDS),
    ),
    named(
        ("date|datetime|timestamp null", DAYS),
        ("time", CLOCKS),
        ("binary(2)|varbinary(9)|tinyblob|blob|mediumblob|longblob|bit(16)", WORDS),
        ("json", DOCUMENTS),
        ("geometry|point", shaped("POINT(# #)")),
        ("linestring", shaped("LINESTRING(0 0, # #)")),
        ("polygon", shaped("POLYGON((0 0, 0 #, # #, 0 0))")),
        ("multipoint", shaped("MULTIPOINT(# #)")),
        ("multilinestring", shaped("MULTILINESTRING((0 0, # #))")),
        ("multipolygon", shaped("MULTIPOLYGON(((0 0, 0 #, # #, 0 0)))")),
        ("geometrycollection", shaped("GEOMETRYCOLLECTION(POINT(# #))")),
    ),
)
MARIADB = named(("uuid", UUIDS), ("inet4", shaped("#.0.0.0")), ("inet6", shaped("#::")))


def changed_grossly(scratch, types, literal):
    """The verdict on each type, when 14 days have its first value and the last day has its second."""
    scratch.create(
        "days",
        {"at": "DATE", "late": "INT"},
        [
            (f"2026-{day}", int(day == "03-09"))
            for day in (*(f"02-{n}" for n in range(23, 29)), *(f"03-0{n}" for n in range(1, 10)))
            for _ in range(30)
        ],
    )
    names = {f"c{number}": type_name for number, type_name in enumerate(types)}
    scratch.create("pairs", {"late": "INT", **names})
    for late in (0, 1):
        scratch.execute(
            f"INSERT INTO pairs VALUES ({late}, {', '.join(literal(pair[late]) for pair in types.values())})"
        )
    scratch.create_as(
        "TABLE", "features", f"SELECT {scratch.quoted('at')}, {', '.join(names)} FROM days JOIN pairs USING (late)"
    )
    return {
        names[name]: (each.state, each.reason)
        for name, each in verdicts(shard_for(table_source(scratch, "features"))).items()
    }


def assert_never_stable(found, compared, others):
    assert {name: found[name][0] for name in compared} == dict.fromkeys(compared, "DRIFTED")
    assert {name: found[name] for name in others} == dict.fromkeys(others, ("UNMEASURED", "unsupported_type"))


@pytest.mark.on("postgres")
def test_every_type_of_postgres(scratch):
    compared, others = POSTGRES
    built_in = scratch.execute(
        "SELECT typname FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace "
        "AND typtype IN ('b', 'r', 'm') AND typname !~ '^_'"
    )
    untried = {name for (name,) in built_in} - {name.strip('"') for name in compared | others}
    assert [name for name in untried if not re.fullmatch(POSTGRES_INTERNAL, name)] == []
    scratch.execute(
        "CREATE DOMAIN cents AS int8",
        "CREATE DOMAIN small_cents AS cents",
        "CREATE TYPE mood AS ENUM ('aa', 'zz')",
        "CREATE TYPE pair AS (a int, b int)",
    )
    assert_never_stable(changed_grossly(scratch, compared | others, scratch.text), compared, others)


@pytest.mark.on("duckdb")
def test_every_type_of_duckdb(scratch):
    compared, others = DUCKDB
    built_in = {name.lower() for (name,) in scratch.execute("SELECT DISTINCT logical_type FROM duckdb_types()")}
    tried = {name.partition("(")[0] for name in compared | others}
    # Lists and arrays are spelled with brackets, and no table can hold the last three.
    assert built_in - tried <= {"list", "array", "null", "type", "tuple"}
    assert_never_stable(changed_grossly(scratch, compared | others, scratch.text), compared, others)


@pytest.mark.on("mysql")
def test_every_type_of_mysql(scratch):
    def literal(text):
        return f"ST_GeomFromText('{text}')" if re.match("[A-Z]+[(]", text) else scratch.text(text)

    compared, others = map(dict, MYSQL)
    if "MariaDB" in scratch.execute("SELECT VERSION()")[0][0]:
        # Its JSON is another name for LONGTEXT.
        compared["json"] = others.pop("json")
        others |= MARIADB
    assert_never_stable(changed_grossly(scratch, compared | others, literal), compared, others)


KINDS = {
    "snowflake": {
        "decimal": "NUMBER|NUMBER(38,0)",
        "float": "FLOAT|DECFLOAT",
        "text": "TEXT",
        "boolean": "BOOLEAN",
        "timestamp": "TIMESTAMP_NTZ",
        "timestamptz": "TIMESTAMP_LTZ|TIMESTAMP_TZ",
        "other": "BINARY|TIME|VARIANT|OBJECT|ARRAY|MAP|FILE|GEOGRAPHY|GEOMETRY|VECTOR|UUID",
    },
    "bigquery": {
        "integer": "INT64",
        "decimal": "NUMERIC|BIGNUMERIC",
        "float": "FLOAT64",
        "text": "STRING",
        "boolean": "BOOL",
        "timestamp": "DATETIME",
        "timestamptz": "TIMESTAMP",
        "other": "BYTES|TIME|INTERVAL|JSON|GEOGRAPHY|RANGE|ARRAY<INT64>|STRUCT<`a` DATE>",
    },
    "redshift": {
        "integer": "smallint|integer|bigint",
        "decimal": "numeric",
        "float": "real|double precision",
        "text": "character|character varying|string",
        "timestamp": "timestamp without time zone",
        "timestamptz": "timestamp with time zone",
        "other": "time without time zone|time with time zone|intervaly2m|intervald2s|"
        "super|hllsketch|binary varying|geometry|geography",
    },
    "databricks": {
        "integer": "tinyint|smallint|int|bigint",
        "decimal": "decimal(10,2)",
        "float": "float|double",
        "text": "string|string collate UTF8_LCASE|varchar(9)|char(2)",
        "timestamp": "timestamp_ntz",
        "timestamptz": "timestamp",
        "other": "binary|void|variant|interval day|array<decimal(9,2)>|map<string,int>|struct<a:int>|geography(4326)",
    },
    "trino": {
        "integer": "tinyint|smallint|integer|bigint",
        "decimal": "decimal(10,2)",
        "float": "real|double",
        "text": "varchar|varchar(9)|char(2)",
        "timestamp": "timestamp(3)",
        "timestamptz": "timestamp(9) with time zone",
        "other": "varbinary|json|time(3)|time(3) with time zone|interval day to second|array(date)|"
        "map(varchar, date)|row(a date)|ipaddress|uuid|HyperLogLog|qdigest(bigint)",
    },
    "postgres": {"timestamptz": "timestamp(3) with time zone", "other": "interval|time without time zone"},
    "duckdb": {"timestamp": "TIMESTAMP_NS", "other": "DECIMAL(18,3)[]"},
    "mysql": {
        "text": "VARCHAR(9) CHARACTER SET latin1 COLLATE latin1_bin",
        "decimal": "DECIMAL(9, 2) UNSIGNED ZEROFILL",
    },
}


@pytest.mark.parametrize("dialect", KINDS)
def test_type_names_have_a_kind(dialect):
    expected = {name: kind for kind, names in KINDS[dialect].items() for name in names.split("|")}
    assert {name: column_kind(name, dialect) for name in expected} == expected
