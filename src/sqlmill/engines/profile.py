"""Reading a target's keys into the typed profile that its engine declares."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cache
from typing import Annotated, ClassVar, Literal, Self, TypeVar, get_args, get_origin

from msgspec import Struct, structs

from sqlmill.errors import closest, suggest
from sqlmill.graph.nodes import Json
from sqlmill.project.profile import Target

T = TypeVar("T")
Public = Annotated[T, "public"]  # Jinja's `target` has it
Secret = Annotated[T, "secret"]  # it is masked wherever it would be shown


class Profile(Struct, frozen=True, kw_only=True):
    """The keys of a target. A field with no default is required, and a null is the same as no key.

    For a rule that spans several keys, raise ValueError in `__post_init__`.
    """

    aliases: ClassVar[dict[str, str]] = {}  # other names of fields
    ignored_keys: ClassVar[tuple[str, ...]] = ()  # dbt's adapter takes them, so they are no misspellings

    @classmethod
    def known_keys(cls) -> list[str]:
        return [*cls.__struct_fields__, *cls.ignored_keys, *cls.aliases]

    @classmethod
    def read(cls, target: Target) -> Self:
        """The target's profile. Refuses missing keys, misspelt keys and values of the wrong type."""
        known = cls.known_keys()
        for key in target.settings:
            if key not in known and (meant := closest(key, [*known, "threads"], 0.8)):
                raise target.error(f"unknown key '{key}'. Did you mean '{meant}'?")
        given = {cls.aliases.get(key, key): value for key, value in target.settings.items() if value is not None}
        values = {}
        try:
            for field in _fields(cls):
                if field.name in given:
                    values[field.name] = _converted(field.name, given[field.name], field.type)
                elif field.required:
                    raise ValueError(f"'{field.name}' is required for {target.type}.")
            return cls(**values)
        except ValueError as error:
            raise target.error(str(error)) from None

    def require(self, keys: Collection[str], purpose: str) -> None:
        if missing := [key for key in keys if getattr(self, key) is None]:
            raise ValueError(f"'{missing[0]}' is required for {purpose}.")

    def given(self, *keys: str) -> Json:
        """Those of the keys that are set, with their values."""
        return {key: value for key in keys if (value := getattr(self, key)) is not None}

    def _marked(self, mark: str) -> Json:
        return {each.name: getattr(self, each.name) for each in _fields(type(self)) if mark in get_args(each.type)}

    def public_settings(self) -> Json:
        """The keys of Jinja's `target` that come from the profile, under each of their names. Never a credential."""
        public = self._marked("public")
        return public | {alias: public[key] for alias, key in self.aliases.items() if key in public}

    def credentials(self) -> list[str]:
        return [str(value) for value in self._marked("secret").values() if value]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # the fields hold credentials


_fields = cache(structs.fields)


def _converted(key: str, value: object, kind: object) -> object:
    """A value as its field's type. Numbers and switches may come as text, which is all that env_var() gives."""
    if get_origin(kind) is Annotated:
        kind = get_args(kind)[0]
    kinds = get_args(kind) if type(None) in get_args(kind) else (kind,)
    if kinds[0] is int:
        if not str(value).isdecimal():
            raise ValueError(f"'{key}' must be a whole number.")
        return int(str(value))
    if kinds[0] is bool:
        return _choice(key, value, ("true", "false")) == "true"
    if get_origin(kinds[0]) is Literal:
        return None if value == "" and len(kinds) > 1 else _choice(key, value, get_args(kinds[0]))
    if kinds[0] == Json and not isinstance(value := value or {}, dict):
        raise ValueError(f"'{key}' must be a mapping.")
    return str(value) if kinds[0] is str else value


def _choice(key: str, value: object, choices: Collection[str]) -> str:
    if (word := str(value).lower()) not in choices:
        hint = suggest(word, choices) or f" Use one of: {', '.join(choices)}."
        raise ValueError(f"'{key}' cannot be '{value}'.{hint}")
    return word


def values_under(settings: Json | None, pattern: str) -> list[str]:
    """The values whose keys match a pattern, to find the credentials in a mapping of free keys."""
    return [str(value) for key, value in (settings or {}).items() if value and re.search(pattern, key, re.I)]
