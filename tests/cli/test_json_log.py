import json

import pytest

INFO = {"category", "code", "extra", "invocation_id", "level", "msg", "name", "pid", "thread", "ts"}
NODE_INFO = {
    *("materialized", "meta", "node_checksum", "node_finished_at", "node_name", "node_path", "node_relation"),
    *("node_started_at", "node_status", "resource_type", "unique_id"),
}
# The fields that dbt Core 1.12 gives these events, besides node_info.
FIELDS = {
    "LogStartLine": "description index total",
    "LogModelResult": "description execution_time index status total",
    "LogSeedResult": "execution_time index relation result_message schema status total",
    "LogSnapshotResult": "cfg description execution_time index result_message status total",
    "LogTestResult": "attached_node execution_time index name num_failures num_models status",
    "LogHookStartLine": "index statement total",
    "LogHookEndLine": "execution_time index statement status total",
    "SkippingDetails": "index node_name resource_type schema total",
    "NodeFinished": "run_result",
    "SQLQuery": "conn_name sql",
    "RunResultError": "msg",
    "JinjaLogInfo": "msg",
    "StatsLine": "stats",
}


def named(lines, name):
    return [line for line in lines if line["info"]["name"] == name]


def about(lines, node):
    return [line for line in lines if line["data"].get("node_info", {}).get("node_name") == node]


@pytest.fixture
def mixed(project):
    project.configure("on-run-start: ['select 1']")
    project.write(
        {
            "seeds/s.csv": "a\nprivate value\n",
            "models/good.sql": "{{ log('hello', true) if execute }} select 1 as a",
            "models/bad.sql": "select nonsense",
            "models/after.sql": "select * from {{ ref('bad') }}",
            "snapshots/h.sql": "{% snapshot h %}{{ config(unique_key='a', strategy='check', check_cols='all') }}"
            "select 1 as a{% endsnapshot %}",
            "tests/fails.sql": "select * from {{ ref('s') }}",
            "tests/warns.sql": "{{ config(severity='warn') }} select 1 as a",
        }
    )
    return project


def test_a_build_gives_dbts_events(mixed, json_lines):
    lines = json_lines(mixed, "build --debug", code=1)
    assert all(line["info"].keys() == INFO for line in lines)
    assert {line["info"]["invocation_id"] for line in lines} == {
        mixed.artifact("run_results.json")["metadata"]["invocation_id"]
    }
    for name, fields in FIELDS.items():
        assert named(lines, name), name
        for line in named(lines, name):
            assert line["data"].keys() >= set(fields.split()), name
            assert line["data"].get("node_info", dict.fromkeys(NODE_INFO)).keys() == NODE_INFO
    steps = [(line["info"]["name"], line["data"]["node_info"]["node_status"]) for line in about(lines, "good")]
    assert [step for step in steps if not step[0].startswith("SQL")] == [
        ("NodeStart", "started"),
        ("LogStartLine", "started"),
        ("NodeCompiling", "compiling"),
        ("JinjaLogInfo", "compiling"),
        ("NodeExecuting", "executing"),
        ("LogModelResult", "success"),
        ("NodeFinished", "success"),
    ]
    assert any('"node_id": "model.trial.good"' in line["data"]["sql"] for line in named(lines, "SQLQuery"))
    levels = {
        name: {line["info"]["level"] for line in about(lines, name)} - {"debug", "info"}
        for name in mixed.statuses()
        if name
    }
    assert {name: found for name, found in levels.items() if found} == {
        "bad": {"error"},
        "fails": {"error"},
        "warns": {"warn"},
    }
    assert lines[-1]["data"]["stats"] == {
        "pass": 4,
        "warn": 1,
        "error": 2,
        "skip": 1,
        "noop": 0,
        "reused": 0,
        "total": 8,
    }
    assert "private value" not in str(lines)


def test_levels_and_what_was_asked_for(duckdb_project, json_lines):
    duckdb_project.write({"models/m.sql": "select 7 as a"})
    assert {line["info"]["level"] for line in json_lines(duckdb_project, "run")} == {"info"}
    assert json_lines(duckdb_project, "run --quiet") == []
    assert [line["data"] for line in json_lines(duckdb_project, "ls --quiet")] == [{"msg": "trial.m"}]
    (shown,) = json_lines(duckdb_project, "show -s m --output json --quiet")
    assert (shown["info"]["name"], json.loads(shown["data"]["preview"])) == ("ShowNode", [{"a": 7}])
    compiled = json_lines(duckdb_project, "compile -s m")
    assert named(compiled, "CompiledNode")[0]["data"]["compiled"] == "select 7 as a"
    assert not named(compiled, "LogModelResult")


def test_freshness(duckdb_project, json_lines):
    table = "{name: t, loaded_at_query: \"select timestamp '2000-01-01'\", freshness: {warn_after: {count: 1, period: day}}}"
    duckdb_project.write({"models/s.yml": f"sources: [{{name: raw, tables: [{table}]}}]"})
    (line,) = named(json_lines(duckdb_project, "source freshness"), "LogFreshnessResult")
    assert (line["info"]["level"], line["data"]["source_name"], line["data"]["table_name"]) == ("warn", "raw", "t")


def test_an_error_that_stops_the_command_is_a_line_too(duckdb_project, json_lines):
    last = json_lines(duckdb_project, "run -t absent", code=2)[-1]
    assert (last["info"]["name"], last["info"]["level"]) == ("MainEncounteredError", "error")
    assert "absent" in last["data"]["exc"]


def test_secrets_are_masked(duckdb_project, json_lines):
    duckdb_project.write({"models/m.sql": "select cast('hunter-2-x' as int) as a {{ config(materialized='table') }}"})
    lines = str(json_lines(duckdb_project, "run --debug", code=1, env={"DBT_ENV_SECRET_KEY": "hunter-2-x"}))
    assert "*****" in lines and "hunter-2-x" not in lines


def test_a_start_hook_that_does_not_compile_stops_the_command(duckdb_project):
    duckdb_project.write({"models/m.sql": "select 1 as a"})
    for hook, code in (("{{ run_query('select nonsense') }}", 2), ("select nonsense", 1)):
        duckdb_project.configure(f'on-run-start: ["{hook}"]')
        assert "nonsense" in duckdb_project.run("run", code=code).output
        assert duckdb_project.relations() == {}
