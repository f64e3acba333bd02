"""One SELECT: its columns, and the clauses that choose its rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from sqlglot import exp

from sqlmill.files import as_list
from sqlmill.sql.analysis.dialects import SET_RETURNING
from sqlmill.sql.analysis.expressions import (
    at_position,
    expand_columns,
    expand_star,
    function_name,
    outline,
    own_nodes,
    value_of,
)
from sqlmill.sql.analysis.grouping import report_ungrouped
from sqlmill.sql.analysis.naming import default_name
from sqlmill.sql.analysis.scope import Columns, Scope
from sqlmill.sql.analysis.shapes import Doubt, Field, Rest, Shape, renamed
from sqlmill.sql.analysis.sources import bind_from

_READ_ELSEWHERE = {
    *("expressions", "from_", "joins", "laterals", "windows", "with_", "where", "group", "having"),
    *("qualify", "distinct", "order", "limit", "offset"),
}
_CALLS = (exp.Func, exp.Star)
_MULTIPLYING = (exp.Explode, exp.Unnest, exp.ExplodingGenerateSeries, exp.Inline)
_RESHAPING = ("match", "pivots", "exclude")  # clauses that change the columns


def select_shape(select: exp.Select, scope: Scope) -> Shape:
    args, rules = select.args, scope.rules
    later: dict[str, int] = {}
    if rules.lateral_aliases and not rules.exact:  # some engines let an alias be used before it is defined, even in ON
        later = Counter(rules.key_of(item.args["alias"]) for item in select.expressions if isinstance(item, exp.Alias))
        scope.later_aliases = set(later)
    if source := args.get("from_"):
        bind_from(source.this, [*(args.get("joins") or ()), *(args.get("laterals") or ())], scope)
    if any(args.get(clause) for clause in _RESHAPING):
        rest = scope.unknown_rest(outline(select, scope.statement, whole=True))
        scope.shapes_rows("unknown", Field(rest.feeds, rest.identity))
        return finished(Shape(rests=[rest]), scope)
    scope.windows = {rules.key_of(window.this): window for window in args.get("windows") or ()}

    fields: list[Field] = []
    rests: list[Rest] = []
    aliases = scope.aliases if rules.lateral_aliases else {}
    group = args.get("group")
    for item in select.expressions:
        if later and isinstance(item, exp.Alias) and later[own := rules.key_of(item.args["alias"])] == 1:
            scope.later_aliases.remove(own)  # `a + 1 as a` needs a column a
        found = _item(item, scope)
        if scope.statement.uses is not None:
            found = _with_origin(item, found, scope)
        fields += found.fields
        rests += found.rests
        if found.fields and (isinstance(item, exp.Alias) or not rules.exact):
            aliases[found.fields[-1].key] = found.fields[-1]
        if group and group.args.get("all") and not _aggregates(item):
            scope.shapes_rows("group", scope.identities.whole_row(_nameless(found)))
    output = Shape(fields, rests)

    if where := args.get("where"):
        scope.shapes_rows("where", value_of(where.this, scope))
    if not rules.exact:  # from here on, the columns of a star count as aliases too
        aliases = {field.key: field for field in fields} | aliases
    scope.aliases, scope.aliases_compete = aliases, True
    if group:
        _group(group, output, scope)
        report_ungrouped(select, group, scope)
    elif scope.identities.on and any(map(_aggregates, select.expressions)):
        scope.row_steps.append("one row")
    for clause in ("having", "qualify"):
        if condition := args.get(clause):
            scope.shapes_rows(clause, value_of(condition.this, scope))
    if distinct := args.get("distinct"):
        if on := distinct.args.get("on"):
            for key in on.expressions if isinstance(on, exp.Tuple) else [on]:
                scope.shapes_rows("distinct on", _output_or_value(key, output, scope))
        else:
            scope.shapes_rows("distinct", scope.identities.whole_row(_nameless(output)))
    order_and_limit(select, output, scope)
    for clause, value in args.items():
        if value and clause not in _READ_ELSEWHERE:
            for node in as_list(value):
                is_tree = isinstance(node, exp.Expr)
                scope.shapes_rows(clause, value_of(node, scope, quiet=True) if is_tree else Field())
    if args.get("kind") not in (None, "STRUCT"):  # `as value` gives the fields of its one item, `as struct` its items
        row = scope.identities.whole_row(output)
        output = Shape(rests=[Rest(row.identity, feeds=row.feeds)])
    return finished(output, scope)


def finished(output: Shape, scope: Scope) -> Shape:
    """The output with the rows that the scope has gathered."""
    match scope.row_steps:
        case [("from", int(identity))]:  # a step that only picks columns keeps its table's rows
            pass
        case steps:
            identity = scope.identities(*steps)
    return Shape(output.fields, output.rests, frozenset(scope.row_inputs), identity)


def _nameless(shape: Shape) -> Shape:
    return Shape([Field(field.feeds, field.identity) for field in shape.fields], shape.rests)


def _aggregates(item: exp.Expr) -> bool:
    """Whether an item of the select list folds rows together."""
    return any(isinstance(node, exp.AggFunc) and not _is_windowed(node) for node in own_nodes(item))


def _is_windowed(node: exp.Expr) -> bool:
    while isinstance(node.parent, exp.Filter | exp.IgnoreNulls | exp.RespectNulls | exp.WithinGroup):
        node = node.parent
    return isinstance(node.parent, exp.Window) and node.arg_key == "this"


def _item(item: exp.Expr, scope: Scope) -> Shape:
    """The columns that one item of the select list gives."""
    rules = scope.rules
    alias = item.args["alias"] if isinstance(item, exp.Alias) else None
    if alias and not rules.exact:  # PostgreSQL and DuckDB take any word after AS
        scope.statement.report_reserved(alias)
    node = item.this if alias or isinstance(item, exp.Aliases) else item
    while type(node) is exp.Paren:
        node = node.this
    if isinstance(node, exp.Star) or (isinstance(node, exp.Column) and node.is_star):
        # DuckDB gives an alias to every column of the star. Others ignore it.
        return _unknown_columns(item, scope) if alias and rules.numbers_duplicates else expand_star(node, scope)
    if isinstance(node, exp.Column):
        value = value_of(node, scope)
        if alias or rules.folds_case or value.key != rules.key_of(node.this):
            return Shape([renamed(value, rules.name_of(alias or node.this), rules.key_of(alias or node.this))])
        return Shape([renamed(value, value.name, value.key)])  # spelled as its table spells it
    if isinstance(node, exp.PositionalColumn) and not alias:
        value = at_position(scope.columns.shape, node.this, scope)
        return Shape([value]) if value.name else _unknown_columns(item, scope)
    if isinstance(node, exp.Dot) and node.is_star:
        return _fields_of(node.this.unnest(), scope)

    calls = [each for each in own_nodes(node) if isinstance(each, _CALLS)]
    if calls and any(isinstance(each, exp.Star) and each.arg_key == "this" and _is_pattern(each) for each in calls):
        return _unknown_columns(item, scope)
    multiplying = [each for each in calls if _multiplies(each, scope)]
    for call in multiplying:
        scope.shapes_rows("unnest", value_of(call, scope))
    for call in calls:
        if isinstance(call, exp.Columns) and not _is_unpacked(call):
            return _for_each_column(item, node, call, scope)
    value = value_of(node, scope)
    if isinstance(item, exp.Aliases):
        return Shape(
            [
                renamed(scope.identities.combine(at, [value]), rules.name_of(name), rules.key_of(name))
                for at, name in enumerate(item.expressions)
            ]
        )
    doubt = Doubt.NONE
    if multiplying and multiplying[0] is node and (rules.unnests_structs or not rules.exact):
        if alias is None or node.expressions:  # with options, it is nearly always given structs
            return Shape(rests=[Rest(value.identity, feeds=value.feeds)])
        doubt = Doubt.EXPANDS if rules.unnests_structs else Doubt.NONE
    if alias:
        return Shape([renamed(value, rules.name_of(alias), rules.key_of(alias), doubt)])
    name, sure = default_name(node, scope.statement)
    return Shape([renamed(value, name, rules.key(name), Doubt.NONE if sure else Doubt.UNNAMED)])


def _with_origin(item: exp.Expr, found: Shape, scope: Scope) -> Shape:
    """An item's column gets its name from its alias, or else from the column that it repeats."""
    while isinstance(item, exp.Paren | exp.Cast):
        item = item.this
    name = item.args["alias"] if isinstance(item, exp.Alias) else item.this if isinstance(item, exp.Column) else None
    if not isinstance(name, exp.Identifier) or [field.key for field in found.fields] != [scope.rules.key_of(name)]:
        return found
    return Shape([scope.statement.named_by(name, found.fields[0])], found.rests)


