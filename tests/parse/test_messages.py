"""A mistake gets one short message, with its file and line."""

import pytest

M = {"models/m.sql": "select 1 as id"}
NAME = "name: trial\nprofile: trial\n"
BOMB = "a: &a [1, 1, 1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
    f"{b}: &{b} [{', '.join([f'*{a}'] * 10)}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)
)

MISTAKES = {
    "jinja syntax": ({"models/m.sql": "\n\nselect\n{% if %}"}, "models/m.sql:4: "),
    "unknown macro": (
        {"models/m.sql": "select\n{{ slugg() }}", "macros/a.sql": "{% macro slug() %}{% endmacro %}"},
        "models/m.sql:2: 'slugg' is undefined. Did you mean 'slug'?",
    ),
    "package not installed": ({"models/m.sql": "select {{ dbt_utils.star() }}"}, "package: dbt-labs/dbt_utils"),
    "inside a macro": (
        {"models/m.sql": "\n{{ f() }}", "macros/f.sql": "\n{% macro f() %}\n{{ 1 / 0 }}{% endmacro %}"},
        "macros/f.sql:3: ZeroDivisionError: division by zero\nCalled from models/m.sql:2.",
    ),
    "wrong arguments": (
        {"models/m.sql": "{{ f(1) }}", "macros/f.sql": "{% macro f() %}{% endmacro %}"},
        "models/m.sql:1: macro 'f' takes not more than 0",
    ),
    "runaway recursion": (
        {"models/m.sql": "{{ f() }}", "macros/f.sql": "{% macro f() %}{{ f() }}{% endmacro %}"},
        "Macros may nest 200 deep",
    ),
    "unclosed macro": ({"macros/f.sql": "\n{% macro f() %}"}, "macros/f.sql:2: This macro block is never closed"),
    "outside the sandbox": ({"models/m.sql": "{{ ref.__class__.__mro__ }}"}, "unsafe"),
    "missing var": (
        {"models/m.sql": "select {{ var('rat') }}", "dbt_project.yml": NAME + "vars: {rate: 1}"},
        "Did you mean 'rate'?",
    ),
    "secret in a model": ({"models/m.sql": "{{ env_var('DBT_ENV_SECRET_X') }}"}, "only in profiles.yml"),
    "cycle": ({"models/a.sql": "{{ ref('b') }}", "models/b.sql": "{{ ref('a') }}"}, "Found a cycle"),
    "same name": (M | {"models/other/m.sql": "select 2"}, "Another model is named 'm' too"),
    "same relation": (M | {"models/b.sql": "{{ config(alias='m') }} select 2"}, "would both be built as"),
    "disabled parent": (
        {"models/a.sql": "{{ config(enabled=false) }}", "models/b.sql": "\n{{ ref('a') }}"},
        "models/b.sql:2: The model 'a' is disabled.",
    ),
    "hidden ref": (M | {"models/b.sql": "{% if execute %}{{ ref('m') }}{% endif %}"}, "-- depends_on: {{ ref('m') }}"),
    "tab in yaml": ({"models/s.yml": "models:\n\t- name: m"}, "models/s.yml:2: Invalid YAML"),
    "unquoted jinja": (
        {"models/s.yml": "sources:\n  - name: s\n    schema: {{ target.schema }}"},
        "models/s.yml:3: Invalid YAML: put quotes",
    ),
    "yaml that expands": ({"models/s.yml": BOMB}, "may expand to 1,000,000"),
    "yaml that nests": ({"models/s.yml": "[" * 150 + "]" * 150}, "may nest 100"),
    "repeated key": (
        M | {"models/s.yml": "models: [{name: m}]\nmodels: []"},
        "models/s.yml:2: 'models' is given twice",
    ),
    "not a list": (M | {"models/s.yml": "models:\n  name: m"}, "models/s.yml:1: 'models' must be a list"),
    "project key": (
        {"dbt_project.yml": NAME + "model-path: [x]"},
        "dbt_project.yml:3: Unknown key 'model-path'. Did you mean 'model-paths'?",
    ),
    "project config": (
        M | {"dbt_project.yml": NAME + "models:\n  +materalized: table"},
        "dbt_project.yml:4: Unknown config 'materalized'",
    ),
    "config value": ({"models/m.sql": "{{ config(materialized='tabel') }}"}, "Did you mean 'table'?"),
    "config choice": (
        {"models/m.sql": "{{ config(on_schema_change='append_new_column') }}"},
        "Did you mean 'append_new_columns'?",
    ),
    "refused config": ({"models/m.sql": "{{ config(plugin='glue') }}"}, "does not support the config 'plugin'"),
    "test name": (
        M | {"models/s.yml": "models:\n- name: m\n  columns:\n  - name: id\n    tests:\n    - notnull"},
        "models/s.yml:6: There is no test named 'notnull'. Did you mean 'not_null'?",
    ),
    "test argument": (
        M | {"models/s.yml": "models: [{name: m, columns: [{name: id, tests: [accepted_values: {value: [1]}]}]}]"},
        "Did you mean 'values'?",
    ),
    "docs block": (
        M
        | {
            "models/d.md": "{% docs thing %}x{% enddocs %}",
            "models/s.yml": "models:\n- name: m\n  description: \"{{ doc('thng') }}\"",
        },
        "models/s.yml:3: No docs block named 'thng' was found. Did you mean 'thing'?",
    ),
    "private model": (
        M
        | {
            "models/b.sql": "{{ ref('m') }}",
            "models/s.yml": "groups: [{name: g, owner: {name: o}}]\nmodels: [{name: m, config: {access: private, group: g}}]",
        },
        "private to the group 'g'",
    ),
    "spaced tags": ({"macros/f.sql": "{ % macro f() % }"}, "macros/f.sql:1: Jinja's tags have no space"),
    "test block in tests/": (
        {"tests/t.sql": "{% test t(model) %}{% endtest %}"},
        "belongs in macros/ or tests/generic/",
    ),
    "outdented columns": (
        M | {"models/s.yml": "models:\n- name: m\ncolumns: [{name: id, tests: [unique]}]"},
        "s.yml:3: 'columns' belongs to an entry",
    ),
    "config outside config": (
        M | {"models/s.yml": "models: [{name: m, materialized: table}]"},
        "Put it under 'config:'",
    ),
    "no space after colon": (
        M | {"dbt_project.yml": NAME + "models:\n  trial:\n    +materialized:table"},
        "space after the colon",
    ),
    "curly quotes in yaml": (M | {"dbt_project.yml": NAME + "models: {+schema: ‘s’}"}, "straight quotes"),
    "no-break space": (
        {"models/s.yml": "version:\xa02\nmodels: []"},
        "s.yml:1: Invalid YAML: this line has a no-break",
    ),
    "text for a switch": ({"models/m.sql": "{{ config(contract={'enforced': 'no'}) }}"}, "must be true or false"),
    "freshness key": (
        {"models/s.yml": "sources: [{name: s, freshness: {error_after: {cout: 1}}, tables: [{name: t}]}]"},
        "Did you mean 'count'?",
    ),
    "text for values": (
        M | {"models/s.yml": "models: [{name: m, columns: [{name: id, tests: [accepted_values: {values: ab}]}]}]"},
        "must be a list",
    ),
    "outdented path": (
        {"profiles.yml": "trial:\n  outputs:\n    dev: {type: duckdb}\n    path: d.duckdb"},
        "profiles.yml:4: 'path' is not a target",
    ),
    "list for a name": (
        {"profiles.yml": "trial: {target: a, outputs: {a: {type: duckdb, schema: [x]}}}"},
        "'schema' must be text",
    ),
    "unknown engine": (
        {"profiles.yml": "trial: {target: a, outputs: {a: {type: postgress}}}"},
        "Did you mean 'postgres'?",
    ),
    "profile key": (
        {"profiles.yml": "trial: {target: a, outputs: {a: {type: duckdb, shema: x}}}"},
        "Did you mean 'schema'?",
    ),
}


