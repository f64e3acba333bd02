"""A node's Jinja to its SQL, with the ephemeral models that it reads inlined."""

from __future__ import annotations

import threading

from sqlmill.context.batch import Batch
from sqlmill.context.generic_tests import render_test, test_arguments
from sqlmill.context.run_context import RunContext
from sqlmill.context.scope import Scope, scope_for
from sqlmill.context.target_files import write_node_file
from sqlmill.errors import SqlmillError, TemplateError, suggest
from sqlmill.graph.compiled import CompiledNode
from sqlmill.graph.nodes import Built, Code, GenericTest, Json, Source
from sqlmill.run.test_groups import tested_by
from sqlmill.sql.rewriting import name_subquery, with_ctes, without_final_semicolon, without_second_alias

# An inlined model's own compiled file repeats its ancestors, whose total in a long chain grows with its square.
_MOST_CTES_REPEATED = 200


class EphemeralError(TemplateError):
    """The mistake is in an ephemeral model, which has no result of its own to carry it."""


class Compiler:
    def __init__(self, context: RunContext, write_files: bool = True) -> None:
        self.context, self._write_files = context, write_files
        self._ephemerals: dict[str, tuple[str, list[str]]] = {}  # by unique_id: SQL, and the ephemerals in it
        self._inlining = threading.RLock()

    def compile(self, node: Code, scope: Scope | None = None) -> CompiledNode:
        scope = scope or scope_for(self.context, node)
        if node.is_ephemeral:
            sql, inlined = self._ephemeral(node.unique_id)
        else:
            sql, inlined = self.render(scope, node), list(scope.ephemerals)
        workspace = self.context.workspace
        injects = workspace.options.inject_ephemeral_ctes or workspace.invocation.command != "compile"
        return self._keep(node, sql, self._ctes(inlined) if inlined and injects else {}, scope.batch)

    def render(self, scope: Scope, node: Code) -> str:
        if node.language != "sql" and node.resource_type != "function":
            is_sent_away = scope.engine.capabilities.hosts_adapter and node.resource_type == "model"
            ending = scope.call("py_script_postfix", scope.lookup("model")) if is_sent_away else None
            return f"{node.raw_code}\n\n{ending}" if ending else node.raw_code
        try:
            if isinstance(node, GenericTest):
                sql = render_test(scope, node, self._test_arguments(scope, node))
            else:
                sql = scope.render(node.raw_code)
        except SqlmillError as error:
            raise self.context.workspace.locate(error, node) from error.__cause__
        for relation in scope.filtered:
            bare = relation.include(database=False, schema=False).replace(external=None)
            sql = name_subquery(sql, str(relation), relation.identifier or "", bare.render())
            if scope.engine.capabilities.hosts_adapter:
                sql = without_second_alias(sql, str(relation))
        is_kept = node.resource_type in ("operation", "analysis") or node.language != "sql"
        return sql if is_kept else without_final_semicolon(sql)

    def _test_arguments(self, scope: Scope, test: GenericTest) -> Json:
        """Some names of columns that do not exist are valid SQL all the same, and would pass any test."""
        arguments = test_arguments(scope, test)
        is_adapters = (
            scope.engine.capabilities.hosts_adapter and "macro.dbt.test_accepted_values" in test.depends_on.macros
        )
        if is_adapters and arguments.get("quote", True) and not scope.follows("test_accepted_values"):
            # dbt writes each between quotes as it is, so one may be escaped already.
            plain = (str(value).replace("''", "'") for value in arguments["values"])
            arguments["values"] = [str(scope.call("escape_single_quotes", value)).strip("\n") for value in plain]
        column = arguments.get("column_name")
        if not isinstance(column, str):
            return arguments
        engine, nodes = scope.engine, self.context.manifest.nodes
        if column.lower() in engine.dialect.bare_functions:
            arguments["column_name"] = engine.relation.quoted(engine.fold(column, False))
        tested = nodes.get(tested_by(test))
        # A table's own name means its whole row.
        may_ask = self.context.options.introspect
        if may_ask and isinstance(tested, Built | Source) and column.lower() == tested.identifier.lower():
            present = [each.name for each in scope.connection.catalog.columns(self.context.relation_of(tested))]
            if present and column.lower() not in map(str.lower, present):
                raise TemplateError(f"'{tested.name}' has no column '{column}'.{suggest(column, present)}")
        return arguments

    def _keep(self, node: Code, sql: str, ctes: dict[str, str], batch: Batch | None = None) -> CompiledNode:
        sql = with_ctes(sql, ctes.values())
        path = write_node_file(self.context.workspace, node, "compiled", sql, batch) if self._write_files else None
        compiled = self.context.outputs.compiled[node.unique_id] = CompiledNode(sql, ctes, path)
        return compiled

    def _ctes(self, unique_ids: list[str]) -> dict[str, str]:
        """The ephemeral models and those that they read, each after its parents."""
        ctes: dict[str, str] = {}
        pending, context = unique_ids[::-1], self.context
        while pending:
            try:
                sql, inlined = self._ephemeral(pending[-1])
            except SqlmillError as error:
                raise EphemeralError(error.message, error.path, error.line) from error
            if waiting := [parent for parent in inlined if parent not in ctes]:
                pending += waiting[::-1]
                continue
            node = context.manifest.nodes[pending.pop()]
            assert isinstance(node, Code)
            if node.unique_id not in context.outputs.compiled:
                self._keep(node, sql, self._ctes(inlined) if len(ctes) < _MOST_CTES_REPEATED else {})
            ctes[node.unique_id] = f" {context.workspace.cte_name(node)} as (\n{sql}\n)"
        return ctes

    def _ephemeral(self, unique_id: str) -> tuple[str, list[str]]:
        """Each is rendered once, when the first node that reads it is."""
        with self._inlining:
            if unique_id not in self._ephemerals:
                node = self.context.manifest.nodes[unique_id]
                assert isinstance(node, Code)
                scope = scope_for(self.context, node)
                self._ephemerals[unique_id] = self.render(scope, node), list(scope.ephemerals)
            return self._ephemerals[unique_id]
