"""Flags in dbt_project.yml that change parsing. The expected values are those that dbt Core 1.12 gives."""

import pstats


def nodes(project):
    project.run("parse")
    return project.artifact("manifest.json")["nodes"]


def test_files_with_a_jinja_suffix_are_read_only_under_the_flag(duckdb_project):
    project = duckdb_project
    project.write(
        {
            "models/a.sql.j2": "select {{ two() }} as id",
            "models/sub/b.sql.jinja": "select id from {{ ref('a') }}",
            "models/no_sql.j2": "select 1",
            "models/d.md.jinja2": "{% docs d %}Described{% enddocs %}",
            "models/m.yml": "models: [{name: b, description: \"{{ doc('d') }}\"}]",
            "macros/two.sql.j2": "{% macro two() %}2{% endmacro %}",
            "tests/t.sql.j2": "select 1 where false",
            "snapshots/s.sql.j2": """
                {% snapshot s %}{{ config(unique_key='id', strategy='check', check_cols='all') }}
                select 1 as id{% endsnapshot %}
            """,
        }
    )
    project.configure("flags: {allow_jinja_file_extensions: true}")
    found = nodes(project)
    assert {key: node["fqn"][1:] for key, node in found.items()} == {
        "model.trial.a": ["a"],
        "model.trial.b": ["sub", "b"],
        "test.trial.t": ["t"],
        "snapshot.trial.s": ["s.sql", "s"],
    }
    assert found["model.trial.b"]["description"] == "Described"
    project.run("build")
    assert project.column("select id from analytics.b") == [2]
    project.write({"models/a.sql.j2": "select 3 as id", "models/m.yml": ""})
    project.run("run")
    assert project.column("select id from analytics.b") == [3]
    project.configure("flags: {allow_jinja_file_extensions: false}")
    assert nodes(project) == {}


def test_analyses_are_configured_under_models_unless_their_fqns_are_corrected(duckdb_project):
    project = duckdb_project
    project.write({"analyses/sub/a.sql": "select 1"})
    trees = "models: {trial: {analysis: {+tags: [m]}}}\nanalyses: {trial: {sub: {+tags: [a]}}}\n"

    def analysis():
        node = nodes(project)["analysis.trial.a"]
        return node["path"], node["fqn"], node["tags"]

    project.configure(trees)
    assert analysis() == ("analysis/sub/a.sql", ["trial", "analysis", "sub", "a"], ["m"])
    project.configure(trees + "flags: {require_corrected_analysis_fqns: true}")
    assert analysis() == ("sub/a.sql", ["trial", "sub", "a"], ["a"])


def test_tests_use_the_arguments_of_a_projects_own_ref(duckdb_project):
    project = duckdb_project
    project.configure("flags: {support_custom_ref_kwargs: true}")
    project.write(
        {
            "macros/ref.sql": "{% macro ref(n) %}{{ return(builtins.ref(n, v=kwargs.get('rev'))) }}{% endmacro %}",
            "models/v_v1.sql": "select 1 as id",
            "models/v_v2.sql": "select 2 as id",
            "models/k.sql": "select id from {{ ref('v', rev=1) }}",
            "models/m.yml": """
                models:
                  - {name: v, versions: [{v: 1}, {v: 2}]}
                  - name: k
                    columns: [{name: id, data_tests: [{relationships: {to: "ref('v', rev=1)", field: id}}]}]
                unit_tests:
                  - {name: u, model: k, given: [{input: "ref('v', rev=1)", rows: [{id: 5}]}], expect: {rows: [{id: 5}]}}
            """,
        }
    )
    project.run("build")
    assert [each["status"] for each in project.artifact("run_results.json")["results"]].count("pass") == 2


def test_compile_can_leave_out_ephemeral_models_and_record_a_profile(duckdb_project):
    project = duckdb_project
    project.write(
        {
            "models/e.sql": "{{ config(materialized='ephemeral') }} select 1 as id",
            "models/m.sql": "select * from {{ ref('e') }}",
        }
    )
    project.run(f"compile --select m --no-inject-ephemeral-ctes -r {project.root}/timing")
    assert (project.root / "target/compiled/trial/models/m.sql").read_text() == "select * from __dbt__cte__e"
    assert "compile" in pstats.Stats(str(project.root / "timing")).get_stats_profile().func_profiles
