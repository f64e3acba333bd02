"""The FROM clause: tables, table functions and joins."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace
from sqlglot import exp

from sqlmill.sql.analysis.dialects import Rules
from sqlmill.sql.analysis.expressions import QUERIES, function_name, outline, value_of
from sqlmill.sql.analysis.pivots import pivoted
from sqlmill.sql.analysis.scope import Columns, Scope
from sqlmill.sql.analysis.shapes import UNKNOWN, Doubt, Field, Rest, Shape, hiding, number_duplicates, renamed


def bind_from(first: exp.Expr, joins: Sequence[exp.Expr], scope: Scope) -> Shape:
    """Put the tables in `scope`, and give the columns of their join."""
    return _bind_joins(_bind_nested(first, scope), joins, scope)


def _bind_joins(joined: Shape, joins: Sequence[exp.Expr], scope: Scope) -> Shape:
    outside = scope.columns.shape  # of an enclosing join
    before = Shape()  # a comma binds less tightly than JOIN, so USING does not see past one
    for join in joins:
        scope.columns = Columns(_beside(outside, before, joined))
        if not isinstance(join, exp.Join):  # LATERAL VIEW
            joined = _beside(joined, _bind(join, scope))
            continue
        if join.kind == "ARRAY":
            joined = _array_join(joined, join, scope)
            continue
        right = _bind_nested(join.this, scope)
        if scope.rules.left_wins == "always" or (scope.rules.left_wins == "using" and join.args.get("using")):
            scope.settled |= {key for key, same in Columns(_beside(joined, right)).by_key.items() if len(same) > 1}
        manner = (join.method, join.side, "" if join.kind in ("INNER", "OUTER") else join.kind)
        scope.row_steps.append(manner)
        conditions = [found for key in ("on", "match_condition") if (found := join.args.get(key))]
        if conditions:
            # An ON clause sees no table before a comma either, though some engines let it.
            near, far = _beside(joined, right), _beside(outside, before)
            keys = {field.key for field in near.fields}
            far = replace(far, fields=[field for field in far.fields if field.key not in keys])
            scope.columns = Columns(_beside(far, near))
        for condition in conditions:
            scope.shapes_rows("on", value_of(condition, scope))
        if join.args.get("using") or join.method == "NATURAL":
            both = _merge(joined, right, join, scope)
        elif conditions or any(manner):
            both = _beside(joined, right)
        else:
            before, both = _beside(before, joined), right
        if join.kind == "MARK":  # adds a column that says whether a row matched
            joined = _beside(joined, Shape(rests=[scope.unknown_rest("mark")]))
        elif join.kind not in ("SEMI", "ANTI"):
            joined = both
        elif join.side == "RIGHT":
            joined = right
        for pivot in join.args.get("pivots") or ():
            joined = _register(_alias_key(pivot, scope), pivoted(joined, pivot, scope), scope)
    joined = _beside(before, joined)
    scope.columns = Columns(joined)
    return joined


def _array_join(left: Shape, join: exp.Join, scope: Scope) -> Shape:
    """ClickHouse's. An array's elements take its name, unless it has an alias."""
    fields = []
    for item in [join.this, *join.expressions]:
        value = value_of(item.unalias(), scope)
        scope.shapes_rows(("array join", join.side, item.alias), value)
        if alias := item.args.get("alias"):
            element = scope.identities.combine("element", [value])
            fields.append(renamed(element, scope.rules.name_of(alias), scope.rules.key_of(alias)))
    keys = {field.key for field in fields}
    return Shape([*(field for field in left.fields if field.key not in keys), *fields], left.rests)


def _beside(*shapes: Shape) -> Shape:
    fields = [field for shape in shapes for field in shape.fields]
    return Shape(fields, [rest for shape in shapes for rest in shape.rests])


def _merge(left: Shape, right: Shape, join: exp.Join, scope: Scope) -> Shape:
    """Join with USING or NATURAL, which make one column of each pair."""
    rules, identities = scope.rules, scope.identities
    sides = Columns(left), Columns(right)
    written = {rules.key_of(name): name for item in join.args.get("using") or () for name in [_last(item)]}
    names = {key: rules.name_of(name) for key, name in written.items()}
    if not written:
        names = {field.key: field.name for field in left.fields if field.key in sides[1].by_key}
        if left.rests or right.rests:
            rows = identities.combine("natural", [identities.whole_row(left), identities.whole_row(right)])
            scope.shapes_rows("natural", Field(UNKNOWN, rows.identity))
    merged: dict[str, Field] = {}
    for key, name in names.items():
        pair = []
        for side in sides:
            found = scope.find_in(side, name, key)
            if found is None:
                scope.report_unknown([written[key]], side)
            pair.append(found or renamed(scope.anything(key), name, key))
        if written:
            scope.statement.use(written[key], *pair)
        both = identities.combine("using", pair)
        scope.shapes_rows("using", both)
        value = both if join.side == "FULL" else pair[join.side == "RIGHT"]
        value = replace(value, origins=pair[0].origins | pair[1].origins)
        merged[key] = replace(value, name=pair[0].name, key=key, table=pair[0].table, doubt=Doubt.NONE)
    scope.merged.update(merged)
    if rules.using_first:
        fields = [*merged.values(), *(field for field in left.fields if field.key not in merged)]
    else:
        pairs = {key: sides[0].by_key[key][-1] for key in merged if key in sides[0].by_key}
        fields = [merged[each.key] if pairs.get(each.key) is each else each for each in left.fields]
        fields += [field for key, field in merged.items() if key not in pairs]
    fields += [field for field in right.fields if field.key not in merged]
    return Shape(fields, hiding([*left.rests, *right.rests], merged))


def _last(name: exp.Expr) -> exp.Expr:
    return name.parts[-1] if isinstance(name, exp.Column) else name


def _alias_key(node: exp.Expr, scope: Scope) -> str:
    alias = node.args.get("alias")
    return scope.rules.key_of(alias.this) if alias and alias.this else ""


def _bind_nested(node: exp.Expr, scope: Scope) -> Shape:
    """Bind a table that may carry joins of its own, as in `a join (b join c on ...) on ...`."""
    if not node.args.get("joins"):
        return _bind(node, scope)
    scope.row_steps.append("(")
    shape = _bind_joins(_bind(node, scope), node.args["joins"], scope)
    scope.row_steps.append(")")
    return shape


def _bind(node: exp.Expr, scope: Scope) -> Shape:
    if isinstance(node, exp.Final):
        scope.row_steps.append("final")
        node = node.this
    key, alias = _alias_key(node, scope), node.args.get("alias")
    inner = node.this if isinstance(node, exp.Lateral | exp.TableFromRows) else node
    if isinstance(inner, exp.Subquery) and _holds_tables(inner):
        outside = scope.columns
        shape = _bind_nested(inner.this, scope)
        scope.columns = outside
        if not key and not node.args.get("pivots"):
            return shape
    elif isinstance(inner, (*QUERIES, exp.Values)):
        scope.joining = inner is node
        shape = scope.statement.shape_of(inner, scope)
        scope.joining = False
        key = key or _alias_key(inner, scope)
    elif isinstance(inner, exp.Table) and isinstance(inner.this, exp.Identifier):
        shape = _table(inner, scope)
        key = key or scope.rules.key_of(inner.this)
    else:
        call = inner.this if isinstance(inner, exp.Table) and inner.this else inner
        call = call.expression if isinstance(call, exp.Dot) else call
        key = key or _alias_key(call, scope) or scope.rules.key(function_name(call, scope.statement))
        known = scope.statement.find_table(call_name(call, scope.rules))
        if struct := _struct_of(
            call, scope.rules
        ):  # its alias is that of a table, whose columns are the struct's fields
            key = scope.rules.key_of(alias.columns[0]) if alias else ""
        shape = known or _table_function(call, node, struct, scope)
        alias = alias if known or call is not node else None  # a bare UNNEST has had its names
    shape = with_column_names(shape, alias, scope)
    for arg, option in node.args.items():  # samples, time travel, ONLY and the like
        if option and arg not in _UNDERSTOOD:
            text = outline(option, scope.statement, whole=True) if isinstance(option, exp.Expr) else option
            scope.row_steps.append((arg, repr(text)))
    for pivot in node.args.get("pivots") or ():
        shape = with_column_names(pivoted(shape, pivot, scope, key), pivot.args.get("alias"), scope)
        key = _alias_key(pivot, scope) or key
    return _register(key, shape, scope)


_UNDERSTOOD = {"this", "db", "catalog", "alias", "joins", "pivots", "expressions", "with_"}


def call_name(call: exp.Expr, rules: Rules) -> tuple[str]:
    """A source that is a file has a call for its name."""
    return (call.sql(dialect=rules.dialect, comments=False),)


def _holds_tables(node: exp.Subquery) -> bool:
    """Whether parentheses hold a join or a table, and not a query."""
    inner = node.this
    if isinstance(inner, exp.Subquery):
        return bool(inner.args.get("joins") or inner.args.get("alias")) or _holds_tables(inner)
    return isinstance(inner, exp.Table | exp.Unnest | exp.Lateral)


def _register(key: str, shape: Shape, scope: Scope) -> Shape:
    identities = scope.identities
    scope.shapes_rows("from", Field(shape.row_inputs, shape.identity))
    place = (scope.depth, len(scope.row_steps))  # tells the two sides of a self-join apart

    def placed(identity: int) -> int:
        return identities(place, identity) if identity and place != (0, 1) else identity

    fields = number_duplicates(shape.fields) if scope.rules.numbers_duplicates else shape.fields
    shape = Shape(
        [replace(field, table=key, identity=placed(field.identity)) for field in fields],
        [replace(rest, table=key, identity=placed(rest.identity)) for rest in shape.rests],
    )
    if not key and scope.rules.numbers_duplicates:
        count = sum(name.startswith("unnamed_subquery") for name in scope.tables)
        key = f"unnamed_subquery{count + 1 if count else ''}"
    # Tables of different schemas may share a name.
    earlier = scope.tables.get(key)
    scope.tables[key] = Columns(shape if earlier is None else _either(earlier.shape, shape, scope))
    return shape


def _either(first: Shape, second: Shape, scope: Scope) -> Shape:
    both = _beside(first, second)
    by_key = Columns(both).by_key.values()
    fields = [
        same[0]
        if len(same) == 1
        else renamed(scope.identities.combine("one of", same, UNKNOWN), same[0].name, same[0].key)
        for same in by_key
    ]
    return Shape(fields, [*both.rests, scope.unknown_rest("shared name")])


def _table(node: exp.Table, scope: Scope) -> Shape:
    keys = tuple(scope.rules.key_of(part) for part in node.parts)
    if len(keys) == 1 and (cte := scope.ctes.get(keys[0])):
        scope.statement.findings.update(cte.findings)
        return cte.shape
    if known := scope.statement.find_table(keys):
        return known
    scope.statement.unknown_inputs.append(".".join(part.name for part in node.parts))
    identity = scope.identities("table", *(scope.rules.name_of(part) for part in node.parts))
    return Shape(rests=[Rest(identity)], identity=identity)


def with_column_names(shape: Shape, alias: exp.Expr | None, scope: Scope) -> Shape:
    """Apply the list in `as name(a, b)`, which renames by position."""
    listed = alias.args.get("columns") if alias else None
    if not listed:
        return shape
    rules, identities = scope.rules, scope.identities
    names = [rules.name_of(item.this if isinstance(item, exp.ColumnDef) else item) for item in listed]
    if not shape.rests and len(names) <= len(shape.fields):
        fields = [
            renamed(field, name, rules.key(name), Doubt.EXPANDS if expands else Doubt.NONE)
            for field, name in zip(shape.fields, names, strict=False)
            for expands in [field.doubt is Doubt.EXPANDS and not rules.lists_all_columns]
        ]
        return replace(shape, fields=[*map(scope.statement.named_by, listed, fields), *shape.fields[len(names) :]])
    row = identities.whole_row(shape)
    feeds = UNKNOWN if shape.fields and shape.rests else row.feeds
    row_identity = identities(row.identity, outline(alias, scope.statement, whole=True) if alias else None)
    fields = [
        Field(feeds, identities("position", at, row_identity), False, name, rules.key(name))
        for at, name in enumerate(names)
    ]
    fields = list(map(scope.statement.named_by, listed, fields))
    is_whole = rules.lists_all_columns or isinstance(listed[0], exp.ColumnDef)  # so does a list with types
    return replace(shape, fields=fields, rests=[] if is_whole else [Rest(row_identity, feeds=feeds)])


def _element_type(call: exp.Expr, rules: Rules) -> exp.DataType | None:
    """That of UNNEST's one array, which sqlglot works out on BigQuery for literals and functions."""
    array = call.expressions[0].type if isinstance(call, exp.Unnest) and rules.dialect.UNNEST_COLUMN_ONLY else None
    element = array.expressions[0] if array and array.is_type("array") and array.expressions else None
    return element if isinstance(element, exp.DataType) and not element.is_type("unknown", "null") else None


