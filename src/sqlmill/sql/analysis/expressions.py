"""The columns that an expression reads."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence

from msgspec.structs import replace
from sqlglot import exp

from sqlmill.sql.analysis.dialects import DATE_PARTS
from sqlmill.sql.analysis.scope import Columns, Scope, Statement
from sqlmill.sql.analysis.shapes import UNKNOWN, Field, Shape, hiding, renamed

QUERIES = (exp.Select, exp.SetOperation, exp.Subquery)


def value_of(node: exp.Expr, scope: Scope, quiet: bool = False) -> Field:
    """What an expression is made from. With `quiet`, a name that means nothing is not reported."""
    while type(node) is exp.Paren:
        node = node.this
    if type(node) is exp.Column and not node.is_star:
        return scope.resolve(node.parts, quiet)
    reads: list[Field] = []
    _collect(node, scope, reads, quiet)
    return scope.identities.combine(outline(node, scope.statement), reads)


def outline(root: exp.Expr, statement: Statement, whole: bool = False) -> Hashable:
    """An expression's structure, without the columns and subqueries in it unless `whole`."""
    if not statement.identities.on:
        return None
    parts: list[Hashable] = []
    pending: list[object] = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            parts.append(len(node))
            pending += node
        elif not isinstance(node, exp.Expr):
            parts.append(repr(node))
        elif not whole and (isinstance(node, QUERIES) or (type(node) is exp.Column and not node.is_star)):
            parts.append("input")
        else:
            args = {key: arg for key, arg in node.args.items() if arg is not None}
            # sqlglot gives one class to functions that are only nearly the same.
            called = statement.written(node).lower() if isinstance(node, exp.Func) else ""
            parts.append((node.key, called, *args))
            pending += args.values()
    return tuple(parts)


def function_name(node: exp.Expr, statement: Statement) -> str:
    """The name that a function was called by, in lower case."""
    if isinstance(node, exp.Anonymous):
        return node.name.lower()
    return (statement.written(node) or (node.sql_name() if isinstance(node, exp.Func) else "")).lower()


def own_nodes(root: exp.Expr) -> Iterator[exp.Expr]:
    """The nodes of an expression, without those of its subqueries."""
    return root.dfs(prune=lambda node: isinstance(node, QUERIES))


def _collect(root: exp.Expr, scope: Scope, reads: list[Field], quiet: bool) -> None:
    pending = [root]  # not recursion: generated SQL chains thousands of operators
    while pending:
        node = pending.pop()
        kind = type(node)
        if kind is exp.Literal or kind is exp.Identifier or kind is exp.DataType:
            continue
        if isinstance(node, exp.Column) and not node.is_star:
            reads.append(scope.resolve(node.parts, quiet))
        elif not (isinstance(node, _SPECIAL) and _collect_special(node, scope, reads, quiet)):
            pending.extend(node.iter_expressions())


_SPECIAL = (
    *QUERIES,
    *(exp.Column, exp.Star, exp.Columns, exp.PositionalColumn, exp.Lambda, exp.Array, exp.Comprehension),
    *(exp.Window, exp.Dot, exp.PropertyEQ, exp.Kwarg, exp.Collate, exp.Var, exp.Table),
)


