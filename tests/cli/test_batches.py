"""What a microbatch run tells, and how a retry goes on from it."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest

WINDOW = "--event-time-start 2024-01-01 --event-time-end 2024-01-05"
SOURCE = "sources: [{name: raw, tables: [{name: events, config: {event_time: happened}}]}]"


def model(project, config="", begin="2024-01-01", size="day"):
    """A batch fails if it has an id twice."""
    batches = f"incremental_strategy='microbatch', event_time='happened', batch_size='{size}', begin='{begin}'"
    header = f"{{{{ config(materialized='incremental', unique_key='id', {batches}, {config}) }}}}"
    project.write({"models/m.sql": header + " select *, {{ var('run', 1) }} as run from {{ source('raw', 'events') }}"})


def load(project, first_day):
    """Four days, of which the third is bad."""
    project.write({"models/s.yml": SOURCE})
    rows = ", ".join(f"({id}, timestamp '{first_day + timedelta(id - 1):%F} 00:00:00', false)" for id in (1, 2, 3, 4))
    project.query("create schema raw")
    project.query(f"create table raw.events as select * from (values {rows}) as t (id, happened, is_copy)")
    spoil(project)


def spoil(project):
    project.query("insert into raw.events select id, happened, true from raw.events where id = 3")


def mend(project):
    project.query("delete from raw.events where is_copy")


def runs(project):
    """The run that wrote each day's row."""
    return project.column("select run from analytics.m order by id")


def batch_days(project):
    results = project.artifact("run_results.json")["results"][0]["batch_results"]
    return {key: [int(start[8:10]) for start, _ in spans] for key, spans in results.items()}


@pytest.fixture
def events(duckdb_project):
    load(duckdb_project, datetime(2024, 1, 1))
    model(duckdb_project)
    return duckdb_project


@pytest.mark.parametrize("record", ["journal", "run_results.json"])
def test_a_failure_names_the_committed_batches_and_retry_goes_on(project, record):
    load(project, datetime(2024, 1, 1))
    model(project)
    output = project.run(f"run {WINDOW}", 1).output
    assert re.findall(r"(\w+) batch (\d) of 4 of m, 2024-01-0\2", output) == [
        *(("START", "1"), ("OK", "1"), ("START", "2"), ("OK", "2"), ("START", "3"), ("ERROR", "3"))
    ]
    assert "Committed: 2 batches, 2024-01-01 to 2024-01-02." in output and "Nothing was written" not in output
    assert (runs(project), batch_days(project)) == ([1, 1], {"successful": [1, 2], "failed": [3, 4]})
    if record == "run_results.json":
        (project.root / "target/last_run.jsonl").unlink()
    assert "Committed: 2 batches" in project.run("retry --vars '{run: 2}'", 1).output
    mend(project)
    project.run("retry --vars '{run: 3}'")
    assert (runs(project), batch_days(project)) == ([1, 1, 3, 3], {"successful": [1, 2, 3, 4], "failed": []})


def test_a_run_by_dbt_may_leave_gaps(events):
    mend(events)
    events.run(f"run {WINDOW}")
    document = events.artifact("run_results.json")
    spans = document["results"][0]["batch_results"]["successful"]
    document["results"][0] |= {
        "status": "partial success",
        "batch_results": {"successful": spans[::2], "failed": spans[1::2]},
    }
    events.write({"state/run_results.json": json.dumps(document)})
    assert "2 batches, 2024-01-01 and 2024-01-03" in events.run("retry --state state --vars '{run: 2}'").output
    assert runs(events) == [1, 2, 1, 2]


@pytest.mark.parametrize("flags", ["", "--full-refresh"])
def test_a_first_build_goes_on_and_keeps_its_table(duckdb_project, flags):
    project, first_day = duckdb_project, datetime.now(UTC) - timedelta(4)
    load(project, first_day)
    model(project, begin=f"{first_day:%F}")
    project.run(f"run {flags}", 1)
    mend(project)
    project.run("retry --vars '{run: 2}'")
    assert runs(project) == [1, 1, 2, 2]


