"""A whole query: CTEs, set operations and VALUES, down to each SELECT."""

from __future__ import annotations

from msgspec.structs import replace
from sqlglot import exp

from sqlmill.errors import counted
from sqlmill.sql.analysis.expressions import outline, value_of
from sqlmill.sql.analysis.pivots import pivoted
from sqlmill.sql.analysis.scope import Columns, Cte, Scope
from sqlmill.sql.analysis.selects import finished, order_and_limit, select_shape
from sqlmill.sql.analysis.shapes import UNKNOWN, Doubt, Field, Rest, Shape, number_duplicates, renamed
from sqlmill.sql.analysis.sources import bind_from, with_column_names


def shape_of(query: exp.Expr, outer: Scope) -> Shape:
    """The columns and rows of a query that stands in the scope `outer`."""
    scope = Scope(outer.statement, outer)
    if clause := query.args.get("with_"):
        _bind_ctes(clause, scope)
    if isinstance(query, exp.Select):
        if not (query.expressions or scope.rules.exact):  # a macro found no columns to list
            return _not_understood(query, scope)
        return select_shape(query, scope)
    if isinstance(query, exp.SetOperation):
        shape = _set_operations(query, scope)
    elif isinstance(query, exp.Subquery):
        shape = shape_of(query.this, scope)
    elif isinstance(query, exp.Values):
        shape = _values(query, scope)
    elif isinstance(query, exp.Table):
        return finished(bind_from(query, [], scope), scope)
    elif isinstance(query, exp.Pivot):
        inner = Scope(scope.statement, scope)
        source = finished(bind_from(query.this, [], inner), inner)
        shape = pivoted(source, query, scope, next(iter(inner.tables), ""))
    else:
        return _not_understood(query, scope)
    scope.shapes_rows("from", Field(shape.row_inputs, shape.identity))
    scope.columns = Columns(shape)
    order_and_limit(query, shape, scope, quiet=True)  # DuckDB accepts the names of any branch
    return finished(shape, scope)


def _not_understood(node: exp.Expr, scope: Scope) -> Shape:
    ctes = [scope.identities.whole_row(cte.shape).identity for cte in scope.ctes.values()]
    rest = scope.unknown_rest((outline(node, scope.statement, whole=True), *ctes))
    return Shape([], [rest], UNKNOWN, rest.identity)


def _bind_ctes(clause: exp.Expr, scope: Scope) -> None:
    statement, rules = scope.statement, scope.rules
    scope.ctes = dict(scope.ctes)
    keys = [rules.key_of(cte.args["alias"].this) for cte in clause.expressions]
    recursive = clause.args.get("recursive")
    if recursive and rules.checks_unused_ctes:  # PostgreSQL then lets a CTE read a later one
        scope.ctes.update(dict.fromkeys(keys, Cte(_not_understood(clause, scope), {})))
    for key, cte in zip(keys, clause.expressions, strict=True):
        if ephemeral := statement.find_ephemeral(cte.alias):
            scope.ctes[key] = Cte(ephemeral, {})
            continue
        findings, statement.findings = statement.findings, {}
        body = cte.this.unnest()
        if (recursive or not rules.exact) and isinstance(body, exp.SetOperation) and _reads(body, key, scope):
            shape = _recursive(cte, body, key, scope)
        else:
            shape = with_column_names(shape_of(cte.this, scope), cte.args["alias"], scope)
        if clause.args.get("search"):  # SEARCH and CYCLE add columns
            shape = replace(shape, rests=[*shape.rests, *_not_understood(clause, scope).rests])
        scope.ctes[key] = Cte(shape, statement.findings)
        if rules.checks_unused_ctes:
            findings.update(statement.findings)
        statement.findings = findings


def _reads(query: exp.Expr, key: str, scope: Scope) -> bool:
    names = (table.this for table in query.find_all(exp.Table) if table.this and not table.db)
    return any(scope.rules.key_of(name) == key for name in names)


def _recursive(cte: exp.Expr, body: exp.Expr, key: str, scope: Scope) -> Shape:
    """Read the CTE again and again, from its first branch on, until no column gains a feed."""
    identities, alias = scope.identities, cte.args["alias"]
    first = Scope(scope.statement, scope)
    if clause := body.args.get("with_"):
        _bind_ctes(clause, first)
    while isinstance(body, exp.SetOperation):
        body = body.this
    shape = with_column_names(shape_of(body, first), alias, scope)
    for _ in range(len(shape.fields) + 2):
        scope.ctes[key] = Cte(shape, {})
        before, shape = shape, with_column_names(shape_of(cte.this, scope), alias, scope)
        if _lineage(before) == _lineage(shape):
            break
    # Through the recursion, any column can come to decide the rows.
    using_key = [name.name for name in cte.args.get("key_expressions") or ()]
    return replace(shape, identity=identities(identities.whole_row(shape).identity, *using_key))


