"""A cached parse equals a fresh one."""

import random

import pytest

FILES = {
    "dbt_project.yml": [
        f"name: trial\nprofile: trial\n{rest}"
        for rest in ("", "vars: {n: 2}", "models: {+schema: s}", "models: {+meta: {k: 1}}")
    ],
    "macros/m.sql": [f"{{% macro pick() %}}{{{{ return('{name}') }}}}{{% endmacro %}}" for name in "ab"]
    + ["{% macro pick() %}{{ return('a' if env_var('WHICH', 'a') == 'a' else 'b') }}{% endmacro %}"],
    "macros/names.sql": [
        "",
        *(
            f"{{% macro generate_{part}_name(custom, node) %}}x_{{{{ custom or {read} }}}}{{% endmacro %}}"
            for part, read in [
                *(("alias", "node.name"), ("alias", "node.alias ~ node.schema"), ("database", "node.database")),
                *(("schema", "node.schema"), ("schema", "node.identifier ~ node.relation_name | string | length")),
            ]
        ),
    ],
    "macros/t.sql": [
        f"{{% test own(model) %}}{{{{ config(severity='{level}') }}}}{{{{ model }}}}{{% endtest %}}"
        for level in ("warn", "error")
    ],
    "models/a.sql": [
        "select 1",
        "{{ config(alias='a' ~ var('n', 0)) }}",
        "{{ config(tags=[target.name]) }}",
        "{{ config(tags=model.config.meta | list) }}",
    ],
    "models/b.sql": ["select 2", "{{ config(tags=[env_var('WHICH', 'none')]) }}", "{{ config(tags=[flags.WHICH]) }}"],
    "models/e.sql": [
        "",
        "{{ config(post_hook=this ~ ref(pick())) }}",
        "{{ config(tags=ref('a').name ~ flags.WHICH) }}",
    ],
    "models/c.sql": ["{{ ref(pick()) }}", "{{ ref('a') }}", "{{ config(tags=[invocation_args_dict.which]) }}", None],
    "models/d.md": [f"{{% docs d %}}{text}{{% enddocs %}}" for text in ("one", "two")],
    "models/s.yml": [
        None,
        "models: [{name: a, description: \"{{ doc('d') }}\", tests: [own]}]",
        "models: [{name: b, config: {meta: {day: 2024-01-02, n: \"{{ var('n', 0) }}\"}}, columns: [{name: x, tests: [unique]}]}]",
    ],
}
# Versions of one model that differ in ways that do, and do not, change more than its text.
BODIES = [
    *("select 1", "select 2", "\nselect 1", "", "select '{{ run_started_at }}'", "select {{ log('hi', info=true) }}"),
    *("select {{ ref('a') }}", "select {{ ref('a') }}, 2", "select {{ ref('b') }}", "select {{ ref('absent') }}"),
    *("select {{ var('n', 0) }}", "select {% if execute %}{{ pick() }}{% endif %}", "select {{ ref( }}"),
    *("select {% if execute %}{{ env_var('WHICH', '') }}{% endif %}", "{{ config(enabled=false) }} select 1"),
    "{{ config(tags=[env_var('WHICH', 'none'), invocation_args_dict.which]) }} select 1",
    "{{ config(tags=[env_var('WHICH', 'none'), flags.WHICH]) }} select 1",
    "{% set a, b = ref('a'), ref('b') %}{{ config(**{'post_hook': a.name}) }} select 1",
    "{% set a, b = ref('a'), ref('b') %}{{ config(**{'post_hook': b.name}) }} select 1",
]
OTHER_FILES = {
    "dbt_project.yml": [
        f"name: trial\nprofile: trial\ndocs-paths: [notes]\n{rest}"
        for rest in ("", "models: {trial: {unused: {+tags: t}}}", "test-paths: [models/checks]")
    ],
    "macros/names.sql": [
        f"{{% macro generate_alias_name(custom, node) %}}{{{{ node.name }}}}{suffix}{{% endmacro %}}"
        for suffix in ("", "_{{ node.raw_code | length }}", "_{{ env_var('WHICH', '') }}", "_{{ flags.WHICH }}")
    ]
    + [
        f"{{% macro generate_schema_name(custom, node) %}}{{{{ {read} }}}}_x{{% endmacro %}}"
        for read in ("node.schema", "node.alias", "node.checksum.checksum", "node.depends_on.nodes | length")
    ],
    "macros/m.sql": ["{% macro pick() %}{{ var('n', 1) }}{% endmacro %}"],
    "models/a.sql": ["select 1"],
    "models/b.sql": ["select 1", "select 2"],
    "models/checks/c.sql": ["select 1", "select 2"],
    "models/s.yml": [
        f'models: [{{name: m, description: "{{{{ {text} }}}}", tests: [{{unique: {{column_name: x}}}}]}}]'
        for text in ("doc('d')", "env_var('WHICH', '')", "invocation_args_dict.which")
    ],
    "notes/d.md": FILES["models/d.md"],
    "seeds/s.csv": ["n\n1", "n\n2"],
}


