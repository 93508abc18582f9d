"""Trino."""

import re
from typing import Any

from sqlglot import exp

from custodian_dagster.model.query_label import QUERY_LABEL
from custodian_dagster.warehouse.engines.information_schema import InformationSchema
from custodian_dagster.warehouse.errors import QueryFailed

# These are raised before any row is read. Any other message may repeat a value, even without quotes.
_ABOUT_THE_QUERY = re.compile(r"\w+_NOT_FOUND|\w*VIEW\w*|AMBIGUOUS_NAME|PERMISSION_DENIED|SYNTAX_ERROR|TYPE_MISMATCH")


class Trino(InformationSchema):
    def _has_row_policy(self, query: exp.Query) -> bool:
        """Only a query's own record lists the filters that it was given, those behind views too."""
        with self._driver_errors():
            cursor: Any = self._connection.connection.cursor()
            cursor.execute(f"/* {QUERY_LABEL} */ {query.limit(0).sql(self.dialect, comments=False)}").fetchall()
            record = cursor._request.get(cursor._request.get_url(f"/v1/query/{cursor.query_id}")).json()
            return any(table["filters"] for table in record["referencedTables"])

    def _failure(self, error: BaseException) -> QueryFailed:
        name = getattr(error, "error_name", None)
        if name is None:
            return super()._failure(error)
        if name == "EXCEEDED_TIME_LIMIT":
            return self._timed_out()
        return self._failed(getattr(error, "message", name) if _ABOUT_THE_QUERY.fullmatch(name) else name)
