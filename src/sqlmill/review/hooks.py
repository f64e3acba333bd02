"""Running the part of a node's hooks that changes its own rows, on its scratch table."""

from __future__ import annotations

import re

from sqlmill.engines.relation import Relation
from sqlmill.graph.nodes import Node
from sqlmill.jinja.scope import Scope
from sqlmill.review.guard import Watch
from sqlmill.review.statements import read_statements

HOOKS = ("pre-hook", "post-hook")
CHANGES_ROWS = re.compile(
    r"\b(insert|update|delete|merge|truncate)\b"
    r"|\balter\s+table\b.*\b(column|add(?!\s+(constraint|primary|foreign|unique|check|row)\b))\b",
    re.I | re.S,
)


def hook_text(node: Node) -> str:
    return "\n;".join(hook["sql"] for key in HOOKS for hook in node.config.get(key) or ())


def run_on_own_rows(scope: Scope, watch: Watch, sql: str, table: Relation) -> None:
    """Grants, indexes and queries are left out. What would change another table's rows is noted in `watch`."""
    connection, own = scope.connection, scope.invocation.database.key(table)[1:]
    for statement in read_statements(sql, scope.engine):
        if statement.kind == "setting" or statement.makes_temporary or watch.is_temporary(statement.target):
            connection.execute(statement.text)
        elif statement.kind != "write" or not CHANGES_ROWS.search(statement.text):
            continue
        elif statement.target[-2:] != own:
            watch.not_written.update(statement.target[-1:])
        elif connection.columns(table) and not re.search(r"\breferences\b", statement.text, re.I):
            connection.execute(statement.text)
    connection.commit()