@pytest.mark.parametrize("flags", ["run --full-refresh", "build --test-first"])
def test_batches_that_were_undone_are_not_called_committed(project, flags):
    load(project, datetime(2024, 1, 1))
    model(project)
    project.write({"tests/t.sql": "select * from {{ ref('m') }} where id < 0"})
    mend(project)
    project.run(f"run {WINDOW}")
    spoil(project)
    assert "No batch was committed." in project.run(f"{flags} {WINDOW} --vars '{{run: 2}}'", 1).output
    assert (runs(project), project.statuses()["m"]) == ([1, 1, 1, 1], "error")
    mend(project)
    project.run("retry")
    assert runs(project) == [2, 2, 2, 2]


def test_a_hook_that_fails_after_the_last_commit(events):
    mend(events)
    model(events, """post_hook=after_commit("select {{ var('hook', 1) }}")""")
    events.run(f"run {WINDOW}")
    output = events.run(f"run --full-refresh {WINDOW} --vars '{{run: 2, hook: nonsense}}'", 1).output
    assert "Committed: 4 batches" in output and runs(events) == [2, 2, 2, 2]
    events.run("retry --vars '{run: 3, hook: 1}'")
    assert runs(events) == [2, 2, 2, 3]


@pytest.mark.parametrize("cause", ["dropped", "full refresh", "batch size", "hook"])
def test_a_retry_starts_again_where_the_committed_batches_do_not_count(events, cause):
    events.run(f"run {WINDOW}", 1)
    mend(events)
    if cause == "dropped":
        events.query("drop table analytics.m")
    model(
        events,
        "pre_hook='delete from {{ this }}'" * (cause == "hook"),
        size="month" if cause == "batch size" else "day",
    )
    events.run("retry --vars '{run: 2}'" + " --full-refresh" * (cause == "full refresh"))
    assert runs(events) == [2, 2, 2, 2]


def test_committed_batches_are_not_taken_for_done_on_another_target(events):
    events.run(f"run {WINDOW}", 1)
    assert "is not done on 'prod'" in events.run("retry -t prod", 2).output


def test_json_lines_and_timing(events, json_lines):
    lines = json_lines(events, f"run {WINDOW}", 1)
    batches = [line for line in lines if line["info"]["code"] in ("Q045", "Q046")]
    assert [line["info"]["name"] for line in batches] == ["LogStartBatch", "LogBatchResult"] * 3
    assert {"description", "batch_index", "total_batches", "node_info"} == batches[0]["data"].keys()
    last = batches[-1]
    assert (last["info"]["level"], last["data"]["status"], last["data"]["batch_index"]) == ("error", "error", 3)
    compiling, executing = events.artifact("run_results.json")["results"][0]["timing"]
    first_ended, last_ended, start, end = map(
        datetime.fromisoformat,
        (batches[1]["info"]["ts"], last["info"]["ts"], executing["started_at"], executing["completed_at"]),
    )
    assert compiling["name"] == "compile" and start < first_ended < last_ended <= end


@pytest.mark.parametrize("columns", [44, 160])
def test_on_a_terminal(events, terminal, columns):
    text = terminal(events, f"run {WINDOW}", columns).read()
    assert "OK batch 2 of 4 of m, 2024-01-02 [1 row," in text and "START" not in text
    bars = [line for line in re.split("[\r\n]", text) if re.search(r"% \d:\d\d:\d\d$", line)]
    assert any("m, batch 2024-01-02" in line for line in bars) and max(map(len, bars)) <= columns


def test_flags_that_a_node_ignores(events):
    mend(events)
    events.write({"models/v.sql": "select 1 as n", "models/i.sql": "{{ config(materialized='incremental') }} select 1"})
    rule = "--event-time-start and --event-time-end limit only microbatch models. These are built as usual:"
    assert f"Warning: {rule} i, v." in events.run(f"run {WINDOW} --warn-error").stderr
    assert f"Warning: {rule} v." in events.run(f"run {WINDOW} -s v").stderr
    assert f"{rule} v." in events.run(f"run {WINDOW} -s m v").stdout
    assert "limit only" not in events.run(f"run {WINDOW} -s m").output
    assert "event_time. These are built as usual: i, v." in events.run("run --sample '1 day'").stderr


@pytest.mark.parametrize(
    "flags", ["--event-time-end 2024-01-01", "--event-time-start 2024-01-02 --event-time-end 2024-01-01"]
)
def test_half_a_period_or_one_that_runs_backwards(events, flags):
    assert "--event-time-end" in events.run(f"run {flags}", 2).stderr
    assert events.relations() == {}
