"""An error that nobody foresaw costs one model or one pair, and never the run."""

import logging
import traceback
from pathlib import Path

REPORT_IT = "Check that the SQL runs; if it does, report it as a bug."

log = logging.getLogger(__name__)


def unforeseen(error: Exception, subject: object) -> str:
    """Logs the error that is being handled, and names it for a reason. Its text is left out: it may quote a row."""
    where = traceback.extract_tb(error.__traceback__)[-1]
    kind = type(error).__name__
    log.warning("Unexpected %s at %s:%s, while analysing %s", kind, Path(where.filename).name, where.lineno, subject)
    return f"Custodian met an unexpected {kind}"
