"""Columns that a unit test's rows name, and that its inputs or its model lack."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from sqlmill.check.analysis import ProjectAnalysis
from sqlmill.context.run_context import RunContext
from sqlmill.context.scope import scope_for
from sqlmill.errors import SqlmillError, suggest
from sqlmill.files import KeyPath
from sqlmill.graph.nodes import Json, Model, UnitTest
from sqlmill.run.unit_tests import given_input
from sqlmill.sql.analysis.project import analyze
from sqlmill.sql.analysis.values import NodeAnalysis, Query

_BRANCH_MACROS = {"is_incremental", "dbt.is_incremental"}


def unknown_fixture_columns(
    context: RunContext, analyzed: ProjectAnalysis, test: UnitTest
) -> Iterator[tuple[KeyPath, str]]:
    """Each message, with the keys that lead to the column from the test's entry."""
    model = context.manifest.nodes[test.parents[0]]
    assert isinstance(model, Model)
    own = [analyzed.analysis[model.unique_id]]
    if branch := analyzed.other_branch(model.unique_id):
        own = [*own, branch.rendering.analysis] if branch.rendering else []
    for index, given in enumerate(test.given):
        with suppress(SqlmillError):  # its run says what is wrong with the input
            node = given_input(scope_for(context, model), model, given["input"])
            known = own if node is model else list(filter(None, [analyzed.analysis.get(node.unique_id)]))
            if given["format"] != "sql":
                yield from _lacking(_named(given, ("given", index)), known, node.name)
    if _may_change_columns(test):
        return
    named = _named(test.expect, ("expect",))
    if isinstance(sql := test.expect["rows"], str):
        selected = analyze(context.engine.dialect.name, [Query("", None, sql)])[""].selected
        named = dict.fromkeys(selected, ("expect", "rows"))
    yield from _lacking(named, own, model.name)


def _may_change_columns(test: UnitTest) -> bool:
    """Whether the model may have other columns in the test than in a run."""
    overrides = test.overrides or {}
    is_overridden = (
        overrides.get("vars") or overrides.get("env_vars") or set(overrides.get("macros", ())) - _BRANCH_MACROS
    )
    return bool(is_overridden) or any(given["format"] == "sql" for given in test.given)


def _named(fixture: Json, keys: KeyPath) -> dict[str, KeyPath]:
    """The columns of its rows, each with the place where it first stands."""
    named: dict[str, KeyPath] = {}
    for number, row in enumerate(fixture["rows"] if isinstance(fixture["rows"], list) else ()):
        for name in row:
            named.setdefault(str(name), (*keys, "rows", number, name) if fixture["format"] == "dict" else keys)
    return named


def _lacking(named: dict[str, KeyPath], known: list[NodeAnalysis], owner: str) -> Iterator[tuple[KeyPath, str]]:
    if not known or not all(each.complete and not each.findings for each in known):
        return
    present = {column.name.lower(): column.name for each in known for column in each.columns}
    for name, keys in named.items():
        if name.strip('"`').lower() not in present:
            yield keys, f"A fixture names the column '{name}', which '{owner}' lacks.{suggest(name, present.values())}"
