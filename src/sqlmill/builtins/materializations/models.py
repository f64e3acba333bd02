"""Materializations that rebuild a relation whole."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy

from sqlmill.builtins.materializations.build import Build
from sqlmill.builtins.steps import AROUND_MATERIALIZED_VIEW, MATERIALIZED_VIEW
from sqlmill.context.scope import Scope
from sqlmill.engines.relation import Relation
from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import Function, Json, Model


def materialization_view_default(scope: Scope) -> object:
    if not scope.engine.capabilities.has_transactions and scope.follows(
        "create_or_replace_view", "handle_existing_table"
    ):
        return scope.call("create_or_replace_view")
    with Build(scope, "view") as build:
        build.replace(lambda view: scope.call("get_create_view_as_sql", view, scope.lookup("sql")))
    return build.result


def materialization_table_default(scope: Scope) -> Json:
    with Build(scope, "table") as build, build.query() as sql:
        build.replace(lambda table: scope.call("get_create_table_as_sql", False, table, sql))
    return build.result


def materialization_materialized_view_default(scope: Scope) -> Json:
    if scope.follows(*AROUND_MATERIALIZED_VIEW):
        return _build_between_steps(Build(scope, "materialized_view"))
    with Build(scope, "materialized_view") as build:
        sql, connection = scope.lookup("sql"), build.connection
        is_kept = build.existing and build.existing.is_materialized_view and not scope.call("should_full_refresh")
        if scope.follows(*MATERIALIZED_VIEW):
            _build_by_steps(build, build.run_main)
        # dbt would refresh a changed model with its old query.
        elif not (is_kept and connection.catalog.is_defined_as(build.target, sql)):
            build.replace(lambda view: scope.call("get_create_materialized_view_as_sql", view, sql))
        else:
            changes = connection.catalog.index_changes(build.target, build.config.get("indexes") or [])
            if changes and may_change_indexes(scope, build.target):
                connection.execute(";\n".join(changes))
            build.run_main(scope.call("refresh_materialized_view", build.target))
    return build.result


def may_change_indexes(scope: Scope, view: Relation, changed: str = "indexes") -> bool:
    choice = scope.settings["on_configuration_change"]
    if choice == "fail":
        raise SqlmillError(f"The {changed} have changed, and on_configuration_change is 'fail'.")
    if choice == "continue":
        scope.warn("JinjaLogWarning", f"The {changed} of {view} have changed, and are left as they were.")
    return bool(choice != "continue")


def _working_names(build: Build) -> tuple[Relation, Relation]:
    call, view = build.scope.call, build.target
    return call("make_backup_relation", view, view.type), call("make_intermediate_relation", view)


def _build_by_steps(build: Build, run: Callable[[str], object]) -> None:
    call, view = build.scope.call, build.target
    if sql := str(call("materialized_view_get_build_sql", build.existing, view, *_working_names(build))).strip():
        run(sql)
    else:
        call("materialized_view_execute_no_op", view)


def _build_between_steps(build: Build) -> Json:
    """These steps run the hooks and commit, as `Build` otherwise does."""
    scope, view, post_hooks = build.scope, build.target, build.scope.lookup("post_hooks")
    scope.call("materialized_view_setup", *_working_names(build), scope.lookup("pre_hooks"))
    execute = scope.lookup("materialized_view_execute_build_sql")
    _build_by_steps(build, lambda sql: execute(sql, build.existing, view, post_hooks))
    scope.watcher.written(view, not build.existing)
    scope.call("materialized_view_teardown", *_working_names(build), post_hooks)
    return build.result


def materialization_external_default(scope: Scope) -> Json:
    with Build(scope, "view") as build, build.query() as sql, build.staged(sql) as rows:
        reading = build.connection.export(rows, build.target, _located(scope, build.target, build.config))
        build.replace(lambda view: build.connection.ddl.create_view(view, reading, build.config))
    return build.result


def _located(scope: Scope, view: Relation, config: Json) -> Json:
    if scope.follows("render_write_options"):
        config = config | {"options": scope.call("render_write_options", config)}
    if config.get("location") or not scope.follows("external_location"):
        return config
    return config | {"location": str(scope.call("external_location", view, config)).strip()}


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
                reading = scope.connection.export(None, view, _located(scope, view, node.config))
                scope.connection.execute(scope.connection.ddl.create_view(view, reading, {}))
    return ""


def materialization_table_function_default(scope: Scope) -> Json:
    with Build(scope, "function") as build:
        parameters = build.config.get("parameters") or []
        names = parameters.split(",") if isinstance(parameters, str) else parameters
        signature = {"arguments": [{"name": name.strip()} for name in names], "returns": None}
        build.run_main(build.connection.ddl.create_function(build.target, signature, scope.lookup("sql"), build.config))
    return {"relations": []}


def materialization_function_default(scope: Scope) -> Json:
    node = scope.node
    assert isinstance(node, Function)
    if node.config["type"] != "scalar":
        kind, advice = node.config["type"], scope.dialect.adapter_advice
        raise SqlmillError(f"sqlmill builds scalar functions, and this one's type is '{kind}'.{advice}")
    with Build(scope, "function") as build:
        sql = scope.call("scalar_function_sql", build.target)
        if scope.follows("function_execute_build_sql"):
            scope.call("function_execute_build_sql", sql, build.existing, build.target)
        else:
            build.run_main(sql)
    return {"relations": []}


def materialization_clone_default(scope: Scope) -> Json:
    if scope.defer_relation is not None:
        clone_relation(scope, scope.defer_relation)
    return {"relations": []}  # it has listed the relation itself


def clone_relation(scope: Scope, original: Relation) -> str:
    """Make the node's relation a clone of another, or a view of it. Returns what was done."""
    database = scope.run.database
    is_cloned = scope.call("can_clone_table") and (found := database.find(original)) and found.is_table
    with Build(scope, "table" if is_cloned else "view") as build:
        if is_cloned:
            build.replace(lambda table: scope.call("create_or_replace_clone", table, original))
        else:
            build.replace(lambda view: build.connection.ddl.create_view(view, f"select * from {original}", {}))
    database.added(build.target)
    return "CREATE TABLE" if is_cloned else "CREATE VIEW"


def latest_version_view(scope: Scope, model: Model) -> Relation | None:
    """A view without the version in its name, for readers that always want the latest. None if it is not wanted."""
    pointer = model.config["latest_version_pointer"] or {}
    enabled = pointer.get("enabled")
    if enabled is None:
        enabled = scope.workspace.flag("latest_version_pointer_enabled_by_default", False)
    if not enabled:
        return None
    name = str(scope.call("generate_latest_version_pointer_alias", pointer.get("alias"), deepcopy(model))).strip()
    return scope.run.relation_of(model).replace(identifier=name, type="view")


def point_at_latest_version(scope: Scope, model: Model) -> None:
    built, database = scope.run.relation_of(model), scope.run.database
    view = latest_version_view(scope, model) if str(model.version) == str(model.latest_version) else None
    if view and database.key(view) != database.key(built):
        connection, create, sql = scope.connection, scope.connection.ddl.create_view, f"select * from {built}"
        connection.begin()
        connection.replace(database.find(view), view, lambda new: connection.execute(create(new, sql, {})))
        database.added(view)
