"""What the shared classes promise to every engine."""

import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from sqlmill.engines import BUILT_IN, engine_class
from sqlmill.engines.database import Database
from sqlmill.engines.dialect import Dialect
from sqlmill.engines.duckdb import DuckDB, DuckDBDialect, DuckDBRelation
from sqlmill.engines.duckdb.connection import DuckDBCatalog
from sqlmill.engines.postgres import PostgresProfile
from sqlmill.events import Reporter
from sqlmill.project.profile import Target


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_dialect_takes_its_arguments_in_the_shared_order(name):
    dialect = type(engine_class(name).dialect)
    for method, shared in inspect.getmembers(Dialect, inspect.isfunction):
        own = inspect.signature(getattr(dialect, method))
        assert list(own.parameters) == list(inspect.signature(shared).parameters), method


def test_a_profile_takes_text_for_numbers_and_shows_no_credential():
    keys = {"host": "h", "user": 7, "dbname": "d", "schema": "s", "pass": "s3cr3t", "port": "6432", "role": None}
    profile = PostgresProfile.read(Target("dev", "trial", "postgres", 1, keys, "profiles.yml", 1))
    assert (profile.port, profile.user, profile.role, profile.credentials()) == (6432, "7", None, ["s3cr3t"])
    assert profile.public_settings()["dbname"] == "d"
    assert "s3cr3t" not in repr((profile, profile.public_settings()))


def test_dispatch_tries_an_engines_parents_before_default(duckdb_project, monkeypatch):
    monkeypatch.setattr(DuckDB, "parents", ("postgres",))
    macros = {"duckdb__a": 1, "postgres__a": 2, "default__a": 3, "postgres__b": 2, "default__b": 3, "default__c": 3}
    duckdb_project.write(
        {
            "macros/m.sql": "".join(f"{{% macro {name}() %}}{value}{{% endmacro %}}" for name, value in macros.items()),
            "models/m.sql": "select " + ", ".join(f"{{{{ adapter.dispatch('{n}')() }}}} as {n}" for n in "abc"),
        }
    )
    duckdb_project.run("run")
    assert duckdb_project.query("select * from analytics.m") == [(1, 2, 3)]


def test_every_limit_is_the_dialects(duckdb_project, monkeypatch):
    monkeypatch.setattr(DuckDBDialect, "limit", lambda self, select, count: f"{select} fetch first {count} rows only")
    monkeypatch.setattr(DuckDBRelation, "dialect", DuckDB.dialect)
    duckdb_project.write(
        {
            "seeds/s.csv": "id\n1\n",
            "models/m.sql": "{{ config(materialized='incremental', unique_key='id') }} select * from {{ ref('s') }}",
            "tests/t.sql": "{{ config(severity='warn') }} select * from {{ ref('m') }}",
        }
    )
    for command in ("build", "build", "show --select m", "run --empty"):
        duckdb_project.run(command)
    sent = (duckdb_project.root / "logs" / "dbt.log").read_text()
    assert "fetch first 0 rows only" in sent
    assert " limit " not in sent


@pytest.mark.parametrize("is_ahead", [False, True])
def test_schemas_are_listed_side_by_side_and_once(monkeypatch, is_ahead):
    engine = DuckDB(Target("dev", "trial", "duckdb", 2, {"path": ":memory:"}, "profiles.yml", 1))
    engine.capabilities = replace(engine.capabilities, lists_in_parallel=True)
    both, listed = threading.Barrier(2, timeout=30), []

    def list_when_both_are_listing(catalog, schema):
        both.wait()
        listed.append(schema.schema)
        return {"t": "table"}

    monkeypatch.setattr(DuckDBCatalog, "list_relations", list_when_both_are_listing)
    database = Database(engine, Reporter(), lambda relation: False)
    tables = [engine.relation("memory", schema, "t") for schema in "ab"]
    if is_ahead:
        database.list_ahead(tables)
        assert len(listed) == 2
    with ThreadPoolExecutor(4) as pool:
        assert all(found.is_table for found in pool.map(database.find, tables * 2))
    database.close()
    assert sorted(listed) == ["a", "b"]
