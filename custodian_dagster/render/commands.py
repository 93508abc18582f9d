"""Making the commands in a text act on the estate that the page is about."""

import os
import re
import shlex
from pathlib import Path

from custodian_dagster.settings.loading import default_home
from custodian_dagster.settings.root import Settings


def program(settings: Settings) -> str:
    """`custodian`, with the option that chose these settings."""
    if settings.home.resolve() == (default_home() / "demo").resolve():
        return "custodian --demo"
    named = os.environ.get("CUSTODIAN_CONFIG")
    return f"custodian --config {shlex.quote(str(Path(named).expanduser().absolute()))}" if named else "custodian"


def with_program(text: str, called: str) -> str:
    return re.sub(r"`custodian (?=[a-z])", lambda _: f"`{called} ", text)


def around_code(text: str) -> list[str]:
    """Prose and `code` by turns."""
    return text.split("`") if text.count("`") % 2 == 0 else [text]