def _is_pattern(star: exp.Expr) -> bool:
    """Whether the star is that of `* like 'a%'`."""
    return isinstance(star.parent, exp.Binary) and not isinstance(star.parent, exp.Dot)


def _is_unpacked(picker: exp.Columns) -> bool:
    """Whether the columns become the arguments of one call."""
    call = picker.find_ancestor(exp.Anonymous)
    return bool(picker.args.get("unpack") or (call and call.name.lower() == "unpack"))


def _multiplies(call: exp.Expr, scope: Scope) -> bool:
    return isinstance(call, _MULTIPLYING) or function_name(call, scope.statement) in SET_RETURNING


def _unknown_columns(item: exp.Expr, scope: Scope) -> Shape:
    return Shape(rests=[scope.unknown_rest(outline(item, scope.statement, whole=True))])


def _fields_of(row: exp.Expr, scope: Scope) -> Shape:
    """The columns of `(row).*`."""
    if isinstance(row, exp.Column) and not row.table:
        key = scope.rules.key_of(row.this)
        if key in scope.tables and key not in scope.columns.by_key:
            return scope.tables[key].shape
    value = value_of(row, scope)
    if _multiplies(row, scope):
        scope.shapes_rows("unnest", value)
    return Shape(rests=[Rest(value.identity, feeds=value.feeds)])


