"""The Jinja filter `probe`, which notes all that a template can reach on a value.

Run by dbt's own Python, `probe.py OUTPUT ARGUMENT...` is the dbt command with that filter added.
"""

import datetime
import enum
import json
import sys
from collections.abc import Mapping
from pathlib import Path

import jinja2

FUNCTION, UNDEFINED, ATTRIBUTES, TEXT = "<function>", "<undefined>", "<attributes>", "<text>"
OBJECT_DEPTH = 3
# These lead to the inner workings of dbt or of a library, so only their presence is noted.
CLOSED = {"connections", "cache", "agate_table", "behavior", "dependencies", "project_env_vars", "log_cache_events"}
# Each of dbt's objects has these from the library that writes it to a file.
SERIALIZING = {"ADDITIONAL_PROPERTIES", "Config", "json_schema", "validate"}
SERIALIZING |= {"from_msgpack", "to_msgpack", "to_dict_msgpack"}


def describe(environment, value, recorded=None, depth=OBJECT_DEPTH):
    """With `recorded`, what dbt gave for the same value, an object is asked for the attributes that dbt's has."""

    def attributes(names):
        found = {}
        for name in names:
            try:
                member = environment.getattr(value, name)
            except Exception:  # a property that fails is out of a template's reach
                continue
            if not isinstance(member, jinja2.Undefined):
                found[name] = describe(environment, member, wanted.get(name), 0 if name in CLOSED else depth - 1)
        return found

    known = recorded if isinstance(recorded, dict) else {}
    wanted = known.get(ATTRIBUTES, {})
    if isinstance(value, jinja2.Undefined):
        return UNDEFINED
    if recorded == "<object>":
        return recorded
    if isinstance(value, enum.Enum) or (wanted and isinstance(value, str)):
        return {TEXT: str(value), ATTRIBUTES: attributes(["name", "value"])}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, datetime.date):
        return f"<{type(value).__name__}>"
    if callable(value) and (recorded == FUNCTION or isinstance(value, type) or not _own_names(value)) and not wanted:
        return FUNCTION
    if isinstance(value, list | tuple | set | frozenset) and not wanted:
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        guides = [*(recorded if isinstance(recorded, list) else []), *[None] * len(items)]
        return [describe(environment, item, guide, depth) for item, guide in zip(items, guides, strict=False)]
    if depth <= 0 and recorded is None:
        return "<object>"
    if (isinstance(value, dict) or (isinstance(value, Mapping) and recorded is not None)) and not wanted:
        return {str(key): describe(environment, item, known.get(str(key)), depth) for key, item in value.items()}
    return {ATTRIBUTES: attributes(wanted or _own_names(value))}


def _own_names(value):
    is_librarys = type(value).__module__.startswith(("jinja2", "builtins"))
    return [] if is_librarys else _public_names(value)


def _public_names(value):
    lent = getattr(getattr(value, "_adapter", None), "_available_", ())  # `adapter` passes these on
    return [name for name in (*dir(value), *lent) if name[0] != "_" and name not in SERIALIZING]


def probe_filter(seen, recorded=None):
    @jinja2.pass_environment
    def probe(environment, value, label, names=False):
        """With `names`, only which names the value has, and whether each can be called."""
        guide = recorded.get(label) if recorded else None
        if names:
            listed = guide or (value if isinstance(value, Mapping) else _public_names(value))
            members = {name: environment.getitem(value, name) for name in listed}
            present = {name: member for name, member in members.items() if not isinstance(member, jinja2.Undefined)}
            seen[label] = {name: FUNCTION if callable(member) else "<value>" for name, member in present.items()}
        else:
            seen.setdefault(label, describe(environment, value, guide))
        return ""

    return probe


if __name__ == "__main__":
    output, seen = Path(sys.argv[1]), {}
    jinja2.defaults.DEFAULT_FILTERS["probe"] = probe_filter(seen)
    from dbt.cli.main import dbtRunner

    result = dbtRunner().invoke(sys.argv[2:])
    output.write_text(json.dumps(seen))
    sys.exit(not result.success)
