"""No secret reaches the terminal, Dagster's storage, results, reports or the catalogue, even when all is failing."""

import socket
import sqlite3
import zlib

import pyarrow.parquet as pq

from tests.support.aspects import table, used_pair
from tests.support.slack import serve_slack

SECRETS = {
    "password": "pw-7c1d9e",
    "hook": "hook-55aa31",
    "api_key": "sk-0b8f42",
    "mail": "mail-e61c07",
    "argument": "arg-93d2b6",
}


def stored_bytes(folder):
    for path in filter(lambda path: path.is_file() and path.name != "custodian.yaml", folder.rglob("*")):
        content = path.read_bytes()
        if path.suffix == ".parquet":
            content += repr(pq.read_table(path).to_pylist()).encode()
        yield path.name, content


def snapshots(site):
    """Dagster compresses the description of each job, with its config defaults."""
    with sqlite3.connect(site.settings.home / "dagster" / "history" / "runs.db") as runs:
        return [zlib.decompress(body) for (body,) in runs.execute("SELECT snapshot_body FROM snapshots")]


def test_secrets_stay_in_the_process(remote_site):
    site = remote_site
    site.add(used_pair(), table("shop.t"))
    with socket.socket() as closed, serve_slack() as slack:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        site.configure(
            warehouses=[
                {
                    "platform": "postgres",
                    "url": f"postgresql://u:{SECRETS['password']}@127.0.0.1:{port}/db",
                    "connect_args": {"sslpassword": SECRETS["argument"]},
                }
            ],
            freshness=[{"match": "shop.mart", "column": "at", "every": "1h"}],
            drift=[{"match": "shop.mart", "time_column": "at"}],
            slack={"webhook_url": slack.webhook(SECRETS["hook"])},
            llm={"model": "openai/x", "api_base": f"http://127.0.0.1:{port}", "api_key": SECRETS["api_key"]},
            mail={
                "host": "127.0.0.1",
                "port": port,
                "sender": "a@b.example",
                "username": "u",
                "password": SECRETS["mail"],
                "unowned_to": "c@b.example",
            },
        )
        commands = (["run", "--write"], ["health"], ["investigate", "shop.mart", "--write"], ["notify", "--send"])
        printed = [site.cli(*command) for command in commands]
        assert slack.titles
    assert "postgres 127.0.0.1" in printed[1].stdout
    places = [
        *stored_bytes(site.folder),
        *(("snapshot", body) for body in snapshots(site)),
        *(("terminal", (each.stdout + each.stderr).encode()) for each in printed),
    ]
    assert any(name == "report.html" for name, _ in places)
    secrets = [*SECRETS.values(), site.gms.token]
    assert [(name, secret) for name, content in places for secret in secrets if secret.encode() in content] == []
