"""Ctrl-C is told as an interruption, whatever the command is doing."""

import json
import signal
import socket
import subprocess
import sys
import time

import pytest

SLOW = {
    "duckdb": "select sum(hash(i)) as n from range(1000000000000) t(i)",
    "postgres": "select 1 as n from pg_sleep(600)",
}
NOW = "{% if execute %}{% do run_query('select 4711') %}{% endif %}"  # --debug shows it
QUERY = NOW + "{% if execute %}{% do run_query('SLOW') %}{% endif %} select 1 as n"
SOURCE = {"name": "t", "loaded_at_query": NOW + "SLOW", "freshness": {"warn_after": {"count": 1, "period": "day"}}}
STAGES = {
    "model": ("build", {"models/m.sql": "{{ config(materialized='table') }}" + NOW + "SLOW"}),
    "tested first": ("build --test-first", {"tests/t.sql": "-- {{ ref('m') }}\n" + NOW + "SLOW"}),
    "start hook": ("run", {"dbt_project.yml": f'name: trial\nprofile: trial\non-run-start: "{NOW}SLOW"'}),
    "end hook": ("run", {"dbt_project.yml": f'name: trial\nprofile: trial\non-run-end: "{NOW}SLOW"'}),
    "operation": ("run-operation slow", {"macros/slow.sql": "{% macro slow() %}" + QUERY + "{% endmacro %}"}),
    "show": ("show -s m", {"models/m.sql": NOW + "SLOW"}),
    "compile": ("compile", {"models/m.sql": QUERY}),
    "check": ("check", {"models/m.sql": QUERY}),
    "docs": ("docs generate", {"models/m.sql": QUERY}),
    "freshness": ("source freshness", {"models/s.yml": json.dumps({"sources": [{"name": "s", "tables": [SOURCE]}]})}),
}


def interrupted(process):
    """The rest of its output."""
    time.sleep(0.1)  # for the statement to be sent
    process.send_signal(signal.SIGINT)
    try:
        output = process.communicate(timeout=20)[0]
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGABRT)
        pytest.fail(f"It went on:\n{process.communicate()[0]}")
    finally:
        process.kill()
    assert process.returncode == 2, output
    return output


def start(project, stage, flags=""):
    command, files = STAGES[stage]
    files = {"models/m.sql": "select 1 as n", "models/child.sql": "select * from {{ ref('m') }}", **files}
    project.write({name: text.replace("SLOW", SLOW[project.engine]) for name, text in files.items()})
    process = project.start(f"{command} --debug {flags}", env={"PYTHONFAULTHANDLER": "1"})
    assert any("select 4711" in line for line in process.stdout)
    return process


@pytest.mark.parametrize("stage", STAGES)
def test_at_each_stage(project, stage):
    output = interrupted(start(project, stage))
    assert output.splitlines()[-1].startswith("Interrupted."), output
    assert not [word for word in ("Error", "Traceback", "failed]", "failed.") if word in output], output
    if stage == "model":
        assert "STOP table analytics.m [cancelled after" in output and "[the run was interrupted]" in output
        assert output.endswith("`sqlmill retry` finishes the run.\n")
    if stage == "end hook":
        assert project.statuses() == {"m": "success", "child": "success"}
    if project.engine == "postgres":
        running = "select count(*) from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"
        assert project.column(running) == [0]


def test_as_json_lines(duckdb_project):
    lines = map(json.loads, interrupted(start(duckdb_project, "model", "--log-format json")).splitlines())
    events = {line["info"]["name"]: line["data"] for line in lines}
    assert events["EndOfRunSummary"]["keyboard_interrupt"] is True
    assert list(events)[-1] == "MainKeyboardInterrupt"


def test_while_connecting(duckdb_project):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        output = {"type": "postgres", "host": "127.0.0.1", "port": port, "user": "u", "password": "p", "dbname": "d"}
        profile = {"trial": {"target": "dev", "outputs": {"dev": output | {"schema": "s"}}}}
        duckdb_project.write({"profiles.yml": json.dumps(profile), "models/m.sql": "select 1"})
        process = duckdb_project.start("run --quiet")
        silent.settimeout(60)
        with silent.accept()[0]:
            assert interrupted(process) == "Interrupted.\n"


@pytest.mark.parametrize("module", ["click", "jinja2", "duckdb"])
def test_while_starting(duckdb_project, module):
    duckdb_project.write({"models/m.sql": "select 1"})
    program = (
        "import os, signal, sys; from sqlmill.cli import main;"
        f"sys.addaudithook(lambda event, args: event == 'import' and args[0] == '{module}' and os.kill(os.getpid(), signal.SIGINT));"
        "main()"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program, "run"], cwd=duckdb_project.root, capture_output=True, text=True
    )
    assert (ran.returncode, ran.stderr) == (2, "Interrupted.\n")


def test_fail_fast_blames_only_the_node_that_failed(project):
    table = "{{ config(materialized='table') }}"
    project.write({"models/a_slow.sql": table + SLOW[project.engine], "models/bad.sql": table + "select nonsense"})
    output = project.run("run --fail-fast", 1).output
    assert output.count("Database Error") == 1 and "Database Error in model bad" in output
