"""A command that is copied from the report runs as it stands."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from custodian_dagster.render.commands import program
from tests.support.aspects import urn
from tests.support.report import Report, dataset, subject_of


def as_a_shell_reads(command):
    done = subprocess.run(["sh", "-c", f"printf '%s\\0' {command}"], capture_output=True, text=True, check=True)
    return done.stdout.split("\0")[:-1]


def test_each_kind_of_command_in_the_demos_report_runs(built_demo, demo_site, monkeypatch):
    report = Report.at(Path(built_demo.json["report"]))
    commands = [each for row in report.sheet("findings") for each in re.findall("`(custodian .*?)`", row["next_step"])]
    assert all(command in report.text("findings") for command in commands)
    by_kind = {(words[2], *words[4:5]): words for words in map(as_a_shell_reads, commands)}
    assert {*by_kind} == {
        *(("accept", flag) for flag in ("--schema", "--volume", "--drift", "--metric")),
        *((verb, "--by") for verb in ("approve", "reject")),
    }
    monkeypatch.chdir(demo_site.folder.parent)
    monkeypatch.setenv("CUSTODIAN_HOME", str(demo_site.folder.parent))
    for (verb, _), words in by_kind.items():
        done = demo_site.cli(*words[1:])
        # The two are alternatives, and the approval came first.
        assert "is already retired" in done.stderr if verb == "reject" else done.status == 0, done.stderr


@pytest.mark.parametrize("name", ["shop.orders", "it's; `id` $HOME", "--yes"])
def test_a_table_is_one_argument_that_means_only_it(name):
    table, twin = dataset(name), replace(dataset(name), urn=urn(name, "mysql"))
    for estate in (subject_of([table]).estate, subject_of([table, twin]).estate):
        (argument,) = as_a_shell_reads(estate.argument(table.urn))
        assert estate.resolve(argument) == table
        assert "`" not in estate.argument(table.urn) and not argument.startswith("-")


def test_a_command_names_the_settings_that_the_run_was_given(site, monkeypatch):
    assert program(site.settings) == "custodian"
    (path := site.folder / "our settings.yaml").write_text("write: false")
    monkeypatch.setenv("CUSTODIAN_CONFIG", path.name)
    assert as_a_shell_reads(program(site.settings)) == ["custodian", "--config", str(path)]
