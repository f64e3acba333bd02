"""Options as flags again, for the commands that messages suggest."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping

from sqlmill.project.options import Options
from sqlmill.secrets import without_secrets

# The options that decide where a command acts, which other relations it reads, and what it does.
PLACE_FLAGS = ("project_dir", "profiles_dir", "profile", "target", "target_path", "vars")
STATE_FLAGS = ("state", "defer", "defer_state", "favor_state")
WORK_FLAGS = (
    *("select", "exclude", "selector", "indirect_selection", "resource_types", "exclude_resource_types"),
    *("full_refresh", "empty", "sample", "event_time_start", "event_time_end"),
    *("store_failures", "test_first", "export_saved_queries"),
)


def as_flags(options: Options, names: Iterable[str]) -> list[str]:
    """The words that set those of the named options that differ from their defaults."""
    words, usual = [], Options()
    for name in names:
        value, flag = getattr(options, name), name.replace("_", "-")
        if value == getattr(usual, name) or value == []:
            continue
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif isinstance(value, Mapping):
            import yaml

            text = yaml.safe_dump(
                without_secrets(value), default_flow_style=True, allow_unicode=True, width=sys.maxsize
            )
            words += [f"--{flag}", text.strip()]
        else:
            words += [f"--{flag}", *map(str, value if isinstance(value, list | tuple) else [value])]
    return words
