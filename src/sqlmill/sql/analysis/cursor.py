"""The tables and columns in reach at one place in SQL that need not parse.

Only tokens are read. The CTEs before the place and the FROM clauses around it are put together as a small query, in
which a subquery stands for the place. Analysing that gives the subquery's scope.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from sqlglot import exp
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from sqlmill.sql.analysis.ctes import cte_spans
from sqlmill.sql.analysis.dialects import Rules
from sqlmill.sql.analysis.parsing import parse
from sqlmill.sql.analysis.queries import shape_of
from sqlmill.sql.analysis.scope import Scope, Statement
from sqlmill.sql.analysis.shapes import Identities, Shape

CURSOR = "sqlmill_cursor"  # the word that marks the place
T = TokenType
_JOINING = {T.COMMA, T.JOIN, T.LEFT, T.RIGHT, T.INNER, T.FULL, T.OUTER, T.CROSS, T.NATURAL, T.SEMI, T.ANTI, T.ASOF}
_AFTER_FROM = {
    *(T.WHERE, T.GROUP_BY, T.HAVING, T.QUALIFY, T.WINDOW, T.ORDER_BY, T.LIMIT, T.FETCH),
    *(T.UNION, T.EXCEPT, T.INTERSECT, T.CLUSTER_BY, T.DISTRIBUTE_BY, T.SORT_BY),
}
_TAKING_FROM = ("extract", "substring", "trim", "overlay")


class Cursor(NamedTuple):
    scope: Scope
    qualifier: list[exp.Identifier]  # the names before it, each followed by a dot
    before: TokenType | None  # what stands before those
    aliases: list[str]  # of its select list, if it stands in a later clause
    is_item: bool  # it is a whole item of a select list, and all of that query's tables were understood
    is_outermost: bool

    @property
    def table(self) -> Shape | None:
        """The one that the qualifier names, or else all of the query's."""
        if not self.qualifier:
            return self.scope.columns.shape
        found = self.scope.table(self.scope.rules.key_of(self.qualifier[-1]))
        return found.shape if found else None


def cursor_in(sql: str, rules: Rules, find_table: Callable[[tuple[str, ...]], Shape | None]) -> Cursor | None:
    """None if the first CURSOR is no word of the SQL, as in a comment."""
    tokenizer = rules.dialect.tokenizer()
    with suppress(TokenError):  # the tokens before an open quote are still of use
        tokenizer.tokenize(sql)
    tokens = tokenizer.tokens
    at = next((n for n, token in enumerate(tokens) if token.text == CURSOR and token.token_type != T.STRING), None)
    if at is None:
        return None
    text = _Text(sql, tokens, at, rules)
    starts, probe = text.query_starts(), f"select {CURSOR}"
    selects = [_Select(text, start, end) for start, end in zip(starts, [*starts[1:], at], strict=True)]
    for select in reversed(selects):
        probe = f"{select.ctes}\nselect ({probe})\n{select.from_clause}\n"
    if (scope := _scope_of(probe, rules, find_table)) is None:
        return None
    first, qualifier, own = at, list[exp.Identifier](), selects[-1]
    while first > 1 and text.kind(first - 1) == T.DOT:
        first -= 2
        qualifier.insert(0, exp.Identifier(this=tokens[first].text, quoted=text.kind(first) == T.IDENTIFIER))
    is_item = text.kind(first - 1) in (T.SELECT, T.DISTINCT, T.COMMA) and text.kind(at + 1) in (T.COMMA, T.FROM)
    is_item &= at in own.items and own.is_whole and text.opened[-1:] in ([], [starts[-1] - 1])
    aliases = [tokens[n].text for n in own.items if text.kind(n - 1) == T.ALIAS and at > own.items[-1]]
    return Cursor(scope, qualifier, text.kind(first - 1), aliases, is_item, len(selects) == 1)


def _scope_of(probe: str, rules: Rules, find_table: Callable[[tuple[str, ...]], Shape | None]) -> Scope | None:
    found: list[Scope] = []

    def note_scope(query: exp.Expr, outer: Scope) -> Shape:
        if any(item.name == CURSOR for item in query.unnest().expressions):
            found.append(outer)
        return shape_of(query, outer)

    if tree := parse(probe, rules).tree:
        with suppress(Exception):  # as in `read_tree`: sqlglot's trees have more forms than can be foreseen
            shape_of(tree, Scope(Statement(probe, rules, Identities(on=False), find_table, lambda _: None, note_scope)))
    return found[-1] if found else None