def manifest(project, command, env):
    project.run(command, env=env)
    return without_times(project)


def without_times(project):
    document = project.artifact("manifest.json")
    for node in [*document["nodes"].values(), *(node for same in document["disabled"].values() for node in same)]:
        del node["created_at"]
    return {key: value for key, value in document.items() if key != "metadata"}


@pytest.mark.parametrize("seed", range(4))
def test_after_random_edits(duckdb_project, seed):
    project, chance = duckdb_project, random.Random(seed)
    project.write({path: versions[0] or "" for path, versions in FILES.items()})
    env, command, flags = {}, "parse", ""
    for _ in range(40):
        path = chance.choice([*FILES, "env", "command", "flags"])
        if path == "env":
            env = chance.choice([{}, {"WHICH": "a"}, {"WHICH": "b"}])
        elif path == "command":
            command = chance.choice(["parse", "ls"])
        elif path == "flags":
            flags = chance.choice(["", "--target prod", "--vars '{n: 5}'"])
        elif (text := chance.choice(FILES[path])) is None:
            (project.root / path).unlink(missing_ok=True)
        else:
            project.write({path: text})
        line = f"{command} {flags}"
        assert manifest(project, line, env) == manifest(project, f"{line} --no-partial-parse", env)


@pytest.mark.parametrize("seed", range(4))
def test_after_edits_that_are_mostly_to_one_models_sql(duckdb_project, seed):
    project, chance = duckdb_project, random.Random(seed)
    project.write({path: chance.choice(versions) for path, versions in OTHER_FILES.items()})
    env, command = {}, "parse"
    for _ in range(80):
        change = chance.choice(["body", "body", "body", "file", "env", "command"])
        if change == "body":
            project.write({"models/m.sql": chance.choice(BODIES)})
        elif change == "file":
            path = chance.choice(list(OTHER_FILES))
            project.write({path: chance.choice(OTHER_FILES[path])})
        elif change == "env":
            env = chance.choice([{}, {"WHICH": "a"}, {"WHICH": "b"}])
        else:
            command = chance.choice(["parse", "ls", "parse --warn-error"])
        cached, fresh = (
            (project.run(line, None, env), (project.root / "target").exists() and without_times(project))
            for line in (command, f"{command} --no-partial-parse")
        )
        assert cached == fresh


def test_an_edit_that_changes_only_a_models_sql_keeps_the_last_parse(duckdb_project):
    def parsed_at(sql):
        duckdb_project.write({"models/a.sql": "select 1", "models/b.sql": sql})
        duckdb_project.run("parse")
        node = duckdb_project.artifact("manifest.json")["nodes"]["model.trial.b"]
        assert node["raw_code"] == sql
        return node["created_at"]

    first = parsed_at("select 1 from {{ ref('a') }}")
    assert parsed_at("select 2, '{{ run_started_at }}' from {{ ref('a') }}") == first
    assert parsed_at("select 2") > first


def test_a_damaged_cache_is_rebuilt(duckdb_project, tmp_path):
    duckdb_project.write({"models/a.sql": "select 1", "models/b.sql": "{{ ref('a') }}"})
    env = {"XDG_CACHE_HOME": str(tmp_path)}
    whole = manifest(duckdb_project, "parse", env)
    for kept in tmp_path.glob("sqlmill/*"):
        kept.write_bytes(kept.read_bytes()[:-9] + b"damaged!!")
    assert manifest(duckdb_project, "parse", env) == whole


