"""The comment that goes with every statement, for the database's own logs."""

from __future__ import annotations

import json

from sqlmill.context.run_context import RunContext
from sqlmill.context.scope import Overrides, Scope
from sqlmill.errors import ProjectError
from sqlmill.graph.nodes import Built
from sqlmill.version import DBT_VERSION, __version__


def query_comment(context: RunContext, node: Built | None) -> tuple[str, str]:
    """What goes before a statement, and what goes after it."""
    setting = context.workspace.project.settings.get("query-comment", {})
    if not isinstance(setting, dict):
        setting = {"comment": setting}
    if "comment" in setting:
        names = {"node": node, "connection_name": node.unique_id if node else "master"}
        overrides = Overrides(names, vars=context.options.vars)  # all that dbt gives it
        scope = Scope(context, context.workspace.project.name, None, False, overrides)
        text = scope.render(setting["comment"] or "").strip()
        if "*/" in text or "/*" in text:
            raise ProjectError("query-comment must not hold /* or */.", "dbt_project.yml")
    else:
        target = context.engine.target
        # Cost reports look for dbt's keys.
        fields = {"app": "dbt", "dbt_version": DBT_VERSION, "sqlmill_version": __version__}
        fields |= {"profile_name": target.profile_name, "target_name": target.name}
        fields |= {"node_id": node.unique_id} if node else {"connection_name": "master"}
        text = json.dumps(fields).replace("*", "\\u002a")
    if not text:
        return "", ""
    return ("", f"\n/* {text} */") if setting.get("append") else (f"/* {text} */\n", "")
