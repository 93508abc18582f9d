"""The ways in which reading a warehouse fails. No message holds a secret."""

from custodian_dagster.model.errors import CustodianError


class WarehouseDown(CustodianError):
    """The warehouse cannot be reached, so nothing is known about any of its tables."""


class QueryFailed(CustodianError):
    """One query failed; the connection can still be used."""

    reason = ""
    """The code that verdicts give for it. Empty if the engine refused the query, so that another may do better."""


class QueryTimedOut(QueryFailed):
    """The query was stopped at the warehouse's `timeout`."""

    reason = "timed_out"


class OverBudget(QueryFailed):
    """The query was not run, since it would scan more than the warehouse's `max_bytes`."""

    reason = "over_budget"


class RowsHidden(QueryFailed):
    """The query was not answered, since this account may be shown only some of the rows."""

    reason = "rows_hidden"

    @classmethod
    def by(cls, cause: str) -> "RowsHidden":
        return cls(f"{cause}, so rows may be hidden. If Custodian's account sees them all, set `sees_all_rows`")
