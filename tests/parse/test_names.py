"""What nodes are called, and which vars decide it. The expected values are those that dbt Core 1.12 gives."""

import pytest


def nodes(project, flags=""):
    project.run(f"parse {flags}")
    manifest = project.artifact("manifest.json")
    return {key.split(".", 2)[2]: node for key, node in (manifest["nodes"] | manifest["sources"]).items()}


def naming(part, body):
    return {f"macros/{part}.sql": f"{{% macro generate_{part}_name(custom, node) %}}{body}{{% endmacro %}}"}


def test_a_naming_macro_starts_from_the_targets_names_and_runs_again_for_a_config_in_yaml(duckdb_project):
    project = duckdb_project
    project.write(naming("schema", "{{ node.schema }}_x") | naming("alias", "ci_{{ node.alias }}"))
    project.write({f"models/{name}.sql": "select 1" for name in ("plain", "described", "configured", "ver_v1")})
    project.write(
        {
            "models/own.sql": "{{ config(schema='s', alias='a') }} select 1",
            "seeds/s.csv": "n\n1",
            "models/s.yml": """
                models:
                  - {name: described, description: text}
                  - {name: configured, config: {tags: [t]}}
                  - {name: ver, versions: [{v: 1}]}
                snapshots: [{name: snap, relation: ref('s'), config: {strategy: check, unique_key: n, check_cols: all}}]
            """,
        }
    )
    expected = {name: f"analytics_x.ci_{name}" for name in ("plain", "described", "own", "s", "snap")}
    expected |= {"configured": "analytics_x_x.ci_ci_configured", "ver.v1": "analytics_x_x.ci_ci_ver_v1"}
    for comment in ("cold", "renders are warm", "renders are warm"):
        project.write({"models/note.yml": f"# {comment}"})
        assert {name: f"{node['schema']}.{node['alias']}" for name, node in nodes(project).items()} == expected


def test_a_naming_macro_sees_descriptions_and_columns_only_of_versions(duckdb_project):
    project, keys = duckdb_project, "description: d, columns: [{name: id}]"
    project.write(naming("schema", "s_{{ node.description }}{{ node.columns | length }}"))
    project.write({"models/m.sql": "select 1", "models/v_v1.sql": "select 1"})
    project.write({"models/s.yml": f"models: [{{name: m, {keys}}}, {{name: v, {keys}, versions: [{{v: 1}}]}}]"})
    assert {name: node["schema"] for name, node in nodes(project).items()} == {"m": "s_0", "v.v1": "s_d1"}


def test_a_naming_macro_can_ask_for_the_latest_version(duckdb_project):
    project = duckdb_project
    project.write(
        naming("alias", "{{ node.name }}{{ node.version if node.is_versioned and not node.is_latest_version }}")
    )
    project.write({f"models/{name}.sql": "select 1" for name in ("m", "v_v1", "v_v2")})
    project.write({"models/s.yml": "models: [{name: v, versions: [{v: 1}, {v: 2}]}]"})
    assert {name: node["alias"] for name, node in nodes(project).items()} == {"m": "m", "v.v1": "v1", "v.v2": "v"}


SEEN = """{+meta: {area: "{{ var('area', 'unseen') }}"}}"""


@pytest.mark.parametrize(
    ("own", "in_file", "flags", "expected"),
    [
        ("vars: {area: own}", "", "", "unseen"),
        ("vars: {area: own}", "", "--vars '{area: given}'", "given"),
        ("", "vars: {area: file}", "", "file"),
        ("", "vars: {area: file}", "--vars '{area: given}'", "given"),
        ("", "vars: {trial: {area: scoped}}", "", "unseen"),
        ("", "vars: {area: 'in_{{ target.name }}'}", "", "in_dev"),
    ],
)
def test_the_vars_that_project_files_see(duckdb_project, own, in_file, flags, expected):
    project = duckdb_project
    project.configure(f"models: {{trial: {SEEN}}}\n{own}")
    project.write({"vars.yml": in_file, "models/m.sql": "select 1"})
    project.write(
        {
            "dbt_packages/kit/dbt_project.yml": f"name: kit\nvars: {{area: kits}}\nmodels: {SEEN}",
            "dbt_packages/kit/vars.yml": "vars: {extra: read}",
            "dbt_packages/kit/models/k.sql": "{{ config(alias=var('extra', 'unread')) }} select 1",
        }
    )
    found = nodes(project, flags)
    assert found["m"]["meta"] == {"area": expected}
    assert (found["k"]["meta"], found["k"]["alias"]) == ({"area": "unseen"}, "unread")


