"""Google's client and SQLAlchemy dialect, with BigQuery's REST API answered in this process by ZetaSQL.

ZetaSQL is BigQuery's SQL front end, and has a reference engine. It knows nothing of rights, partitions or bytes.
A table named `guarded` is said to have a row policy.
"""

import ctypes
import platform
import re
import threading
from datetime import date, datetime, timedelta
from decimal import Decimal
from unittest import mock

import pytest
import wasmtime
from google.api_core.exceptions import NotFound
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery
from zetasql.core import ZetaSqlLocalService
from zetasql.core.exceptions import ServerError
from zetasql.types import LanguageOptions, ProductMode, TypeKind
from zetasql.wasi._pb2.zetasql.local_service import local_service_pb2 as service

from tests.support.engines.base import CELL_GAP, ROW_GAP, Engine

_REST_TYPES = {"INT64": "INTEGER", "DOUBLE": "FLOAT", "BOOL": "BOOLEAN", "STRUCT": "RECORD"}
_WINCH = 2
_ONE_AT_A_TIME = threading.Lock()


def _quickly_compiled():
    """The default compiler takes a minute over ZetaSQL's WebAssembly."""
    config = wasmtime.Config()
    config.wasm_threads = True
    if platform.machine() == "x86_64":
        wasmtime._ffi.wasmtime_config_strategy_set(config.ptr(), _WINCH)
    return config


def _field(name, zeta_type):
    kind = TypeKind(zeta_type.type_kind).name.removeprefix("TYPE_")
    if kind == "ARRAY":
        return _field(name, zeta_type.array_type.element_type) | {"mode": "REPEATED"}
    members = [_field(each.field_name, each.field_type) for each in zeta_type.struct_type.field]
    return {"name": name, "type": _REST_TYPES.get(kind, kind), "mode": "NULLABLE", "fields": members}


