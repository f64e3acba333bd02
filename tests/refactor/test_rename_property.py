"""Random renames of the example project, one after another. Each must keep every value, or be refused with a place."""

import os
import random
import shutil
from pathlib import Path

from sqlmill import api

LIBRARY = Path(__file__).parents[2] / "examples/library"
RENAMES = 8 * int(os.environ.get("SQLMILL_SEQUENCES", "1"))


def contents(project, outcome):
    """The columns and rows of each model that was built."""
    found = {}
    for node in (result.node for result in outcome.results if result.node.resource_type == "model"):
        place = f"table_schema = '{node.schema}' and table_name = '{node.alias}'"
        names = f"select column_name from information_schema.columns where {place} order by ordinal_position"
        found[node.name] = project.column(names), project.query(f"from {node.schema}.{node.alias} order by all")
    return found


def test_values_stay_under_their_new_names(duckdb_project):
    project, chance, done = duckdb_project, random.Random(1), 0
    left_out = shutil.ignore_patterns("target", "logs", "*.duckdb", "profiles.yml")
    shutil.copytree(LIBRARY, project.root, dirs_exist_ok=True, ignore=left_out)
    options = project.options(profile="trial", profiles_dir=project.root, write_json=False)
    known = contents(project, api.build(options))
    for number in range(RENAMES):
        model, new = chance.choice(sorted(known)), f"renamed_{number}"
        column = chance.choice(known[model][0]) if chance.random() < 0.7 else None
        result = api.rename(f"{model}.{column}" if column else model, new, options, write=True)
        if not result.success:
            assert not result.changes and all((project.root / each.path).is_file() for each in result.obstacles)
            continue
        done += 1
        if not column:
            known[new], model = known.pop(model), new
        outcome = api.build(options)
        assert outcome.success, result.changes.diff()
        for name, (columns, rows) in contents(project, outcome).items():
            changed = set(zip(known[name][0], columns, strict=True)) - set(zip(columns, columns, strict=True))
            assert rows == known[name][1] and changed <= {(column, new)}, result.changes.diff()
            assert changed or not (column and name == model)
            known[name] = columns, rows
    assert done > RENAMES * 0.7
