"""Making the commands in a text act on the estate that the page is about."""

import os
import re
import shlex
from dataclasses import replace
from pathlib import Path

from custodian_dagster.model.findings import Judgement
from custodian_dagster.settings.loading import default_home
from custodian_dagster.settings.root import Settings


def shared_program(settings: Settings) -> str:
    """For text in the catalogue, which is read on other machines and so names no settings file."""
    return "custodian --demo" if settings.home.resolve() == (default_home() / "demo").resolve() else "custodian"


def program(settings: Settings) -> str:
    """`custodian`, with the option that chose these settings."""
    called, named = shared_program(settings), os.environ.get("CUSTODIAN_CONFIG")
    if named and called == "custodian":
        return f"custodian --config {shlex.quote(str(Path(named).expanduser().absolute()))}"
    return called


def with_shared_program(judgement: Judgement, settings: Settings) -> Judgement:
    if (called := shared_program(settings)) == "custodian":
        return judgement
    findings = (replace(each, next_step=with_program(each.next_step, called)) for each in judgement.findings)
    return replace(judgement, findings=tuple(findings))


def with_program(text: str, called: str) -> str:
    return re.sub(r"`custodian (?=[a-z])", lambda _: f"`{called} ", text)


def around_code(text: str) -> list[str]:
    """Prose and `code` by turns."""
    return text.split("`") if text.count("`") % 2 == 0 else [text]
