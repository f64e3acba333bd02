"""The macros that dbt-postgres adds."""

from __future__ import annotations

from sqlmill.builtins.materialized_views import index_changes_sql
from sqlmill.context.scope import Scope
from sqlmill.engines.relation import Relation
from sqlmill.graph.nodes import Json

postgres__update_indexes_on_materialized_view = index_changes_sql


def postgres_escape_comment(scope: Scope, comment: str) -> str:
    return scope.dialect.text(comment)


def postgres_get_relations(scope: Scope) -> object:
    return scope.call("dbt.default__get_relations")


def postgres__make_relation_with_suffix(scope: Scope, base_relation: Relation, suffix: str, dstring: bool) -> Relation:
    """The name is cut to leave room for the suffix. With `dstring`, digits make it unique."""
    ending = f"{suffix}{scope.engine.run.digits() if dstring else ''}"
    room = base_relation.max_name_length - len(ending.encode())
    stem = (base_relation.identifier or "").encode()[:room].decode(errors="ignore")
    return base_relation.replace(identifier=stem + ending)


def postgres__describe_materialized_view(scope: Scope, relation: Relation) -> Json:
    return {"indexes": scope.call("run_query", scope.call("get_show_indexes_sql", relation))}
