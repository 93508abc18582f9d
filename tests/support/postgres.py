"""A private PostgreSQL on loopback: one per process, started on first use and stopped at exit."""

import atexit
import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

import psycopg2
import pytest

USER = "custodian"


def find_binaries():
    """The folder that holds the server's programs, which Debian keeps off the PATH."""
    on_path = [Path(found).resolve()] if (found := shutil.which("initdb")) else []
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    return next((initdb.parent for initdb in on_path + installed if (initdb.parent / "pg_ctl").exists()), None)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, binaries, replica_of=None):
        self._binaries = binaries
        self._folder = Path(tempfile.mkdtemp(prefix="custodian-postgres-"))
        self._numbers = itertools.count(1)
        self._account = {}
        # PostgreSQL refuses to run as root.
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self.port = free_port()
        if replica_of:
            self._run("pg_basebackup", "-D", "data", "-d", replica_of.url(), "-R", "-c", "fast", "--no-sync")
        else:
            self._run("initdb", "-D", "data", "-U", USER, "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        self._run("pg_ctl", "start", "-D", "data", "-l", "server.log", "-w", "-o", options)

    def url(self, database="postgres", user=USER):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def create_database(self, name=None):
        """The URL of a new, empty database."""
        name = name or f"test_{next(self._numbers)}"
        with closing(psycopg2.connect(self.url())) as connection:
            connection.autocommit = True
            connection.cursor().execute(f'CREATE DATABASE "{name}"')
        return self.url(name)

    def restart(self, mode):
        """An `immediate` one is a crash."""
        self._run("pg_ctl", "restart", "-D", "data", "-l", "server.log", "-m", mode, "-w")

    def stop(self):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate", "-w")
        shutil.rmtree(self._folder, ignore_errors=True)

    def _run(self, program, *arguments):
        command = [self._binaries / program, *arguments]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, **self._account)
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}")


@cache
def postgres_server():
    binaries = find_binaries()
    if binaries is None:
        reason = "PostgreSQL is not installed: no initdb on the PATH or under /usr/lib/postgresql"
        if os.environ.get("CI", "").lower() in ("true", "1"):
            pytest.fail(reason)
        pytest.skip(reason)
    server = Server(binaries)
    atexit.register(server.stop)
    return server
