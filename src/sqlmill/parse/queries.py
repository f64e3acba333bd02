"""A query from the command line, as a node."""

from __future__ import annotations

from sqlmill.graph.nodes import Code
from sqlmill.project.config_keys import DEFAULTS
from sqlmill.workspace.workspace import Workspace


def query_node(workspace: Workspace, sql: str, name: str, flag: str) -> Code:
    """Like a hook, it may ref() anything. Messages give the flag as its place."""
    package = workspace.project.name
    return Code(
        name=name,
        resource_type="sql_operation",
        package_name=package,
        path=name,
        original_file_path=flag,
        unique_id=f"sql_operation.{package}.{name}",
        fqn=[package, name],
        config=dict(DEFAULTS["analyses"]),
        database=workspace.engine.database,
        schema=workspace.engine.schema,
        alias=name,
        raw_code=sql,
    )