@pytest.mark.parametrize(
    ("change", "env"), [("--vars '{rate: 2}'", {}), ("--vars '{eu_on: 1}'", {}), ("", {"REGION": "south"})]
)
def test_state_sees_inputs_that_only_a_run_reads(duckdb_project, change, env):
    duckdb_project.write(
        {
            "macros/m.sql": "{% macro late() %}{{ var('rate', 1) }} {{ env_var('REGION', '') }} {{ var('eu' ~ '_on', 0) }}{% endmacro %}",
            "models/a.sql": "select {% if execute %}{{ late() }}{% endif %}",
            "models/b.sql": "{{ config(materialized='table' if target.name == 'prod' else 'view') }} select 1",
        }
    )
    duckdb_project.run("parse --target prod --target-path before")
    assert duckdb_project.run(f"ls -s state:modified --state before {change}", env=env).lines == ["trial.a"]


def test_other_cores_fill_an_empty_cache_and_say_nothing(duckdb_project, tmp_path):
    project, env = duckdb_project, {"XDG_CACHE_HOME": str(tmp_path)}
    configured = "{{{{ config(tags=['t{0}'] + model.constraints | map(attribute='type') | list) }}}}"
    project.write({f"models/m{n}.sql": f"{configured.format(n)} {{{{ ref('m{n + 1}') }}}}" for n in range(400)})
    project.write({"models/m400.sql": "{{ log('read once', info=true) }} select 1"})
    project.write({"models/s.yml": "models: [{name: m99, constraints: [{type: check, expression: x}]}]"})
    assert project.start("parse", env).communicate()[0].count("read once") == 1
    assert (
        without_times(project) == manifest(project, "parse --no-partial-parse", env) == manifest(project, "parse", env)
    )
    project.write({"macros/m.sql": "{% macro m() %}{% endmacro %}", "models/m98.sql": "\n{{ ref( }}"})
    output = project.start("parse", env).communicate()[0]
    assert output.count("Error") == output.count("models/m98.sql:2") == 1


def test_a_config_that_is_written_another_way_is_not_recalled(duckdb_project):
    duckdb_project.write({"models/a.sql": "select 1"})
    for written in ("dev", "{{ target.name }}"):
        duckdb_project.configure(f'models: {{+schema: "{written}"}}')
        assert manifest(duckdb_project, "parse", {})["nodes"]["model.trial.a"]["unrendered_config"] == {
            "schema": written
        }


def test_a_recalled_warning_has_its_present_line_and_follows_the_flags(duckdb_project):
    duckdb_project.write({"dbt_packages/p/dbt_project.yml": "name: p"})
    for line in (2, 3):
        sql = "select 1" + "\n" * (line - 1) + "{{ config(materialised='table') }}"
        duckdb_project.write({"dbt_packages/p/models/a.sql": sql})
        for flags, code in (("", 0), ("", 0), ("--warn-error", 2)):
            assert f"a.sql:{line}: Unknown config" in duckdb_project.run(f"parse {flags}", code).output


@pytest.mark.parametrize("name", ["own", "table"])
def test_a_packages_materialization_gives_every_command_one_manifest(duckdb_project, name):
    duckdb_project.configure("flags: {require_explicit_package_overrides_for_builtin_materializations: false}")
    duckdb_project.write(
        {
            "dbt_packages/p/dbt_project.yml": "name: p",
            "dbt_packages/p/macros/m.sql": f"{{% materialization {name}, adapter='duckdb' %}}"
            "{% call statement('main') %}create or replace view {{ this }} as select {{ var('n', 1) }}{% endcall %}"
            "{{ return({'relations': [this]}) }}{% endmaterialization %}",
            "models/a.sql": f"{{{{ config(materialized='{name}') }}}} select 1",
        }
    )
    found = [manifest(duckdb_project, f"{command} --no-partial-parse", {}) for command in ("parse", "run")]
    parsed, built = (document["nodes"]["model.trial.a"] for document in found)
    assert (parsed["depends_on"], parsed["config"]) == (built["depends_on"], built["config"])
    assert parsed["depends_on"]["macros"] == [f"macro.p.materialization_{name}_duckdb"]
