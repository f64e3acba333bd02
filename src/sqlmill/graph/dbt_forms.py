"""The forms in which dbt's manifest holds what its `state:modified` compares, so that it can compare with ours.

Its digests are taken of Python's text for its own objects, so that text is part of the format.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from sqlmill.graph.nodes import Json, Model, UnitTest, as_dict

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


def unit_test_checksum(test: UnitTest) -> str:
    parts = (
        test.model,
        _object("UnitTestNodeVersions", test.versions),
        _objects("UnitTestInputFixture", as_dict(test.given)),
        _object("UnitTestOutputFixture", as_dict(test.expect)),
        _object("UnitTestOverrides", as_dict(test.overrides)),
    )
    return _digest("-".join(parts))


def with_lists_doubled(written: Json) -> Json:
    """In `unrendered_config`, each list that a properties file gives a node holds its items twice."""
    return {
        key: with_lists_doubled(value) if isinstance(value, dict) else value * 2 if isinstance(value, list) else value
        for key, value in written.items()
    }
