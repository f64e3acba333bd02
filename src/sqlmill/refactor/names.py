"""The identifiers of compiled SQL, and what each one means."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from sqlglot import exp

from sqlmill.files import as_list
from sqlmill.refactor.texts import word_pattern
from sqlmill.sql.analysis.dialects import Rules
from sqlmill.sql.analysis.parsing import parse
from sqlmill.sql.analysis.project import Name, read_tree
from sqlmill.sql.analysis.scope import Columns
from sqlmill.sql.analysis.shapes import Identities, Origin, Shape


def start_of(identifier: exp.Expr) -> int:
    return int(identifier.meta["start"])


def end_of(identifier: exp.Expr) -> int:
    """Where its name ends, before any closing quote."""
    return int(identifier.meta["end"]) + (not identifier.args.get("quoted"))


def _identifiers(tree: exp.Expr | None) -> list[exp.Identifier]:
    """Those that are written, and not made up by sqlglot."""
    return [each for each in tree.find_all(exp.Identifier) if each.meta_get("start") is not None] if tree else []


class Names:
    def __init__(self, sql: str, rules: Rules, find_table: Callable[[Name], Shape | None]) -> None:
        self.sql, self.rules = sql, rules
        self.tree, self.failure = parse(sql, rules)
        self._uses: dict[int, frozenset[Origin]] = {}
        self.shape, self.findings = read_tree(self.tree, sql, rules, Identities(on=False), find_table, uses=self._uses)
        self.identifiers = _identifiers(self.tree)
        for identifier in self.identifiers if rules.exact else ():
            if len(self._uses.get(start_of(identifier), ())) > 1:
                self._prefer_column(identifier)

    def _prefer_column(self, identifier: exp.Expr) -> None:
        """In GROUP BY and in an aggregate, DuckDB and PostgreSQL take a table's column before an alias."""
        select = identifier.parent_select
        if select and isinstance(identifier.find_ancestor(exp.Group, exp.AggFunc, exp.Select), exp.Group | exp.AggFunc):
            aliases = (item.args["alias"] for item in select.expressions if isinstance(item, exp.Alias))
            self._uses[start_of(identifier)] -= {alias.meta_get("start") for alias in aliases}

    @property
    def is_understood(self) -> bool:
        return self.shape is not None and self.failure is None

    def meaning(self, start: int) -> frozenset[Origin] | None:
        """The columns that the name at an offset refers to: none if that is not known. None if it is no reference."""
        meant = self._uses.get(start)
        if meant is None or len(meant) < 2:
            return meant
        # In `select a ... group by a`, the item and the table's column are one and the same.
        repeats = {each for each in meant if isinstance(each, int) and self._uses.get(each, frozenset()) & meant}
        return meant - repeats

    def columns_named(self, key: str) -> Iterator[tuple[exp.Identifier, frozenset[Origin] | None]]:
        """Each identifier that is, or may be, a column of this name, with its meaning. A definition has None."""
        for identifier in self.identifiers:
            if self.rules.key_of(identifier) == key:
                meant = self.meaning(start_of(identifier))
                if meant is not None or _defines_column(identifier):
                    yield identifier, meant
                elif not self._names_something_else(identifier):
                    yield identifier, frozenset()
                elif identifier.arg_key == "this" and isinstance(column := identifier.parent, exp.Column):
                    yield identifier, frozenset({start_of(column.parts[0])})  # a field, which its struct names

    def _names_something_else(self, identifier: exp.Expr) -> bool:
        parent = identifier.parent
        if isinstance(parent, exp.Column):  # a table before a column, or a field after one
            return parent.is_star or any(part.meta_get("start") in self._uses for part in parent.parts)
        is_label = isinstance(parent, exp.PropertyEQ | exp.Kwarg | exp.ColumnDef | exp.Anonymous | exp.Window)
        is_member = isinstance(parent, exp.Dot) and identifier.arg_key == "expression"
        return is_label or is_member or isinstance(parent, exp.Table | exp.TableAlias)

    def output(self, name: str, key: str) -> frozenset[Origin] | None:
        """What gives the statement's column its name. None if it has no such column."""
        columns = Columns(self.shape or Shape())
        found = columns.by_key.get(key) or as_list(columns.unlisted(name, key, Identities(on=False)))
        return frozenset(origin for each in found for origin in each.origins) if found else None

    def is_whole_row(self, node: exp.Expr) -> bool:
        """Whether it is a table's name or a `*` that is given to a function, as in `to_json(orders)`."""
        if isinstance(node, exp.Star):
            holder = node.parent.parent if isinstance(node.parent, exp.Column) else node.parent
            return isinstance(holder, exp.Func) and not isinstance(holder, exp.Count | exp.Columns)
        if not isinstance(node, exp.Column) or node.table or self._uses.get(node.this.meta_get("start")) != frozenset():
            return False
        return self._source_called(node, self.rules.key_of(node.this)) is not None

    def ctes_named(self, key: str) -> Iterator[tuple[exp.Identifier, exp.Expr]]:
        """Each identifier that names such a CTE, with the identifier that defines it."""
        for identifier in self.identifiers:
            if self.rules.key_of(identifier) == key and (cte := self._cte_meant(identifier, key)):
                yield identifier, cte.args["alias"].this

    def _cte_meant(self, identifier: exp.Expr, key: str) -> exp.Expr | None:
        parent = identifier.parent
        if isinstance(parent, exp.TableAlias):
            return parent.parent if identifier.arg_key == "this" and isinstance(parent.parent, exp.CTE) else None
        if isinstance(parent, exp.Column) and identifier.arg_key == "table":
            table = self._source_called(parent, key)
            return self._cte_meant(table.this, key) if isinstance(table, exp.Table) and not table.alias else None
        if not isinstance(parent, exp.Table) or parent.db or identifier.arg_key != "this":
            return None
        inside, holder = None, parent.parent
        while holder:
            inside = holder if isinstance(holder, exp.CTE) else inside
            clause = holder.args.get("with_") or exp.With()
            for cte in clause.expressions:
                if cte is inside and not clause.args.get("recursive"):  # it sees only those before it
                    break
                if self.rules.key_of(cte.args["alias"].this) == key:
                    return cte if isinstance(cte, exp.CTE) else None
            holder = holder.parent
        return None

    def _source_called(self, column: exp.Expr, key: str) -> exp.Expr | None:
        """The table or subquery that has this name where the column stands."""
        select = column.parent_select
        while select:
            for clause in filter(None, [select.args.get("from_"), *(select.args.get("joins") or ())]):
                source: exp.Expr = clause.this
                if source.alias_or_name.lower() == key.lower():
                    return source
            select = select.parent_select
        return None


def _defines_column(identifier: exp.Expr) -> bool:
    return identifier.arg_key == ("alias" if isinstance(identifier.parent, exp.Alias) else "columns")


def columns_in_expression(text: str, name: str, rules: Rules) -> list[bool] | None:
    """For each match of the name in an expression on one table, whether it is the column. None if that is not clear."""
    matches = [match.end() for match in word_pattern(name).finditer(text)]
    if len(matches) == 1 and text.strip().strip('"`').lower() == name.lower():  # it may be a keyword, or have spaces
        return [True]
    tree = parse(f"select {text}", rules).tree if matches else None
    if matches and (tree is None or len(list(tree.find_all(exp.Select))) > 1 or tree.args.get("from_")):
        return None
    columns = [each for each in _identifiers(tree) if isinstance(each.parent, exp.Column)]
    ends = {end_of(each) - len("select ") for each in columns}
    return [end in ends for end in matches]
