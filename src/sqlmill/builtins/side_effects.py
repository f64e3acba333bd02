"""Macros for what hangs on a built relation: grants, comments and indexes."""

from __future__ import annotations

from sqlmill.builtins.incremental_sql import find_column
from sqlmill.builtins.statements import run_statement
from sqlmill.context.functions import diff_of_two_dicts
from sqlmill.context.scope import Scope
from sqlmill.engines.relation import Relation
from sqlmill.errors import TemplateError
from sqlmill.graph.nodes import Json


def copy_grants(scope: Scope) -> bool:
    return scope.connection.ddl.copies_grants if scope.execute else True


def should_revoke(scope: Scope, existing_relation: Relation | None, full_refresh_mode: bool = True) -> bool:
    """A relation that starts afresh has only the privileges that the database gives to new ones, and keeps those."""
    return existing_relation is not None and (not full_refresh_mode or bool(scope.call("copy_grants")))


def get_grant_sql(scope: Scope, relation: Relation, privilege: str, grantees: list[str]) -> str:
    return scope.connection.ddl.grant(relation, privilege, grantees)


def get_revoke_sql(scope: Scope, relation: Relation, privilege: str, grantees: list[str]) -> str:
    return scope.connection.ddl.revoke(relation, privilege, grantees)


def apply_grants(scope: Scope, relation: Relation, grant_config: Json | None, should_revoke: bool = True) -> str:
    if not grant_config:
        return ""
    if not scope.engine.capabilities.has_grants:
        scope.warn("GrantsNotSupported", f"{scope.engine.profile_type} has no GRANT, so 'grants' changes nothing.")
        return ""
    held = scope.connection.catalog.grants(relation) if should_revoke else {}
    unquoted = {privilege: [name.strip('"') for name in names] for privilege, names in grant_config.items()}
    statements = [
        scope.call("get_revoke_sql", relation, privilege, list(map(scope.connection.ddl.grantee, names)))
        for privilege, names in diff_of_two_dicts(held, unquoted).items()
    ]
    for privilege, names in diff_of_two_dicts(grant_config, held).items():
        statements.append(scope.call("get_grant_sql", relation, privilege, names))
    if statements:
        run_statement(scope, None, ";\n".join(statements))
    return ""


def persist_docs(
    scope: Scope, relation: Relation, model: Json, for_relation: bool = True, for_columns: bool = True
) -> str:
    wanted = scope.settings.get("persist_docs") or {}
    if not isinstance(wanted, dict):
        raise TemplateError("persist_docs takes a mapping, such as {relation: true, columns: true}.")
    comment = model["description"] or None if for_relation and wanted.get("relation") else None
    comments = {}
    if for_columns and wanted.get("columns") and model["columns"]:
        present = scope.connection.catalog.columns(relation)
        absent = []
        for name, documented in model["columns"].items():
            column = find_column(present, name)
            if column is None:
                absent.append(name)
            elif documented.get("description"):
                comments[column] = documented["description"]
        if absent:
            scope.warn("JinjaLogWarning", f"{relation.render()} lacks these documented columns: {', '.join(absent)}")
    scope.connection.comment_on(relation, comment, comments)
    return ""


def alter_relation_comment(scope: Scope, relation: Relation, relation_comment: str) -> str:
    known = relation if relation.type or not scope.execute else scope.run.database.find(relation) or relation
    kind = (known.type or "table").replace("_", " ")
    return f"comment on {kind} {relation.render()} is {scope.dialect.text(relation_comment)};"


def alter_column_comment(scope: Scope, relation: Relation, column_dict: dict[str, Json]) -> str:
    present = scope.adapter.get_columns_in_relation(relation)
    return "\n".join(
        f"comment on column {relation.render()}.{column.quoted} is {scope.dialect.text(documented['description'])};"
        for name, documented in column_dict.items()
        if (column := find_column(present, name))
    )


def get_show_indexes_sql(scope: Scope, relation: Relation) -> str:
    return scope.connection.catalog.indexes_sql(relation) if scope.execute else ""


def get_drop_index_sql(scope: Scope, relation: Relation, index_name: str) -> str:
    return f"drop index if exists {relation.replace(identifier=index_name).include(database=False).render()}"


def get_create_index_sql(scope: Scope, relation: Relation, index_dict: Json) -> str:
    return scope.connection.ddl.create_index(relation, index_dict)


def create_indexes(scope: Scope, relation: Relation) -> str:
    for index in scope.settings.get("indexes") or [] if "indexes" in scope.engine.capabilities.configs else []:
        if sql := scope.call("get_create_index_sql", relation, index):
            run_statement(scope, None, sql)
    return ""
