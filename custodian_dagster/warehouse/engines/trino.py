"""Trino."""

import re

from custodian_dagster.warehouse.engines.information_schema import InformationSchema
from custodian_dagster.warehouse.errors import QueryFailed

# These are raised before any row is read. Any other message may repeat a value, even without quotes.
_ABOUT_THE_QUERY = re.compile(r"\w+_NOT_FOUND|\w*VIEW\w*|AMBIGUOUS_NAME|PERMISSION_DENIED|SYNTAX_ERROR|TYPE_MISMATCH")


class Trino(InformationSchema):
    def _failure(self, error: BaseException) -> QueryFailed:
        name = getattr(error, "error_name", None)
        if name is None:
            return super()._failure(error)
        if name == "EXCEEDED_TIME_LIMIT":
            return self._timed_out()
        return self._failed(getattr(error, "message", name) if _ABOUT_THE_QUERY.fullmatch(name) else name)
