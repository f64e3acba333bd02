"""Ctrl-C is told as an interruption, whatever the command is doing."""

import json
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pytest

SLOW = {
    "duckdb": "select sum(hash(i)) as n from range(1000000000000) t(i)",
    "postgres": "select 1 as n from pg_sleep(600)",
}
NOW = "{% if execute %}{% do run_query('select 4711') %}{% endif %}"  # --debug shows it
QUERY = NOW + "{% if execute %}{% do run_query('SLOW') %}{% endif %} select 1 as n"
SOURCE = {"name": "t", "loaded_at_query": NOW + "SLOW", "freshness": {"warn_after": {"count": 1, "period": "day"}}}
BATCHED = (
    "{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='t', batch_size='day',"
    " begin='2024-01-01') }} select timestamp '2024-01-01' as t "
)
STAGES = {
    "model": ("build", {"models/m.sql": "{{ config(materialized='table') }}" + NOW + "SLOW"}),
    "batch": (
        "run --event-time-start 2024-01-01 --event-time-end 2024-01-03",
        {
            "models/m.sql": BATCHED
            + "{% if execute and model.batch.id == '20240102' %}"
            + NOW
            + "where (SLOW) > 0{% endif %}"
        },
    ),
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


@pytest.fixture
def start():
    """Starts a command and waits for its endless query, which is killed if the test fails or waits in vain."""
    with ExitStack() as stack:

        def started(project, stage, flags=""):
            command, files = STAGES[stage]
            files = {"models/m.sql": "select 1 as n", "models/child.sql": "select * from {{ ref('m') }}", **files}
            project.write({name: text.replace("SLOW", SLOW[project.engine]) for name, text in files.items()})
            process = project.start(f"{command} --debug {flags}", env={"PYTHONFAULTHANDLER": "1"})
            stack.callback(process.kill)
            (watchdog := threading.Timer(60, process.kill)).start()
            stack.callback(watchdog.cancel)
            assert any("select 4711" in line for line in process.stdout)
            return process

        yield started


@pytest.mark.parametrize("stage", STAGES)
def test_at_each_stage(project, start, stage):
    output = interrupted(start(project, stage))
    assert output.splitlines()[-1].startswith("Interrupted."), output
    assert not [word for word in ("Error", "Traceback", "failed]", "failed.") if word in output], output
    if stage == "model":
        assert "STOP table analytics.m [cancelled after" in output and "[the run was interrupted]" in output
        assert output.endswith("`sqlmill retry` finishes the run.\n")
    if stage == "batch":
        assert "Committed: 1 batch, 2024-01-01." in output
    if stage == "end hook":
        assert project.statuses() == {"m": "success", "child": "success"}
    if project.engine == "postgres":
        running = "select count(*) from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"
        assert project.column(running) == [0]


def test_as_json_lines(duckdb_project, start):
    lines = map(json.loads, interrupted(start(duckdb_project, "model", "--log-format json")).splitlines())
    events = {line["info"]["name"]: line["data"] for line in lines}
    assert events["EndOfRunSummary"]["keyboard_interrupt"] is True
    assert list(events)[-1] == "MainKeyboardInterrupt"


def test_typed_at_a_terminal(duckdb_project, terminal):
    duckdb_project.write({"models/m.sql": "{{ config(materialized='table') }}" + SLOW["duckdb"]})
    screen = terminal(duckdb_project, "run", 50)
    screen.read(until="table analytics.m")
    screen.type("\x03")
    text = screen.read()
    assert "STOP table analytics.m" in text and "Error" not in text and screen.process.wait() == 2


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


@pytest.mark.parametrize("module", ["click", "jinja2", "_duckdb", "pyexpat"])
def test_during_an_import(duckdb_project, module):
    """Extension modules swallow an exception or abort, as the one that imports pyexpat for run_query does."""
    duckdb_project.write({"models/m.sql": NOW + SLOW["duckdb"]})
    program = (
        "import os, signal, sys; from sqlmill.cli import main;"
        f"sys.addaudithook(lambda event, args: event == 'import' and args[0] == '{module}' and os.kill(os.getpid(), signal.SIGINT));"
        "main()"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program, "show", "-s", "m"],
        cwd=duckdb_project.root,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (ran.returncode, ran.stderr) == (2, "Interrupted.\n")


def test_fail_fast_blames_only_the_node_that_failed(project):
    table = "{{ config(materialized='table') }}"
    project.write({"models/a_slow.sql": table + SLOW[project.engine], "models/bad.sql": table + "select nonsense"})
    output = project.run("run --fail-fast", 1).output
    assert output.count("Database Error") == 1 and "Database Error in model bad" in output
