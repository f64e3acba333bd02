"""Telling of the overrides that sqlmill's own materializations do not call."""

from __future__ import annotations

from sqlmill.builtins.steps import NOT_CALLED, REPLACING
from sqlmill.errors import ProjectError
from sqlmill.parse.diagnostics import Diagnostics
from sqlmill.workspace.workspace import Workspace


def warn_of_uncalled_overrides(workspace: Workspace, diagnostics: Diagnostics) -> None:
    macros, engine = workspace.macros, workspace.engine
    if engine.capabilities.hosts_adapter:
        return
    groups: dict[str, tuple[str, ...]] = dict(NOT_CALLED)
    if not engine.capabilities.has_transactions:
        groups["replace a relation in an order that survives a failure without a transaction"] = REPLACING
    for instead, names in groups.items():
        for name in names:
            if macro := macros.override_of(name, macros.root):
                message = f"sqlmill's materializations {instead}, so they do not call this '{name}' where dbt's do."
                error = ProjectError(message + engine.dialect.adapter_advice, macro.shown_path, macro.block.line)
                diagnostics.warn("OverrideNotCalled", error)
