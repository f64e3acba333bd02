"""`retry` finishes the last run, and never takes another command's result for it."""

import json

import pytest

TABLE = "{{ config(materialized='table') }}"
APPENDS = "{{ config(materialized='incremental', post_hook=after_commit(\"{{ var('hook', '') }}\")) }} select 1 as n"


def count(project, name="log"):
    return project.column(f"select count(*) from analytics.{name}")[0]


@pytest.mark.parametrize("between", ["compile", "show --inline 'select 1'", "docs generate", "ls", "show -s m"])
def test_a_command_that_builds_nothing_does_not_hide_the_last_run(duckdb_project, between):
    project = duckdb_project
    project.write({"models/m.sql": "select nothing_here", "models/log.sql": APPENDS})
    project.run("build", code=1)
    project.run(between, code=None)
    project.run("retry", code=1)
    project.write({"models/m.sql": "select 1 as n"})
    project.run("retry")
    assert (project.statuses(), count(project)) == ({"m": "success"}, 1)
    assert "Nothing to retry: the last build" in project.run("retry").output


BREAKS = {
    "ref": {"models/other.sql": "select * from {{ ref('gone') }}"},
    "profile": {"profiles.yml": "trial: ["},
    "project": {"dbt_project.yml": "name: ["},
    "connection": {"profiles.yml": "trial: {target: dev, outputs: {dev: {type: duckdb, path: no/such/folder.duckdb}}}"},
    "hook's Jinja": {"dbt_project.yml": 'name: trial\nprofile: trial\non-run-start: "{{ 1 // 0 if execute }}"'},
    "hook's SQL": {"dbt_project.yml": "name: trial\nprofile: trial\non-run-start: select nothing_here"},
}


@pytest.mark.parametrize("target_path", ["", "target-path: \"{{ env_var('OUT', 'out') }}\""], ids=["usual", "moved"])
@pytest.mark.parametrize("fault", BREAKS)
def test_a_run_that_could_not_start_is_run_whole(duckdb_project, fault, target_path):
    project = duckdb_project
    project.configure(target_path)
    project.write({"models/a.sql": TABLE + "select {{ var('n') }} as n", "models/other.sql": "select 1 as n"})
    project.run("build --vars '{n: 1}'")
    project.write(BREAKS[fault])
    assert project.run("build -s a --vars '{n: 2}'", code=None).code
    again = project.run("retry", code=None)
    assert again.code and "succeeded" not in again.output
    project.configure(target_path)
    project.write_profile()
    project.write({"models/other.sql": "select 2 as n"})
    project.run("retry")
    assert project.column("select n from analytics.a union all select n from analytics.other order by 1") == [1, 2]


@pytest.mark.parametrize("flags", ["-s custmers", "--selct a", "--vars [", "--target nowhere", "a", "--threads x"])
def test_a_run_with_wrong_flags_is_not_an_earlier_success(duckdb_project, flags):
    duckdb_project.write({"models/a.sql": "select 1 as n"})
    duckdb_project.run("build")
    duckdb_project.run(f"build {flags}", code=2)
    assert "succeeded" not in duckdb_project.run("retry", code=2).output


@pytest.mark.parametrize("flag", ["", "--test-first"])
def test_a_hook_that_fails_after_the_commit_does_not_append_again(duckdb_project, flag):
    project = duckdb_project
    project.write({"models/log.sql": APPENDS, "tests/t.sql": "select * from {{ ref('log') }} where n = 0"})
    project.run("build")
    project.run(f"build {flag} --vars '{{hook: select nothing_here}}'", code=1)
    project.run("retry", code=2 if flag else 1)
    project.run("retry --vars '{hook: select 1}'", code=2 if flag else 0)
    assert count(project) == 2


def test_a_commit_that_may_have_gone_through_stops_that_model(duckdb_project):
    project = duckdb_project
    project.write({"models/log.sql": APPENDS})
    project.run("build")
    journal = project.root / "target/last_run.jsonl"
    text = journal.read_text()
    journal.write_text(text[: text.index("NodeCommitted")])
    for _ in range(2):
        assert "could add them twice" in project.run("retry", code=1).output
    project.run("retry --full-refresh")
    assert count(project) == 1


