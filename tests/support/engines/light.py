"""The engines that start in a moment. On a server, Custodian's account can only select."""

import tempfile
from pathlib import Path

from tests.support.engines.base import Engine
from tests.support.features import load
from tests.support.mysql import mysql_server
from tests.support.postgres import postgres_server
from tests.support.warehouses import ScratchWarehouse


class Native(Engine):
    """Takes the tests' SQL and values as they are written."""

    def __init__(self):
        super().__init__()
        self._folder = tempfile.TemporaryDirectory(prefix="custodian-contract-")
        self._scratch = ScratchWarehouse(self.engine, Path(self._folder.name))
        self.url, self.database, self.schema = self._scratch.url, self._scratch.database, self._scratch.schema
        self.execute, self.insert = self._scratch.execute, self._scratch.insert

    def sql(self, text):
        return text

    def load(self, table, frame, columns):
        load(self._scratch, table, frame, **columns)

    def drop(self, name):
        if self._made.pop(name, None):
            self.execute(f"DROP TABLE {self.quoted(name)}")

    def clear(self):
        self._made.clear()
        self._scratch.file.unlink()
        self.execute("CREATE TABLE scratch (x INT)", "DROP TABLE scratch")


class DuckDb(Native):
    engine = "duckdb"


class Sqlite(Native):
    engine = "sqlite"


class Postgres(Native):
    engine = "postgres"

    def __init__(self):
        super().__init__()
        self.account = f"reader_{self.database}"
        self.execute(f"CREATE ROLE {self.account} LOGIN IN ROLE pg_read_all_data")
        self.url = postgres_server().url(self.database, self.account)

    def clear(self):
        self._made.clear()
        self.execute("DROP SCHEMA public CASCADE", "CREATE SCHEMA public")


class Mysql(Engine):
    engine = "mysql"
    types = (("TIMESTAMP", "DATETIME(6)"), ("TIMESTAMPTZ", "TIMESTAMP NULL"))

    def __init__(self):
        super().__init__()
        self.server = mysql_server()
        self.schema, self.url = self.server.create_database("SELECT ON performance_schema.*")
        self.database = ""

    def execute(self, *statements):
        return list(self.server.execute("SET time_zone = '+00:00'", *statements, database=self.schema))

    def _cell(self, value, type_name):
        if isinstance(value, bool):
            return str(int(value))
        return None if value == float("inf") else super()._cell(value, type_name)

    def _select(self, types, rows):
        return f"VALUES {self.values(rows)}"

    def clear(self):
        self._made.clear()
        self.server.execute(f"DROP DATABASE {self.schema}", f"CREATE DATABASE {self.schema}")