# dbt parses a project that has one of these.
SLIPS = (
    *("repeated key", "project key", "project config", "config value", "config choice", "refused config"),
    *("test name", "test argument", "spaced tags", "outdented columns", "config outside config"),
    *("no space after colon", "curly quotes in yaml", "text for values"),
)


@pytest.mark.parametrize("name", MISTAKES)
def test_mistake(duckdb_project, name):
    files, expected = MISTAKES[name]
    duckdb_project.write(files)
    if name in SLIPS:
        assert expected in duckdb_project.run("check", code=1).output
    output = (duckdb_project.run("parse") if name in SLIPS else duckdb_project.run("compile", code=2)).output
    assert expected in output
    assert len(output.splitlines()) <= 6


def test_a_database_error_in_an_ephemeral_model_names_that_file(project):
    project.write(
        {
            "models/e.sql": "{{ config(materialized='ephemeral') }}\n\nselect\n  nothing\nfrom (select 1 as n) t",
            "models/m.sql": "select * from {{ ref('e') }}",
        }
    )
    assert "models/e.sql:4: " in project.run("run", code=1).output


def test_a_database_error_in_a_loop_names_the_loops_line(project):
    project.write(
        {
            "models/m.sql": "select\n{% for name in ['n', 'n', 'bad'] %}\n  sum({{ name }}) as s{{ loop.index }},\n{% endfor %}\n  1 as one\nfrom (select 1 as n) t"
        }
    )
    assert "models/m.sql:3: " in project.run("run", code=1).output


def test_a_slip_in_a_package_or_an_unused_folder_is_only_named(duckdb_project):
    duckdb_project.configure("models: {trial: {stagng: {+materialized: table}}}")
    duckdb_project.write(
        {
            "dbt_packages/p/dbt_project.yml": "name: p",
            "dbt_packages/p/models/a.sql": "{{ config(materialised='table') }} select 1",
            "models/staging/m.sql": "select 1",
        }
    )
    output = duckdb_project.run("run").output
    assert "Did you mean 'materialized'?" in output
    assert "Did you mean 'staging'?" in output


def test_tests_left_from_a_deleted_or_disabled_model_are_no_error(duckdb_project):
    tests = "columns: [{name: id, tests: [unique]}]"
    duckdb_project.write(
        M
        | {
            "models/off.sql": "{{ config(enabled=false) }}",
            "models/s.yml": f"models: [{{name: long_gone, {tests}}}, {{name: 'off', {tests}}}]",
        }
    )
    assert "long_gone" in duckdb_project.run("build").output
