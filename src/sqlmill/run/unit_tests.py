"""Unit tests: a model's SQL run on given rows. Nothing is written to the database."""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import Any

from msgspec.structs import replace

from sqlmill.builtins.materializations.unit_test import check_rows, comparison_sql, rows_sql
from sqlmill.context.macro_scope import Macro, MacroScope, Overrides
from sqlmill.context.references import find_target, missing_target
from sqlmill.context.results import adapter_response, open_seed
from sqlmill.context.scope import Scope, scope_for
from sqlmill.engines.column import Column
from sqlmill.engines.driver import Response
from sqlmill.engines.relation import Relation
from sqlmill.errors import TemplateError
from sqlmill.graph.compiled import CompiledNode
from sqlmill.graph.nodes import Built, Json, Model, Seed, Source, UnitTest
from sqlmill.graph.results import Result, Rows
from sqlmill.run.compiler import Compiler
from sqlmill.sql.rewriting import without_final_semicolon
from sqlmill.workspace.macros import UserMacro


def compile_unit_test(compiler: Compiler, test: UnitTest) -> tuple[Scope, str]:
    """The model's scope, and its SQL on the given rows."""
    model = compiler.context.manifest.nodes[test.parents[0]]
    assert isinstance(model, Model)
    scope = scope_for(compiler.context, model)
    if header := model.config.get("sql_header"):
        scope.connection.execute(header)
    fixtures = _Fixtures(compiler, scope, model, test)
    inputs = [(given_input(scope, model, given["input"]), given) for given in test.given]
    # The model's own columns may have to be worked out from its other inputs.
    for node, given in sorted(inputs, key=lambda pair: pair[0] is model):
        fixtures.add(node, given)
    return scope, fixtures.model_sql()


class _Fixtures:
    """The given rows of a test, and its model's SQL on them."""

    def __init__(self, compiler: Compiler, scope: Scope, model: Model, test: UnitTest) -> None:
        self._compiler, self._scope, self._model, self._test = compiler, scope, model, test
        self._relations: dict[str, Relation] = {}  # by unique_id
        self._queries: dict[Relation, str] = {}

    def add(self, node: Built | Source, given: Json) -> None:
        scope, rows = self._scope, given["rows"]
        if given["format"] == "sql":
            query = without_final_semicolon(rows)
        else:
            if rows is None and isinstance(node, Seed):
                with open_seed(scope.run, node) as seed:
                    rows = [dict(zip((each.name for each in seed.columns), row, strict=True)) for row in seed.rows()]
            query = _fixture_sql(scope, rows or [], self._columns(node), f"'{node.name}'")
        if node.unique_id not in self._relations:
            self._relations[node.unique_id] = self._new_relation(node)
        self._queries[self._relations[node.unique_id]] = query

    def _new_relation(self, node: Built | Source) -> Relation:
        """It passes for a table, since macros such as dbt_utils.star refuse a CTE."""
        kind = self._scope.engine.relation
        own = f"{node.source_name}_{node.identifier}" if isinstance(node, Source) else node.identifier
        name = kind.add_ephemeral_prefix(own)
        taken = {str(other.identifier).lower()[: kind.max_name_length] for other in self._queries}
        if name.lower()[: kind.max_name_length] in taken:
            name = kind.add_ephemeral_prefix(f"{len(taken)}__{own}")
        return kind(identifier=name, type="table").quote(identifier=not name.isidentifier())

    def _columns(self, node: Built | Source) -> list[Column]:
        context, catalog = self._scope.run, self._scope.connection.catalog
        relation = context.relation_of(node)
        if isinstance(node, Model) and node.is_ephemeral:
            return catalog.describe(self._compiler.compile(node).sql)
        if relation.external:
            return catalog.describe(f"select * from {relation}")
        is_projects = self._scope.follows("get_columns_for_unit_tests")
        columns_of = partial(self._scope.call, "get_columns_for_unit_tests") if is_projects else catalog.columns
        for stored in filter(None, (relation, context.deferred.get(node.unique_id))):
            if columns := list(columns_of(stored) or ()):
                return columns
        if node is self._model:
            return catalog.describe(self.model_sql(is_first_build=True))
        raise TemplateError(
            f"The types of '{node.name}' are unknown until it is built. Build it, perhaps with --empty."
        )

    def _relation_of(self, node: Built | Source) -> Relation:
        if isinstance(node, Built) and node.resource_type == "function":
            return self._scope.run.relation_of(node)
        if node.unique_id not in self._relations:
            raise TemplateError(f"The unit test {self._test.name} must list '{node.name}' under 'given'.")
        return self._relations[node.unique_id]

    def _listing_fixtures(self, scope: MacroScope, get_columns: Macro) -> Macro:
        def get_columns_in_relation(relation: object) -> object:
            relation = scope.engine.from_templates(relation)
            if isinstance(relation, Relation) and relation in self._queries:
                return scope.connection.catalog.describe(scope.with_fixtures(f"select * from {relation}"))
            return get_columns(scope.lend(relation))

        return get_columns_in_relation

    def model_sql(self, is_first_build: bool = False) -> str:
        scope, model, given = self._scope, self._model, self._test.overrides or {}
        macros = dict(given.get("macros", {}))
        is_incremental = macros.pop("dbt.is_incremental", macros.get("is_incremental", False))
        macros["is_incremental"] = False if is_first_build else is_incremental
        names: dict[str, object] = {"this": own} if (own := self._relations.get(model.unique_id)) else {}
        # A name that is no function, such as `target`, takes the value itself.
        for name in [name for name in macros if name in scope.members or name == "dbt_version"]:
            if not callable(scope.lookup(name)):
                names[name] = macros.pop(name)
        overrides = Overrides(
            names=names,
            macros=macros,
            wrappers={"get_columns_in_relation": self._listing_fixtures},
            vars={**scope.variables, **given.get("vars", {})},
            env_vars=given.get("env_vars", {}),
            relation_of=self._relation_of,
            fixtures=self._queries,
        )
        scope = scope_for(scope.run, model, overrides=overrides)
        return scope.with_fixtures(self._compiler.render(scope, model))