def _struct_of(call: exp.Expr, rules: Rules) -> list[exp.Expr]:
    """The names of the fields, if UNNEST is known to be given structs."""
    element = _element_type(call, rules)
    fields = element.expressions if element and element.is_type("struct") else []
    return [field.this for field in fields] if all(isinstance(field, exp.ColumnDef) for field in fields) else []


def _table_function(call: exp.Expr, node: exp.Expr, struct: list[exp.Expr], scope: Scope) -> Shape:
    rules, identities = scope.rules, scope.identities
    is_unnest = isinstance(call, exp.Unnest)
    function = "unnest" if is_unnest else function_name(call, scope.statement)
    names = rules.table_functions.get(function)
    arguments = call.expressions if is_unnest else list(call.iter_expressions())
    # Other functions take bare words for options and file names: `read_csv(f, header = true)`.
    quiet = not is_unnest and names is None
    values = [
        value_of(each.expression if quiet and isinstance(each, exp.EQ) else each, scope, quiet) for each in arguments
    ]
    result = identities.combine(outline(call, scope.statement, whole=True) if quiet else function, values)
    if quiet and identities.on:  # it may be given the name of a CTE
        ctes = [identities.whole_row(cte.shape) for cte in scope.ctes.values()]
        result = Field(result.feeds, identities.combine(result.identity, ctes).identity)
    alias = node.args.get("alias") or call.args.get("alias")
    own_name = rules.name_of(alias.this) if alias and alias.this else function
    fields: list[Field] = []
    rests: list[Rest] = []
    if struct:
        for member in struct:
            value = identities.combine(("element", member.name), values)
            fields.append(renamed(value, rules.name_of(member), rules.key_of(member)))
    elif is_unnest:
        name, element = own_name if len(values) == 1 else function, _element_type(call, rules)
        doubt = Doubt.NONE if element and not element.is_type("struct") else Doubt.EXPANDS
        fields = [renamed(identities.combine("element", [value]), name, rules.key(name), doubt) for value in values]
    elif names is not None:
        # Some versions of DuckDB name the column after the function, even under an alias.
        doubt = Doubt.EXPANDS if rules.dotted_calls else Doubt.NONE
        for name in map(rules.spelling, names):
            value = identities.combine(name, [result])
            fields.append(renamed(value, name or own_name, rules.key(name or own_name), doubt))
    else:
        scope.statement.unknown_inputs.append(f"{function}()")
        rests = [Rest(result.identity, feeds=result.feeds or UNKNOWN)]
    shape = Shape(fields, rests, result.feeds, result.identity)
    if not struct:
        shape = with_column_names(shape, call.args.get("alias"), scope)
    if counter := call.args.get("offset") or node.args.get("ordinality"):
        name = rules.name_of(counter) if isinstance(counter, exp.Expr) else "ordinality"
        position = renamed(identities.combine("ordinality", [result]), name, rules.key(name))
        shape = replace(shape, fields=[*shape.fields, position])
    return shape