def _for_each_column(item: exp.Expr, node: exp.Expr, picker: exp.Columns, scope: Scope) -> Shape:
    chosen = expand_columns(picker, scope)
    if chosen is None or item is not node or (chosen.rests and node is not picker):
        return _unknown_columns(item, scope)
    if node is picker:
        return chosen
    if any(star.args.get("replace") for star in picker.find_all(exp.Star)):  # named after the replacement
        return _unknown_columns(item, scope)
    fields = []
    for field in chosen.fields:
        scope.each = field
        fields.append(renamed(value_of(node, scope), field.name, field.key))
    scope.each = None
    return Shape(fields)


def _group(group: exp.Expr, output: Shape, scope: Scope) -> None:
    pending = [group]
    while pending:
        node = pending.pop()
        if isinstance(node, exp.Group | exp.Rollup | exp.Cube | exp.GroupingSets | exp.Tuple | exp.Paren):
            children = list(node.iter_expressions())
            flags = tuple(arg for arg, value in node.args.items() if value is True)
            scope.row_steps.append((node.key, len(children), flags))
            pending += children
        elif isinstance(node, exp.Literal) and node.is_int:
            scope.shapes_rows("group", at_position(output, node, scope))
        else:
            scope.shapes_rows("group", value_of(node, scope))


def _output_or_value(node: exp.Expr, output: Shape, scope: Scope, quiet: bool = False) -> Field:
    """A key of ORDER BY or DISTINCT ON, where a bare name or number means an output column."""
    bare = node.this if isinstance(node, exp.Collate) else node
    while type(bare) is exp.Paren:
        bare = bare.this
    found: Sequence[Field] = ()
    if isinstance(bare, exp.Literal) and bare.is_int:
        found = [at_position(output, bare, scope)]
    elif isinstance(bare, exp.Var) and bare.name.upper() == "ALL":
        found = [scope.identities.whole_row(_nameless(output))]
    elif isinstance(bare, exp.Column) and not bare.table:
        name, key = scope.rules.name_of(bare.this), scope.rules.key_of(bare.this)
        found = [field for field in output.fields if field.key == key]
        scope.statement.use(bare.this, *found)
        if not found and key not in scope.columns.by_key:
            guess = Columns(output).misnamed(name, key, scope.rules, scope.identities)
            found = [guess] if guess else []
            quiet = quiet or bool(output.rests)
    if not found:
        return value_of(node, scope, quiet)
    return scope.identities.combine(outline(node, scope.statement), found)


def order_and_limit(query: exp.Expr, output: Shape, scope: Scope, quiet: bool = False) -> None:
    order = query.args.get("order")
    for key in order.expressions if order else ():
        direction = (bool(key.args.get("desc")), bool(key.args.get("nulls_first")))
        scope.shapes_rows(("order", direction), _output_or_value(key.this, output, scope, quiet))
    for clause in ("limit", "offset"):
        if node := query.args.get(clause):
            scope.shapes_rows(clause, value_of(node, scope, quiet=True))  # `limit all` reads as a column
