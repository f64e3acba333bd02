"""The name that an engine gives to a column without an alias."""

from __future__ import annotations

from sqlglot import exp

from sqlmill.sql.analysis.expressions import function_name
from sqlmill.sql.analysis.scope import Statement

_WRAPPERS = (exp.Paren, exp.Window, exp.Filter, exp.WithinGroup, exp.IgnoreNulls, exp.Collate, exp.Bracket)
_POSTGRES_WORDS: dict[type[exp.Expr], str] = {
    exp.Array: "array",
    exp.AtTimeZone: "timezone",
    exp.Exists: "exists",
    exp.Extract: "extract",
    exp.Overlaps: "overlaps",
    exp.Tuple: "row",
}
_POSTGRES_OPERATORS = (exp.Binary, exp.Unary, exp.Predicate, exp.Literal, exp.Null)
_POSTGRES_TRIMS = {"LEADING": "ltrim", "TRAILING": "rtrim"}


def default_name(node: exp.Expr, statement: Statement) -> tuple[str, bool]:
    """A name for the expression, and whether it is surely the engine's."""
    rules = statement.rules
    if rules.exact:
        name = _postgres_name(node, statement) if rules.folds_case else _duckdb_name(node, statement)
        if name:
            return name, True
    inner = node
    while rules.names_casts and isinstance(inner, exp.Cast | exp.Paren):
        inner = inner.this
    if isinstance(inner, exp.Column) and isinstance(inner.this, exp.Identifier):
        return rules.name_of(inner.this), True
    if rules.names_fields and isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        return rules.name_of(node.expression), True
    return node.sql(dialect=rules.dialect, comments=False, normalize_functions="lower"), False


def _duckdb_name(node: exp.Expr, statement: Statement) -> str | None:
    """DuckDB prints the expression in its own way, which is plain only for the simplest."""
    if isinstance(node, exp.Count) and isinstance(node.this, exp.Star):
        return "count_star()"
    if isinstance(node, exp.Literal) and node.is_int and statement.written(node) == node.name:
        return node.name
    if isinstance(node, exp.Count | exp.Sum | exp.Min | exp.Max | exp.Avg) and not node.expressions:
        argument = node.this
        # Some keywords are printed in quotes, and none of those has an underscore or is so short.
        if isinstance(argument, exp.Column) and not argument.table:
            name = argument.name
            if name.isidentifier() and name.islower() and ("_" in name or len(name) == 1 or name == "id"):
                return f"{function_name(node, statement)}({name})"
    return None


def _postgres_name(node: exp.Expr, statement: Statement) -> str | None:
    while isinstance(node, _WRAPPERS):
        node = node.this
    if isinstance(node, exp.Column | exp.Dot):
        last = node.this if isinstance(node, exp.Column) else node.expression
        is_name = isinstance(last, exp.Identifier)
        return statement.rules.name_of(last) if is_name else _postgres_name(last, statement)
    if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Select) and node.this.expressions:
        first = node.this.expressions[0]
        if isinstance(first, exp.Alias):
            return statement.rules.name_of(first.args["alias"])
        return None if first.is_star else _postgres_name(first, statement)
    if isinstance(node, exp.Cast):  # of a nameless value, it is named after the type, in a spelling now lost
        inner = _postgres_name(node.this, statement)
        return None if inner in ("?column?", "case") else inner
    if isinstance(node, exp.Case):
        default = node.args.get("default")
        inner = _postgres_name(default, statement) if default else "case"
        return "case" if inner == "?column?" else inner
    if isinstance(node, exp.Trim) and statement.written(node).lower() in ("", "trim"):
        return _POSTGRES_TRIMS.get(node.args.get("position") or "", "btrim")
    if isinstance(node, exp.Func) and statement.written(node):
        return function_name(node, statement)
    if isinstance(node, exp.CurrentDate | exp.CurrentTimestamp | exp.CurrentUser):
        return node.sql_name().lower()
    if type(node) in _POSTGRES_WORDS:
        return _POSTGRES_WORDS[type(node)]
    is_operator = isinstance(node, _POSTGRES_OPERATORS) and not isinstance(node, exp.Func)
    return "?column?" if is_operator else None
