"""PIVOT and UNPIVOT, as a clause after a table and as DuckDB's statements."""

from __future__ import annotations

import re

from sqlglot import exp

from sqlmill.sql.analysis.expressions import outline, value_of
from sqlmill.sql.analysis.scope import Columns, Scope
from sqlmill.sql.analysis.shapes import UNKNOWN, Doubt, Field, Rest, Shape, hiding, renamed


def pivoted(source: Shape, pivot: exp.Expr, outer: Scope, table: str = "") -> Shape:
    scope = Scope(outer.statement, outer)
    scope.columns = scope.tables[table] = Columns(source)
    identities = scope.identities
    # Any change to a pivot or to what it reads counts as a change to all of it.
    identity = identities(outline(pivot, scope.statement, whole=True), identities.whole_row(source).identity)
    fields, rests = (_unpivot if pivot.args.get("unpivot") else _pivot)(source, pivot, scope)
    return Shape(fields, rests, source.row_inputs | scope.row_inputs, identity)


def _read(nodes: list[exp.Expr], scope: Scope) -> Field:
    return scope.identities.combine("pivot", [value_of(node, scope, quiet=True) for node in nodes])


def _unused(source: Shape, nodes: list[exp.Expr], scope: Scope) -> tuple[list[Field], list[Rest]]:
    names = [column.this for node in nodes for column in node.find_all(exp.Column)]
    used = {scope.rules.key_of(name) for name in names}
    return [field for field in source.fields if field.key not in used], hiding(source.rests, used)


def _pivot(source: Shape, pivot: exp.Expr, scope: Scope) -> tuple[list[Field], list[Rest]]:
    rules = scope.rules
    if pivot.this:
        spread, aggregates = pivot.expressions, pivot.args.get("using") or []
    else:
        spread, aggregates = pivot.args.get("fields") or [], pivot.expressions
    spread = [node.this if isinstance(node, exp.In) else node for node in spread]
    rests: list[Rest] = []
    if group := pivot.args.get("group"):
        fields = [value_of(node, scope) for node in group.expressions]
    else:
        fields, rests = _unused(source, [*spread, *aggregates], scope)
    scope.shapes_rows("group", scope.identities.whole_row(Shape(fields, rests)))
    cells = [_read([aggregate, *spread], scope) for aggregate in aggregates] or [_read(spread, scope)]
    names = pivot.args.get("columns")
    lists = [node.expressions for node in pivot.args.get("fields") or ()]
    if not names or not all(lists) or any(item.find(exp.PivotAny, exp.Select) for each in lists for item in each):
        return fields, [*rests, Rest(feeds=scope.identities.combine("cells", cells).feeds)]  # named by data
    plain_values = all(isinstance(item, exp.Literal | exp.PivotAlias) for each in lists for item in each)
    plain_cells = len(cells) == 1 or all(aggregate.alias for aggregate in aggregates)
    # Other engines differ on what a value is called, unless it has an alias or is a word.
    is_sure = rules.exact or all(_is_named(item, scope) for each in lists for item in each)
    doubt = Doubt.NONE if is_sure and plain_values and plain_cells else Doubt.UNNAMED
    if doubt is Doubt.UNNAMED and rules.exact:
        return fields, [*rests, Rest(feeds=scope.identities.combine("cells", cells).feeds)]
    for at, name in enumerate(names):
        spelling = "_" * (rules.names_pivots and name.name[:1].isdigit()) + rules.name_of(name)
        fields.append(renamed(cells[at % len(cells)], spelling, rules.key(spelling), doubt))
    return fields, rests


def _is_named(value: exp.Expr, scope: Scope) -> bool:
    is_word = isinstance(value, exp.Literal) and re.fullmatch(
        r"[A-Za-z_]\w*" if value.is_string else r"\d+", value.name, re.A
    )
    return scope.rules.names_pivots and bool(is_word or isinstance(value, exp.PivotAlias))


def _unpivot(source: Shape, pivot: exp.Expr, scope: Scope) -> tuple[list[Field], list[Rest]]:
    rules = scope.rules
    if pivot.this:
        stacked, into = pivot.expressions, pivot.args.get("into")
        label = into.this if into else exp.to_identifier("name")
        targets = into.expressions if into else [exp.to_identifier("value")]
    else:
        (listing,) = pivot.args["fields"]
        stacked, label, targets = listing.expressions, listing.this, pivot.expressions
    value = _read(stacked, scope)
    scope.shapes_rows("unpivot", value)  # a null gives no row
    fields, rests = _unused(source, stacked, scope)
    if any(node.find(exp.Star, exp.Columns) or node.is_string for node in stacked):
        fields, rests = [], [Rest()]
        value = Field(value.feeds | UNKNOWN)
    names = [name for node in [label, *targets] for name in node.find_all(exp.Identifier, bfs=False)]
    if any(node.is_string for node in [label, *targets]):
        rests.append(Rest())
    for at, name in enumerate(names):
        fields.append(renamed(value if at else Field(), rules.name_of(name), rules.key_of(name)))
    return fields, rests
