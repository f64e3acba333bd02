"""The guards hold around a project's own materializations."""

import pytest

WRITE = """
    {% set target = this.incorporate(type='table') %}
    {{ run_hooks(pre_hooks) }}
    {% call statement('main') %}
      {% if load_relation(this) %} CHANGE; insert into {{ target }} (COLUMNS) {% else %} create table {{ target }} as
      {% endif %} select *, EXTRA from ({{ sql }}) as given
    {% endcall %}
    {% do adapter.commit() %}
    {{ run_hooks(post_hooks, inside_transaction=false) }}
    {{ return({'relations': [target]}) }}
"""
STEPS = {
    "incremental": ("delete from {{ target }} where id is null", "1 as loaded", "loaded"),
    "snapshot": ("update {{ target }} set dbt_valid_to = 1", "cast(null as int) as dbt_valid_to", "dbt_valid_to"),
}
CONFIGS = {
    "incremental": "materialized='incremental', unique_key='id', incremental_strategy='merge'",
    "snapshot": "unique_key='id', strategy='check', check_cols='all'",
}


@pytest.fixture(params=STEPS)
def kind(request):
    return request.param


def write(project, kind, query, config=None, more=""):
    change, extra, column = STEPS[kind]
    columns = "{{ get_columns_in_query(sql) | join(', ') }}, " + column
    body = WRITE.replace("CHANGE", change).replace("EXTRA", extra).replace("COLUMNS", columns)
    text = f"{{{{ config({config or CONFIGS[kind]}{more}) }}}} {query}"
    node = {"models/m.sql": text}
    if kind == "snapshot":
        node = {"snapshots/m.sql": "{% snapshot m %}" + text + "{% endsnapshot %}"}
    own = f"{{% materialization {kind}, adapter='{project.engine}' %}}{body}{{% endmaterialization %}}"
    project.write({"macros/own.sql": own, **node})


def ids(project):
    return project.column("select id from analytics.m order by 1")


def test_duplicate_keys_are_rolled_back(project, kind):
    write(project, kind, "select 1 as id")
    project.run("build")
    write(project, kind, "select 2 as id union all select 2")
    assert "duplicate keys" in project.run("build", 1).output
    assert ids(project) == [1]


def test_duplicates_that_were_stored_before_stop_nothing(duckdb_project):
    write(duckdb_project, "incremental", "select 1 as id union all select 1", "materialized='incremental'")
    duckdb_project.run("build")
    write(duckdb_project, "incremental", "select 2 as id")
    duckdb_project.run("build")
    assert ids(duckdb_project) == [1, 1, 2]


def test_a_rename_stops_until_it_is_declared(project, kind):
    write(project, kind, "select 1 as id, 5 as amount")
    project.run("build")
    write(project, kind, "select 2 as id, 6 as revenue")
    assert "'amount': 'revenue'" in project.run("build", 1).output
    write(project, kind, "select 2 as id, 6 as revenue", more=", meta={'renamed_columns': {'amount': 'revenue'}}")
    project.run("build")
    assert project.column("select revenue from analytics.m order by 1") == [5, 6]


def test_a_pre_hook_may_do_the_rename(duckdb_project):
    write(duckdb_project, "incremental", "select 1 as id, 5 as amount")
    duckdb_project.run("build")
    hook = ", pre_hook='alter table {{ this }} rename column amount to revenue'"
    write(duckdb_project, "incremental", "select 2 as id, 6 as revenue", more=hook)
    duckdb_project.run("build")
    assert ids(duckdb_project) == [1, 2]


def test_history_outlasts_an_empty_build_and_its_parent(duckdb_project, kind):
    project = duckdb_project
    project.write({"seeds/parent.csv": "id\n1\n"})
    write(project, kind, "select * from {{ ref('parent') }}")
    project.run("build")
    project.run("build --empty")
    assert project.artifact("run_results.json")["results"][-1]["message"] == "OK, unchanged under --empty"
    assert "last built under --empty" in project.run("build -s m", 1).output
    assert ids(project) == [1]


def test_its_own_source_is_not_written(duckdb_project, kind):
    write(duckdb_project, kind, "select 1 as id")
    duckdb_project.run("build")
    duckdb_project.write({"models/s.yml": "sources: [{name: raw, schema: analytics, tables: [{name: m}]}]"})
    write(duckdb_project, kind, "select id + 1 as id, 1 as loaded from {{ source('raw', 'm') }}")
    assert "that it reads" in duckdb_project.run("build", 1).output
    assert ids(duckdb_project) == [1]


def test_a_contract_must_follow_schema_changes(duckdb_project):
    write(duckdb_project, "incremental", "select 1 as id", more=", contract={'enforced': true}")
    duckdb_project.write({"models/m.yml": "models: [{name: m, columns: [{name: id, data_type: int}]}]"})
    assert "Set on_schema_change" in duckdb_project.run("build", None).output


def test_a_retry_does_not_append_twice(duckdb_project):
    hook = ", post_hook=after_commit('select * from absent')"
    write(duckdb_project, "incremental", "select 1 as id", "materialized='incremental'", hook)
    duckdb_project.run("build", 1)
    assert "could add them twice" in duckdb_project.run("retry", 1).output
    assert ids(duckdb_project) == [1]
