"""What is known of a table, or of a step in a query: its columns and where they come from.

Fields and shapes also carry an `identity`: a number that two of them share only if they are defined in the
same way from the same inputs. It is 0 unless two versions of a query are being compared.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from enum import Enum

from msgspec import Struct
from msgspec.structs import replace

from sqlmill.sql.analysis.values import ColumnRef

Feeds = frozenset[ColumnRef]
NOT_UNDERSTOOD = ColumnRef("", "")  # among feeds, it stands for any others
NOTHING: Feeds = frozenset()
UNKNOWN: Feeds = frozenset({NOT_UNDERSTOOD})
Origin = ColumnRef | int  # what gives a column its name: a parent's column, or the identifier at this offset


class Doubt(Enum):
    NONE = 0
    HINTED = 1  # only YAML says that it exists
    UNNAMED = 2  # it exists, but the engine may name it otherwise
    EXPANDS = 3  # if it holds a struct, the engine gives a column for each field instead


class Field(Struct, frozen=True, gc=False):
    """A column, or any value on its way to becoming one."""

    feeds: Feeds = NOTHING
    identity: int = 0
    copied: bool = False  # the value is that of its feeds, unchanged
    name: str = ""
    key: str = ""
    table: str = ""  # the key of its table's alias in FROM
    doubt: Doubt = Doubt.NONE
    origins: frozenset[Origin] = NOTHING  # only while names are traced; none if they are not known


class Rest(Struct, frozen=True, gc=False):
    """Any number of columns whose names are not known."""

    identity: int = 0
    parent: str | None = None  # they are this node's columns, unchanged
    feeds: Feeds = UNKNOWN  # or else each is made from these
    hidden: frozenset[str] = frozenset()  # keys that are known not to be among them
    table: str = ""


class Shape(Struct, frozen=True, gc=False):
    fields: Sequence[Field] = ()
    rests: Sequence[Rest] = ()
    row_inputs: Feeds = NOTHING
    identity: int = 0  # of the rows


class Identities:
    """Gives equal definitions equal numbers, or gives 0 to all if switched off."""

    def __init__(self, on: bool) -> None:
        self.on = on
        self._numbers: dict[Hashable, int] = {}

    def __call__(self, *definition: Hashable) -> int:
        return self._numbers.setdefault(definition, len(self._numbers) + 1) if self.on else 0

    def combine(self, label: Hashable, values: Sequence[Field], extra: Feeds = NOTHING) -> Field:
        """A value computed from others."""
        identity = self(label, *[value.identity for value in values]) if self.on else 0
        return Field(extra.union(*[value.feeds for value in values]), identity)

    def whole_row(self, shape: Shape) -> Field:
        """A value that depends on every column, and on their names."""
        rests = [
            Field(UNKNOWN if rest.parent else rest.feeds, self(rest.identity, rest.hidden)) for rest in shape.rests
        ]
        names = tuple(field.name for field in shape.fields) if self.on else ()
        return self.combine(("row", shape.identity, names), [*shape.fields, *rests])

    def from_rest(self, rest: Rest, name: str, key: str) -> Field:
        feeds = frozenset({ColumnRef(rest.parent, name)}) if rest.parent else rest.feeds
        identity, origins = self("column", rest.identity, key), feeds if rest.parent else NOTHING
        return Field(feeds, identity, rest.parent is not None, name, key, rest.table, Doubt.NONE, origins)


def renamed(field: Field, name: str, key: str, doubt: Doubt = Doubt.NONE) -> Field:
    return Field(field.feeds, field.identity, field.copied, name, key, "", doubt)


def hiding(rests: Iterable[Rest], keys: Iterable[str]) -> list[Rest]:
    hidden = frozenset(keys)
    return [replace(rest, hidden=rest.hidden | hidden) for rest in rests]


def number_duplicates(fields: Sequence[Field]) -> Sequence[Field]:
    """Name repeated columns `a`, `a_1`, `a_2`, as DuckDB does."""
    if len({field.key for field in fields}) == len(fields):
        return fields
    counts: dict[str, int] = {}
    unique = []
    for field in fields:
        suffix = ""
        while field.key + suffix in counts:
            counts[field.key] += 1
            suffix = f"_{counts[field.key]}"
        counts[field.key + suffix] = 0
        unique.append(replace(field, name=field.name + suffix, key=field.key + suffix))
    return unique