def _cell(value):
    """As the REST API spells it."""
    kind = value.WhichOneof("value")
    plain = getattr(value, kind) if kind else None
    if kind == "timestamp_value":
        plain = plain.ToMicroseconds()
    elif kind == "date_value":
        plain = date(1970, 1, 1) + timedelta(days=plain)
    elif kind == "numeric_value":
        plain = Decimal(int.from_bytes(plain, "little", signed=True)).scaleb(-9)
    elif kind == "datetime_value":
        bits = plain.bit_field_datetime_seconds
        parts = (bits >> shift & 2**width - 1 for shift, width in ((26, 14), (22, 4), (17, 5), (12, 5), (6, 6), (0, 6)))
        plain = datetime(*parts, plain.nanos // 1000).isoformat()
    return {"v": None if plain is None else str(plain)}


class BigQuery(Engine):
    engine, database, schema = "bigquery", "shop-project", "sales"
    url = "bigquery://shop-project"
    types = (
        *(("TIMESTAMP", "DATETIME"), ("TIMESTAMPTZ", "TIMESTAMP"), ("TEXT", "STRING"), ("BOOLEAN", "BOOL")),
        *(("DOUBLE PRECISION", "FLOAT64"), *((name, "INT64") for name in ("INT", "INTEGER", "BIGINT"))),
    )
    lines = f"(SELECT SPLIT(line, '{CELL_GAP}') AS cells FROM UNNEST(SPLIT({{}}, '{ROW_GAP}')) AS line)"
    unpacked = "cells[OFFSET({0})]"
    plain_names = True

    def __init__(self):
        super().__init__()
        with mock.patch("zetasql.core.wasm_client.Config", _quickly_compiled):
            self._zeta = ZetaSqlLocalService.get_instance().wasm_client
        # The package copies one byte at a time.
        start = ctypes.addressof(self._zeta.memory.data_ptr().contents)
        self._zeta.write_bytes = lambda at, data: ctypes.memmove(start + at % 2**32, data, len(data))
        self._zeta.read_bytes = lambda at, size: ctypes.string_at(start + at % 2**32, size)
        language = LanguageOptions.maximum_features()
        language.product_mode = ProductMode.PRODUCT_EXTERNAL
        self._language = language.to_proto()
        # Building the catalogue of functions takes longer than most queries, so it is done once and holds no table.
        request = service.RegisterCatalogRequest()
        request.simple_catalog.builtin_function_options.language_options.CopyFrom(self._language)
        self._catalog = self._call("RegisterCatalog", request, service.RegisterResponse).registered_id
        self._tables, self._jobs, self._fields = {}, {}, {}
        self.listed = {}
        """More of what the API says about a table, by its name."""
        self.calls = []
        mock.patch("sqlalchemy_bigquery._helpers.create_bigquery_client", self._client).start()

    def type(self, name):
        return {"DECIMAL": "NUMERIC", "VARCHAR": "STRING"}.get(name.partition("(")[0]) or super().type(name)

    def _client(self, **_):
        client = bigquery.Client(self.database, AnonymousCredentials())
        client._connection.api_request = self._answer
        return client

    def _call(self, method, request, response_type):
        with _ONE_AT_A_TIME:
            return self._zeta.call_grpc_func(f"ZetaSqlLocalService_{method}", request, response_type)

    def _evaluate(self, sql):
        """Each table is the query that gives its rows."""
        sql = re.sub(r"^/\*.*?\*/ ", "", sql).replace(f"`{self.schema}`.", "")
        if tables := ", ".join(f"{self.quoted(name)} AS ({query})" for name, query in self._tables.items()):
            sql = f"WITH {tables}, {sql.removeprefix('WITH ')}" if sql.startswith("WITH ") else f"WITH {tables} {sql}"
        sql = sql.replace("SESSION_USER()", "'reader'")
        request = service.EvaluateQueryRequest(sql=sql, registered_catalog_id=self._catalog)
        request.options.language_options.CopyFrom(self._language)
        request.options.default_timezone = "UTC"
        answer = self._call("EvaluateQuery", request, service.EvaluateQueryResponse)
        return answer.prepared.columns, answer.content

    def execute(self, sql):
        return [tuple(_cell(cell)["v"] for cell in row.cell) for row in self._evaluate(sql)[1].table_data.row]

    def _create(self, table, columns):
        cells = (f"CAST(NULL AS {type_name}) AS {self.quoted(name)}" for name, type_name in columns.items())
        self.create_as("TABLE", table, f"(SELECT {', '.join(cells)} LIMIT 0)")

    def create_as(self, kind, name, query):
        self._tables[name], self._made[name] = query, (kind, {})

    def load(self, table, frame, columns):
        if len(frame) > 300:
            pytest.skip("ZetaSQL's reference engine takes minutes over a window function on this many rows")
        super().load(table, frame, columns)

    def _insert(self, table, types, rows):
        self._tables[table] += f" UNION ALL {self._select(types, rows)}"

    def drop(self, name):
        for kept in (self._made, self._tables, self._fields, self.listed):
            kept.pop(name, None)

    def _table(self, name):
        reference = {"projectId": self.database, "datasetId": self.schema, "tableId": name}
        return {"tableReference": reference, "type": self._made[name][0], **self.listed.get(name, {})}

    def _fields_of(self, name):
        if name not in self._fields:
            columns, _ = self._evaluate(f"SELECT * FROM {self.quoted(name)} LIMIT 0")
            self._fields[name] = [_field(each.name, each.type) for each in columns if each.name != "_PARTITIONTIME"]
        return self._fields[name]

    def _answer(self, method, path, data=None, **_):
        self.calls.append(path)
        match path.split("/", 6)[3:]:
            case ["datasets"]:
                return {"datasets": [{"datasetReference": {"projectId": self.database, "datasetId": self.schema}}]}
            case ["datasets", _, "tables"]:
                return {"tables": [self._table(name) for name in sorted(self._tables)]}
            case ["datasets", _, "tables", name]:
                view = {"view": {"query": self._tables[name]}} if self._made[name][0] == "VIEW" else {}
                return self._table(name) | view | {"schema": {"fields": self._fields_of(name)}}
            case ["jobs"]:
                return self._run(data)
            case ["jobs", job]:
                return self._jobs[job][0]
            case ["queries", job]:
                return self._jobs[job][1]
        raise NotFound(path)

    def _run(self, job):
        status, results = {"state": "DONE"}, {"jobReference": job["jobReference"], "jobComplete": True}
        try:
            columns, content = self._evaluate(job["configuration"]["query"]["query"])
        except ServerError as error:
            problem = {"reason": "invalidQuery", "message": error.message}
            status |= {"errorResult": problem, "errors": [problem]}
        else:
            rows = [{"f": list(map(_cell, row.cell))} for row in content.table_data.row]
            fields = [_field(f"f{at}", column.type) for at, column in enumerate(columns)]
            results |= {"schema": {"fields": fields}, "rows": rows, "totalRows": str(len(rows))}
        if "`guarded`" in job["configuration"]["query"]["query"]:
            job["statistics"] = {"rowLevelSecurityStatistics": {"rowLevelSecurityApplied": True}}
        self._jobs[job["jobReference"]["jobId"]] = job | {"status": status}, results
        return job | {"status": status}
