"""Misspelt and repeated keys in dbt_project.yml, apart from the configs inside its trees."""

from __future__ import annotations

from collections.abc import Sequence

from sqlmill.errors import closest
from sqlmill.files import KeyPath, Repeat
from sqlmill.parse.configs import levels_of, own_settings, renaming
from sqlmill.parse.diagnostics import Diagnostics, Ignored, repeat_slip
from sqlmill.project.project import CONFIG_TREES, KNOWN_KEYS, SWITCH_FLAGS, Project
from sqlmill.project.shapes import SWITCH, doubts, loose
from sqlmill.workspace.diagnostics import Diagnostic, Fix

_FLAGS = (*SWITCH_FLAGS, "warn_error_options", "indirect_selection", "use_colors_file")
# dbt's other flags either are acted on, or change only its warnings and its speed.
_UNSUPPORTED_FLAGS = ("builtin_macros_prefer_overrides", "use_catalogs_v2")


def add_project_slips(project: Project, diagnostics: Diagnostics) -> None:
    def add(message: str, keys: KeyPath, fix: Fix | None = None) -> Diagnostic:
        error = project.error(message, keys)
        return diagnostics.slip("CustomTopLevelKeyDeprecation", error, bool(project.shown_root), fix)

    for key, value in project.settings.items():
        if key.startswith("+"):
            slip = add(f"Indent '{key}' under models: or the like.", [key])
            ignore_levels(project, diagnostics, slip, ["models"], {key: value})
        elif key not in KNOWN_KEYS and (meant := closest(key, KNOWN_KEYS, 0.8)):
            slip = add(f"Unknown key '{key}'. Did you mean '{meant}'?", [key], renaming(key, meant, project.raw))
            ignore_levels(project, diagnostics, slip, [meant], value)
    for doubt in doubts(project.flags, dict.fromkeys(SWITCH_FLAGS, loose(SWITCH))):
        add(doubt.message, ["flags", *doubt.keys])
    for flag in filter(project.flags.get, () if project.shown_root else _UNSUPPORTED_FLAGS):
        diagnostics.warn("Unsupported", project.error(f"sqlmill ignores the flag '{flag}'.", ["flags", flag]))
    for key in project.flags:
        if key not in _FLAGS and (meant := closest(str(key), _FLAGS, 0.88)):
            add(f"Unknown flag '{key}'. Did you mean '{meant}'?", ["flags", key], renaming(key, meant, project.flags))
    for repeat in project.repeats:
        _add_repeat(project, diagnostics, repeat)


def _add_repeat(project: Project, diagnostics: Diagnostics, repeat: Repeat) -> None:
    slip = repeat_slip(repeat, project.shown("dbt_project.yml"), bool(project.shown_root))
    diagnostics.found.append(slip)
    *above, key = map(str, repeat.keys)
    if repeat.is_same:
        return
    if isinstance(repeat.dropped, dict) and not key.startswith("+"):
        ignore_levels(project, diagnostics, slip, [*above, key], repeat.dropped)
    elif above:
        ignore_levels(project, diagnostics, slip, above, {key: repeat.dropped})


def ignore_levels(
    project: Project, diagnostics: Diagnostics, slip: Diagnostic, meant_path: Sequence[str], level: object
) -> None:
    """Note that a level of a tree, with all below it, has no effect."""
    for path, below in levels_of(tuple(meant_path), level) if meant_path[0] in CONFIG_TREES else ():
        diagnostics.ignored.append(Ignored(slip, own_settings(below), project.name, "folder", path))
