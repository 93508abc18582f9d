"""Run by the emulator's own Python, with a port.

Unlike fakesnow, Snowflake lists views among its tables, and answers bad data with a query's error and not a 500.
"""

import sys

import duckdb
import uvicorn
from fakesnow import info_schema
from fakesnow.cursor import FakeSnowflakeCursor
from snowflake.connector import ProgrammingError

info_schema.SQL_CREATE_INFORMATION_SCHEMA_TABLES_VIEW.template += """
UNION ALL BY NAME
SELECT database_name AS TABLE_CATALOG, schema_name AS TABLE_SCHEMA, view_name AS TABLE_NAME, 'VIEW' AS TABLE_TYPE
FROM duckdb_views WHERE database_name = '${catalog}' AND schema_name <> '_fs_information_schema'
"""


def execute(*arguments, unchecked=FakeSnowflakeCursor._execute):
    try:
        return unchecked(*arguments)
    except duckdb.DataError as error:
        raise ProgrammingError(msg=str(error), errno=100038, sqlstate="22018") from None


FakeSnowflakeCursor._execute = execute
uvicorn.run("fakesnow.server:app", host="127.0.0.1", port=int(sys.argv[1]))
