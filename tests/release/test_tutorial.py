"""The tutorial, typed into a shell."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.manual import ROOT, TUTORIAL, blocks
from tests.support.slack import serve_slack


@pytest.mark.services
def test_it_prints_what_it_shows_and_slack_hears_of_the_fault_and_its_end(tmp_path):
    commands = "".join(blocks(TUTORIAL, "sh")).replace("/tmp/bakery", str(tmp_path / "bakery"))
    with serve_slack() as slack:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
        environment = {**os.environ, "PATH": path, "SLACK_WEBHOOK_URL": slack.webhook()}
        done = subprocess.run(["bash", "-ec", commands], cwd=ROOT, env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    printed = iter(done.stdout.splitlines())
    assert [line for line in "".join(blocks(TUTORIAL, "text")).splitlines() if line not in printed] == []
    fault = "bakery.raw.orders has duplicate keys: 197 repeated rows"
    assert [title.rpartition(fault)[1:] for title in slack.titles] == [(fault, "")] * 2
    assert "Resolved" in slack.titles[1]
