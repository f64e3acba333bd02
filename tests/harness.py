"""A project in a temporary folder, driven through the command line."""

import base64
import contextlib
import gzip
import io
import json
import os
import re
import shlex
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from unittest import mock

from sqlmill.api import Options
from sqlmill.cli import app


@dataclass
class Ran:
    code: int
    stdout: str
    stderr: str

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def lines(self):
        return self.stdout.splitlines()


class Project:
    """It is named `trial`, and builds in the schema `analytics`."""

    def __init__(self, root, warehouse):
        self.root, self.warehouse, self.engine = root, warehouse, warehouse.engine
        self.configure("")
        self.write_profile()

    def configure(self, text):
        """Write dbt_project.yml, with `text` after its name and profile."""
        self.write({"dbt_project.yml": "name: trial\nprofile: trial\n" + textwrap.dedent(text)})

    def write_profile(self, **settings):
        """The targets `dev` and `prod` share a database. `prod` builds in the schema `prod`."""
        output = {
            "type": self.engine,
            "schema": "analytics",
            "threads": 4,
            **self.warehouse.output,
            **settings,
        }
        outputs = {"dev": output, "prod": {**output, "schema": "prod"}}
        self.write({"profiles.yml": json.dumps({"trial": {"target": "dev", "outputs": outputs}})})

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())

    def run(self, command_line, code=0, env=None):
        """Run a command in this process. It must exit with `code`, unless that is None."""
        stdout, stderr = io.StringIO(), io.StringIO()
        with (
            contextlib.chdir(self.root),
            mock.patch.dict(os.environ, env or {}),
            contextlib.redirect_stdout(stdout),
            contextlib.redirect_stderr(stderr),
        ):
            ran = Ran(app.run(shlex.split(command_line)), stdout.getvalue(), stderr.getvalue())
        assert code is None or ran.code == code, ran.output
        assert "fault in sqlmill" not in ran.output, ran.output
        return ran

    def start(self, command_line, env=None):
        """Start a command in a process of its own, with both of its streams in `.stdout`."""
        return subprocess.Popen(
            [sys.executable, "-m", "sqlmill", *shlex.split(command_line)],
            cwd=self.root,
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def options(self, **changes):
        """For the Python API."""
        return Options(project_dir=self.root, **changes)

    def query(self, sql):
        return self.warehouse.query(sql)

    def column(self, sql):
        return [row[0] for row in self.query(sql)]

    def relations(self, schema="analytics"):
        """Each relation's name and type."""
        return self.warehouse.relations(schema)

    def artifact(self, name):
        return json.loads((self.root / "target" / name).read_text())

    def statuses(self):
        """The last run's statuses, by node name."""
        return {row["unique_id"].split(".")[2]: row["status"] for row in self.artifact("run_results.json")["results"]}


class Repository:
    def __init__(self, folder):
        self.folder = folder
        self("init", "-q", "-b", "main")

    def __call__(self, *args):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *identity, *args], cwd=self.folder, text=True).strip()

    def commit(self):
        self("add", "--all", "--", ".", ":!:*target/*", ":!:*logs/*")
        self("commit", "-q", "--allow-empty", "-m", "A change")
        return self("rev-parse", "HEAD")


def site(project):
    blocks = re.findall(r'id="data-([\w-]+)">([^<]*)<', (project.root / "target/index.html").read_text("utf-8"))
    return {name: json.loads(gzip.decompress(base64.b64decode(text))) for name, text in blocks}
