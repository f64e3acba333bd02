"""What the analysis takes and what it gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

ColumnKind = Literal["passthrough", "renamed", "computed", "unknown"]
FindingKind = Literal[
    "unknown column", "ambiguous column", "ungrouped column", "column count", "reserved word", "syntax error"
]


class ColumnRef(NamedTuple):
    unique_id: str
    column: str


class Relation(Struct, frozen=True):
    """A table whose columns are told to the analysis: a source, a seed, or a node as it was last built.

    `complete` says that `columns` came from the database: these are all, in order and spelled as stored.
    Otherwise they are hints, as from YAML, and reading another column is no error.
    """

    unique_id: str
    relation_name: str | None  # as `ref` or `source` renders it
    columns: Sequence[str] = ()
    complete: bool = False


class Query(Struct, frozen=True):
    """A node whose columns are worked out from its SQL.

    Give the SQL that a run would send. A macro that lists the columns of a parent that is not built yet
    renders something else, and its children would get false findings: give None, or mark it `provisional`.
    """

    unique_id: str
    relation_name: str | None  # None for what is not stored: ephemeral models, tests, analyses
    sql: str | None  # compiled, with or without ephemeral CTEs; None for Python, or if compiling failed
    parents: Sequence[str] = ()
    cte_name: str | None = None  # of an ephemeral model: `__dbt__cte__NAME`
    added_columns: Sequence[str] = ()  # what the materialization appends, as stored: `dbt_valid_from`
    may_have_more: bool = False  # a hook or custom materialization may add columns of any name
    provisional: bool = False  # a run may send other SQL: so its columns are only hints to its children


class Finding(Struct, frozen=True):
    """A mistake in compiled SQL. `line` and `column` count from 1, and `offset` from 0."""

    kind: FindingKind
    message: str  # a whole sentence, which ends with the suggestion if there is one
    line: int
    column: int
    offset: int
    text: str  # what is written at that place, for finding it again in the uncompiled file
    suggestion: str | None = None
    choices: tuple[str, ...] = ()  # the columns that could be written there


class Column(Struct, frozen=True):
    """An output column, and the parents' columns that its value is made from.

    An "unknown" column may have more `feeds` than are listed.
    """

    name: str
    kind: ColumnKind
    feeds: tuple[ColumnRef, ...] = ()


class NodeAnalysis(Struct, frozen=True):
    """What is known of one node. What it reads from its own existing relation is left out of lineage."""

    parents: tuple[str, ...]  # those given, and any of the relations that its SQL names directly
    columns: tuple[Column, ...]
    complete: bool  # `columns` are all of them, in order, named as the engine names them
    row_inputs: tuple[ColumnRef, ...] = ()  # parents' columns that filter, join, group or order
    opaque: bool = False  # its rows, or columns that are not listed, depend on something not understood
    unread: tuple[str, ...] = ()  # parents that no FROM names, though a macro or function may read them
    unknown_tables: tuple[str, ...] = ()  # tables named by one word that are neither CTEs in reach nor nodes
    unknown_inputs: tuple[str, ...] = ()  # the tables that are not nodes, and the functions, that FROM names
    is_trusting: bool = False  # it uses or passes on columns that could not be held to a whole list
    selected: tuple[str, ...] = ()  # the columns that its own SQL is sure to give, without any that are added later
    selects_more: bool = True  # its SQL may give others too
    findings: tuple[Finding, ...] = ()
    # Where sqlglot gave up, which it also does on some valid SQL. Only the engine's own parser can
    # tell that this is a mistake, so it is not among `findings`.
    parse_failure: Finding | None = None

    @property
    def filters(self) -> tuple[ColumnRef, ...]:
        """The `row_inputs` that feed no column."""
        feeding = {feed for column in self.columns for feed in column.feeds}
        return tuple(found for found in self.row_inputs if found not in feeding)

    @property
    def unknown_columns(self) -> int:
        return sum(column.kind == "unknown" for column in self.columns)

    def column(self, name: str) -> Column | None:
        """The column of that name, or else one whose name differs only in case."""
        alike = [column for column in self.columns if column.name.lower() == name.lower()]
        return next((column for column in alike if column.name == name), alike[0] if alike else None)
