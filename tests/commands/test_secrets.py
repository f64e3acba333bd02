"""No secret reaches a file or the output, and none damages an artifact by being like a name."""

import json
import os
import shlex
from pathlib import Path

import pytest

SALTED = {
    "models/a.sql": """
        {{ config(materialized='table', meta={'salt': var('DBT_ENV_SECRET_SALT')},
                  post_hook="select $$" ~ var('DBT_ENV_SECRET_SALT') ~ "$$") }}
        {{ log(var('DBT_ENV_SECRET_SALT'), info=true) }}
        select '{{ var('DBT_ENV_SECRET_SALT') | string | replace("'", "''") }}' as salt
    """,
    "models/b.sql": "{{ config(materialized='table') }} select cast(salt || ' x' as int) as n from {{ ref('a') }}",
    "models/schema.yml": "models: [{name: a, description: \"With {{ var('DBT_ENV_SECRET_SALT') | upper }}\"}]",
    "tests/t.sql": "{{ config(severity='warn') }} select * from {{ ref('a') }}",
}


def everything_written(project, cache=None):
    folders = [project.root / "target", project.root / "logs", *filter(None, [cache])]
    files = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    return " ".join(path.read_text(errors="replace") for path in files if path.suffix != ".html").lower()


@pytest.mark.parametrize("secret", [839201746651, "839201746651", "quokka", "zqx", 'it\'s "zqx" é', "made-Up-7h2q"])
def test_a_secret_var_of_any_shape_is_nowhere(duckdb_project, tmp_path, secret):
    project, given = duckdb_project, shlex.quote(json.dumps({"DBT_ENV_SECRET_SALT": secret}))
    project.write(SALTED)
    seen = ""
    for command in (
        *("build --debug", "build --debug --log-format json", "compile -s a", "compile -s a --output json"),
        *("show -s a", "show -s a --output json", "ls --output json", "docs generate"),
    ):
        seen += project.run(f"{command} --vars {given}", code=None, env={"XDG_CACHE_HOME": str(tmp_path)}).output
        seen += everything_written(project, tmp_path)
    assert ("zqx" if "zqx" in str(secret) else str(secret).lower()) not in seen.lower()
    assert project.column("select salt from analytics.a") == [str(secret)]
    assert "select '*****' as salt" in project.artifact("manifest.json")["nodes"]["model.trial.a"]["compiled_code"]


def lasting_parts(project):
    manifest, results = project.artifact("manifest.json"), project.artifact("run_results.json")["results"]
    for node in [*manifest["nodes"].values(), *manifest["macros"].values()]:
        del node["created_at"]
    del manifest["metadata"]
    return manifest, sorted((row["unique_id"], row["status"], row["compiled_code"]) for row in results)


def test_a_password_that_is_like_something_else_changes_no_artifact(duckdb_project):
    project = duckdb_project
    project.write_profile(schema="shop_prod2")
    project.write(
        {
            "models/Orders_2024.sql": "select 1 as customer_id, 123456 as n",
            "models/b.sql": "select * from {{ ref('Orders_2024') }}",
        }
    )
    project.run("build")
    expected = lasting_parts(project)
    for password in (
        "shop_prod2",
        "Orders_2024",
        "ders_2024",
        "customer_id",
        "unique_id",
        "success",
        "123456",
        "1",
        '"',
    ):
        project.run("build", env={"DBT_ENV_SECRET_PASSWORD": password})
        assert lasting_parts(project) == expected, password


@pytest.mark.parametrize("value", ["analytics", "view", "model", "success", "a", "true"])
def test_a_secret_var_that_is_like_a_name_leaves_names_whole(duckdb_project, value):
    project = duckdb_project
    project.write({"models/a.sql": "select 1 as n", "models/b.sql": "select * from {{ ref('a') }}"})
    project.run("build")
    expected = lasting_parts(project)
    project.run(f"build --vars '{{DBT_ENV_SECRET_X: \"{value}\"}}'")
    assert lasting_parts(project) == expected


def test_a_secret_schema_is_masked_and_can_still_be_deferred_to(duckdb_project):
    project, env = duckdb_project, {"DBT_ENV_SECRET_SCHEMA": "quokka"}
    project.write_profile(schema="{{ env_var('DBT_ENV_SECRET_SCHEMA') }}")
    project.write({"models/a.sql": "select 1 as n", "models/b.sql": "select * from {{ ref('a') }}"})
    output = project.run("build --debug", env=env).output + project.run("docs generate", env=env).output
    output += project.run("build --log-format json", env=env).output
    assert "quokka" not in output + everything_written(project)
    os.rename(project.root / "target", project.root / "state")
    deferring = "run -s b --target prod --defer --state state"
    assert "a secret is part of its name" in project.run(deferring, code=2, env={"DBT_ENV_SECRET_SCHEMA": "x"}).output
    project.run(deferring, env=env)
    assert project.column("select n from prod.b") == [1]
    assert "quokka" not in everything_written(project)


def test_a_secret_that_jinja_reads_from_the_target_is_masked(duckdb_project):
    project = duckdb_project
    project.write_profile(external_root="{{ env_var('DBT_ENV_SECRET_ROOT') }}")
    project.write({"models/a.sql": "select '{{ target.external_root }}' as root"})
    project.run("build", env={"DBT_ENV_SECRET_ROOT": "quokka"})
    assert "quokka" not in everything_written(project)


def test_a_secret_schema_is_not_masked_in_a_models_name(duckdb_project):
    project = duckdb_project
    project.write_profile(schema="{{ env_var('DBT_ENV_SECRET_SCHEMA') }}")
    project.write({"models/shop_a.sql": "select 1 as n", "models/b.sql": "select * from {{ ref('shop_a') }}"})
    project.run("build", env={"DBT_ENV_SECRET_SCHEMA": "shop"})
    a, b = (project.artifact("manifest.json")["nodes"][f"model.trial.{name}"] for name in ("shop_a", "b"))
    assert a["alias"] == "shop_a" and a["relation_name"].endswith(f'"{a["schema"]}"."shop_a"')
    assert "shop" not in a["schema"] and b["compiled_code"].endswith('"*****"."shop_a"')


@pytest.mark.parametrize("secret", ["quokka", "839201"])
def test_a_secret_that_is_passed_on_by_another_name_is_nowhere(duckdb_project, tmp_path, secret):
    project, env = duckdb_project, {"DBT_ENV_SECRET_SALT": secret, "XDG_CACHE_HOME": str(tmp_path)}
    project.write({"models/a.sql": "{{ config(meta={'s': var('salt', 0)}) }} select '{{ var('salt', 0) }}' as a"})
    project.run(f"build --vars '{{salt: {secret}}}'", env=env)
    seen = everything_written(project, tmp_path)
    project.run(f"run-operation --sql \"select '{secret}'\"", env=env)
    seen += everything_written(project, tmp_path)
    project.write({"models/a.sql": "{{ config(meta={'s': env_var('SALT')}) }} select '{{ env_var('SALT') }}' as a"})
    for _ in range(2):
        project.run("build", env=env | {"SALT": secret})
        seen += everything_written(project, tmp_path)
    assert secret not in seen
