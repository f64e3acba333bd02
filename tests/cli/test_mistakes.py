"""The usual mistakes of someone who is new, each answered with what to do."""

import json
import re

import pytest


@pytest.fixture
def shop(project):
    project.write(
        {
            "seeds/raw_orders.csv": "id\n1\n",
            "models/inlined.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('raw_orders') }}",
            "models/orders.sql": "select * from {{ ref('inlined') }}",
        }
    )
    return project


@pytest.mark.parametrize(("command", "code"), [("run", 1), ("show -s orders", 2)])
def test_a_parent_that_is_not_built(shop, command, code):
    output = shop.run(f"{command} -t prod", code).output
    assert "Not built on the target prod: raw_orders." in output and "Did you mean" not in output
    shop.run(*re.findall("`sqlmill (.*)`", output))
    shop.run(f"{command} -t prod")
    shop.write({"models/orders.sql": "select * from {{ ref('raw_orders') }}, raw_orders_old"})
    assert "Not built" not in shop.run(f"{command} -t prod", code).output


def test_a_statement_in_place_of_a_query(project):
    project.write({"models/m.sql": "-- my table\ncreate table m as select 1 as n"})
    assert "must be a query, such as a select, and it starts with CREATE" in project.run("run", 1).output
    assert "must be a query" not in project.run("run-operation --sql 'create nonsense'", 1).output


def test_run_is_given_a_seed(duckdb_project):
    duckdb_project.write({"seeds/s.csv": "id\n1\n"})
    assert "only models, and `sqlmill build --select s` takes every kind" in duckdb_project.run("run -s s").output


def test_the_folder_above_the_project(duckdb_project):
    duckdb_project.run("init shop")
    (duckdb_project.root / "dbt_project.yml").unlink()
    assert "There is one in shop." in duckdb_project.run("build", 2).output


@pytest.mark.parametrize("command", ["show -s m", "docs generate"])
def test_reading_from_another_folder_than_the_databases(duckdb_project, command):
    profile = {"trial": {"target": "dev", "outputs": {"dev": {"type": "duckdb", "path": "dev.duckdb"}}}}
    duckdb_project.write({"profiles.yml": json.dumps(profile), "models/m.sql": "select 1"})
    duckdb_project.run("run")
    duckdb_project.root /= "models"
    assert "Run from that folder" in duckdb_project.run(command, 2).output


def test_an_argument_of_the_wrong_kind(duckdb_project):
    assert "after --inline" in duckdb_project.run("show 'select 1'", 2).output
    assert "MODEL.COLUMN" in duckdb_project.run("lineage spent", 2).output
