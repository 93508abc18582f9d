"""A private MariaDB or MySQL on loopback, with its performance schema on."""

import atexit
import itertools
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import closing
from functools import cache
from pathlib import Path

import pymysql
import pytest

from tests.support.postgres import free_port


class Server:
    def __init__(self, program):
        self._folder = Path(tempfile.mkdtemp(prefix="custodian-mysql-"))
        self._numbers = itertools.count(1)
        self.port = free_port()
        options = ["--no-defaults", f"--datadir={self._folder}/data", *["--user=root"] * (os.geteuid() == 0)]
        self._command = [program, *options, f"--port={self.port}", "--bind-address=127.0.0.1"]
        self._command += [f"--socket={self._folder}/socket", "--performance-schema=ON", "--loose-mysqlx=OFF"]
        if "MariaDB" in subprocess.run([program, "--version"], capture_output=True, text=True).stdout:
            install = ["mariadb-install-db", *options, "--auth-root-authentication-method=normal", "--skip-test-db"]
        else:
            install = [program, *options, "--initialize-insecure"]
        subprocess.run(install, check=True, capture_output=True)
        self._start()

    def _start(self):
        with (self._folder / "server.log").open("a") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log)
        give_up = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < give_up:
            try:
                return self.execute("SELECT 1")
            except pymysql.OperationalError:
                time.sleep(0.1)
        raise RuntimeError(f"The server did not start: {(self._folder / 'server.log').read_text()}")

    def execute(self, *statements, database=None):
        """As the administrator. Gives the rows of the last statement."""
        connection = pymysql.connect(
            host="127.0.0.1", port=self.port, user="root", database=database, autocommit=True, ssl_disabled=True
        )
        with closing(connection), connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall()

    def create_database(self, *grants):
        """A new database, and the URL of an account that may select from it. TLS would double the tests' time."""
        name = f"shop_{next(self._numbers)}"
        account = f"'{name}'@'127.0.0.1'"
        granted = (f"GRANT {each.format(name)} TO {account}" for each in ("SELECT ON {}.*", *grants))
        self.execute(f"CREATE DATABASE {name}", f"CREATE USER {account}", *granted)
        return name, f"mysql+pymysql://{name}@127.0.0.1:{self.port}/{name}?ssl_disabled=true"

    def restart(self):
        self._process.terminate()
        self._process.wait()
        self._start()

    def stop(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)


@cache
def mysql_server():
    path = f"{os.environ.get('PATH', '')}:/usr/sbin"
    program = shutil.which("mysqld", path=path) or shutil.which("mariadbd", path=path)
    if program is None:
        reason = "Neither MySQL nor MariaDB is installed: no mysqld or mariadbd on the PATH"
        if os.environ.get("CI", "").lower() in ("true", "1"):
            pytest.fail(reason)
        pytest.skip(reason)
    server = Server(program)
    atexit.register(server.stop)
    return server
