"""Hosted adapters on a real PostgreSQL: dbt-postgres, and one built on it that sqlmill has no engine for."""

import json
import shutil
from pathlib import Path

import pytest
from behaviour.test_cases import CASES, named, play

TABLE = "{{ config(materialized='table') }} "


@pytest.mark.parametrize("name", named("postgres"))
def test_as_on_postgres(project, name):
    for step in CASES[name]:
        play(project, step)


def test_a_plugin_of_dbt_duckdb_loads_its_source_afresh_for_each_run(duckdb_project):
    project = duckdb_project
    project.write_profile(adapter="dbt", module_paths=["lib"], plugins=[{"module": "numbers_plugin"}])
    project.write(
        {
            "lib/numbers_plugin.py": """
                import pyarrow
                from dbt.adapters.duckdb.plugins import BasePlugin

                class Plugin(BasePlugin):
                    def load(self, source):
                        return pyarrow.table({"id": list(range(source["count"]))})
            """,
            "models/p.yml": """
                sources:
                  - {name: raw, meta: {plugin: numbers_plugin, count: "{{ var('n') | as_number }}"}, tables: [{name: ids}]}
            """,
            "models/m.sql": TABLE + "select id from {{ source('raw', 'ids') }}",
        }
    )
    for count in (2, 3):
        process = project.start(f"run --vars '{{n: {count}}}'")  # the adapter keeps its file open in its process
        output = process.communicate()[0]
        assert process.returncode == 0, output
        assert project.column("select count(*) from analytics.m") == [count]


def test_a_warm_parse_loads_no_adapter(project):
    def imports(command):
        process = project.start(command, env={"PYTHONPROFILEIMPORTTIME": "1"})
        output = process.communicate()[0]
        assert process.returncode == 0, output
        return "dbt_common" in output

    project.write({"models/m.sql": "select {{ dbt.current_timestamp() }} as {{ adapter.quote('at') }}"})
    assert imports("parse")
    project.write({"models/n.sql": "select * from {{ ref('m') }} where {{ is_incremental() }}"})
    assert not imports("parse") and not imports("ls")


def test_grants_constraints_and_json_logs(project):
    columns = (
        "[{name: id, data_type: int, constraints: [{type: foreign_key, to: \"ref('parent')\", to_columns: [id]}]}]"
    )
    project.write(
        {
            "models/parent.sql": "{{ config(materialized='table', post_hook='alter table {{ this }} add unique (id)') }} select 1 as id",
            "models/m.sql": "{{ config(materialized='table', grants={'select': ['pg_monitor']}) }} select id from {{ ref('parent') }}",
            "models/m.yml": f"models: [{{name: m, config: {{contract: {{enforced: true}}}}, columns: {columns}}}]",
        }
    )
    events = [json.loads(line) for line in project.run("--log-format json --debug run").lines]
    assert {"SQLQuery", "LogModelResult"} <= {event["info"]["name"] for event in events}
    assert project.column("select has_table_privilege('pg_monitor', 'analytics.m', 'select')") == [True]
    assert project.column("select confrelid::regclass::text from pg_constraint where contype = 'f'") == [
        "analytics.parent"
    ]
    assert project.artifact("run_results.json")["results"][-1]["adapter_response"]["rows_affected"] == 1


def test_an_adapters_macros_are_not_the_users(project):
    project.write({"models/a.sql": TABLE + "select 1 as id", "models/b.sql": "select nothing from {{ ref('a') }}"})
    assert "nothing" in project.run("check", code=1).output
    project.write({"models/b.sql": "select {{ dbt.hash('id') }} as digest from {{ ref('a') }}"})
    assert "a.id" in project.run("lineage b.digest").output


def test_a_view_that_a_cascade_dropped_is_built_again(project):
    project.write(
        {
            "models/a.sql": TABLE + "select {{ var('n') }} as n",
            "models/b.sql": "{{ config(schema='other') }} select * from {{ ref('a') }}",
            "models/c.sql": "select * from {{ ref('b') }}",
        }
    )
    for n, selection in [("1", ""), ("2", ""), ("3.5", "--select a"), ("4.5", "--select a b")]:
        project.run(f"run --vars '{{n: {n}}}' {selection}")
        assert list(map(str, project.column("select n from analytics.c"))) == [n]


def test_what_a_hook_sets_ends_with_its_node(project):
    project.write_profile(threads=1)
    project.write(
        {
            "models/a.sql": "{{ config(post_hook=\"set application_name = 'other'\") }} select 1 as id",
            "models/b.sql": TABLE + "select current_setting('application_name') as name from {{ ref('a') }}",
        }
    )
    project.run("run")
    assert project.column("select name from analytics.b") == ["dbt"]


def test_a_hook_outside_the_transaction_leaves_the_rest_inside_one(project):
    hooks = "pre_hook={'sql': 'vacuum', 'transaction': false}, post_hook='select 1 / ' ~ var('n')"
    project.configure("on-run-end: vacuum")
    project.write({"models/m.sql": f"{{{{ config(materialized='table', {hooks}) }}}} select {{{{ var('n') }}}} as n"})
    project.run("run --vars '{n: 1}'")
    project.run("run --vars '{n: 0}'", code=1)
    assert (project.column("select n from analytics.m"), project.relations()) == ([1], {"m": "table"})


def test_a_limit_hides_no_failure(project):
    config = "{{ config(limit=1, error_if='> 1', store_failures=true) }}"
    project.write({"tests/t.sql": config + "select 1 as n union all select 2"})
    assert "Got 2 results" in project.run("test", code=1).output
    assert project.column("select count(*) from analytics_dbt_test__audit.t") == [1]


