"""What a value in dbt's YAML must look like. The shapes of configs are in config_keys.py."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from sqlmill.errors import closest

Problem = tuple[str, tuple[Any, ...]]  # a message, and the keys that lead to the value


class Doubt(NamedTuple):
    """A wrong key or value that dbt's parser lets through."""

    message: str
    keys: tuple[str, ...]
    meant: str | None = None  # for a misspelt key
    beside: Collection[object] = ()  # the keys of that key's mapping


class Shape(NamedTuple):
    wanted: str
    fits: Callable[[Any], bool]
    members: Mapping[str, Shape] | None = None  # of a mapping that takes no other keys
    choices: tuple[str, ...] = ()  # of a config
    passes: Callable[[Any], bool] = lambda value: False  # whether dbt's parser takes a value that does not fit


def _is_text(value: object) -> bool:
    return not isinstance(value, list | dict | bool)


def _is_name(value: object) -> bool:
    """A word processor's quotes are not YAML's, and would become part of the name."""
    return _is_text(value) and not (isinstance(value, str) and value.startswith(("‘", "’", "“", "”")))


def _all(fits: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and all(map(fits, value))


def _is_word(value: object) -> bool:
    return isinstance(value, str) and _is_name(value)


def mapping(**members: Shape) -> Shape:
    return Shape("a mapping", lambda value: isinstance(value, dict), members or None)


ANY = Shape("anything", lambda value: True)
PROSE = Shape("text (put it in quotes)", lambda value: not isinstance(value, list | dict))
NAME = Shape("text, in straight quotes or none", _is_name, passes=_is_text)
WORD = Shape("text, in straight quotes or none", _is_word, passes=lambda value: isinstance(value, str))
WORDS = Shape(
    "text or a list of texts",
    lambda value: _is_word(value) or _all(_is_word)(value),
    passes=lambda value: isinstance(value, str) or _all(_is_text)(value),
)
WORD_LIST = Shape("a list of texts", _all(_is_word))
SWITCH = Shape("true or false (for a var, add `| as_bool`)", lambda value: isinstance(value, bool))
COUNT = Shape("a whole number", lambda value: str(value).isdecimal())
MAPPING = mapping()
MAPPINGS = Shape("a list of mappings", _all(lambda value: isinstance(value, dict)))
KEY = Shape(WORDS.wanted, lambda value: value is False or WORDS.fits(value), passes=ANY.fits)
TYPES = Shape(
    "a mapping of names to types",
    lambda v: isinstance(v, dict) and all(_is_word(kind or "") for kind in v.values()),
    passes=MAPPING.fits,
)


def unchecked(wanted: str) -> Shape:
    return Shape(wanted, ANY.fits)


def loose(shape: Shape) -> Shape:
    """dbt's parser takes any value here, so a wrong one must not stop the project."""
    members = shape.members and {name: loose(member) for name, member in shape.members.items()}
    return shape._replace(members=members, passes=ANY.fits)


def one_of(*choices: str) -> Shape:
    return Shape("text", ANY.fits, choices=choices)


def _each(shape: Shape, names: str) -> dict[str, Shape]:
    return dict.fromkeys(names.split(), shape)


_THRESHOLD = mapping(count=COUNT, period=WORD)
CONTRACT = mapping(enforced=SWITCH, alias_types=SWITCH, checksum=ANY)
PERSIST_DOCS = mapping(relation=ANY, columns=ANY)
DOCS = mapping(show=SWITCH, node_color=NAME)
QUOTING = mapping(**_each(SWITCH, "database schema identifier column project dataset catalog snowflake_ignore_case"))
FRESHNESS = mapping(warn_after=_THRESHOLD, error_after=_THRESHOLD, filter=PROSE, build_after=MAPPING)
META_COLUMNS = mapping(**_each(WORD, "dbt_valid_to dbt_valid_from dbt_scd_id dbt_updated_at dbt_is_deleted"))
PROPERTIES: dict[str, Shape] = {
    **_each(PROSE, "label loader"),
    **_each(NAME, "identifier model"),
    **_each(WORD, "data_type relation defined_in maturity profile target-path log-path packages-install-path"),
    "depends_on": WORD_LIST,
    **_each(SWITCH, "quote restrict-access"),
    **_each(MAPPING, "owner config"),
    **_each(MAPPINGS, "arguments given dispatch"),
}


def problems(settings: Mapping[Any, object], shapes: Mapping[str, Shape]) -> Iterator[Problem]:
    """Values of a wrong shape. A null is no problem: it is the same as leaving the key out."""
    for key, value in settings.items():
        if value is None or (shape := shapes.get(key)) is None:
            continue
        if not (shape.fits(value) or shape.passes(value)):
            yield f"'{key}' must be {shape.wanted}.", (key,)
        elif shape.members and isinstance(value, dict):
            yield from ((message, (key, *keys)) for message, keys in problems(value, shape.members))


def strict_problems(settings: Mapping[Any, object], shapes: Mapping[str, Shape]) -> Iterator[Problem]:
    """For the places in which dbt lets nothing through."""
    yield from problems(settings, shapes)
    yield from ((each.message, each.keys) for each in doubts(settings, shapes))


def doubts(settings: Mapping[Any, object], shapes: Mapping[str, Shape]) -> Iterator[Doubt]:
    """Among settings that have no problems."""
    for key, value in settings.items():
        if value is None or (shape := shapes.get(key)) is None:
            continue
        if not shape.fits(value):
            yield Doubt(f"'{key}' must be {shape.wanted}.", (key,))
        elif shape.members and isinstance(value, dict):
            for inner in [inner for inner in value if inner not in shape.members]:
                meant = closest(str(inner), shape.members)
                hint = f"Did you mean '{meant}'?" if meant else f"It takes: {', '.join(shape.members)}."
                yield Doubt(f"'{key}' has no key '{inner}'. {hint}", (key, inner), meant, value)
            yield from (each._replace(keys=(key, *each.keys)) for each in doubts(value, shape.members))
