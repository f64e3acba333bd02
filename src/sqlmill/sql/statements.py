"""What kind each statement of a script is, and its one target. Whatever is not recognised may write anywhere."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from sqlmill.errors import DatabaseError
from sqlmill.sql.joined_writes import joined_targets
from sqlmill.sql.scripts import spans
from sqlmill.sql.words import Words

Name = tuple[str, ...]
Fold = Callable[[str, bool], str]  # a name, and whether it is quoted, to the name as the engine compares it
Kind = Literal["read", "begin", "commit", "rollback", "savepoint", "setting", "write", "unknown"]

KINDS: dict[str, Kind] = {
    **dict.fromkeys(("select", "with", "(", "values", "from", "table", "pivot", "unpivot"), "read"),
    **dict.fromkeys(("describe", "desc", "show", "summarize"), "read"),
    **dict.fromkeys(("set", "reset", "use", "load", "declare"), "setting"),
    **dict.fromkeys(("savepoint", "release"), "savepoint"),
    **dict.fromkeys(("begin", "start"), "begin"),
    **dict.fromkeys(("commit", "end"), "commit"),
    **dict.fromkeys(("rollback", "abort"), "rollback"),
}
_ROW_VERBS = ("insert", "update", "delete", "merge")
_VERBS = (*_ROW_VERBS, "create", "drop", "alter", "truncate", "copy", "comment", "lock", "analyze", "refresh")
_TEMPORARY = ("temp", "temporary")
_OBJECTS = {"table", "view", "macro", "function", "sequence", "type", "column", "schema", "into", "from"}
_BEFORE_THE_OBJECT = {
    *(*_TEMPORARY, "or", "replace", "ignore", "overwrite", "on"),
    *("local", "global", "unlogged", "transient", "materialized", "recursive"),
}
_BEFORE_THE_NAME = {"if", "not", "exists", "only"}
_MOVES_OR_LINKS = frozenset({"schema", "attach", "inherit", "swap"})
_SEQUENCE_FUNCTIONS = ("nextval", "setval")


class Statement(NamedTuple):
    text: str
    kind: Kind
    target: Name = ()  # of a write, as the engine compares names; a schema's ends with ""
    makes_temporary: bool = False
    ends_target: bool = False  # it drops or renames it
    inner_targets: tuple[Name, ...] = ()  # writes inside a query, such as `with gone as (delete ...)`


def read_statements(sql: str, dialect: str, fold: Fold) -> Iterator[Statement]:
    if sql in ("begin", "commit", "rollback"):  # most of what a build sends, and not worth a tokenizer
        yield Statement(sql, KINDS[sql])
        return
    if (found := spans(sql, dialect)) is None:
        raise DatabaseError("A quote or comment in the SQL is never closed.")
    for start, end, tokens in found:
        words = Words(sql, tokens)
        if targets := [tuple(fold(*part) for part in name) for name in joined_targets(words, dialect)]:
            yield Statement(sql[start:end], "write", targets[0], inner_targets=tuple(targets[1:]))
        else:
            yield _Reader(words, fold).statement(sql[start:end])


class _Reader:
    def __init__(self, words: Words, fold: Fold) -> None:
        self._words, self._fold = words, fold

    def statement(self, text: str) -> Statement:
        words, verb = self._words, self._words[0]
        if verb == "explain":  # with `analyze`, it runs the statement
            return Statement(text, "unknown" if {*words} & {*_VERBS, "execute"} - {"analyze"} else "read")
        inner_targets = tuple(self._inner_targets())
        if kind := KINDS.get(verb):
            if kind == "rollback" and "to" in words:
                kind = "savepoint"
            is_block = kind == "begin" and len(words) > 2 and not {"transaction", "isolation"} & {*words}
            return Statement(text, "unknown" if is_block else kind, inner_targets=inner_targets)
        if words[:2] == ["alter", "session"]:
            return Statement(text, "setting")
        if verb not in _VERBS:
            return Statement(text, "unknown")
        is_index = verb == "create" and "index" in words[1:3] and "on" in words
        name, start, end = self._name_after(words.index("on") if is_index else 0)
        head, rest = words[:start], words[end:]
        if "schema" in head:
            name = (*name, "")
        elif "column" in head:
            name = name[:-1]
        if (
            (verb in ("drop", "truncate") and "," in rest)
            or (verb == "alter" and _MOVES_OR_LINKS & {*rest})
            or (verb == "create" and ("inherits" in rest or rest[:2] == ["partition", "of"]))
            or (verb == "copy" and "from" not in rest)
        ):
            return Statement(text, "unknown")
        makes_temporary = verb == "create" and any(word in _TEMPORARY for word in head[:-1])
        ends_target = verb == "drop" or (verb == "alter" and rest[:2] == ["rename", "to"])
        return Statement(text, "write", name, makes_temporary, ends_target, inner_targets)

    def _name_after(self, index: int) -> tuple[Name, int, int]:
        words, start = self._words, index + 1
        # After the kind of object, such a word is the name itself, as in `create table temp`.
        skipped = _BEFORE_THE_OBJECT | _OBJECTS | _BEFORE_THE_NAME
        while start < len(words) - 1 and words[start] in skipped and words[start + 1] != ".":
            if words[start] in _OBJECTS:
                skipped = _BEFORE_THE_NAME
            start += 1
        name, end = words.name(start)
        return tuple(self._fold(*part) for part in name), start, end

    def _inner_targets(self) -> Iterator[Name]:
        words = self._words
        for index in range(1, len(words) - 1):
            before, word, after = words[index - 1 : index + 2]
            if word in _SEQUENCE_FUNCTIONS and after == "(":
                yield ()
            elif word == "into" and before not in (*_ROW_VERBS, "replace", "ignore") and "unpivot" not in words:
                yield self._name_after(index)[0]
            elif word in _ROW_VERBS and before in ("(", ")"):
                name, _, end = self._name_after(index)
                if after in ("into", "from", "or") if word != "update" else "set" in words[end : end + 3]:
                    yield name