def test_a_failed_end_hook_is_run_again(duckdb_project):
    project = duckdb_project
    project.configure("on-run-end: \"create table analytics.ended as select {{ var('n') }} as n\"")
    project.write({"models/log.sql": APPENDS})
    project.run("build --vars '{n: nothing_here}'", code=1)
    project.run("retry", code=1)
    project.run("retry --vars '{n: 1}'")
    assert (count(project), count(project, "ended")) == (1, 1)


def test_a_test_whose_id_changed_is_still_run(duckdb_project):
    project = duckdb_project
    tested = "models: [{name: log, columns: [{name: n, data_tests: [{accepted_values: {values: [%d]}}]}]}]"
    project.write({"models/log.sql": APPENDS, "models/schema.yml": tested % 2})
    project.run("build", code=1)
    project.write({"models/schema.yml": tested % 3})
    project.run("retry", code=1)
    project.write({"models/schema.yml": tested % 1})
    project.run("retry")
    assert (project.statuses(), count(project)) == ({"accepted_values_log_n__1": "pass"}, 1)


def test_it_stays_on_its_target(duckdb_project):
    project = duckdb_project
    project.write({"models/a.sql": "select 1 as n", "models/b.sql": "select {{ var('n', 'nothing_here') }} as n"})
    project.run("build", code=1)
    assert "ran on the target 'dev'" in project.run("retry --target prod", code=2).output
    project.write_profile(schema="elsewhere")
    assert ".analytics, so" in project.run("retry", code=2).output
    project.write_profile()
    profiles = project.root / "profiles.yml"
    profiles.write_text(profiles.read_text().replace('"target": "dev"', '"target": "prod"'))
    project.run("retry --vars '{n: 1}'")
    assert (set(project.relations()), project.relations("prod")) == ({"a", "b"}, {})
    project.run("retry --target prod", code=2)


def test_masked_vars_must_be_given_again(duckdb_project):
    project, env = duckdb_project, {"DBT_ENV_SECRET_TOKEN": "made-up-5k"}
    project.write({"models/a.sql": "select '{{ var('DBT_ENV_SECRET_PIN') }} {{ var('url') }}' as n, {{ var('x') }}"})
    project.run("build --vars '{DBT_ENV_SECRET_PIN: 71, url: a/made-up-5k, x: nothing_here}'", code=1, env=env)
    assert "Give DBT_ENV_SECRET_PIN, url again" in project.run("retry", code=2, env=env).output
    project.run("retry --vars '{DBT_ENV_SECRET_PIN: 71, url: a/made-up-5k, x: 1}'", env=env)
    assert project.column("select n from analytics.a") == ["71 a/made-up-5k"]


def test_a_later_run_by_dbt_is_the_last_run(duckdb_project):
    project = duckdb_project
    project.write({"models/a.sql": "select 1 as n", "models/b.sql": "select 1 as n"})
    project.run("build")
    results = {
        "metadata": {"generated_at": "2999-01-01T00:00:00Z", "invocation_id": "other"},
        "results": [{"unique_id": "model.trial.b", "status": "error"}],
        "args": {"which": "run"},
    }
    project.write({"target/run_results.json": json.dumps(results)})
    project.run("retry")
    assert project.statuses() == {"b": "success"}


def test_an_operation_that_could_not_start_is_retried(duckdb_project):
    project = duckdb_project
    project.write({"models/a.sql": "select 1 as n"})
    project.run("build")
    project.run("run-operation make --args '{name: made}'", code=2)
    project.write(
        {
            "macros/m.sql": "{% macro make(name) %}{% do run_query('create table analytics.' ~ name ~ ' (n int)') %}{% endmacro %}"
        }
    )
    project.run("retry")
    assert "made" in project.relations()


def test_without_transactions_only_a_refused_insert_is_sent_again(duckdb_project):
    project = duckdb_project
    project.write_profile(disable_transactions=True)
    model = (
        "{{ config(materialized='incremental', post_hook=\"{{ var('hook', '') }}\") }} select {{ var('n', 1) }} as n"
    )
    project.write({"models/log.sql": model})
    project.run("build")
    project.query("create unique index only_once on analytics.log (n)")
    project.run("build", code=1)
    project.run("retry --vars '{n: 2, hook: select nothing_here}'", code=1)
    project.run("retry --vars '{n: 3, hook: select 1}'")
    assert project.column("select n from analytics.log order by n") == [1, 2]
