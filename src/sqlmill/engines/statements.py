"""Finding the place in a statement that a database error names."""

from __future__ import annotations


def offset_of(sql: str, line: int, column: int) -> int:
    """Lines count from 1, and columns from 0."""
    return sum(len(text) + 1 for text in sql.split("\n")[: line - 1]) + column
