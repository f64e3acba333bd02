"""The macros that build a node although its own Jinja never calls them."""

from __future__ import annotations

import re

from sqlmill.graph.nodes import Built
from sqlmill.workspace.macros import UserMacro
from sqlmill.workspace.workspace import Workspace

# Macros that materializations call, by the kind of node that they serve. Any other built-in may serve all.
_SERVES = {"snapshot": "snapshot", "incremental": "incremental|merge|delete_insert", "seed": "csv|seed"}
_STRATEGY = re.compile(r"get_incremental_\w+_sql|snapshot_\w+_strategy")
_WRITES_NO_ROWS = re.compile(r"^generate_\w+_name$|test|grant|comment|persist_docs|catalog|freshness|^(ref|source)$")


def overrides(workspace: Workspace) -> dict[str, str]:
    """The text of each macro that a built-in materialization would call, by name."""
    found: dict[str, str] = {}
    for _, macro in sorted(workspace.manifest.macros.items()):
        prefix, _, name = macro.name.rpartition("__")
        is_used = macro.package_name == workspace.project.name and prefix in ("", *workspace.engine.dispatch_prefixes)
        is_built_in = is_used and (name in workspace.macros.builtins or f"default__{name}" in workspace.macros.builtins)
        if _STRATEGY.fullmatch(name) or (is_built_in and not _WRITES_NO_ROWS.search(name)):
            found[name] = found.get(name, "") + macro.macro_sql
    return found


def serves(macro: str, node: Built) -> bool:
    kind = next((kind for kind, pattern in _SERVES.items() if re.search(pattern, macro)), node.materialized)
    return kind == node.materialized and not macro.startswith("materialization_")


def own_materialization(workspace: Workspace, node: Built) -> str:
    macro = workspace.macros.materialization(node.materialized)
    return macro.node.macro_sql if isinstance(macro, UserMacro) else ""
