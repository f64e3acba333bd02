"""Views, tables and ephemeral models, and the order of a build."""


def test_a_relation_changes_kind_and_leaves_nothing_behind(project):
    for number, (materialized, kind) in enumerate(
        [("view", "view"), ("table", "table"), ("table", "table"), ("view", "view"), ("incremental", "table")]
    ):
        project.write({"models/m.sql": f"{{{{ config(materialized='{materialized}') }}}} select {number} as n"})
        project.run("run")
        assert project.relations() == {"m": kind}
        assert project.column("select n from analytics.m") == [number]


def test_ephemeral_models_are_inlined_once_and_in_order(project):
    project.write(
        {
            "models/a.sql": "{{ config(materialized='ephemeral') }} select 1 as n -- a last comment",
            "models/b.sql": "{{ config(materialized='ephemeral') }} with x as (select n from {{ ref('a') }}) select n + 1 as n from x;",
            "models/m.sql": "/* with */ -- with\nWITH own as (select n from {{ ref('b') }})\nselect n from own union all select n from {{ ref('a') }}",
        }
    )
    project.run("run")
    assert project.relations() == {"m": "view"}
    assert project.column("select n from analytics.m order by n") == [1, 2]


def test_a_final_semicolon_is_harmless(project):
    project.write({"models/m.sql": "select ';' as mark; -- done;\n"})
    project.run("run")
    assert project.column("select mark from analytics.m") == [";"]


def test_a_failing_test_blocks_only_what_follows_it(project):
    project.write(
        {
            "models/first.sql": "select cast(null as integer) as id",
            "models/second.sql": "select * from {{ ref('first') }}",
            "models/third.sql": "select * from {{ ref('second') }}",
            "models/apart.sql": "select 1 as id",
            "models/s.yml": "models: [{name: first, columns: [{name: id, data_tests: [not_null]}]}]",
        }
    )
    output = project.run("build", code=1).output
    assert project.statuses() == {
        "first": "success",
        "apart": "success",
        "not_null_first_id": "fail",
        "second": "skipped",
        "third": "skipped",
    }
    assert "third [the test not_null_first_id failed]" in output


def test_a_test_of_two_nodes_blocks_only_what_follows_both(project):
    project.write(
        {
            "models/a.sql": "select 1 as id",
            "models/b.sql": "select 2 as id",
            "models/after_a.sql": "select * from {{ ref('a') }}",
            "models/after_both.sql": "select * from {{ ref('after_a') }} union all select * from {{ ref('b') }}",
            "tests/same.sql": "select x.id from {{ ref('a') }} x, {{ ref('b') }} y where x.id <> y.id",
        }
    )
    project.run("build", code=1)
    assert (project.statuses()["after_a"], project.statuses()["after_both"]) == ("success", "skipped")


def test_failure_passes_through_a_node_that_is_not_selected(project):
    project.write(
        {
            "models/a.sql": "select broken",
            "models/b.sql": "select * from {{ ref('a') }}",
            "models/c.sql": "select * from {{ ref('b') }}",
        }
    )
    project.run("run --select a c", code=1)
    assert project.statuses() == {"a": "error", "c": "skipped"}


def test_retry_runs_only_what_did_not_succeed(project):
    project.write(
        {
            "models/a.sql": "select 1 as n",
            "models/b.sql": "select broken from {{ ref('a') }}",
            "models/c.sql": "select n + {{ var('more') }} as n from {{ ref('b') }}",
        }
    )
    project.run("run --vars '{more: 10}'", code=1)
    project.write({"models/b.sql": "select n from {{ ref('a') }}"})
    project.run("retry")
    assert project.statuses() == {"b": "success", "c": "success"}
    assert project.column("select n from analytics.c") == [11]
    assert "Nothing to retry" in project.run("retry").output


def test_fail_fast_skips_the_rest(project):
    project.write(
        {
            "models/a.sql": "select broken",
            "models/a_child.sql": "select * from {{ ref('a') }}",
            "models/z.sql": "select 1 as n",
        }
    )
    project.run("run --fail-fast --threads 1", code=1)
    assert project.statuses() == {"a": "error", "a_child": "skipped", "z": "skipped"}


def test_hooks_run_in_order_around_the_run_and_the_model(project):
    project.configure(
        """
        on-run-start: ["create table {{ target.schema }}.steps as select 1 as step"]
        on-run-end: ["insert into {{ schemas[0] }}.steps values ({{ 3 + results | selectattr('status', 'eq', 'success') | list | length }})"]
        models:
          +pre-hook: "insert into {{ this.schema }}.steps values (2)"
        """
    )
    project.write(
        {
            "models/m.sql": "{{ config(materialized='table', post_hook='insert into analytics.steps select max(step) + 1 from {{ this }}') }} select step from analytics.steps"
        }
    )
    project.run("run")
    assert project.column("select step from analytics.steps order by 1") == [1, 2, 3, 4]


def test_a_failing_post_hook_keeps_the_old_table(project):
    model = "{{{{ config(materialized='table', post_hook='select {}') }}}} select {} as n"
    project.write({"models/m.sql": model.format("1", 1)})
    project.run("run")
    project.write({"models/m.sql": model.format("broken", 2)})
    project.run("run", code=1)
    assert project.column("select n from analytics.m") == [1]


