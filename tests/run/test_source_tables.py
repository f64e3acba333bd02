import shutil

import pytest

SOURCE = {"models/s.yml": "sources: [{name: shop, schema: analytics, tables: [{name: orders}]}]"}


def model(config, select="select 0 as id, 0 as total"):
    return {"models/orders.sql": f"{{{{ config({config}) }}}} {select}"}


@pytest.fixture
def raw(project):
    project.query("create schema analytics; create table analytics.orders as select 1 as id, 5 as cents")
    project.write(SOURCE)
    return project


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (model("materialized='table'"), "run"),
        (model("materialized='table'"), "run --empty"),
        (model("materialized='table', pre_hook='create temp table t as select 0 as n'", "select * from t"), "run"),
        (model("materialized='view'", "select 0 as id, 0 as cents"), "run"),
        (model("materialized='incremental'"), "run --full-refresh"),
        (
            model("materialized='table'")
            | {"models/t.yml": "models: [{name: orders, columns: [{name: id, data_tests: [unique]}]}]"},
            "build --test-first",
        ),
        ({"seeds/orders.csv": "code\n9\n"}, "seed"),
    ],
)
def test_a_raw_table_is_not_replaced(raw, files, command):
    raw.write(files)
    assert "replaces_source" in raw.run(command, code=1).output
    assert raw.query("select * from analytics.orders") == [(1, 5)]


def test_a_model_can_say_that_it_replaces_the_source(raw):
    raw.write(model("materialized='table', meta={'replaces_source': true}"))
    raw.run("run")
    assert raw.query("select * from analytics.orders") == [(0, 0)]


def test_a_model_that_is_a_source_on_purpose_can_be_edited(project):
    project.write(SOURCE | model("materialized='table'", "select 1 as a"))
    project.run("run")
    project.write(model("materialized='table'", "select 1 as b, 2 as c, 3 as d"))
    project.run("run")
    shutil.rmtree(project.root / "target")
    project.write(model("materialized='table'", "select 1 as b, 2 as c, 4 as e, 5 as f"))
    project.run("run")
    assert project.query("select * from analytics.orders") == [(1, 2, 4, 5)]
