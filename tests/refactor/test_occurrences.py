import pytest

from sqlmill.check.analysis import start_analysing
from sqlmill.commands.editing import editing_session
from sqlmill.commands.rename import rename_symbol
from sqlmill.files import FileSource
from sqlmill.refactor.occurrences import Occurrences

FILES = {
    "models/stg.sql": "select id,\n{{ cents('price') }} as amount\nfrom {{ source('shop', 'raw') }}",
    "models/mart.sql": "with s as (select * from {{ ref('stg') }})\nselect s.id,\ns.amount\nfrom s\nwhere amount > 0",
    "models/total.sql": "select sum(amount)\nas amount from {{ ref('mart') }}",
    "models/far.sql": "select 1 as amount",
    "macros/m.sql": "\n{% macro cents(x) %}{{ x }} / 100{% endmacro %}",
    "models/s.yml": """\
        sources:
          - name: shop
            tables:
              - name: raw
                columns: [{name: price}]
        models:
          - name: mart
            columns:
              - name: amount
                data_tests: [{not_null: {config: {where: id > 0}}}]
        """,
}


@pytest.fixture
def found(duckdb_project):
    duckdb_project.write(FILES)
    with editing_session(duckdb_project.options(), FileSource()) as session:
        yield Occurrences(session.context, start_analysing(session.context, session.manifest.nodes, connect=False))


def at(found, path, words):
    return found.at(path, found.reader.texts.read(path).index(words))


def lines(found, places):
    return " ".join(str(found.reader.texts.obstacle(place, "")).rstrip(": ").partition("/")[2] for place in places)


AMOUNT = "column", "stg.sql:2", "mart.sql:3 mart.sql:5 s.yml:9 stg.sql:2 total.sql:1"
ASKED = [
    ("models/total.sql", "amount)", *AMOUNT),
    ("models/stg.sql", "amount", *AMOUNT),
    ("models/s.yml", "amount", *AMOUNT),
    ("models/total.sql", "amount from", "column", "total.sql:2", "total.sql:2"),
    ("models/stg.sql", "price", "column", "s.yml:5", "s.yml:5 stg.sql:2"),
    ("models/s.yml", "id > 0", "column", "s.yml:4", "mart.sql:2 s.yml:10 stg.sql:1"),
    ("models/mart.sql", "s.id", "cte", "mart.sql:1", "mart.sql:1 mart.sql:2 mart.sql:3 mart.sql:4"),
    ("models/total.sql", "mart", "model", "mart.sql:1", "s.yml:7 total.sql:2"),
    ("models/s.yml", "mart", "model", "mart.sql:1", "s.yml:7 total.sql:2"),
    ("models/stg.sql", "shop", "source", "s.yml:4", "s.yml:4 stg.sql:3"),
    ("models/stg.sql", "cents", "macro", "m.sql:2", "m.sql:2 stg.sql:2"),
    ("macros/m.sql", "cents", "macro", "m.sql:2", "m.sql:2 stg.sql:2"),
]


def test_definitions_and_references(found):
    for path, words, *expected in ASKED:
        symbol = at(found, path, words)
        assert [
            symbol.kind,
            lines(found, found.definitions(symbol)),
            lines(found, found.references(symbol)),
        ] == expected
    assert at(found, "models/mart.sql", "where") is None


def test_only_the_nodes_concerned_are_compiled(found):
    compiled = found.reader.analysing.found.sql
    symbol = at(found, "models/stg.sql", "amount")
    assert not compiled
    found.references(symbol)
    assert set(compiled) == {"model.trial.stg", "model.trial.mart"}


def test_a_rename_at_a_use_starts_where_the_name_is_given(found):
    changes = rename_symbol(found, at(found, "models/total.sql", "amount)"), "paid").changes
    after = {file.path: file.after for file in changes.files}
    assert set(after) == {"models/stg.sql", "models/mart.sql", "models/total.sql", "models/s.yml"}
    assert after["models/total.sql"].startswith("select sum(paid)\nas amount")
    changes = rename_symbol(found, at(found, "models/mart.sql", "id,"), "order_id").changes
    assert {file.path: file.after for file in changes.files}["models/stg.sql"].startswith("select id as order_id,")