def _lineage(shape: Shape) -> object:
    return [(field.feeds, field.copied) for field in shape.fields], shape.row_inputs


def _values(node: exp.Values, scope: Scope) -> Shape:
    rows = [row.expressions if isinstance(row, exp.Tuple) else [row] for row in node.expressions]
    prefix, first = scope.rules.values_names or ("column", 1)
    doubt = Doubt.NONE if scope.rules.values_names else Doubt.UNNAMED
    fields = []
    for number, cells in enumerate(zip(*rows, strict=False), first):
        value = scope.identities.combine("values", [value_of(cell, scope) for cell in cells])
        name = scope.rules.spelling(f"{prefix}{number}")
        fields.append(renamed(value, name, scope.rules.key(name), doubt))
    return Shape(fields, identity=scope.identities("values", len(rows)))


def _set_operations(last: exp.SetOperation, scope: Scope) -> Shape:
    chain = [last]  # not recursion: generated SQL unites hundreds of selects
    while isinstance(left := chain[-1].this, exp.SetOperation) and not _has_own_clauses(left):
        chain.append(left)
    shape = shape_of(chain[-1].this, scope)
    for operation in reversed(chain):
        shape = _set_operation(operation, shape, shape_of(operation.expression, scope), scope)
    return shape


def _has_own_clauses(query: exp.Expr) -> bool:
    return any(query.args.get(clause) for clause in ("with_", "order", "limit", "offset"))


def _set_operation(operation: exp.SetOperation, left: Shape, right: Shape, scope: Scope) -> Shape:
    identities = scope.identities
    if not operation.args.get("by_name"):
        _compare_widths(operation, left, right, scope)
    united = (_by_name if operation.args.get("by_name") else _by_position)(left, right, scope)
    manner = tuple(str(operation.args.get(arg)) for arg in ("distinct", "by_name", "side", "kind", "on"))
    rows = [Field(side.row_inputs, side.identity) for side in (left, right)]
    is_union = isinstance(operation, exp.Union)
    if operation.args.get("distinct") or not is_union:  # rows are compared whole
        rows.append(identities.whole_row(united))
    result = identities.combine((operation.key, manner), rows)
    columns = united if is_union else left
    return Shape(columns.fields, columns.rests, result.feeds, result.identity)


def _compare_widths(operation: exp.SetOperation, left: Shape, right: Shape, scope: Scope) -> None:
    scope.statement.is_trusting |= bool(left.rests or right.rests)
    if left.rests or right.rests or len(left.fields) == len(right.fields):
        return
    if all(field.doubt in (Doubt.NONE, Doubt.UNNAMED) for field in (*left.fields, *right.fields)):
        placed = [node for node in operation.expression.walk() if node.meta_get("start") is not None]
        widths = f"{counted(len(right.fields), 'column')}, and the one before it {len(left.fields)}"
        message = f"This side of the {operation.key.upper()} has {widths}."
        for first in sorted(placed, key=lambda node: node.meta_get("start"))[:1]:
            scope.statement.report("column count", message, [first], None)


def _stacked(first: Field, second: Field, scope: Scope) -> Field:
    value = scope.identities.combine("union", [first, second])
    return replace(first, feeds=value.feeds, identity=value.identity, copied=first.copied and second.copied)


def _by_position(left: Shape, right: Shape, scope: Scope) -> Shape:
    if not left.rests and not right.rests and len(left.fields) == len(right.fields):
        return Shape([_stacked(*pair, scope) for pair in zip(left.fields, right.fields, strict=True)])
    identities = scope.identities
    identity = identities(identities.whole_row(left).identity, identities.whole_row(right).identity)
    fields = [_stacked(field, Field(UNKNOWN, identity), scope) for field in left.fields]
    return Shape(fields, [Rest(identity)] if left.rests else [])


def _by_name(left: Shape, right: Shape, scope: Scope) -> Shape:
    identities = scope.identities
    sides = [Columns(replace(side, fields=number_duplicates(side.fields))) for side in (left, right)]
    fields = []
    for key in {**sides[0].by_key, **sides[1].by_key}:
        named = (sides[0].by_key.get(key) or sides[1].by_key[key])[0]
        found = []
        for side in sides:
            maybe = side.unlisted(named.name, key, identities)
            absent = Field(UNKNOWN, maybe.identity) if maybe else Field(copied=True)  # filled with nulls
            found.append(side.by_key.get(key, [absent])[0])
        stacked = renamed(_stacked(found[0], found[1], scope), named.name, key, named.doubt)
        fields.append(replace(stacked, origins=found[0].origins | found[1].origins))
    rests = [(rest.identity, rest.hidden) for rest in (*left.rests, *right.rests)]
    return Shape(fields, [Rest(identities(len(left.rests), *rests))] if rests else [])
