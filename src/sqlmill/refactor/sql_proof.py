"""Showing that a node's SQL means the same after a rename.

The two texts must have the same tokens, but for the name and for aliases that were added. Then they can differ only in
what names refer to, so each must refer to the same as before, and the columns and their lineage must agree.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sqlglot import exp
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from sqlmill.refactor.names import Names, start_of
from sqlmill.refactor.renamed import Intent
from sqlmill.sql.analysis.shapes import Origin

_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(?::[\d.]+)?")


def without_moments(text: str) -> str:
    """Jinja that reads the clock gives another time at each render."""
    return _MOMENT.sub("", text)


class Difference(NamedTuple):
    offset: int | None  # in the earlier SQL
    reason: str


class SqlProof:
    def __init__(self, intent: Intent, before: Names, after: Names, tables: Iterable[tuple[str, str]]) -> None:
        """`tables` has the old and the new name of each renamed relation."""
        self._intent, self._before, self._after = intent, before, after
        self._key = before.rules.key
        self._old, self._new = self._key(intent.old), self._key(intent.new)
        self._tables = {(old.lower(), new.lower()) for old, new in tables}
        self._columns = {start_of(each) for each, _ in before.columns_named(self._old) if intent.holders}
        self._earlier: dict[int, int] = {}  # each token's offset before, by its offset after
        self._renamed: set[int] = set()  # by offsets before

    def differences(self, unique_id: str, is_test: bool) -> Iterator[Difference]:
        """A test's messages and the names of its own columns may follow the rename."""
        try:
            if difference := self._align(is_test):
                yield difference
                return
        except TokenError:
            yield Difference(None, "The SQL has a quote or comment that is never closed.")
            return
        if not (self._before.is_understood and self._after.is_understood):
            yield from self._without_trees(is_test)
            return
        yield from self._of_meanings()
        yield from self._of_rows(unique_id, is_test)
        if self._intent.holders:
            yield from self._of_names_as_data()

    def _align(self, is_test: bool) -> Difference | None:
        before, after = (names.rules.dialect.tokenize(names.sql) for names in (self._before, self._after))
        at = 0
        for number, token in enumerate(before):
            if at == len(after):
                return Difference(token.start, "The SQL would end here.")
            other, following = after[at], before[number + 1 : number + 2]
            if self._written(self._before, token) != self._written(self._after, other):
                if not self._is_renaming(token, other, is_test):
                    was, now = self._written(self._before, token), self._written(self._after, other)
                    return Difference(token.start, f"The compiled SQL would have {now} in place of {was}.")
                self._renamed.add(token.start)
            self._earlier[other.start] = token.start
            at += 1
            has_alias = following and following[0].token_type == TokenType.ALIAS
            if not has_alias and self._is_added_alias(token, after[at : at + 2]):
                self._earlier[after[at + 1].start] = token.start
                at += 2
        return Difference(None, "The compiled SQL would be longer.") if at < len(after) else None

    @staticmethod
    def _written(names: Names, token: Token) -> str:
        return without_moments(names.sql[token.start : token.end + 1])

    def _is_renaming(self, token: Token, other: Token, is_test: bool) -> bool:
        was, now = token.text.lower(), other.text.lower()
        old, new = self._intent.old.lower(), self._intent.new.lower()
        if is_test and was.replace(old, new) == now.replace(old, new) != was and "STRING" in token.token_type.name:
            return True
        if token.start in self._columns:
            return now == new
        is_derived = is_test and was != old and was.replace(old, new) == now
        return "STRING" not in token.token_type.name and (is_derived or (was, now) in self._tables)

    def _is_added_alias(self, token: Token, following: list[Token]) -> bool:
        if len(following) < 2 or following[0].token_type != TokenType.ALIAS:
            return False
        alias = following[1].text.lower()
        if token.start in self._columns:
            return alias == self._intent.new.lower()
        return token.start in self._renamed and alias == token.text.lower()

    def _without_trees(self, is_test: bool) -> Iterator[Difference]:
        """SQL that is not understood passes only if it has neither name, other than as the table that is renamed."""
        failure = self._before.failure
        if self._before.is_understood:
            yield Difference(None, f"With the name '{self._intent.new}', the SQL could not be read.")
            return
        names = {self._intent.old.lower(), self._intent.new.lower()}
        tokens = self._before.rules.dialect.tokenize(self._before.sql)
        others = (each for each in tokens if each.start not in self._renamed)
        if (self._intent.holders and not is_test) or any(each.text.lower() in names for each in others):
            yield Difference(failure.offset if failure else None, "The SQL is not fully understood.")

    def _expected(self, origins: Iterable[Origin]) -> set[object]:
        def renamed(unique_id: str, key: str) -> tuple[str, str]:
            return unique_id, self._new if key == self._old and unique_id in self._intent.holders else key

        return {each if isinstance(each, int) else renamed(each[0], self._key(each[1])) for each in origins}

    def _found(self, origins: Iterable[Origin]) -> set[object]:
        return {self._earlier[each] if isinstance(each, int) else (each[0], self._key(each[1])) for each in origins}

    def _of_meanings(self) -> Iterator[Difference]:
        before, after = self._before, self._after
        known = {finding.offset for finding in before.findings}
        for finding in after.findings:
            if (offset := self._earlier.get(finding.offset)) not in known:
                yield Difference(offset, f"After the rename: {finding.message}")
                return
        unsure = {start_of(each) for each, meant in after.columns_named(self._new) if meant == frozenset()}
        for identifier in after.identifiers:
            start = start_of(identifier)
            offset = self._earlier.get(start, -1)
            was, now = before.meaning(offset), after.meaning(start)
            is_added = now is None and isinstance(identifier.parent, exp.Alias | exp.TableAlias)
            if start in unsure and self._intent.holders:
                yield Difference(offset, f"It would not be clear which column '{identifier.name}' is.")
            elif not is_added and self._expected(was or ()) != self._found(now or ()):
                yield Difference(offset, f"'{identifier.name}' would refer to another column.")

    def _of_rows(self, unique_id: str, is_test: bool) -> Iterator[Difference]:
        before, after = self._before.shape, self._after.shape
        assert before is not None and after is not None
        is_holder, keys = unique_id in self._intent.holders, [field.key for field in before.fields]
        expected = [self._new if is_holder and key == self._old else key for key in keys]
        found = [field.key for field in after.fields]
        if is_holder and self._new in keys:
            yield Difference(None, f"It has a column '{self._intent.new}' already.")
        elif len(found) != len(keys) or (found != expected and not is_test):
            odd = sorted(set(found) ^ set(expected))
            yield Difference(None, f"Its columns would differ: {', '.join(odd) or 'in their order'}.")
        elif self._expected(before.row_inputs) != self._found(after.row_inputs):
            yield Difference(None, "Other columns would decide its rows.")
        else:
            for was, now in zip(before.fields, after.fields, strict=True):
                if self._expected(was.feeds) != self._found(now.feeds):
                    yield Difference(None, f"Its column '{was.name}' would be made from other columns.")

    def _of_names_as_data(self) -> Iterator[Difference]:
        """SQL that matches columns by name, or that turns their names into values."""
        assert self._before.tree
        for node in self._before.tree.walk():
            if reason := self._use_of_names(node):
                starts = (each.meta_get("start") for each in node.walk())
                yield Difference(next((start for start in starts if start is not None), None), reason)

    def _use_of_names(self, node: exp.Expr) -> str | None:
        def is_renamed(column: exp.Expr) -> bool:
            return isinstance(column, exp.Column) and column.this.meta_get("start") in self._renamed

        if isinstance(node, exp.Join) and node.method == "NATURAL":
            return "A natural join matches columns by their names. Write its condition out."
        if isinstance(node, exp.SetOperation) and node.args.get("by_name") and node.args.get("distinct"):
            return "This compares rows by their columns' names."
        if isinstance(node, exp.Pivot) and node.args.get("unpivot"):
            stacked = [inner for each in (*node.expressions, *(node.args.get("fields") or ())) for inner in each.walk()]
            if any(is_renamed(each) or isinstance(each, exp.Star | exp.Columns) for each in stacked):
                return "UNPIVOT turns the column's name into a value."
        is_alias_call = isinstance(node, exp.Anonymous) and node.name.lower() == "alias"
        if isinstance(node, exp.Describe | exp.Summarize) or (is_alias_call and any(map(is_renamed, node.walk()))):
            return "This turns columns' names into values."
        if is_renamed(node) and _names_field(node, self._before.sql):
            return "A struct takes a field's name from the column."
        if self._before.is_whole_row(node):
            return "A whole row is used as a value, and may carry its columns' names."
        return None


def _names_field(column: exp.Expr, sql: str) -> bool:
    """In some dialects sqlglot reads `struct(a)` as `struct(a := a)`, so the text has to tell."""
    parent, start = column.parent, start_of(column.this)
    if isinstance(parent, exp.PropertyEQ):
        first = min(map(start_of, column.find_all(exp.Identifier)))
        return parent.this.meta_get("start") in (None, start) and sql[:first].rstrip().endswith(("(", ","))
    return isinstance(parent, exp.Struct)