def _collect_special(node: exp.Expr, scope: Scope, reads: list[Field], quiet: bool) -> bool:
    """Read a node that is more than the sum of its children. Says whether the children are dealt with."""
    identities = scope.identities
    if isinstance(node, QUERIES):
        reads.append(_subquery(node, scope))
    elif isinstance(node, exp.Star | exp.Column):
        if not (isinstance(node, exp.Star) and isinstance(node.parent, exp.Count | exp.Dot)):
            reads.append(identities.whole_row(replace(expand_star(node, scope), identity=0)))
    elif isinstance(node, exp.Columns):
        if scope.each and not node.args.get("unpack"):
            reads.append(scope.each)
        else:
            chosen = expand_columns(node, scope)
            reads.append(identities.whole_row(chosen) if chosen else scope.anything(_text(node, scope)))
    elif isinstance(node, exp.PositionalColumn):
        reads.append(at_position(scope.columns.shape, node.this, scope))
    elif isinstance(node, exp.Lambda):
        if _may_be_json_arrow(node):
            reads.extend(filter(None, [scope.find(node.expressions)]))
        _collect_bound(node.expressions, [node.this], scope, reads, quiet)
    elif isinstance(node, exp.Array):
        # sqlglot reads `[x < 1 for x in l]` as `[x < (1 for x in l)]`, so x is bound for the whole list.
        inside = node.dfs(prune=lambda each: each is not node and isinstance(each, (exp.Array, *QUERIES)))
        loops = [each for each in inside if isinstance(each, exp.Comprehension)]
        for loop in loops:
            _collect(loop.args["iterator"], scope, reads, quiet)
        variables = [loop.args.get(arg) for loop in loops for arg in ("expression", "position")]
        _collect_bound(variables, list(node.iter_expressions()), scope, reads, quiet)
    elif isinstance(node, exp.Comprehension):
        _collect_bound([], [node.this, node.args.get("condition")], scope, reads, quiet)
    elif isinstance(node, exp.Window):
        reads.extend(_named_window(node, scope))
        return False
    elif isinstance(node, exp.Dot):
        reads.extend(_receiver(node, scope))
        return False
    elif isinstance(node, exp.PropertyEQ | exp.Kwarg | exp.Collate):
        value, label = node.expression, node.this
        value, label = (label, value) if isinstance(node, exp.Collate) else (value, label)
        _collect(value, scope, reads, quiet)
        if isinstance(label, exp.Column):  # a label, though in a map it may be a column
            listed = scope.columns.by_key.get(scope.rules.key_of(label.this), [])
            reads.extend([Field(identity=identities(_text(label, scope))), *listed])
        else:
            _collect(label, scope, reads, quiet)
    elif isinstance(node, exp.Var):
        # sqlglot takes the column in `date_trunc(grain, day)` for the name of a unit.
        if node.arg_key == "unit" and node.name.lower() not in DATE_PARTS:
            reads.extend(scope.columns.by_key.get(scope.rules.key(scope.rules.spelling(node.name)), []))
    else:
        reads.append(scope.anything(_text(node, scope)))
    return True


def _text(node: exp.Expr, scope: Scope) -> Hashable:
    return outline(node, scope.statement, whole=True)


def _subquery(node: exp.Expr, scope: Scope) -> Field:
    shape = scope.statement.shape_of(node, scope)
    scope.row_inputs |= shape.row_inputs
    if isinstance(node.parent, exp.Exists):  # its columns count only through aggregates' effect on rows
        return Field(identity=shape.identity)
    return scope.identities.whole_row(shape)


def _collect_bound(
    variables: Sequence[exp.Expr | None],
    bodies: Sequence[exp.Expr | None],
    scope: Scope,
    reads: list[Field],
    quiet: bool,
) -> None:
    before = len(scope.variables)
    for variable in filter(None, variables):
        scope.variables += map(scope.rules.key_of, variable.find_all(exp.Identifier))
    for body in filter(None, bodies):
        _collect(body, scope, reads, quiet)
    del scope.variables[before:]


def _may_be_json_arrow(node: exp.Lambda) -> bool:
    """In an argument, sqlglot takes `payload -> 'key'` for a lambda."""
    if len(node.expressions) != 1 or node.args.get("colon"):
        return False
    variable = node.expressions[0].name
    return all(found.name != variable for found in node.this.find_all(exp.Identifier))


def _named_window(node: exp.Window, scope: Scope) -> list[Field]:
    name = node.args.get("alias")
    key = scope.rules.key_of(name) if name else ""
    definition = scope.windows.pop(key, None)  # out of reach while it is read, in case it names itself
    if definition is None:
        return []
    value = value_of(definition, scope)
    scope.windows[key] = definition
    return [value]


def _receiver(node: exp.Dot, scope: Scope) -> list[Field]:
    """The column in `name.lower()`, which looks just like the schema in `utils.lower()`."""
    if not (scope.rules.dotted_calls and isinstance(node.expression, exp.Func)):
        return []
    parts = [part for part in node.this.dfs() if not isinstance(part, exp.Dot)]
    if not all(isinstance(part, exp.Identifier) for part in parts) or not (found := scope.find(parts)):
        return []
    listed = len(parts) > 1 or found.key in scope.columns.by_key or not scope.columns.shape.rests
    return [found if listed else Field(UNKNOWN, found.identity)]


