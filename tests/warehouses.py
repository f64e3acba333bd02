"""Real databases for the tests: an empty one for each test, on each engine."""

import contextlib
import glob
import itertools
import os
import shutil
import socket
import subprocess
import tempfile

import duckdb
import psycopg


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def postgres_programs():
    """Debian keeps the server's programs off the PATH."""
    found = [shutil.which("initdb"), *sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"), reverse=True)]
    return next((os.path.dirname(path) for path in found if path), None)


class PostgresServer:
    """A private server on loopback."""

    def __init__(self):
        self.owner = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self.folder, self.port = tempfile.mkdtemp(prefix="sqlmill-pg-"), free_port()
        self._numbers = itertools.count()
        if self.owner:
            shutil.chown(self.folder, self.owner)
        self._run("initdb", "-D", "data", "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()

    def _run(self, program, *args):
        command = [os.path.join(postgres_programs(), program), *args]
        subprocess.run(command, check=True, user=self.owner, cwd=self.folder, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -k {self.folder} -c listen_addresses=127.0.0.1 -c fsync=off -c timezone=UTC"
        self._run("pg_ctl", "-D", "data", "-o", options, "-l", "server.log", "-w", "start")

    def stop(self):
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "stop")

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def connect(self, database="postgres"):
        return psycopg.connect(host="127.0.0.1", port=self.port, user="tester", dbname=database, autocommit=True)

    @contextlib.contextmanager
    def new_database(self):
        name = f"trial_{next(self._numbers)}"
        with self.connect() as admin:
            admin.execute(f"create database {name}")
        yield PostgresWarehouse(self, name)
        with self.connect() as admin:
            admin.execute(f"drop database {name} with (force)")


class Warehouse:
    def relations(self, schema):
        sql = f"select table_name, table_type from information_schema.tables where table_schema = '{schema}'"
        return {name: "view" if kind == "VIEW" else "table" for name, kind in self.query(sql)}

    def query(self, sql):
        with contextlib.closing(self.connect()) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []


class PostgresWarehouse(Warehouse):
    engine = "postgres"

    def __init__(self, server, name):
        self.server, self.name = server, name
        self.output = {
            "host": "127.0.0.1",
            "port": server.port,
            "user": "tester",
            "password": "unused",
            "dbname": name,
        }

    def connect(self):
        return self.server.connect(self.name)


class DuckDBWarehouse(Warehouse):
    engine = "duckdb"
    offline = {"autoinstall_known_extensions": False}

    def __init__(self, folder):
        self.path = str(folder / "trial.duckdb")
        self.output = {"path": self.path, "config_options": self.offline}

    def connect(self):
        return duckdb.connect(self.path, config=self.offline)
