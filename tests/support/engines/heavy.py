"""Trino, Spark and a Snowflake emulator, on loopback, from the folder that `make test-engines` fills."""

import atexit
import json
import logging
import os
import subprocess
import tempfile
import time
from contextlib import closing
from datetime import UTC
from pathlib import Path
from unittest import mock

import pytest

from tests.support.engines.base import CELL_GAP, ROW_GAP, Engine
from tests.support.postgres import free_port

FOLDER = os.environ.get("CUSTODIAN_TEST_ENGINES")
# Thousands of small queries end before the optimising compiler would have paid for itself.
JAVA_OPTIONS = ("-Xmx3G", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:ReservedCodeCacheSize=400M")
TRINO_RULES = {
    "catalogs": [{"user": "admin", "allow": "all"}, {"allow": "read-only"}],
    "tables": [
        {"user": "admin", "privileges": ["SELECT", "INSERT", "OWNERSHIP", "GRANT_SELECT"]},
        {"table": "guarded", "privileges": ["SELECT"], "filter": "owner = 'ann'"},
        {"privileges": ["SELECT"]},
    ],
}


class Served(Engine):
    def _serve(self, command, is_ready):
        log = self._folder / "server.log"
        with log.open("w") as output:
            process = subprocess.Popen(list(map(str, command)), cwd=self._folder, stdout=output, stderr=output)
        atexit.register(lambda: (process.kill(), process.wait()))
        give_up = time.monotonic() + 600
        while is_ready not in log.read_text():
            assert process.poll() is None and time.monotonic() < give_up, log.read_text()[-4000:]
            time.sleep(0.2)

    def __init__(self):
        super().__init__()
        self._temporary = tempfile.TemporaryDirectory(prefix="custodian-contract-")
        self._folder, self.port = Path(self._temporary.name), free_port()

    def execute(self, *statements):
        for statement in statements:
            with closing(self._admin.cursor()) as cursor:
                rows = cursor.execute(statement).fetchall()
        return rows


class Trino(Served):
    engine, database, schema = "trino", "shop", "sales"
    types = (("TIMESTAMP", "TIMESTAMP(6)"), ("TIMESTAMPTZ", "TIMESTAMP(6) WITH TIME ZONE"), ("TEXT", "VARCHAR"))
    lines = f"(SELECT split(line, '{CELL_GAP}') AS cells FROM UNNEST(split({{}}, '{ROW_GAP}')) AS packed (line))"
    unpacked = "cells[{1}]"

    def __init__(self):
        import trino

        super().__init__()
        home = Path(FOLDER) / "servers"
        installed, address = home / "opt" / "trino-server", f"127.0.0.1:{self.port}"
        files = {
            "plugin/.keep": "",
            "etc/catalog/shop.properties": "connector.name=memory\nmemory.splits-per-node=1",
            "etc/access-control.properties": "access-control.name=file\nsecurity.config-file=etc/rules.json",
            "etc/rules.json": json.dumps(TRINO_RULES),
            "etc/config.properties": f"http-server.http.port={self.port}\ndiscovery.uri=http://{address}\n"
            "node.environment=test\nnode.bind-ip=127.0.0.1\nnode.internal-address=127.0.0.1\n"
            "query.max-length=20000000\ntask.concurrency=1\nquery.max-hash-partition-count=1\n"
            "query.min-hash-partition-count=1\nweb-ui.enabled=false\nhttp-server.log.enabled=false",
        }
        for name, content in files.items():
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / name).write_text(content)
        (self._folder / "plugin" / "memory").symlink_to(installed / "plugin" / "memory")
        options = [*JAVA_OPTIONS, "-Djdk.attach.allowAttachSelf=true", "-Dconfig=etc/config.properties"]
        command = [home / "bin" / "java", *options, "-cp", f"{installed}/lib/*", "io.trino.server.TrinoServer"]
        self._serve(command, "SERVER STARTED")
        self._admin = trino.dbapi.connect(
            "127.0.0.1", self.port, "admin", catalog="shop", schema="sales", timezone="UTC"
        )
        self.execute("CREATE SCHEMA sales")
        self.url = f"trino://reader@{address}/shop/sales"