def at_position(shape: Shape, number: exp.Expr, scope: Scope) -> Field:
    """The column that `#2`, or the 2 of `group by 2`, means."""
    index = int(number.name) - 1
    if not shape.rests and 0 <= index < len(shape.fields):
        return shape.fields[index]
    return Field(UNKNOWN, scope.identities(index, scope.identities.whole_row(shape).identity))


def expand_star(node: exp.Expr, scope: Scope) -> Shape:
    """The columns of `*` or `name.*`, after EXCLUDE, REPLACE and RENAME."""
    star, columns = node, scope.columns
    if isinstance(node, exp.Column):
        star, qualifier = node.this, node.parts[:-1]
        table = scope.table(scope.rules.key_of(qualifier[-1]))
        if table is None:  # the fields of a struct
            struct = scope.find(qualifier)
            if struct is None:
                scope.report_unknown(node.parts)
            value = scope.identities.combine(_text(node, scope), [struct or scope.anything("*")])
            return Shape(rests=[replace(scope.unknown_rest(value.identity), feeds=value.feeds)])
        columns = table
    if not any(star.args.values()):
        return columns.shape
    if star.args.get("ilike"):
        return Shape(rests=[scope.unknown_rest(_text(node, scope))])
    return _modified(star, columns, scope)


def _modified(star: exp.Expr, columns: Columns, scope: Scope) -> Shape:
    rules = scope.rules
    fields, rests = list(columns.shape.fields), list(columns.shape.rests)

    def places(parts: Sequence[exp.Expr], must_exist: bool = True) -> list[int]:
        """Where the named column is, after listing it if it was among the rest."""
        name, key = rules.name_of(parts[-1]), rules.key_of(parts[-1])
        table = rules.key_of(parts[-2]) if len(parts) > 1 else None
        among = scope.tables.get(table, columns) if table else columns
        if key not in among.by_key:
            if found := scope.find_in(among, name, key):
                fields.append(found)
                scope.statement.use(parts[-1], found)
                rests[:] = [hiding([rest], [key])[0] if table in (None, rest.table) else rest for rest in rests]
                return [len(fields) - 1]
            if table is None and must_exist:
                scope.report_unknown(parts, columns)
        if table and key in scope.merged and columns is scope.columns:  # the other side's may take its place
            rests.append(scope.unknown_rest(("merged", table, key)))
        matching = [at for at, each in enumerate(fields) if each.key == key and table in (None, each.table)]
        scope.statement.use(parts[-1], *(fields[at] for at in matching))
        return matching

    def parts_of(node: exp.Expr) -> Sequence[exp.Expr]:
        return node.parts if isinstance(node, exp.Column) else [node]

    for excluded in star.args.get("except_") or ():
        for at in reversed(places(parts_of(excluded))):
            del fields[at]
    for item in star.args.get("replace") or ():
        value, alias = value_of(item.this, scope), item.args["alias"]
        for at in places([alias])[:1]:
            fields[at] = replace(renamed(value, rules.name_of(alias), rules.key_of(alias)), origins=fields[at].origins)
    renames = [  # DuckDB passes over a column that is not there
        (places(parts_of(item.this), must_exist=False), item.args["alias"]) for item in star.args.get("rename") or ()
    ]
    for found, alias in renames:
        for at in found:
            fields[at] = scope.statement.named_by(alias, renamed(fields[at], rules.name_of(alias), rules.key_of(alias)))
    return Shape(fields, rests)


def expand_columns(node: exp.Columns, scope: Scope) -> Shape | None:
    """The columns that DuckDB's COLUMNS(...) picks, if they can be told."""
    picker, shape = node.this, scope.columns.shape
    if isinstance(picker, exp.Star | exp.Column) and picker.is_star:
        return expand_star(picker, scope)
    if shape.rests:
        return None
    if isinstance(picker, exp.Array) and all(item.is_string for item in picker.expressions):
        keys = {scope.rules.key(item.name) for item in picker.expressions}
        return Shape([each for each in shape.fields if each.key in keys])
    if not picker.is_string or "[:" in picker.name:  # Python has no POSIX classes
        return None
    try:
        pattern = re.compile(picker.name)
    except re.error:
        return None
    return Shape([each for each in shape.fields if pattern.search(each.name)])
