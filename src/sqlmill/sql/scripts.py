"""Cutting a script into statements."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from sqlglot.tokenizer_core import Token
    from sqlglot.tokens import Tokenizer


class Span(NamedTuple):
    """A statement, from after one semicolon to before the next."""

    start: int
    end: int
    tokens: list[Token]


@cache
def _tokenizer_class(dialect: str) -> type[Tokenizer]:
    from sqlglot import Dialect

    # sqlglot would take all that follows a word such as `call` or `vacuum` for one string.
    return type("Words", (Dialect.get_or_raise(dialect).tokenizer_class,), {"COMMANDS": set()})


def spans(script: str, dialect: str) -> list[Span] | None:
    """Comments alone are no statement. None if a quote or comment is never closed."""
    from sqlglot.errors import TokenError
    from sqlglot.tokenizer_core import TokenType

    try:
        tokens = _tokenizer_class(dialect)(dialect).tokenize(script)
    except TokenError:
        return None
    found = [Span(0, len(script), [])]
    for token in tokens:
        if token.token_type is TokenType.SEMICOLON:
            found[-1:] = found[-1]._replace(end=token.start), Span(token.end + 1, len(script), [])
        else:
            found[-1].tokens.append(token)
    return [span for span in found if span.tokens]


def split_statements(sql: str, dialect: str) -> list[tuple[int, str]]:
    """Each statement without its semicolon, after its offset in the script."""
    bare = sql.rstrip().removesuffix(";")
    if ";" not in bare and bare.lstrip()[:1].isalpha():
        return [(0, bare)]
    if (found := spans(sql, dialect)) is None:
        return [(0, bare)]  # the engine says better what is wrong with it
    return [(start, sql[start:end]) for start, end, _ in found]


def as_last_cte(query: str, name: str, dialect: str) -> str:
    """A WITH clause that gives a query's rows a name. Its own CTEs come first, as not every database nests them."""
    found = spans(query, dialect) or []
    tokens, depth = found[0].tokens if len(found) == 1 else [], 0
    for token in tokens if tokens and tokens[0].token_type.name == "WITH" else ():
        depth += {"L_PAREN": 1, "R_PAREN": -1}.get(token.token_type.name, 0)
        if depth == 0 and token.token_type.name == "SELECT":
            return f"{query[: token.start]}\n, {name} as (\n{query[token.start :]}\n)"
    return f"with {name} as (\n{query}\n)"


def dialect_among(types: Sequence[str]) -> tuple[str, str]:
    """sqlglot's dialect for the first kind of database that it knows, and how that treats letter case."""
    from sqlglot import Dialect

    for name in types:
        if known := Dialect.get(name):
            return name, known.NORMALIZATION_STRATEGY.name
    return "", "CASE_INSENSITIVE"


def is_ordered(query: str, dialect: str) -> bool:
    """Whether a query has an ORDER BY outside all brackets."""
    depth = 0
    for span in (spans(query, dialect) or []) if "order" in query.lower() else []:
        for token in span.tokens:
            depth += {"L_PAREN": 1, "R_PAREN": -1}.get(token.token_type.name, 0)
            if depth == 0 and token.token_type.name == "ORDER_BY":
                return True
    return False
