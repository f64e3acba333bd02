from pathlib import Path

import duckdb
import pytest

from sqlmill.sql.analysis.values import Relation


@pytest.fixture(scope="module")
def duck():
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
        connection.execute((Path(__file__).parent / "cases" / "tables.sql").read_text())
        yield connection


@pytest.fixture(scope="module")
def tables(duck):
    """The test tables as relations. Those in `partial` have only the hints given."""
    columns = {name: duck.table(name).columns for name in "tuv"}

    def relations(partial=None):
        partial = partial or {}
        return [
            Relation(name, name, partial.get(name, listed), name not in partial) for name, listed in columns.items()
        ]

    return relations
