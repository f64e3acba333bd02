"""The syntax of `--select` and of selectors.yml, read into one small tree."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct

from sqlmill.errors import UsageError, closest, suggest
from sqlmill.graph.nodes import Json

INDIRECT_MODES = ("eager", "cautious", "buildable", "empty")

_WORD = re.compile(
    r"(?P<childrens_parents>@)?(?:(?P<parents_depth>\d*)(?P<parents>\+))?"
    r"(?:(?P<method>[\w.]+):)?(?P<value>.*?)"
    r"(?:(?P<children>\+)(?P<children_depth>\d*))?",
    re.DOTALL,
)
_SWITCHES = ("parents", "children", "childrens_parents")
_KEYS = ("method", "value", "exclude", "indirect_selection", "parents_depth", "children_depth", *_SWITCHES)


class Criterion(Struct, frozen=True, kw_only=True):
    """One method and its value, with the graph operators around it."""

    method: str
    value: str
    parents: bool = False
    parents_depth: int | None = None
    children: bool = False
    children_depth: int | None = None
    childrens_parents: bool = False
    indirect_selection: str | None = None


class Combination(Struct, frozen=True):
    operator: Literal["union", "intersection", "difference"]
    parts: list[Expression]


Expression = Criterion | Combination


def parse_arguments(arguments: Iterable[str]) -> Combination:
    """Spaces unite, and commas, which bind tighter, intersect."""
    words = [word for argument in arguments for word in argument.split()]
    return Combination("union", [_parse_word(word) for word in words])


def _parse_word(word: str) -> Combination:
    parts = word.split(",")
    if not all(parts):
        raise UsageError(f"'{word}' has a comma with nothing on one side. Write 'a b' for either, or 'a,b' for both.")
    return Combination("intersection", [_criterion(_spell_out(part)) for part in parts])


def parse_definition(definition: object) -> Expression:
    """A `definition` of selectors.yml, or a part of one."""
    if isinstance(definition, str):
        is_one_word = not re.search(r"[\s,]", definition)
        return _criterion(_spell_out(definition)) if is_one_word else parse_arguments([definition])
    if not isinstance(definition, dict):
        raise UsageError(f"Expected text or a mapping, but found {definition!r}.")
    rest = {key: value for key, value in definition.items() if key != "exclude"}
    excluded = _as_list(definition, "exclude")
    included: Expression
    if rest.keys() == {"union"} or rest.keys() == {"intersection"}:
        (operator,) = rest
        parts: list[Expression] = []
        for entry in _as_list(rest, operator):
            if isinstance(entry, dict) and entry.keys() == {"exclude"}:
                excluded += _as_list(entry, "exclude")
            else:
                parts.append(parse_definition(entry))
        included = Combination(operator, parts)
    elif "method" in rest or len(rest) != 1:
        included = _criterion(rest)
    else:
        ((method, value),) = rest.items()
        if isinstance(value, list | dict):
            hint = suggest(str(method), ["union", "intersection", "exclude"])
            raise UsageError(f"'{method}' takes a single value.{hint}")
        included = _criterion({"method": method, "value": value})
    if not excluded:
        return included
    return Combination("difference", [included, Combination("union", list(map(parse_definition, excluded)))])


def _as_list(mapping: Json, key: str) -> list[object]:
    value = mapping.get(key, [])
    if not isinstance(value, list):
        raise UsageError(f"'{key}' must be a list.")
    return list(value)


def _spell_out(word: str) -> Json:
    """The long form of a word such as `2+tag:nightly`."""
    match = _WORD.fullmatch(word)
    assert match  # every group is optional
    fields: Json = {key: key in _SWITCHES or text for key, text in match.groupdict().items() if text}
    value = fields.setdefault("value", "")
    if "/" in value or os.sep in value:
        fields.setdefault("method", "path")
    elif value.lower().endswith((".sql", ".py", ".csv")):
        fields.setdefault("method", "file")
    return {"method": "fqn"} | fields


def _criterion(fields: Json) -> Criterion:
    for key in fields.keys() - _KEYS:
        if meant := closest(str(key), _KEYS, cutoff=0.75):
            raise UsageError(f"Unknown key '{key}'. Did you mean '{meant}'?")
    if "method" not in fields or fields.get("value") is None or isinstance(fields["value"], list | dict):
        raise UsageError(f"Expected a 'method' with one 'value', a 'union' or an 'intersection', but found {fields!r}.")
    for key in _SWITCHES:
        if not isinstance(fields.get(key, False), bool):
            raise UsageError(f"'{key}' must be true or false.")
    if fields.get("childrens_parents") and fields.get("children"):
        raise UsageError(f"'@' already selects the children of '{fields['value']}'. Drop the '+' after it.")
    mode = fields.get("indirect_selection")
    return Criterion(
        method=str(fields["method"]),
        value=str(fields["value"]),
        parents_depth=_depth(fields, "parents_depth"),
        children_depth=_depth(fields, "children_depth"),
        indirect_selection=None if mode is None else one_of(INDIRECT_MODES, str(mode), "indirect selection"),
        **{key: fields.get(key, False) for key in _SWITCHES},
    )


def _depth(fields: Json, key: str) -> int | None:
    if fields.get(key) is None:
        return None
    if not str(fields[key]).isdecimal():
        raise UsageError(f"'{key}' must be a whole number, not {fields[key]!r}.")
    return int(fields[key])


def one_of(choices: Iterable[str], value: str, what: str) -> str:
    choices = list(choices)
    if value not in choices:
        hint = suggest(value, choices) or f" Choose from: {', '.join(choices)}."
        raise UsageError(f"Unknown {what} '{value}'.{hint}")
    return value


def selectors_for_manifest(selectors: Mapping[str, Json]) -> Json:
    """The entries of selectors.yml as manifest.json holds them, with short forms spelt out."""
    return {name: entry | {"definition": _long_form(entry["definition"])} for name, entry in selectors.items()}


def _long_form(definition: object) -> object:
    if isinstance(definition, str):
        return _spell_out(definition)
    if isinstance(definition, list):
        return [_long_form(part) for part in definition]
    if not isinstance(definition, dict) or len(definition) != 1:
        return definition
    ((key, value),) = definition.items()
    return {key: _long_form(value)} if isinstance(value, list) else {"method": key, "value": value}
