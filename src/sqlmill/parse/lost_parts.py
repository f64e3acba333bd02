"""What is lost with a part of a properties file that has no effect: tests, and the configs of nodes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sqlmill.graph.nodes import Json

STORING = ("models", "seeds", "snapshots")


def tests_in(key: object, value: object) -> int:
    """How many tests a key's value declares."""
    if isinstance(value, list):
        return (
            len(value) if key in ("tests", "data_tests", "unit_tests") else sum(tests_in(None, item) for item in value)
        )
    return sum(tests_in(*pair) for pair in value.items()) if isinstance(value, dict) else 0


def configs_in(document: object, keys: Sequence[str | int], value: object) -> Iterator[tuple[str, str, Json]]:
    """The section, name and settings of each entry that a value would configure, if it stood at `keys`."""
    section, *inner = keys
    if section not in STORING or not isinstance(document, dict):
        return
    entries = value
    if len(inner) > 1:
        listed, index, *inner = document.get(section), *inner
        if not (isinstance(listed, list) and isinstance(index, int) and index < len(listed)):
            return
        if inner[0] == "versions" and len(inner) > 2:  # taken for a config of every version
            inner = inner[2:]
        for key in reversed(inner):
            value = {key: value}
        named = listed[index]
        entries = [{**value, "name": named.get("name")}] if isinstance(value, dict) and isinstance(named, dict) else []
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, dict) and isinstance(entry.get("config"), dict):
            yield str(section), str(entry.get("name")), entry["config"]
