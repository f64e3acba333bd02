"""The macros that dbt-snowflake adds."""

from __future__ import annotations

from sqlmill.context.scope import Scope


def get_current_query_tag(scope: Scope) -> str | None:
    return scope.connection.query("show parameters like 'query_tag' in session")[0][1] if scope.execute else None


def set_query_tag(scope: Scope) -> str | None:
    """Returns the tag to put back."""
    if not (scope.execute and (tag := scope.settings.get("query_tag"))):
        return None
    former: str | None = scope.call("get_current_query_tag")
    scope.connection.execute(f"alter session set query_tag = {scope.dialect.text(tag)}")
    return former


def unset_query_tag(scope: Scope, original_query_tag: str | None) -> str:
    if scope.execute and scope.settings.get("query_tag"):
        change = (
            f"set query_tag = {scope.dialect.text(original_query_tag)}" if original_query_tag else "unset query_tag"
        )
        scope.connection.execute(f"alter session {change}")
    return ""