class _Text:
    def __init__(self, sql: str, tokens: list[Token], at: int, rules: Rules) -> None:
        self.sql, self.tokens, self.at, self.rules = sql, tokens, at, rules
        self.closing: dict[int, int] = {}  # of each parenthesis that is closed
        self.opened: list[int] = []  # the parentheses around the cursor, outermost first
        stack: list[int] = []
        for number, token in enumerate(tokens):
            if number == at:
                self.opened = list(stack)
            elif token.token_type == T.L_PAREN:
                stack.append(number)
            elif token.token_type == T.R_PAREN and stack:
                self.closing[stack.pop()] = number

    def kind(self, number: int) -> TokenType | None:
        return self.tokens[number].token_type if 0 <= number < len(self.tokens) else None

    def between(self, first: int, last: int) -> str:
        return self.sql[self.tokens[first].start : self.tokens[self.closing.get(last, last)].end + 1]

    def closes_before(self, number: int, start: int) -> bool:
        """Whether a token seems to close a parenthesis that was opened before `start`, and left open."""
        return any(self.closing.get(opening) == number for opening in self.opened if opening < start)

    def query_starts(self) -> list[int]:
        """The first token of each query around the cursor, outermost first."""
        return [0, *(number + 1 for number in self.opened if self.kind(number + 1) in (T.SELECT, T.WITH))]

    def own_tokens(self, start: int) -> Iterator[int]:
        """Those of a query, where an opening parenthesis stands for all that it holds.

        One around the cursor may not be closed yet, so what follows it counts as the query's own.
        """
        number, depth = start, 0
        while (kind := self.kind(number)) not in (None, T.SEMICOLON):
            if kind == T.R_PAREN and (depth := depth - 1) < 0:
                return
            yield number
            if number in self.opened and not self._is_own_group(number):
                depth += 1
            elif kind == T.L_PAREN:
                number = self.closing.get(number, number)
            number += 1

    def _is_own_group(self, opening: int) -> bool:
        takes_from = self.tokens[opening - 1].text.lower() in _TAKING_FROM
        return takes_from or self.kind(opening + 1) in (T.SELECT, T.WITH)


class _Select:
    """Of the query that begins at `start`, the SELECT that holds the token `inner`."""

    def __init__(self, text: _Text, start: int, inner: int) -> None:
        self._text = text
        first, spans = cte_spans(text.tokens[:inner], start)
        self.ctes = text.between(first, spans[-1].last) if spans else ""
        self.items: list[int] = []
        self.is_whole = True
        own, clause = list(text.own_tokens(start)), list[int]()
        select = max((n for n in own if n < inner and text.kind(n) == T.SELECT), default=len(text.tokens))
        for number in (n for n in own if n > select):
            kind = text.kind(number)
            if kind == T.SELECT or (clause and (kind in _AFTER_FROM or text.closes_before(number, clause[0]))):
                break
            is_from = kind == T.FROM and text.kind(number - 1) != T.DISTINCT
            (clause if clause or is_from else self.items).append(number)
        self.from_clause = self._readable(list(self._tables(clause)))

    def _tables(self, clause: list[int]) -> Iterator[str]:
        """Each with the words that join it, and without its condition. One that is being written is left out."""
        text, parts = self._text, list[list[int]]()
        for number in clause:
            joins = text.kind(number) in _JOINING and (
                text.kind(number) in (T.JOIN, T.COMMA) or not self._is_call(number)
            )
            if not parts or (joins and text.kind(number - 1) not in _JOINING):
                parts.append([])
            parts[-1].append(number)
        for part in parts:
            holds_cursor = part[0] <= text.at <= text.closing.get(part[-1], part[-1])
            cut = next((n for n in part if text.kind(n) == T.ON or (holds_cursor and text.kind(n) == T.USING)), None)
            if cut and not part[0] <= text.at < cut:
                yield f"{text.between(part[0], cut - 1)} on true"
            elif not holds_cursor:
                yield text.between(part[0], part[-1])

    def _is_call(self, number: int) -> bool:
        return self._text.kind(number + 1) == T.L_PAREN

    def _readable(self, tables: list[str]) -> str:
        while tables and parse("\n".join(["select 1", *tables]), self._text.rules).failure:
            tables.pop()
            self.is_whole = False
        return "\n".join(tables)


def as_written(name: str, rules: Rules) -> str:
    """A stored name as people write it: in lower case where the engine takes that for the same."""
    written = rules.written(name)
    return name.lower() if written == name == rules.spelling(name.lower()) else written
