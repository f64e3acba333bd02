"""What projects and packages in the wild do, and dbt accepts."""

import pytest

M = {"models/m.sql": "select 1 as id"}
NAME = "name: trial\nprofile: trial\n"


def configured(arguments):
    return {"models/m.sql": f"{{{{ config({arguments}) }}}} select 1 as id"}


def described(keys):
    return M | {"models/s.yml": f"models: [{{name: m, {keys}}}]"}


ACCEPTED = {
    "own configs named like other keys": configured("owner='ann', lookback='3 days', severity='high', where=['a']"),
    "own config in the project file": M | {"dbt_project.yml": NAME + "models: {+owner: ann, +limit: none}"},
    "own configs that a macro reads": configured("unique_keys=['id'], columns=['id']")
    | {"macros/f.sql": "{% macro f() %}{{ config.get('unique_keys') }}{{ model.config.columns }}{% endmacro %}"},
    "blank choice": configured("on_schema_change='', persist_docs={'relation': 'true'}"),
    "disabled for another engine": M
    | {"models/n.sql": "{{ config(enabled=false, materialized='incremental_iceberg', plugin='x') }}"},
    "anchors under a known key": M
    | {"models/s.yml": "columns:\n\n- &id {name: id}\nmodels: [{name: m, columns: [*id]}]"},
    "blank column type": M
    | {"seeds/s.csv": "a,b\n1,2\n", "dbt_project.yml": NAME + "seeds: {+column_types: {a: null, b: ''}}"},
}
NAMED = {
    "another engine's config": (configured("clusterby='a'"), "Did you mean 'cluster_by'?"),
    "the default path": (M | {"dbt_project.yml": NAME + "macros-paths: [macros]"}, "Did you mean 'macro-paths'?"),
    "a config that holds anyway": (described("materialized: view"), "Put it under 'config:'"),
    "on request": (
        described("data_test: []")
        | {"dbt_project.yml": NAME + "flags: {warn_error_options: {warn: [CustomKeyInObjectDeprecation]}}"},
        "Did you mean 'data_tests'?",
    ),
    "description": (described("descrpition: x"), "Did you mean 'description'?"),
    "columns that only document": (described("columes: [{name: id}]"), "Did you mean 'columns'?"),
    "tag": (configured("tag='a'"), "Did you mean 'tags'?"),
    "lost tests": (described("data_test: []"), "Did you mean 'data_tests'?"),
    "lost columns": (described("config: {columns: [{name: id, tests: [unique]}]}"), "'columns' is not a config"),
    "a key that a view does not use": (configured("unique_keys=['id']"), "Did you mean 'unique_key'?"),
}


@pytest.mark.parametrize("files", ACCEPTED.values(), ids=ACCEPTED)
def test_what_is_no_slip_is_built_in_silence(duckdb_project, files):
    duckdb_project.write(files)
    assert "Warning" not in duckdb_project.run("build").output
    assert duckdb_project.column("select id from analytics.m") == [1]


@pytest.mark.parametrize(("files", "expected"), NAMED.values(), ids=NAMED)
def test_a_harmless_slip_is_only_named(duckdb_project, files, expected):
    duckdb_project.write(files)
    assert expected in duckdb_project.run("build").output


def test_a_microbatch_model_s_lookback_must_be_a_number(duckdb_project):
    duckdb_project.write(configured("materialized='incremental', incremental_strategy='microbatch', lookback='3 days'"))
    assert "'lookback' must be a whole number" in duckdb_project.run("parse", code=2).output


def test_a_tests_configs_and_name_may_stand_among_its_arguments(duckdb_project):
    arguments = ["values: [2], config: {severity: warn}", "values: [2], where: id > 1, name: none_left"]
    tests = ", ".join(f"accepted_values: {{arguments: {{{each}}}}}" for each in arguments)
    duckdb_project.write(described(f"columns: [{{name: id, data_tests: [{tests}]}}]"))
    duckdb_project.run("build")
    results = duckdb_project.artifact("run_results.json")["results"]
    assert {each["unique_id"].split(".")[2]: each["status"] for each in results} == {
        "m": "success",
        "accepted_values_m_id__2": "warn",
        "none_left": "pass",
    }


def test_dbtignore_brings_back_a_whole_folder(duckdb_project):
    duckdb_project.write({".dbtignore": "*\n!kept/", "models/kept/deep/a.sql": "select 1", "models/b.sql": "select 1"})
    assert duckdb_project.run("ls --quiet --output name").stdout.split() == ["a"]


def test_a_snapshot_strategy_can_ask_for_the_checked_columns(duckdb_project):
    strategy = """{% macro snapshot_mine_strategy(node, old, new, settings, exists) %}
        {{ log('found ' ~ snapshot_check_all_get_existing_columns(node, exists, 'all'), true) }}
        {{ return(snapshot_check_strategy(node, old, new, settings, exists)) }}{% endmacro %}"""
    snapshot = """{% snapshot s %}{{ config(strategy='mine', unique_key='id', check_cols='all') }}
        select 1 as id {{ var('more', '') }}{% endsnapshot %}"""
    duckdb_project.write({"macros/f.sql": strategy, "snapshots/s.sql": snapshot})
    assert """found (False, ['"id"'])""" in duckdb_project.run("snapshot").output
    assert """found (True, ['"id"'])""" in duckdb_project.run("""snapshot --vars '{more: ", 2 as b"}'""").output


