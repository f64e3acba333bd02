"""Macros that write the SQL to put one relation in the place of another."""

from __future__ import annotations

import re
from collections.abc import Iterable

from sqlmill.builtins.materializations.build import Build
from sqlmill.builtins.steps import THROUGH_BACKUP
from sqlmill.context.scope import Scope
from sqlmill.engines.dialect import Sql
from sqlmill.engines.relation import Relation
from sqlmill.graph.nodes import Json

_CREATE_VIEW = re.compile(r"^(\s*create)(?=\s+view\b)", re.I | re.M)


def script(statements: Iterable[object]) -> str:
    return ";\n".join(filter(None, (str(sql).strip().removesuffix(";") for sql in statements)))


def get_replace_sql(scope: Scope, existing_relation: Relation, target_relation: Relation, sql: Sql) -> object:
    if existing_relation.type == target_relation.type:
        return scope.call(f"get_replace_{target_relation.type}_sql", target_relation, sql)
    return _through_backup(scope, existing_relation, target_relation, sql)


def _through_backup(scope: Scope, old: Relation, new: Relation, sql: Sql) -> str:
    """The query may read the old relation, which is dropped only when the new one is in place."""
    return script(
        [
            scope.call("get_create_intermediate_sql", new, sql),
            scope.call("get_create_backup_sql", old),
            scope.call("get_rename_intermediate_sql", new),
            scope.call("get_drop_backup_sql", old),
        ]
    )


def get_replace_view_sql(scope: Scope, relation: Relation, sql: Sql) -> str:
    return _CREATE_VIEW.sub(r"\1 or replace", str(scope.call("get_create_view_as_sql", relation, sql)), count=1)


def get_replace_table_sql(scope: Scope, relation: Relation, sql: Sql) -> object:
    table = relation.replace(type="table")
    if old := scope.adapter.get_relation(*table.path):
        return _through_backup(scope, table.replace(type=old.type), table, sql)
    return scope.call("get_create_sql", table, sql)


def get_replace_materialized_view_sql(scope: Scope, relation: Relation, sql: Sql) -> str:
    view = relation.replace(type="materialized_view")
    if scope.engine.capabilities.has_transactions and scope.follows(*THROUGH_BACKUP):
        return _through_backup(scope, view, view, sql)
    return script([scope.call("get_drop_sql", view), scope.call("get_create_sql", view, sql)])


def get_create_intermediate_sql(scope: Scope, relation: Relation, sql: Sql) -> str:
    built = scope.call("make_intermediate_relation", relation)
    return script([scope.call("get_drop_sql", built), scope.call("get_create_sql", built, sql)])


def get_rename_intermediate_sql(scope: Scope, relation: Relation) -> object:
    return scope.call("get_rename_sql", scope.call("make_intermediate_relation", relation), relation.identifier)


def get_create_backup_sql(scope: Scope, relation: Relation) -> str:
    backup = scope.call("make_backup_relation", relation, relation.type)
    return script([scope.call("get_drop_sql", backup), scope.call("get_rename_sql", relation, backup.identifier)])


def get_drop_backup_sql(scope: Scope, relation: Relation) -> object:
    return scope.call("get_drop_sql", scope.call("make_backup_relation", relation, relation.type))


def handle_existing_table(scope: Scope, full_refresh: bool, old_relation: Relation) -> str:
    return scope.adapter.drop_relation(old_relation)


def create_or_replace_view(scope: Scope) -> Json:
    """The whole of a view's materialization."""
    with Build(scope, "view") as build:
        if build.existing and build.existing.is_table and scope.follows("handle_existing_table"):
            scope.call("handle_existing_table", scope.call("should_full_refresh"), build.existing)
            build.existing = scope.run.database.find(build.target)
        build.replace(lambda view: scope.call("get_create_view_as_sql", view, scope.lookup("sql")))
    return build.result


def can_clone_table(scope: Scope) -> bool:
    """If not, `clone` makes views."""
    return scope.engine.capabilities.clones_tables


def create_or_replace_clone(scope: Scope, this_relation: Relation, defer_relation: Relation) -> str:
    return scope.engine.ddl(scope.dialect, scope.node).clone(this_relation, defer_relation, scope.settings)