def given_input(scope: Scope, model: Model, text: str) -> Built | Source:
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


def _fixture_sql(scope: Scope, rows: list[Json], columns: list[Column], owner: str) -> str:
    if not scope.engine.capabilities.hosts_adapter:
        return rows_sql(scope, rows, columns, owner)
    from sqlmill.run.hosted import fixture_sql

    check_rows(rows, columns, owner)
    return fixture_sql(scope, rows, columns)


def _both_sides(scope: Scope, test: UnitTest, sql: str) -> Response:
    """The actual and the expected rows, each with a last column that says which it is."""
    connection = scope.connection
    rows: Any = test.expect["rows"] or []
    if connection.capabilities.hosts_adapter:
        from sqlmill.run.hosted import unit_test_rows

        expected = without_final_semicolon(rows) if isinstance(rows, str) else rows
        return unit_test_rows(scope, test, sql, expected, lambda columns: check_rows(rows, columns, "the model"))
    if isinstance(own := scope.workspace.macros.materialization("unit"), UserMacro):
        return _by_materialization(scope, test, sql, own)
    return connection.execute(comparison_sql(scope, sql, rows))


def compare(scope: Scope, test: UnitTest, sql: str) -> Result:
    both = _both_sides(scope, test, sql)
    response = adapter_response(both).to_dict(omit_none=True)
    sides: dict[str, Counter[tuple[object, ...]]] = {"actual": Counter(), "expected": Counter()}
    for *values, side in both.rows:
        sides[side][tuple(map(_comparable, values))] += 1
    differences = [("expected", *row) for row in (sides["expected"] - sides["actual"]).elements()]
    differences += [("actual", *row) for row in (sides["actual"] - sides["expected"]).elements()]
    if not differences:
        return Result(node=test, status="pass", failures=0, adapter_response=response)
    preview = Rows(["only in", *both.columns[:-1]], differences)
    return Result(
        node=test,
        status="fail",
        failures=1,
        message="The actual rows differ from the expected.",
        adapter_response=response,
        preview=preview,
    )


def _by_materialization(scope: Scope, test: UnitTest, sql: str, macro: UserMacro) -> Response:
    """The project's own. As in dbt, `this` has the test's name, and the statement `main` gives both sides' rows."""
    assert scope.node is not None
    rows = test.expect["rows"] or []
    expected = {"expected_rows": [], "expected_sql": rows} if isinstance(rows, str) else {"expected_rows": rows}
    identity = {key: getattr(test, key) for key in ("name", "unique_id", "path", "original_file_path")}
    config = scope.node.config | expected | {"materialized": "unit"}
    node = replace(scope.node, **identity, alias=test.name, config=config)
    scope = scope_for(scope.run, node, compiled=CompiledNode(sql))
    scope.bind(macro)()
    main = scope.load_result("main")
    names = list(main.table.column_names) if main else []
    if not (main and names and names[-1].lower() == "actual_or_expected"):
        raise TemplateError("A unit materialization must fetch a statement 'main' that ends in actual_or_expected.")
    return Response(str(main.response), None, names, list(map(tuple, main.table.rows)))


def _comparable(value: object) -> object:
    if isinstance(value, dict):
        return tuple((key, _comparable(value[key])) for key in sorted(value))
    if isinstance(value, list):
        return tuple(map(_comparable, value))
    return "NaN" if value != value else value
