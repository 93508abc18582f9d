"""Turning an error that a user can act on into a step failure with no stack trace to read through."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from custodian_dagster.model.errors import CustodianError
from custodian_dagster.storage.troubles import file_trouble

EXIT_STATUS = "exit_status"


@contextmanager
def clear_failures() -> Iterator[None]:
    try:
        yield
    except CustodianError as error:
        raise dg.Failure(str(error), metadata={EXIT_STATUS: error.exit_status}, allow_retries=False) from None
    except OSError as error:
        if trouble := file_trouble(error):
            raise dg.Failure(str(trouble), allow_retries=False) from None
        raise
