"""Run by the emulator's own Python, with a port. Snowflake lists views among its tables, and fakesnow does not."""

import sys

import uvicorn
from fakesnow import info_schema

info_schema.SQL_CREATE_INFORMATION_SCHEMA_TABLES_VIEW.template += """
UNION ALL BY NAME
SELECT database_name AS TABLE_CATALOG, schema_name AS TABLE_SCHEMA, view_name AS TABLE_NAME, 'VIEW' AS TABLE_TYPE
FROM duckdb_views WHERE database_name = '${catalog}' AND schema_name <> '_fs_information_schema'
"""
uvicorn.run("fakesnow.server:app", host="127.0.0.1", port=int(sys.argv[1]))
