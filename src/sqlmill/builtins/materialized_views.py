"""The steps of a materialized view's materialization."""

from __future__ import annotations

from sqlmill.builtins.materializations.models import may_change_indexes
from sqlmill.builtins.replacing import script
from sqlmill.builtins.statements import run_statement
from sqlmill.context.results import AttributeDict
from sqlmill.context.scope import Scope
from sqlmill.engines.dialect import Sql
from sqlmill.engines.driver import Row
from sqlmill.engines.relation import Relation
from sqlmill.graph.nodes import Json


def materialized_view_setup(
    scope: Scope, backup_relation: Relation, intermediate_relation: Relation, pre_hooks: list[Json]
) -> object:
    _drop_leftovers(scope, backup_relation, intermediate_relation)
    return scope.call("run_hooks", pre_hooks, inside_transaction=False)


def materialized_view_teardown(
    scope: Scope, backup_relation: Relation, intermediate_relation: Relation, post_hooks: list[Json]
) -> object:
    _drop_leftovers(scope, backup_relation, intermediate_relation)
    return scope.call("run_hooks", post_hooks, inside_transaction=False)


def _drop_leftovers(scope: Scope, *relations: Relation) -> None:
    for relation in relations:
        scope.call("drop_relation_if_exists", scope.call("load_cached_relation", relation))


def materialized_view_get_build_sql(
    scope: Scope,
    existing_relation: Relation | None,
    target_relation: Relation,
    backup_relation: Relation,
    intermediate_relation: Relation,
) -> object:
    old, view, sql = existing_relation, target_relation, scope.lookup("sql")
    is_kept = old and old.is_materialized_view and not scope.call("should_full_refresh")
    if not (is_kept and scope.connection.catalog.is_defined_as(view, sql)):
        made = scope.call("get_replace_sql", old, view, sql) if old else scope.call("get_create_sql", view, sql)
        indexes = scope.settings.get("indexes") or []
        return script([made, *(scope.call("get_create_index_sql", view, index) for index in indexes)])
    refresh = scope.call("refresh_materialized_view", view)
    changes = scope.call("get_materialized_view_configuration_changes", old, scope.config)
    if not (changes and may_change_indexes(scope, view)):
        return refresh
    names = backup_relation, intermediate_relation
    return script([scope.call("get_alter_materialized_view_as_sql", view, changes, sql, old, *names), refresh])


def get_materialized_view_configuration_changes(
    scope: Scope, existing_relation: Relation, new_config: Json
) -> AttributeDict | None:
    """The indexes to drop and to create, or none if the view has those that are configured."""
    wanted = {
        (frozenset(map(str.lower, index["columns"])), bool(index.get("unique")), index.get("type") or "btree"): index
        for index in new_config.get("indexes") or []
    }
    changes = []
    for name, method, unique, columns in _indexes(scope, existing_relation):
        names = (columns or "").lower().split(",")
        if wanted.pop((frozenset(names), unique, method), None) is None:
            changes.append(_change("drop", name, {"columns": names, "unique": unique, "type": method}))
    changes += [_change("create", "", index) for index in wanted.values()]
    return AttributeDict(indexes=changes, has_changes=True, requires_full_refresh=False) if changes else None


def _indexes(scope: Scope, view: Relation) -> list[Row]:
    if scope.follows(step := "postgres__describe_materialized_view"):
        return list(map(tuple, scope.call(step, view)["indexes"]))
    return scope.connection.query(scope.call("get_show_indexes_sql", view))


def _change(action: str, name: str, index: Json) -> AttributeDict:
    context = AttributeDict(name=name, column_names=index["columns"], as_node_config=index)
    context.update(unique=bool(index.get("unique")), method=index.get("type") or "btree")
    return AttributeDict(action=action, context=context)


def index_changes_sql(scope: Scope, relation: Relation, index_changes: list[AttributeDict]) -> str:
    return script(
        scope.call("get_drop_index_sql", relation, change.context.name)
        if change.action == "drop"
        else scope.call("get_create_index_sql", relation, change.context.as_node_config)
        for change in index_changes
    )


def get_alter_materialized_view_as_sql(
    scope: Scope,
    relation: Relation,
    configuration_changes: Json,
    sql: Sql,
    existing_relation: Relation,
    backup_relation: Relation,
    intermediate_relation: Relation,
) -> object:
    if configuration_changes["requires_full_refresh"]:
        return scope.call("get_replace_sql", existing_relation, relation, sql)
    if scope.follows(step := "postgres__update_indexes_on_materialized_view"):
        return scope.call(step, relation, configuration_changes["indexes"])
    return index_changes_sql(scope, relation, configuration_changes["indexes"])


def materialized_view_execute_no_op(scope: Scope, target_relation: Relation) -> str:
    return scope.store_raw_result("main", f"skip {target_relation}", "skip", -1)


def materialized_view_execute_build_sql(
    scope: Scope, build_sql: Sql, existing_relation: Relation | None, target_relation: Relation, post_hooks: list[Json]
) -> str:
    scope.call("run_hooks", scope.lookup("pre_hooks"), inside_transaction=True)
    run_main_with_side_effects(scope, build_sql, existing_relation, target_relation)
    scope.call("run_hooks", post_hooks, inside_transaction=True)
    return scope.adapter.commit()


def run_main_with_side_effects(scope: Scope, sql: Sql, old: Relation | None, new: Relation) -> None:
    run_statement(scope, "main", str(sql))
    revokes = scope.call("should_revoke", old, full_refresh_mode=True)
    scope.call("apply_grants", new, scope.settings.get("grants"), should_revoke=revokes)
    scope.call("persist_docs", new, scope.lookup("model"))