def test_a_var_that_the_project_file_cannot_see_is_explained(duckdb_project):
    duckdb_project.configure("""vars: {area: own}\nmodels: {+schema: "{{ var('area') }}"}""")
    output = duckdb_project.run("parse", 2).output
    assert "dbt_project.yml:4" in output and "move them to vars.yml" in output


def test_hooks_see_the_projects_vars_and_the_query_comment_does_not(duckdb_project):
    project = duckdb_project
    project.configure("""
        vars: {a: own}
        query-comment: "saw {{ var('a', 'none') }} {{ var('b', 'none') }}"
        on-run-start: create table log as select '{{ var("a") }}' as a
        models: {+post-hook: "insert into log values ('{{ var('a') }}')"}
    """)
    project.write({"models/m.sql": "select 1"})
    assert "/* saw none given */" in project.run("--debug run --vars '{b: given}'").output
    assert project.column("select a from log") == ["own", "own"]


def test_jinja_inside_a_var_is_rendered_for_settings_in_properties_files(duckdb_project):
    project, place = duckdb_project, "\"{{ var('place') }}\""
    project.configure("""vars: {place: "raw_{{ target.name }}", late: "{{ ref('m') }}"}""")
    project.write(
        {
            "models/m.sql": "select 1",
            "models/s.yml": f"""
                sources: [{{name: raw, schema: {place}, tables: [{{name: t, meta: {{place: {place}}}}}]}}]
                models: [{{name: m, description: {place}, config: {{schema: {place}, own: "{{{{ var('late') }}}}"}}}}]
            """,
        }
    )
    found = nodes(project)
    assert (found["raw.t"]["schema"], found["m"]["schema"]) == ("raw_dev", "analytics_raw_dev")
    assert found["m"]["description"] == found["raw.t"]["meta"]["place"] == "raw_{{ target.name }}"
    assert found["m"]["config"]["own"] == "{{ ref('m') }}"
    project.run("parse --target prod --target-path prod")
    assert "trial" not in project.run("ls -s state:modified --state prod").stdout
    assert "would hold Jinja" in project.run("parse --vars '{place: \"{{ my_macro() }}\"}'", 2).output


def test_what_is_never_built_may_have_an_empty_alias(duckdb_project):
    project = duckdb_project
    ephemeral = "{{ config(materialized='ephemeral') }} select 1 as id"
    project.write(naming("alias", "{{ node.name.split('__')[1] }}") | {"analyses/a.sql": "select 1"})
    project.write({"models/e.sql": ephemeral, "models/f.sql": ephemeral})
    project.write({"models/x__m.sql": "select * from {{ ref('e') }} union all select * from {{ ref('f') }}"})
    assert {key: node["alias"] for key, node in nodes(project).items()} == {"a": "", "e": "", "f": "", "x__m": "m"}
    project.run("run")
    assert project.column("select id from analytics.m") == [1, 1]
    sql = project.artifact("manifest.json")["nodes"]["model.trial.x__m"]["compiled_code"]
    assert sql.endswith("from __dbt__cte__ union all select * from __dbt__cte__f")
    project.run("check")


def test_configs_that_dbt_derives(duckdb_project):
    project = duckdb_project
    project.write(
        {
            "models/p.py": "def model(dbt, session):\n    return dbt.config.get('n', 1.5), dbt.config.get('m')",
            "models/e.yml": """
                exposures: [{name: e, type: ml, owner: {name: o}, tags: [b, a]}]
                models: [{name: p, meta: {k: "text\\n"}}]
            """,
        }
    )
    config = nodes(project)["p"]["config"]
    assert (config["config_keys_used"], config["config_keys_defaults"]) == (["n", "m"], [1.5, None])
    assert config["meta"] == {"k": "text"}
    assert project.artifact("manifest.json")["exposures"]["exposure.trial.e"]["config"]["tags"] == ["a", "b"]
