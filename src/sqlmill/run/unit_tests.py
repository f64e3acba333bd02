"""Unit tests: a model's SQL run on given rows. Nothing is written to the database."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from sqlmill.builtins.incremental_sql import find_column
from sqlmill.context.macro_scope import Overrides
from sqlmill.context.references import find_target, missing_target
from sqlmill.context.results import open_seed
from sqlmill.context.scope import Scope, scope_for
from sqlmill.engines.column import Column
from sqlmill.engines.relation import Relation
from sqlmill.errors import TemplateError, suggest
from sqlmill.graph.nodes import Built, Json, Model, Seed, Source, UnitTest
from sqlmill.graph.results import Result, Rows
from sqlmill.run.compiler import Compiler, with_ctes, without_final_semicolon


def run_unit_test(compiler: Compiler, test: UnitTest) -> Result:
    context = compiler.context
    model = context.manifest.nodes[test.parents[0]]
    assert isinstance(model, Model)
    scope, given_overrides = scope_for(context, model), test.overrides or {}
    fixtures: dict[str, Relation] = {}
    ctes = []
    for given in test.given:
        node = _input(scope, model, given["input"])
        prefix = f"{node.source_name}_" if isinstance(node, Source) else ""
        name = Relation.add_ephemeral_prefix(prefix + node.identifier)
        fixtures[node.unique_id] = scope.engine.relation(identifier=name, type="cte").quote(
            identifier=not name.isidentifier()
        )
        ctes.append(f" {fixtures[node.unique_id]} as (\n{_given_sql(compiler, scope, node, given)}\n)")

    def fixture_of(node: Built | Source) -> Relation:
        if isinstance(node, Built) and node.resource_type == "function":
            return context.relation_of(node)
        if node.unique_id not in fixtures:
            raise TemplateError(f"The unit test {test.name} must list '{node.name}' under 'given'.")
        return fixtures[node.unique_id]

    macros = {"is_incremental": False, **given_overrides.get("macros", {})}
    if "dbt.is_incremental" in macros:
        macros["is_incremental"] = macros["dbt.is_incremental"]
    overrides = Overrides(
        names={"this": fixtures[model.unique_id]} if model.unique_id in fixtures else {},
        macros=macros,
        vars={**scope.variables, **given_overrides.get("vars", {})},
        env_vars=given_overrides.get("env_vars", {}),
        relation_of=fixture_of,
    )
    sql = with_ctes(compiler.render(scope_for(context, model, overrides=overrides), model), ctes)
    if header := model.config.get("sql_header"):
        scope.connection.execute(header)
    return _compare(scope, test, sql)


def _input(scope: Scope, model: Model, text: str) -> Built | Source:
    if text.strip() == "this":
        return model
    recorder = scope_for(scope.run, model, execute=False)
    recorder.render(f"{{{{ {text} }}}}")
    calls, manifest = recorder.calls, scope.workspace.manifest
    if not (calls.refs or calls.sources):
        raise TemplateError(f"An input is ref(), source() or this, not {text}.")
    kind = "ref" if calls.refs else "source"
    wanted = calls.refs[0] if calls.refs else calls.sources[0]
    found = find_target(manifest, kind, wanted, scope.package)
    if not isinstance(found, Built | Source):
        raise missing_target(manifest, kind, wanted, None)
    return found


def _given_sql(compiler: Compiler, scope: Scope, node: Built | Source, given: Json) -> str:
    context, rows = scope.run, given["rows"]
    if given["format"] == "sql":
        return without_final_semicolon(rows)
    relation = context.relation_of(node)
    if isinstance(node, Model) and node.is_ephemeral:
        columns = scope.connection.catalog.describe(compiler.compile(node).sql)
    elif relation.external:
        columns = scope.connection.catalog.describe(f"select * from {relation}")
    else:
        deferred = context.deferred.get(node.unique_id)
        is_projects = scope.follows("get_columns_for_unit_tests")
        columns_of = scope.lookup("get_columns_for_unit_tests") if is_projects else scope.connection.catalog.columns
        columns = columns_of(relation) or (columns_of(deferred) if deferred else [])
    if not columns:
        raise TemplateError(
            f"The types of '{node.name}' are unknown until it is built. Build it, perhaps with --empty."
        )
    if rows is None and isinstance(node, Seed):
        with open_seed(context, node) as seed:
            rows = [dict(zip((column.name for column in seed.columns), row, strict=True)) for row in seed.rows()]
    return _rows_sql(scope, rows or [], columns, f"'{node.name}'")


def _check_names(rows: list[Json], columns: list[Column], owner: str) -> list[Column]:
    """The columns that the rows name."""
    named = []
    for name in dict.fromkeys(str(name) for row in rows for name in row):
        if (column := find_column(columns, name)) is None:
            present = [each.name for each in columns]
            hint = suggest(name, present) or f" Its columns are: {', '.join(present)}."
            raise TemplateError(f"A fixture names the column '{name}', which {owner} does not have.{hint}")
        named.append(column)
    return [column for column in columns if column in named]


def _rows_sql(scope: Scope, rows: list[Json], columns: list[Column], owner: str) -> str:
    _check_names(rows, columns, owner)
    dialect = scope.dialect
    if scope.follows("get_fixture_sql", "format_row", "validate_fixture_rows"):
        types = {column.name: dialect.type_string() if column.is_string() else column.sql_type for column in columns}
        return str(scope.call("get_fixture_sql", rows, types))

    def cell(row: Json, column: Column) -> str:
        value = next(
            (value for name, value in row.items() if str(name).strip('"').lower() == column.name.lower()),
            None,
        )
        if _would_be_rounded(value, column):
            raise TemplateError(f"{value} has more decimals than {column.name} of {owner}, which is {column.sql_type}.")
        # A cast to varchar(n) would cut a longer text without a word.
        sql_type = dialect.type_string() if column.is_string() else column.sql_type
        return f"{dialect.fixture(value, sql_type)} as {column.quoted}"

    selects = [f"select {', '.join(cell(row, column) for column in columns)}" for row in rows or [{}]]
    return "\nunion all\n".join(selects) if rows else dialect.limit(selects[0], 0)


def _would_be_rounded(value: object, column: Column) -> bool:
    scale = 0 if column.is_integer() else column.numeric_scale
    fraction = re.fullmatch(r"-?\d*\.(\d*?)0*", str(value).strip())
    return scale is not None and fraction is not None and len(fraction[1]) > scale


def _compare(scope: Scope, test: UnitTest, sql: str) -> Result:
    connection = scope.connection
    rows: Any = test.expect["rows"] or []
    columns = connection.catalog.describe(sql)
    if test.expect["format"] == "sql":
        expected_sql = without_final_semicolon(rows)
        columns = _check_names(
            [dict.fromkeys(c.name for c in connection.catalog.describe(expected_sql))], columns, "the model"
        )
    else:
        columns = _check_names(rows, columns, "the model") or columns
        expected_sql = _rows_sql(scope, rows, columns, "the model")
        if rows and scope.follows("get_expected_sql"):
            types = {column.name.lower(): column.sql_type for column in columns}
            expected_sql = scope.call("get_expected_sql", rows, types, {c.name.lower(): c.quoted for c in columns})
    # One query, so that the database gives both sides the same types.
    both = connection.query(str(scope.call("get_unit_test_sql", sql, expected_sql, [c.quoted for c in columns])))
    sides: dict[str, Counter[tuple[object, ...]]] = {"actual": Counter(), "expected": Counter()}
    for *values, side in both:
        sides[side][tuple(map(_comparable, values))] += 1
    differences = [("expected", *row) for row in (sides["expected"] - sides["actual"]).elements()]
    differences += [("actual", *row) for row in (sides["actual"] - sides["expected"]).elements()]
    if not differences:
        return Result(node=test, status="pass", failures=0)
    preview = Rows(["only in", *(column.name for column in columns)], differences)
    return Result(
        node=test,
        status="fail",
        failures=1,
        message="The actual rows differ from the expected.",
        preview=preview,
    )


def _comparable(value: object) -> object:
    if isinstance(value, dict):
        return tuple((key, _comparable(value[key])) for key in sorted(value))
    if isinstance(value, list):
        return tuple(map(_comparable, value))
    return "NaN" if value != value else value
