"""The forms in which dbt's manifest holds what its `state:modified` compares, so that it can compare with ours.

Its digests are taken of Python's text for its own objects, so that text is part of the format.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from sqlmill.files import as_list
from sqlmill.graph.nodes import Json, Model, UnitTest, as_dict
from sqlmill.project.config_keys import HOOK_SPELLINGS, KEYS, Merge

LARGEST_HASHED_SEED = 1 << 20  # bytes. Of a larger seed, dbt records only the path.
_FORMATS = {"dict": "Dict", "csv": "CSV", "sql": "SQL"}


def _object(kind: str, fields: Json | None) -> str:
    def shown(key: str, value: object) -> str:
        if key == "type":
            return f"<ConstraintType.{value}: {value!r}>"
        return f"<UnitTestFormat.{_FORMATS[str(value)]}: {value!r}>" if key == "format" else repr(value)

    return "None" if fields is None else f"{kind}({', '.join(f'{k}={shown(k, v)}' for k, v in fields.items())})"


def _objects(kind: str, items: Iterable[Json]) -> str:
    return f"[{', '.join(_object(kind, fields) for fields in items)}]"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def contract_checksum(model: Model) -> str:
    text = "".join(
        f"|{name}{column['data_type']}{_objects('ColumnLevelConstraint', column['constraints'])}"
        for name, column in sorted(model.columns.items())
    )
    if model.materialized in ("table", "incremental"):
        text += model.materialized + _objects("ModelLevelConstraint", model.constraints)
    return _digest(text)


def _with_full_row_first(fixture: Json) -> Json:
    """In dbt, the first row changes places with the first that has no null."""
    rows = fixture["rows"]
    full = [at for at, row in enumerate(rows) if None not in row.values()] if isinstance(rows, list) else []
    if not full or not (at := full[0]):
        return fixture
    return fixture | {"rows": [rows[at], *rows[1:at], rows[0], *rows[at + 1 :]]}


def unit_test_checksum(test: UnitTest) -> str:
    given = [_with_full_row_first(fixture) for fixture in as_dict(test.given)]
    parts = (
        test.model,
        _object("UnitTestNodeVersions", test.versions),
        _objects("UnitTestInputFixture", given),
        _object("UnitTestOutputFixture", _with_full_row_first(as_dict(test.expect))),
        _object("UnitTestOverrides", as_dict(test.overrides)),
        *(str(fixture["rows"]) for fixture in given if fixture["fixture"]),
    )
    return _digest("-".join(parts))


def merged_calls(calls: Iterable[Json]) -> Json:
    """A node's calls to config() as one. A value keeps its form until a later call adds to it."""
    merged: Json = {}
    for spelling, value in (pair for call in calls for pair in call.items()):
        key = HOOK_SPELLINGS.get(spelling, spelling)
        rule, before = KEYS[key].merge if key in KEYS else Merge.REPLACE, merged.get(key)
        if before is not None and rule in (Merge.HOOKS, Merge.APPEND):
            value = as_list(before) + as_list(value)
        elif isinstance(before, dict) and isinstance(value, dict) and rule is Merge.BY_KEY:
            value = before | value
        elif isinstance(before, dict) and isinstance(value, dict) and rule is Merge.GRANTS:
            added = {name: as_list(before.get(name)) + as_list(value[name]) for name in value if name[0] == "+"}
            value = {name: as_list(grantees) for name, grantees in (before | value).items()} | added
        merged[key] = value
    return merged


def with_lists_doubled(written: Json, rendered: object) -> Json:
    """In `unrendered_config`, each list that a properties file gives a node holds its items as written and rendered."""

    def doubled(value: object, result: object) -> object:
        if isinstance(value, dict):
            return with_lists_doubled(value, result)
        return value + (result if isinstance(result, list) else value) if isinstance(value, list) else value

    results = rendered if isinstance(rendered, dict) else {}
    return {key: doubled(value, results.get(key)) for key, value in written.items()}


def without_rendered_items(written: object, rendered: object) -> object:
    """Takes out what `with_lists_doubled` added to a list with Jinja, since it may follow the target."""
    if isinstance(written, dict):
        results = rendered if isinstance(rendered, dict) else {}
        return {key: without_rendered_items(value, results.get(key)) for key, value in written.items()}
    if isinstance(written, list) and "{" in str(first := written[: len(written) // 2]):
        return first if written[len(first) :] in (first, rendered) else written
    return written
