"""Materializations that rebuild a relation whole."""

from __future__ import annotations

import os
import re
from copy import deepcopy
from fnmatch import fnmatchcase

from sqlmill.builtins.registry import macro
from sqlmill.builtins.statements import run_statement
from sqlmill.context.scope import Scope
from sqlmill.engines.relation import Relation
from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import Function, Json, Model, Source
from sqlmill.run.materializations.frame import Frame
from sqlmill.run.source_tables import refuse_to_write_own_source


@macro
def materialization_view_default(scope: Scope) -> Json:
    with Frame(scope, "view") as frame:
        frame.replace(lambda view: scope.call("get_create_view_as_sql", view, scope.lookup("sql")))
    return frame.made


@macro
def materialization_table_default(scope: Scope) -> Json:
    with Frame(scope, "table") as frame, frame.query() as sql:
        frame.replace(lambda table: scope.call("get_create_table_as_sql", False, table, sql))
    return frame.made


@macro
def materialization_materialized_view_default(scope: Scope) -> Json:
    with Frame(scope, "materialized_view") as frame:
        sql, connection = scope.lookup("sql"), frame.connection
        is_kept = frame.existing and frame.existing.is_materialized_view and not scope.call("should_full_refresh")
        # dbt would refresh a changed model with its old query.
        if not (is_kept and connection.catalog.is_defined_as(frame.target, sql)):
            frame.replace(lambda view: scope.call("get_create_materialized_view_as_sql", view, sql))
        else:
            changes = connection.catalog.index_changes(frame.target, frame.config.get("indexes") or [])
            choice = frame.config["on_configuration_change"]
            if changes and choice == "fail":
                raise SqlmillError("The indexes have changed, and on_configuration_change is 'fail'.")
            if changes and choice == "continue":
                scope.warn(
                    "JinjaLogWarning",
                    f"The indexes of {frame.target} have changed, and are left as they were.",
                )
            elif changes:
                connection.execute(";\n".join(changes))
            frame.run_main(scope.call("refresh_materialized_view", frame.target))
    return frame.made


@macro
def materialization_external_default(scope: Scope) -> Json:
    with Frame(scope, "view") as frame, frame.query() as sql, frame.staged(sql) as rows:
        if location := frame.config.get("location"):
            refuse_to_write_own_source(scope, location, lambda source: _reads_file(scope, source, location))
        reading = frame.connection.export(rows, frame.target, frame.config)
        frame.replace(lambda view: frame.connection.ddl.create_view(view, reading, frame.config))
    return frame.made


@macro
def register_upstream_external_models(scope: Scope) -> str:
    """A database in memory forgets its views between runs, so those of unselected external parents are made again."""
    context = scope.run
    if not scope.execute:
        return ""
    nodes, database = context.manifest.nodes, context.database
    for unique_id in sorted({parent for key in context.selected for parent in nodes[key].parents} - context.selected):
        if isinstance(node := nodes[unique_id], Model) and node.materialized == "external":
            view = context.relation_of(node).replace(type="view")
            if database.find(view) is None:
                scope.connection.create_schema(view)
                reading = scope.connection.export(None, view, node.config)
                scope.connection.execute(scope.connection.ddl.create_view(view, reading, {}))
    return ""


def _reads_file(scope: Scope, source: Source, location: str) -> bool:
    patterns = re.findall(r"'([^']+)'", scope.run.relation_of(source).external or "")
    return any(fnmatchcase(os.path.abspath(location), os.path.abspath(pattern)) for pattern in patterns)


@macro
def materialization_table_function_default(scope: Scope) -> Json:
    with Frame(scope, "function") as frame:
        parameters = frame.config.get("parameters") or []
        names = parameters.split(",") if isinstance(parameters, str) else parameters
        signature = {"arguments": [{"name": name.strip()} for name in names], "returns": None}
        frame.run_main(frame.connection.ddl.create_function(frame.target, signature, scope.lookup("sql"), frame.config))
    return {"relations": []}


@macro
def materialization_function_default(scope: Scope) -> Json:
    node = scope.node
    assert isinstance(node, Function)
    if node.config["type"] != "scalar":
        raise SqlmillError(f"sqlmill builds scalar functions, and this one's type is '{node.config['type']}'.")
    with Frame(scope, "function") as frame:
        signature = {"arguments": node.arguments, "returns": node.returns}
        frame.run_main(frame.connection.ddl.create_function(frame.target, signature, scope.lookup("sql"), node.config))
    return {"relations": []}


def clone(scope: Scope, original: Relation | None) -> str:
    """Make a node's relation stand for the one in another environment. Returns what was done."""
    frame = Frame(scope, "view")
    database = scope.run.database
    if original is None or database.key(original) == database.key(frame.target):
        return "No-op: the state has no other relation to clone"
    if frame.existing and not scope.call("should_full_refresh"):
        return "No-op: the relation exists"
    if frame.existing and frame.existing.is_table and frame.node.resource_type == "snapshot":
        return "No-op: a snapshot's history is never replaced"
    with frame:
        frame.replace(lambda view: frame.connection.ddl.create_view(view, f"select * from {original}", {}))
    database.added(frame.target)
    return "CREATE VIEW"


def point_at_latest_version(scope: Scope, model: Model) -> None:
    """A view without the version in its name, for readers that always want the latest."""
    pointer = model.config["latest_version_pointer"] or {}
    enabled = pointer.get("enabled")
    if enabled is None:
        enabled = scope.workspace.flag("latest_version_pointer_enabled_by_default", False)
    if not enabled or str(model.version) != str(model.latest_version):
        return
    built, database = scope.run.relation_of(model), scope.run.database
    name = str(scope.call("generate_latest_version_pointer_alias", pointer.get("alias"), deepcopy(model))).strip()
    view = built.replace(identifier=name, type="view")
    if database.key(view) != database.key(built):
        scope.connection.begin()
        scope.connection.replace(
            database.find(view),
            view,
            lambda made: run_statement(
                scope, None, scope.connection.ddl.create_view(made, f"select * from {built}", {})
            ),
        )
        database.added(view)
