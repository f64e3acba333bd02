"""Cutting a script into statements, for drivers that take one at a time."""

from __future__ import annotations


def split_statements(sql: str, dialect: str) -> list[tuple[int, str]]:
    """Each statement without its semicolon, after its offset in the script. Comments alone are no statement."""
    bare = sql.rstrip().removesuffix(";")
    if ";" not in bare and bare.lstrip()[:1].isalpha():
        return [(0, bare)]
    from sqlglot import TokenType, tokenize
    from sqlglot.errors import TokenError

    try:
        tokens = tokenize(sql, dialect)
    except TokenError:
        return [(0, bare)]  # the engine says better what is wrong with it
    statements, start, has_code = [], 0, False
    for token in tokens:
        if token.token_type != TokenType.SEMICOLON:
            has_code = True
            continue
        if has_code:
            statements.append((start, sql[start : token.start]))
        start, has_code = token.end + 1, False
    return [*statements, (start, sql[start:])] if has_code else statements


def offset_of(sql: str, line: int, column: int) -> int:
    """Lines count from 1, and columns from 0."""
    return sum(len(text) + 1 for text in sql.split("\n")[: line - 1]) + column
