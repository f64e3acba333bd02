"""An override of an inner macro takes effect by itself, or else a warning says that it does not."""

import pytest

from sqlmill.builtins.steps import NOT_CALLED
from sqlmill.builtins.table import TABLE

ROWS = "select id, name from {{ ref('s') }}"
PROJECT = {
    "seeds/s.csv": "id,name\n1,a\n",
    "models/kept.sql": "{{ config(materialized='incremental', unique_key='id') }}" + ROWS,
    "models/contracted.sql": "{{ config(materialized='table', contract={'enforced': true}) }} select 1 as id",
    "models/filed.sql": "{{ config(materialized='external') }}" + ROWS,
    "snapshots/n.sql": "{% snapshot n %}{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    + ROWS
    + "{% endsnapshot %}",
    "models/p.yml": """
        models: [{name: contracted, columns: [{name: id, data_type: int}]}]
        unit_tests:
          - name: u
            model: kept
            overrides: {macros: {is_incremental: false}}
            given: [{input: "ref('s')", rows: [{id: 1, name: "it's"}]}]
            expect: {rows: [{id: 1, name: "it's"}]}
    """,
}
COMMANDS = {
    "build": "statement run_hooks",
    "seed --full-refresh": "get_batch_size get_seed_column_quoted_csv create_table_options",
    "run -s kept": "make_temp_relation get_columns_in_relation incremental_validate_on_schema_change",
    "run -s contracted": "assert_columns_equivalent table_columns_and_constraints get_empty_subquery_sql "
    "get_column_schema_from_query duckdb__get_create_table_options",
    "run -s filed": "write_to_file render_write_options external_read_function",
    "snapshot": "check_time_data_types get_updated_at_column_data_type get_snapshot_get_time_data_type",
    "test": "safe_cast string_literal",
    "docs generate": "duckdb__get_catalog_tables_sql duckdb__get_catalog_schemas_where_clause_sql",
}
OF_MATERIALIZED_VIEWS = (
    "materialized_view_setup materialized_view_execute_build_sql materialized_view_teardown get_create_sql "
    "get_create_backup_sql get_rename_sql get_show_indexes_sql get_drop_index_sql "
    "postgres__describe_materialized_view postgres__update_indexes_on_materialized_view"
)


def override(project, name):
    call = f"dbt.{name}(*varargs, **kwargs)"
    body = f"{{% call {call} %}}{{{{ sql }}}}{{% endcall %}}" if name == "statement" else f"{{{{ return({call}) }}}}"
    start = "{% set sql = caller() %}" * (name == "statement")
    project.write({"macros/m.sql": f"{{% macro {name}() %}}{{{{ print('ran') }}}}{start}{body}{{% endmacro %}}"})


def test_each_is_called_when_it_alone_is_overridden(duckdb_project):
    project, uncalled = duckdb_project, []
    project.write(PROJECT)
    project.run("build")
    for command, names in COMMANDS.items():
        for name in names.split():
            override(project, name)
            uncalled += [name] * ("ran" not in project.run(command).lines)
    assert uncalled == []
    assert [project.query(f"select id, name from analytics.{name}") for name in ("kept", "n")] == [[(1, "a")]] * 2
    assert project.query(f"select id, name from '{project.root / 'filed.parquet'}'") == [(1, "a")]
    assert list(project.artifact("catalog.json")["nodes"]["model.trial.kept"]["columns"]) == ["id", "name"]


def test_so_is_each_step_of_a_materialized_view(postgres_project):
    project, uncalled = postgres_project, []
    config = "materialized='materialized_view', indexes=[{'columns': [var('key')]}]"
    project.write({"models/m.sql": f"{{{{ config({config}) }}}} select {{{{ var('n') }}}} as a, 2 as b"})
    for number, name in enumerate(OF_MATERIALIZED_VIEWS.split()):
        override(project, name)
        runs = [project.run(f"run --vars '{{n: {number}, key: {key}}}'").lines for key in "ab"]
        uncalled += [name] * ("ran" not in runs[0] + runs[1])
        assert project.query("select a from analytics.m") == [(number,)]
        assert project.column("select right(indexdef, 3) from pg_indexes where tablename = 'm'") == ["(b)"]
    assert uncalled == []


def test_a_column_that_get_columns_in_relation_hides_is_left_to_the_database(postgres_project):
    project = postgres_project
    hook = "alter table {{ this }} add if not exists twice int generated always as (id * 2) stored"
    hiding = "{{ return(dbt.get_columns_in_relation(r) | rejectattr('name', 'eq', 'twice') | list) }}"
    project.write(
        {
            "models/m.sql": f"{{{{ config(materialized='incremental', post_hook='{hook}') }}}} select 1 as id",
            "macros/m.sql": f"{{% macro get_columns_in_relation(r) %}}{hiding}{{% endmacro %}}",
        }
    )
    project.run("run")
    project.run("run")
    assert project.query("select * from analytics.m") == [(1, 2)] * 2


@pytest.mark.parametrize("name", ["unique_key_join_on", "duckdb__list_schemas"])
def test_one_that_is_not_called_gets_a_warning_with_its_place(duckdb_project, name):
    duckdb_project.write({"models/m.sql": "select 1", "macros/m.sql": f"\n{{% macro {name}() %}}{{% endmacro %}}"})
    for _ in ("parsed", "cached"):
        output = duckdb_project.run("run").output
        assert "macros/m.sql:2" in output and f"do not call this '{name.removeprefix('duckdb__')}'" in output
    silenced = duckdb_project.run("run --warn-error-options '{silence: [OverrideNotCalled]}'")
    assert "do not call" not in silenced.output


def test_the_names_that_get_a_warning_are_those_of_macros():
    assert [name for names in NOT_CALLED.values() for name in names if name not in TABLE] == []