class Snowflake(Served):
    """Snowflake's own driver, against fakesnow, which has no accounts."""

    engine, database, schema = "snowflake", "SHOP", "SALES"
    types = (("TIMESTAMP", "TIMESTAMP_NTZ"), ("TIMESTAMPTZ", "TIMESTAMP_TZ"))

    def __init__(self):
        import snowflake.connector

        super().__init__()
        python, script = Path(FOLDER) / "fakesnow" / "bin" / "python", Path(__file__).with_name("serve_fakesnow.py")
        self._serve([python, "-I", script, self.port], "Uvicorn running")
        self.arguments = {"host": "127.0.0.1", "port": self.port, "protocol": "http"}
        place = {"account": "local", "user": "admin", "password": "any", "database": "SHOP", "schema": "SALES"}
        quiet = {"platform_detection_timeout_seconds": 0.0, "session_parameters": {"CLIENT_TELEMETRY_ENABLED": False}}
        self._admin = snowflake.connector.connect(**self.arguments, **place, **quiet)
        # The emulator has no session settings.
        self.arguments["session_parameters"] = quiet["session_parameters"] | {"nop_regexes": [".*ALTER SESSION"]}
        self.url = "snowflake://reader:any-password@local/SHOP/SALES"

    def settings(self, **overrides):
        return super().settings(**{"connect_args": self.arguments, **overrides})

    def _create(self, table, columns):
        if "'" in table:
            pytest.skip("fakesnow cannot create a table with an apostrophe in its name")
        super()._create(table, columns)

    def _select(self, types, rows):
        return f"VALUES {self.values(rows)}"


class Databricks(Engine):
    """Databricks' SQLAlchemy dialect, with a local Spark in place of its connector. Spark has no accounts."""

    engine, database, schema = "databricks", "spark_catalog", "sales"
    url = "databricks://token:any-token@127.0.0.1?http_path=/sql&catalog=spark_catalog&schema=sales"
    types = (
        *(("TIMESTAMP", "TIMESTAMP_NTZ"), ("TIMESTAMPTZ", "TIMESTAMP"), ("TEXT", "STRING")),
        *(("DOUBLE PRECISION", "DOUBLE"), ("VARCHAR(40)", "STRING")),
    )
    lines = f"(SELECT split(line, '{CELL_GAP}') AS cells FROM explode(split({{}}, '{ROW_GAP}')) AS packed (line))"
    unpacked = "cells[{0}]"
    plain_names = True

    def __init__(self):
        from pyspark.sql import SparkSession

        super().__init__()
        self._temporary = tempfile.TemporaryDirectory(prefix="custodian-contract-")
        options = {
            "driver.host": "127.0.0.1",
            "driver.bindAddress": "127.0.0.1",
            "ui.enabled": "false",
            "driver.memory": "3g",
            "driver.extraJavaOptions": " ".join(JAVA_OPTIONS[1:]),
            "sql.warehouse.dir": self._temporary.name,
            "sql.session.timeZone": "UTC",
            "log.level": "OFF",
            "sql.shuffle.partitions": "1",
            "sql.adaptive.enabled": "false",
            "ui.showConsoleProgress": "false",
            "sql.codegen.wholeStage": "false",
            "sql.codegen.factoryMode": "NO_CODEGEN",
        }
        environment = {"SPARK_LOCAL_IP": "127.0.0.1", "JAVA_HOME": f"{FOLDER}/servers/lib/jvm"}
        with mock.patch.dict(os.environ, environment):
            builder = SparkSession.builder.master("local[1]")
            self._spark = builder.config(map={f"spark.{name}": value for name, value in options.items()}).getOrCreate()
        java = self._spark.sparkContext._gateway.proc
        atexit.register(lambda: (java.kill(), java.wait()))
        # Python still sends it the objects that it frees on exit, and would log each failure.
        atexit.register(logging.disable)
        self.execute("CREATE SCHEMA sales", "USE sales")
        mock.patch("databricks.sql.connect", lambda **arguments: SparkCursor(self._spark)).start()

    def execute(self, *statements):
        return [self._spark.sql(statement).collect() for statement in statements][-1]


class SparkCursor:
    """And its connection."""

    description = None

    def __init__(self, spark):
        self._spark = spark

    def cursor(self):
        return SparkCursor(self._spark)

    def execute(self, sql, parameters=None):
        result = self._spark.sql(sql)
        types = result.dtypes
        self.description = [(name, kind, None, None, None, None, None) for name, kind in types] or None
        # PySpark gives an instant in this machine's zone, and does not say so.
        self._rows = [
            tuple(
                cell.astimezone(UTC) if cell and kind == "timestamp" else cell
                for cell, (_, kind) in zip(row, types, strict=True)
            )
            for row in result.collect()
        ]

    def fetchone(self):
        return self._rows.pop(0) if self._rows else None

    def close(self):
        pass

    commit = rollback = close