def test_long_names_that_share_a_start_do_not_collide(project):
    names = ["n" * 62 + letter for letter in "ab"]
    project.write(
        {
            f"models/{name}.sql": f"{{{{ config(materialized='table') }}}} select '{name[-1]}' as letter"
            for name in names
        }
    )
    project.run("run")
    project.run("run")
    assert [project.column(f"select letter from analytics.{name}") for name in names] == [["a"], ["b"]]
    assert len(project.relations()) == 2


def test_defer_reads_unbuilt_parents_from_the_state_and_clone_points_at_them(project):
    project.write(
        {
            "models/a.sql": "{{ config(materialized='table') }} select '{{ target.name }}' as built_in",
            "models/b.sql": "select * from {{ ref('a') }}",
        }
    )
    project.run("run --target prod --target-path state")
    project.run("run --select b --defer --state state")
    assert project.query("select * from analytics.b") == [("prod",)]
    project.run("clone --select a --state state")
    assert project.query("select * from analytics.a") == [("prod",)]
    project.run("run --select a")
    project.run("run --select b --defer --state state")
    assert project.query("select * from analytics.b") == [("dev",)]
    project.run("run --select b --defer --favor-state --state state")
    assert project.query("select * from analytics.b") == [("prod",)]


def test_empty_reads_no_rows(project):
    project.write(
        {
            "models/a.sql": "select 1 as n",
            "models/b.sql": "{{ config(materialized='table') }} select * from {{ ref('a') }}",
        }
    )
    project.run("run --empty")
    assert project.query("select n from analytics.b") == []


def test_a_custom_materialization_uses_the_built_in_macros(project):
    project.write(
        {
            "macros/swapped.sql": """
                {% materialization swapped, default %}
                  {% set old, built = load_relation(this), make_intermediate_relation(this.incorporate(type='table')) %}
                  {% call statement('main') %}{{ create_table_as(false, built, sql) }}{% endcall %}
                  {% set backup = make_backup_relation(this, 'table') %}
                  {% if old %}{% do adapter.rename_relation(old, backup) %}{% endif %}
                  {% do adapter.rename_relation(built, this) %}
                  {% do adapter.commit() %}
                  {% do drop_relation_if_exists(backup if old else none) %}
                  {{ return({'relations': [this]}) }}
                {% endmaterialization %}""",
            "models/m.sql": "{{ config(materialized='swapped') }} select {{ var('n', 1) }} as n",
            "models/child.sql": "select n from {{ ref('m') }}",
        }
    )
    project.run("run")
    project.run("run --select m --vars '{n: 2}'")
    assert project.relations() == {"m": "table", "child": "view"}
    assert project.column("select n from analytics.child") == [2]


def test_a_contract_is_checked_before_anything_is_built(project):
    project.write(
        {
            "models/m.sql": "select cast('x' as {{ dbt.type_string() }}) as label, cast({{ var('id', 1) }} as {{ var('type', 'integer') }}) as id",
            "models/s.yml": """
                models:
                  - name: m
                    config: {materialized: table, contract: {enforced: true}}
                    columns:
                      - {name: id, data_type: integer, constraints: [{type: not_null}]}
                      - {name: label, data_type: string}""",
        }
    )
    project.run("run")
    assert "id: data type mismatch" in project.run("run --vars '{type: boolean}'", code=1).output.lower()
    project.run("run --vars '{id: \"null\"}'", code=1)
    assert project.query("select * from analytics.m") == [(1, "x")]


def test_a_function_is_built_before_the_model_that_calls_it(project):
    project.write(
        {
            "functions/twice.sql": "select x * 2",
            "functions/s.yml": "functions: [{name: twice, arguments: [{name: x, data_type: integer}], returns: {data_type: integer}}]",
            "models/m.sql": "select {{ function('twice') }}(21) as n",
        }
    )
    project.run("build")
    assert project.column("select n from analytics.m") == [42]


def test_show_keeps_order_and_every_column(project):
    columns = ", ".join(f"n + {number} as c{number}" for number in range(12))
    project.write({"models/m.sql": f"select {columns} from (select 2 as n union all select 1) t order by 1 limit 9"})
    header, _, row = project.run("show --select m --limit 1 --quiet").lines
    assert header.split("|")[-2].strip().lower() == "c11"
    assert row.split("|")[1].strip() == "1"


def test_source_freshness(project):
    project.query("create schema raw; create table raw.t as select timestamp '2020-01-01 00:00:00' as loaded")
    table = "{{name: {}, identifier: t, loaded_at_field: loaded, freshness: {{{}_after: {{count: {}, period: day}}}}}}"
    tables = [table.format(*rule) for rule in (("fresh", "error", 99999), ("late", "warn", 1), ("stale", "error", 1))]
    project.write({"models/s.yml": f"sources: [{{name: raw, tables: [{', '.join(tables)}, {{name: unchecked}}]}}]"})
    project.run("source freshness", code=1)
    found = {row["unique_id"].split(".")[-1]: row["status"] for row in project.artifact("sources.json")["results"]}
    assert found == {"fresh": "pass", "late": "warn", "stale": "error"}


def test_run_operation_commits_what_it_writes(project):
    project.write(
        {
            "macros/make.sql": "{% macro make(n) %}{% do run_query('create schema made') %}{% call statement() %}create table made.t as select {{ n }} as n{% endcall %}{% endmacro %}"
        }
    )
    project.run("run-operation make --args '{n: 7}'")
    assert project.column("select n from made.t") == [7]
