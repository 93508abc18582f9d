"""Every command that the manual shows runs as written, and every one that a sentence names exists."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import typer
import yaml

from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.cli.app import build_app
from tests.support.gms import serve_gms
from tests.support.keyboard import Keyboard
from tests.support.manual import PAGES, ROOT, TUTORIAL, blocks
from tests.support.site import custodian
from tests.support.smtp import serve_smtp

SERVICES = {"ui", "watch", "worker"}  # They run until stopped, so tests/changes and tests/deploy start them.


def shell_lines(page):
    """The words of each command in the page's examples. A quoted word may span lines."""
    for text in blocks(page, "sh", "console", ""):
        for line in re.findall(r'^(?:\$ )?((?:custodian|export|python -c) (?:"(?:\\.|[^"])*"|\\\n|.)*)', text, re.M):
            yield shlex.split(line.replace("\\\n", ""), comments=True)


def find_command(words):
    """The command that the words name, and the words after its name."""
    command, words = typer.main.get_command(build_app()), [word for word in words if word != "--demo"]
    while words and words[0] in getattr(command, "commands", ()):
        command = command.commands[words.pop(0)]
    return command, words


class Reader:
    """Types the examples beside a copy of the demo. The stand-ins take the place of their server and their mail."""

    def __init__(self, built_demo, stack):
        self._stack = stack
        self._demo = Path(shutil.copytree(built_demo.folder, ".custodian/demo")).absolute()
        os.environ["CUSTODIAN_CONFIG"] = str(self._demo / "custodian.yaml")
        mailbox = stack.enter_context(serve_smtp())
        self._configure(mail={"host": "127.0.0.1", "port": mailbox.port, "sender": "custodian@shop.example"})
        for target in ("path/to/dbt/target", "target", "../main/target"):
            shutil.copytree(self._demo / "dbt_project" / "target", target)

    def type(self, words):
        if words[0] == "export":
            if any(word.startswith("DATAHUB_GMS_URL=") for word in words):
                catalog = self._stack.enter_context(EmbeddedCatalog(self._demo / "catalog.db"))
                gms = self._stack.enter_context(serve_gms(catalog, "token"))
                self._configure(datahub={"url": gms.url, "token": gms.token}, write=False)
        elif words[0] == "python":
            subprocess.run([sys.executable, *words[1:]], check=True)
        elif SERVICES.isdisjoint(words):
            self._run(words[1 : words.index(">") if ">" in words else None])
        else:
            command, arguments = find_command(words[1:])
            assert command.make_context("custodian", arguments).args == []

    def _run(self, arguments):
        for name in (word for word in arguments if word.endswith(".json")):
            Path(name).write_text(custodian("catalog", "export").stdout)
        printed = custodian(*arguments)
        assert printed.status == 0, f"custodian {shlex.join(arguments)}\n{printed.stderr}"

    def _configure(self, **settings):
        path = self._demo / "custodian.yaml"
        path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | settings))


@pytest.mark.services
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != TUTORIAL and any(shell_lines(page))], ids=lambda page: page.name
)
def test_a_pages_commands_run_in_order_on_the_demo(page, built_demo, tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(sys, "stdin", Keyboard("q\n"))
    with ExitStack() as stack:
        reader = Reader(built_demo, stack)
        for words in shell_lines(page):
            reader.type(words)


def test_the_commands_and_options_that_pages_and_messages_name_exist():
    files = [
        *PAGES,
        *(path for kind in ("py", "html", "j2") for path in (ROOT / "custodian_dagster").rglob(f"*.{kind}")),
    ]
    named = {each for path in files for each in re.findall(r"`custodian ([^`\n]+)`", path.read_text())}
    named |= {shlex.join(words[1:]) for page in PAGES for words in shell_lines(page) if words[0] == "custodian"}
    assert {"catalog load PATH", "purge", "notify --send"} <= named
    wrong = []
    for text in sorted(named):
        command, rest = find_command(text.split())
        options = {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
        is_unknown = hasattr(command, "commands") and rest and rest[0][0].islower()
        if is_unknown or not options.issuperset(word for word in rest if word.startswith("--")):
            wrong.append(text)
    assert wrong == []
