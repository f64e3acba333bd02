"""Mistakes in brackets, quotes and commas, which are mistakes in any dialect."""

from __future__ import annotations

import re
from itertools import pairwise

from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from sqlmill.sql.analysis.dialects import Rules
from sqlmill.sql.analysis.values import Finding

T = TokenType
_CLOSING = {T.L_PAREN: T.R_PAREN, T.L_BRACKET: T.R_BRACKET}
_TWO_COMMAS = re.compile(r",(?:\s|--.*\n)*+,")


def wrong_punctuation(sql: str, rules: Rules, failure: Finding | None) -> tuple[str, int] | None:
    """A message and an offset. `failure` is where sqlglot gave up, which it does not do for all of these."""
    is_even = sql.count("(") == sql.count(")") and sql.count("[") == sql.count("]")
    if is_even and not (failure or _TWO_COMMAS.search(sql)):
        return None
    try:
        tokens = rules.readers.tokenizer.tokenize(sql)
    except TokenError:
        return _left_open(sql, failure.offset) if failure else None
    return _odd_bracket(tokens, failure.offset if failure else len(sql)) or _second_comma(tokens)


def _left_open(sql: str, offset: int) -> tuple[str, int] | None:
    """sqlglot also stops at a few things that may be right."""
    if sql[offset : offset + 1] in ("'", '"', "`"):
        return "A quote is never closed.", offset
    if sql.startswith("/*", offset) and "*/" not in sql[offset:]:
        return "A comment is never closed.", offset
    return None


def _odd_bracket(tokens: list[Token], failed_at: int) -> tuple[str, int] | None:
    """Of the brackets that could be the one left open, the likeliest is the innermost where reading failed."""
    for opening, closing in _CLOSING.items():
        stack, unopened, at_failure = list[Token](), list[Token](), None
        for token in tokens:
            if at_failure is None and token.start >= failed_at:
                at_failure = stack[-1:]
            if token.token_type == opening:
                stack.append(token)
            elif token.token_type == closing and stack:
                stack.pop()
            elif token.token_type == closing:
                unopened.append(token)
        if len(stack) > len(unopened):
            token = (at_failure or stack)[-1]
            return f"This '{token.text}' is never closed.", token.start
        if len(stack) < len(unopened):
            return f"This '{unopened[0].text}' was never opened.", unopened[0].start
    return None


def _second_comma(tokens: list[Token]) -> tuple[str, int] | None:
    """In a query's own clauses. Elsewhere an item may be left out, as in Snowflake's `[1,,2]`."""
    in_query = [True]
    for token, following in pairwise(tokens):
        if token.token_type in _CLOSING:
            in_query.append(following.token_type in (T.SELECT, T.WITH))
        elif token.token_type in _CLOSING.values() and len(in_query) > 1:
            in_query.pop()
        elif token.token_type == following.token_type == T.COMMA and in_query[-1]:
            return "Syntax error at or near ','.", following.start
    return None