def test_a_batch_that_fails_undoes_a_full_refresh(project):
    config = "materialized='incremental', incremental_strategy='microbatch', unique_key='day', event_time='day', batch_size='year', begin='2020-01-01'"
    year = "model.batch.event_time_start.year if model.batch else 0"
    project.write(
        {
            "models/m.sql": f"{{{{ config({config}) }}}} {{% set y = {year} %}} select make_date({{{{ y }}}}, 1, 1) as day, 1 / ({{{{ y }}}} - {{{{ var('bad') }}}}) as n"
        }
    )
    project.run("run --vars '{bad: 1}'")
    before = project.query("select * from analytics.m order by day")
    project.run("run --full-refresh --vars '{bad: 2022}'", code=1)
    assert len(before) > 3 and project.query("select * from analytics.m order by day") == before


@pytest.mark.parametrize("kind", ["seed", "snapshot", "incremental", "view"])
def test_testing_first_publishes_no_row_that_fails(project, kind):
    def build(n, code):
        query = f"select {n} as id"
        snapshot = "{{ config(unique_key='id', strategy='check', check_cols='all') }}"
        files = {
            "seed": {"seeds/m.csv": f"id\n{n}\n"},
            "snapshot": {"snapshots/m.sql": f"{{% snapshot m %}}{snapshot} {query} {{% endsnapshot %}}"},
        }
        project.write(files.get(kind) or {"models/m.sql": f"{{{{ config(materialized='{kind}') }}}} {query}"})
        project.run("build --test-first", code=code)
        assert list(project.relations()) == ["m"]
        return project.column("select id from analytics.m order by id")

    project.write({"tests/t.sql": "select * from {{ ref('m') }} where id < 0"})
    assert build(1, 0) == build(-2, 1) == [1]
    assert build(3, 0) == ([1, 3] if kind in ("snapshot", "incremental") else [3])


def test_many_commands_leave_nothing_behind_in_dbts_libraries(project):
    from dbt.adapters.base.impl import DEFAULT_BASE_BEHAVIOR_FLAGS

    project.write({"models/m.sql": "select 1 as id"})
    flags = len(DEFAULT_BASE_BEHAVIOR_FLAGS)
    project.run("run")
    assert len(DEFAULT_BASE_BEHAVIOR_FLAGS) == flags
    others = "select count(*) from pg_stat_activity where datname = current_database() and application_name = 'dbt' and state like 'idle%'"
    assert project.column(others) == [0]


class TestAnotherAdapter:
    @pytest.fixture
    def run(self, project, tmp_path):
        """In a process of its own, which finds the adapter as if it were installed."""
        shutil.copytree(Path(__file__).with_name("toy_adapter"), tmp_path / "packages")
        project.write_profile(type="toy", adapter=None)

        def run(command, code=0, **env):
            process = project.start(command, env={"PYTHONPATH": str(tmp_path / "packages"), **env})
            output = process.communicate()[0]
            assert process.returncode == code, output
            return output

        return run

    def test_a_python_model_and_the_target(self, project, run):
        project.write(
            {
                "models/a.sql": "select '{{ target.type }} {{ target.usage_tracking }} {{ target.password }}{{ adapter.config.credentials.password }}' as seen",
                "models/p.py": "def model(dbt, session):\n    dbt.config(materialized='script')\n    return 'select * from ' + dbt.ref('a').replace('\\\\', '')\n",
            }
        )
        run("run")
        assert project.column("select seen from analytics.p") == ["toy False "]

    def test_the_guards_need_no_engine_of_ours(self, project, run):
        config = "{{ config(materialized='incremental', incremental_strategy='merge', unique_key='id') }}"
        project.write({"models/m.sql": config + "with given (id, v) as (values {{ var('rows') }}) select * from given"})
        assert "duplicate keys" in run("run --vars \"{rows: '(1, 1), (1, 2)'}\"", code=1)
        run("run --vars \"{rows: '(1, 1)'}\"")
        assert "widened" in run("run --vars \"{rows: '(2, 2.5)'}\"")
        assert project.query("select id, v from analytics.m order by id") == [(1, 1), (2, 2.5)]
        project.query("alter table analytics.m rename to m__dbt_backup")
        assert "may hold its rows" in run("run --vars \"{rows: '(3, 3)'}\"", code=1)
        assert project.relations() == {"m__dbt_backup": "table"}

    def test_rows_are_not_left_out_where_nothing_can_say_so(self, project, run):
        snapshot = "{{ config(unique_key='id', strategy='check', check_cols='all', hard_deletes='invalidate') }}"
        project.write(
            {
                "models/a.sql": "select 1 as id",
                "models/b.sql": TABLE + "select * from {{ ref('a') }}",
                "snapshots/s.sql": f"{{% snapshot s %}}{snapshot} select * from {{{{ ref('b') }}}} {{% endsnapshot %}}",
            }
        )
        run("build")
        assert "cannot mark b" in run("run --empty --select b", code=1)
        assert project.column("select id from analytics.b") == [1]

    def test_a_command_that_only_reads_calls_no_method_that_may_write_unseen(self, project, run):
        project.write({"models/m.sql": "{% do adapter.empty_out(this) if execute %} select 1 as id"})
        assert "did not call adapter.empty_out()" in run("check", code=1, TOY_HAS_SIDE_DOOR="1")

    @pytest.mark.parametrize("command", ["review", "build --test-first"])
    def test_writes_that_no_statement_shows_are_not_risked(self, project, run, command):
        project.write({"models/m.sql": "select 1 as id"})
        assert "its method empty_out" in run(command, code=2, TOY_HAS_SIDE_DOOR="1")
        assert project.relations() == {}
