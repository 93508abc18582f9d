"""The wheel, used from an empty folder with every connection off loopback refused."""

import json
import os
import socket
import subprocess
import sys
import sysconfig
import time
import venv
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

import pytest
import requests

from tests.support.network_guard import GUARD

pytestmark = pytest.mark.services

ROOT = Path(__file__).parents[2]


class Installed:
    def __init__(self, folder):
        self.packages = next((folder / "venv" / "lib").glob("python*/site-packages"))
        (self.wheel,) = folder.glob("*.whl")
        self.bin = folder / "venv" / "bin"
        self.refused = folder / "refused.log"
        self.work = folder / "empty"
        self.home = folder / "home"
        self.environment = {
            # dbt comes from the environment that lends the dependencies.
            "PATH": os.pathsep.join([str(self.bin), str(Path(sys.executable).parent), os.defpath]),
            "HOME": str(self.home),
            "PYTHONPATH": str(folder / "guard"),
            "REFUSED_CONNECTIONS": str(self.refused),
        }

    def files(self):
        return {
            path: path.stat().st_mtime
            for path in self.packages.rglob("*")
            if "__pycache__" not in path.parts and path.is_file()
        }

    def start(self, *command, **options):
        return subprocess.Popen(
            [self.bin / command[0], *command[1:]], cwd=self.work, env=self.environment, text=True, **options
        )


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment with the wheel, that borrows its dependencies from this one and cannot see the checkout."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    venv.create(folder / "venv", with_pip=True)
    place = Installed(folder)
    for each in (place.work, place.home, folder / "guard"):
        each.mkdir()
    (folder / "guard" / "sitecustomize.py").write_text(GUARD)
    assert place.start("pip", "install", "--no-deps", "--no-index", place.wheel).wait() == 0
    (place.packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return place


def test_the_guard_refuses_before_anything_is_sent(installed):
    event = "import sys; sys.audit('socket.getaddrinfo', 'elsewhere.invalid', 80, 0, 0, 0)"
    assert installed.start("python", "-c", event).wait() == 1
    assert "elsewhere.invalid" in installed.refused.read_text()
    installed.refused.unlink()


def test_a_git_url_gives_the_same_wheel(installed, tmp_path):
    # A repository of its own, which also holds what is not committed yet.
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run([*git, "init", "--quiet", "--bare", repository := tmp_path / "custodian.git"], check=True)
    for command in (["add", "--all"], ["commit", "--quiet", "--message", "All"]):
        subprocess.run([*git, "--git-dir", repository, "--work-tree", ROOT, *command], cwd=ROOT, check=True)
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
    assert installed.start("pip", "wheel", *offline, "-w", tmp_path, f"git+{repository.as_uri()}").wait() == 0
    assert contents(*tmp_path.glob("*.whl")) == contents(installed.wheel)


def contents(wheel):
    with ZipFile(wheel) as archive:
        return {each.filename: each.CRC for each in archive.infolist()}


def test_the_demo_and_the_ui_need_no_checkout_and_no_network(installed):
    before = installed.files()
    where = installed.start("python", "-c", "import custodian_dagster as c; print(c.__file__)", stdout=subprocess.PIPE)
    assert where.communicate()[0].startswith(str(installed.packages))

    demo = installed.start("custodian", "demo", "--days", "1", stdout=subprocess.PIPE)
    printed = demo.communicate()[0]
    assert demo.returncode == 0 and "orders_backup_old" in printed
    assert Path(printed.partition("Report: ")[2].splitlines()[0]).is_file()

    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    ui = installed.start("custodian", "ui", "--port", str(port))
    try:
        assert {"estate_census", "stg_orders", "steward_report"} <= assets_shown(ui, port)
    finally:
        ui.terminate()
        ui.wait(120)

    assert not installed.refused.exists(), installed.refused.read_text()
    assert installed.files() == before
    assert [path.name for path in installed.work.iterdir()] == [".custodian"]
    # DataHub's client records on import that its telemetry is off, and has no switch for that.
    (only_file,) = [path for path in installed.home.rglob("*") if path.is_file()]
    assert (only_file.name, json.loads(only_file.read_text())["enabled"]) == ("telemetry-config.json", False)


def assets_shown(ui, port):
    deadline = time.monotonic() + 600
    while ui.poll() is None and time.monotonic() < deadline:
        with suppress(requests.RequestException):
            answer = requests.post(
                f"http://127.0.0.1:{port}/graphql", json={"query": "{assetNodes {assetKey {path}}}"}, timeout=60
            )
            if nodes := answer.json()["data"]["assetNodes"]:
                return {node["assetKey"]["path"][-1] for node in nodes}
        time.sleep(1)
    pytest.fail("The UI showed no asset")
