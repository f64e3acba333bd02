"""What parsing found, as `check` lists it."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from sqlmill.graph.nodes import Built
from sqlmill.workspace.diagnostics import Diagnostic, distinct
from sqlmill.workspace.workspace import Workspace


def listed(workspace: Workspace, selected: Collection[str] | None = None) -> Iterator[tuple[Diagnostic, bool]]:
    """Each diagnostic, explained, and whether it is an error. A selection keeps those of its nodes and their files."""
    reporter, paths = workspace.reporter, set(_files_of(workspace, selected or ()))
    for each in distinct(workspace.diagnostics):
        is_error = each.severity == "error"
        if not is_error:
            is_hidden = each.is_in_package or each.is_implied or reporter.is_silenced(each.name)
            if each.severity == "info" or (is_hidden and not each.stops):
                continue
            if selected is not None and each.path not in paths and not any(key in selected for key in each.stops):
                continue
            is_users_slip = each.severity == "slip" and not each.is_in_package
            is_error = is_users_slip and bool(each.stops or not reporter.is_tolerated(each.name))
        yield each.explained(workspace.manifest), is_error or reporter.is_error(each.name)


def _files_of(workspace: Workspace, selected: Collection[str]) -> Iterator[str]:
    for node in map(workspace.manifest.nodes.__getitem__, selected):
        yield workspace.shown_path(node)
        if isinstance(node, Built) and node.patch_path:
            package, _, path = node.patch_path.partition("://")
            yield workspace.packages[package].shown(path)
