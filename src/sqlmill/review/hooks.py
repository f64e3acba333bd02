"""Running the part of a node's hooks that changes its own rows, on its scratch table."""

from __future__ import annotations

import re

from sqlmill.context.scope import Scope
from sqlmill.engines.relation import Relation
from sqlmill.graph.nodes import Node
from sqlmill.review.guard import StatementLog
from sqlmill.sql.statements import read_statements
from sqlmill.sql.unrendered import CHANGES_ROWS

_CALLS_PROCEDURE = re.compile(r"^\s*(call|do|exec|execute)\b", re.I | re.M)
_DESCRIBES_OR_LINKS = re.compile(r"\b(comment\s+on|references)\b", re.I)


def hook_text(node: Node) -> str:
    return "\n;".join(hook["sql"] for hook in node.hooks)


def run_on_own_rows(scope: Scope, log: StatementLog, sql: str, table: Relation) -> None:
    """Grants, indexes and queries are left out. Tables that the rest may change are noted in `log`."""
    connection, own = scope.connection, scope.run.database.key(table)[1:]
    for statement in read_statements(sql, scope.engine.dialect.name, scope.engine.fold):
        if statement.kind == "setting" or statement.makes_temporary or log.is_temporary(statement.target):
            connection.execute(statement.text)
        elif statement.kind == "unknown" and _CALLS_PROCEDURE.search(statement.text):
            log.not_written.add(own[-1])
        elif statement.kind != "write" or not CHANGES_ROWS.search(statement.text):
            continue
        elif statement.target[-2:] != own:
            log.not_written.update(statement.target[-1:])
        elif connection.catalog.columns(table) and not _DESCRIBES_OR_LINKS.search(statement.text):
            connection.execute(statement.text)
    connection.commit()
