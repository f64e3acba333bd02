"""A target for an editor whose profile does not load. It is never connected to."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple

from sqlmill.context.settings_scope import Reads
from sqlmill.engines import BUILT_IN, engine_class
from sqlmill.engines.engine import Engine
from sqlmill.engines.extras import EXTRAS
from sqlmill.errors import SqlmillError
from sqlmill.files import load_yaml, read_text
from sqlmill.parse.loading import load_engine
from sqlmill.project.options import Options
from sqlmill.project.profile import Target, find_profiles
from sqlmill.project.project import Project, Render
from sqlmill.workspace.invocation import Settings

_ANY_TYPE = "duckdb"  # parsing needs some engine
_VARIABLE = re.compile(r"\{\{ env_var\('\w+'(?:, '([^']*)')?\) \}\}")


class StandIn(NamedTuple):
    engine: Engine
    reason: SqlmillError
    has_right_type: bool


def stand_in_for(settings: Settings, reads: Reads, reason: SqlmillError) -> StandIn:
    with suppress(SqlmillError):
        return StandIn(load_engine(settings, reads, _of_same_type), reason, True)
    engine = load_engine(settings, reads, lambda options, *_: _starter(options.target or "dev", "", _ANY_TYPE))
    return StandIn(engine, reason, False)


def _of_same_type(options: Options, project: Project, render: Render) -> Target:
    """With the name and type of the target that was meant. If that is unclear, all of the profile's must agree."""

    def word(value: object) -> str:
        with suppress(SqlmillError):
            return str(render(value)) if isinstance(value, str) else ""
        return ""

    path = find_profiles(options, project.root)
    name = options.profile or word(project.raw.get("profile"))
    profile = _mapping(_mapping(load_yaml(read_text(path, str(path)), str(path))).get(name))
    types = {key: word(_mapping(output).get("type")) for key, output in _mapping(profile.get("outputs")).items()}
    target = options.target or word(profile.get("target", "default"))
    possible = {types[target]} if target in types else set(types.values())
    if len(possible) != 1:
        raise SqlmillError("The profile does not show the target's type.")
    return _starter(target or str(next(iter(types))), name, possible.pop())


def _mapping(value: object) -> dict[object, object]:
    return value if isinstance(value, dict) else {}


def _starter(name: str, profile: str, kind: str) -> Target:
    """It has the settings that `init` writes, and none of the user's, so it names no database of theirs."""
    lines = (EXTRAS[kind] if kind in EXTRAS and kind not in BUILT_IN else engine_class(kind)).starter_profile
    text = _VARIABLE.sub(lambda found: found[1] or "unknown", "\n".join(lines))
    return Target(name, profile, kind, 1, load_yaml(text, "") or {}, "", 1)