def test_macros_for_indexes_comments_and_renaming(postgres_project):
    operation = """{% macro go() %}{% set m = ref('m') %}
        {% set index = run_query(get_show_indexes_sql(m))[0] %}
        {{ print(index.method ~ ' ' ~ index.unique ~ ' ' ~ index.column_names) }}
        {% do run_query(get_drop_index_sql(m, index.name)) %}
        {{ print(run_query(get_show_indexes_sql(m)) | length) }}
        {% do run_query(alter_relation_comment(m, "Ann's")) %}
        {% do run_query(alter_column_comment(m, {'ID': {'description': 'key'}, 'gone': {'description': 'x'}})) %}
        {% do run_query(get_rename_table_sql(m, 'n')) %}
        {{ print(get_seed_column_quoted_csv({'config': {'quote_columns': true}}, ['a b', 'c'])) }}
        {{ print(run_query('select ' ~ default_last_day("date '2024-02-03'", 'month'))[0][0]) }}
        {% endmacro %}"""
    model = "{{ config(materialized='table', indexes=[{'columns': ['id', 'b'], 'unique': true}]) }} select 1 id, 2 b"
    postgres_project.write({"macros/go.sql": operation, "models/m.sql": model})
    postgres_project.run("run")
    printed = postgres_project.run("run-operation go --quiet").stdout.splitlines()
    assert printed == ["btree True id,b", "0", '"a b", "c"', "2024-02-29"]
    comments = "select obj_description('analytics.n'::regclass), col_description('analytics.n'::regclass, 1)"
    assert postgres_project.query(comments) == [("Ann's", "key")]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ config.get('unique_key', []) }} {{ config.get('own', 'default') }}", "None default"),
        ("{{ this.to_dict().path.identifier }} {{ this.quote_policy.get_part('schema') }}", "m True"),
        ("{{ api.Relation.get_default_quote_policy().schema }}", "True"),
        ("{{ adapter.config.model_paths }} {{ adapter.config.vars.to_dict() }}", "['models'] {}"),
        ("{{ '_message' in adapter.execute('select 1')[0].to_dict() }}", "True"),
    ],
)
def test_objects_answer_as_in_dbt(duckdb_project, template, expected):
    duckdb_project.write({"models/m.sql": template})
    assert duckdb_project.run("compile --quiet --select m").stdout.strip() == expected


def test_seeds_start_before_longer_chains(duckdb_project):
    duckdb_project.write(
        {
            "seeds/s.csv": "id\n1\n",
            "models/a.sql": "select 1 as id",
            "models/b.sql": "select * from {{ ref('a') }} join analytics.s using (id)",
            "models/c.sql": "select * from {{ ref('b') }}",
        }
    )
    duckdb_project.run("build --threads 1")
    assert duckdb_project.column("select id from analytics.c") == [1]


def test_a_failing_test_skips_an_exposure_only_through_a_skipped_model(duckdb_project):
    exposures = ", ".join(f"{{name: on_{n}, type: ml, owner: {{name: x}}, depends_on: [ref('{n}')]}}" for n in "mn")
    duckdb_project.write(M | {"models/n.sql": "select * from {{ ref('m') }}", "tests/t.sql": "from {{ ref('m') }}"})
    duckdb_project.write({"models/s.yml": f"exposures: [{exposures}]"})
    duckdb_project.run("build", code=1)
    assert duckdb_project.statuses() == {
        "m": "success",
        "t": "fail",
        "n": "skipped",
        "on_m": "no-op",
        "on_n": "skipped",
    }


@pytest.mark.parametrize("setting", ["", "on_schema_change='ignore', "])
def test_a_contract_that_would_be_ignored_stops_only_its_model(duckdb_project, setting):
    project = duckdb_project
    project.write(described("columns: [{name: id, data_type: int}]") | {"models/other.sql": "select 1 as id"})
    project.write(configured(f"materialized='incremental', {setting}contract={{'enforced': true}}"))
    assert "Set on_schema_change to" in project.run("run", 1).output
    assert project.statuses() == {"m": "error", "other": "success"}
    assert list(project.relations()) == ["other"]


def test_a_duckdb_struct_has_its_fields(duckdb_project):
    duckdb_project.write(
        {
            "macros/m.sql": """
                {% macro leaves() %}
                {% for column in get_column_schema_from_query("select {'a': 1, 'b': {'c': 'x'}} as s, 2 as n") %}
                {% for leaf in column.flatten() %}{{ print([leaf.name, leaf.dtype, column.is_struct()]) }}{% endfor %}
                {% endfor %}{% endmacro %}
            """
        }
    )
    assert duckdb_project.run("run-operation leaves --quiet").lines == [
        "['s.a', 'INTEGER', True]",
        "['s.b.c', 'VARCHAR', True]",
        "['n', 'INTEGER', False]",
    ]
