"""All that Jinja can reach, compared with what dbt Core gives in the same places.

The project in surface/ passes each value to the filter in surface/probe.py. dbt's answers are in duckdb.json, and
those that differ on PostgreSQL in postgres.json. differences.yml lists where sqlmill's differ, and why. To record
dbt's again, name a Python that has dbt Core, dbt-duckdb and dbt-postgres:

    SQLMILL_DBT_PYTHON=path/to/bin/python pytest tests/context/test_surface.py
"""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from context.surface.probe import ATTRIBUTES, probe_filter

from sqlmill.jinja import environment

FOLDER = Path(__file__).with_name("surface")
COMMANDS = (
    "build --threads 1 --target-path built --no-partial-parse",
    "run-operation operation --no-partial-parse",
    "run --select asks --defer --state built --vars '{deferring: true}' --no-partial-parse",
)
ABSENT = "<absent>"
# What differs from run to run, or from machine to machine.
VARYING = re.compile(
    r"created_at|started_at|completed_at|execution_time|thread_id|host|port|user|password|invocation_command", re.I
)


def flat(value, path):
    """Each single value, by its path."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from flat(item, path if key == ATTRIBUTES else f"{path}.{key}")
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from flat(item, f"{path}.{index}")
    else:
        yield path, value


def portable(answers, project):
    """Without what names this run's folders and database, and without times."""

    def steady(value):
        if isinstance(value, dict):
            return {k: "<varies>" if VARYING.fullmatch(k) and v is not None else steady(v) for k, v in value.items()}
        return [steady(item) for item in value] if isinstance(value, list) else value

    output = project.warehouse.output
    text = json.dumps(steady(answers)).replace(str(project.root), "<project>")
    return json.loads(
        text.replace(output["dbname"], "trial") if "dbname" in output else text.replace(str(output["path"]), "<file>")
    )


def record(project, python):
    answers, output = {}, project.root / "answers.json"
    for command in COMMANDS:
        arguments = [python, FOLDER / "probe.py", output, *shlex.split(command)]
        subprocess.run(arguments, cwd=project.root, env=os.environ | {"DO_NOT_TRACK": "1"}, check=True)
        answers = json.loads(output.read_text()) | answers
    answers = portable(answers, project)
    if project.engine != "duckdb":
        shared = recorded("duckdb")
        answers = {label: answer for label, answer in answers.items() if answer != shared.get(label)}
    lines = [f"{json.dumps(label)}: {json.dumps(answer, sort_keys=True)}" for label, answer in sorted(answers.items())]
    (FOLDER / f"{project.engine}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def recorded(engine):
    return json.loads((FOLDER / "duckdb.json").read_text()) | json.loads((FOLDER / f"{engine}.json").read_text())


def test_templates_reach_what_they_do_in_dbt(project, monkeypatch):
    shutil.copytree(FOLDER / "project", project.root, dirs_exist_ok=True)
    if python := os.environ.get("SQLMILL_DBT_PYTHON"):
        record(project, python)
        pytest.skip("dbt's answers were recorded. Run the test again to compare them.")
    dbts, seen = recorded(project.engine), {}
    for sandbox in environment._ENVIRONMENTS.values():
        monkeypatch.setitem(sandbox.filters, "probe", probe_filter(seen, dbts))
    for command in COMMANDS:
        project.run(command)

    theirs, ours = dict(flat(dbts, "")), dict(flat(portable(seen, project), ""))
    differences = {
        path[1:]: (theirs.get(path, ABSENT), ours.get(path, ABSENT))
        for path in sorted(theirs.keys() | ours.keys())
        if theirs.get(path, ABSENT) != ours.get(path, ABSENT)
    }
    reasons = yaml.safe_load((FOLDER / "differences.yml").read_text())
    listed = [re.compile(pattern) for entry in reasons for pattern in entry["paths"]]
    assert not {path: pair for path, pair in differences.items() if not any(each.search(path) for each in listed)}
    # A difference that has gone must leave the list.
    here = [path for entry in reasons if entry.get("only", project.engine) == project.engine for path in entry["paths"]]
    assert not [pattern for pattern in here if not any(re.search(pattern, path) for path in differences)]
