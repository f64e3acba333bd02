"""What a name means at one place in a query."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace
from sqlglot import exp

from sqlmill.errors import closest
from sqlmill.sql.analysis.dialects import ARGUMENT_WORDS, DATE_PARTS, Rules
from sqlmill.sql.analysis.parsing import finding, reserved_advice
from sqlmill.sql.analysis.shapes import NOTHING, UNKNOWN, Doubt, Field, Identities, Origin, Rest, Shape, renamed
from sqlmill.sql.analysis.values import ColumnRef, Finding, FindingKind

_ROW_FUNCTIONS = ("count", "row_to_json", "to_json", "to_jsonb")  # PostgreSQL reads `t.f` as `f(t)`


@dataclass(slots=True)
class Statement:
    """What every scope of one statement shares."""

    sql: str
    rules: Rules
    identities: Identities
    find_table: Callable[[tuple[str, ...]], Shape | None]  # by the keys of its name's parts
    find_ephemeral: Callable[[str], Shape | None]  # by the name of its CTE
    shape_of: Callable[[exp.Expr, Scope], Shape]  # queries hold expressions, which hold queries
    findings: dict[int, Finding] = field(default_factory=dict)  # by offset
    uses: dict[int, frozenset[Origin]] | None = None  # if names are traced: what each one means, by offset
    is_trusting: bool = False  # a name, or the width of a union, could not be held to a whole list of columns
    unknown_inputs: list[str] = field(default_factory=list)  # tables and functions whose columns are not told

    def use(self, identifier: exp.Expr, *meant: Field | None) -> None:
        """Note the columns that a name means."""
        if self.uses is not None and (start := identifier.meta_get("start")) is not None:
            self.uses[start] = frozenset(origin for each in meant if each for origin in each.origins)

    def named_by(self, identifier: exp.Expr, column: Field) -> Field:
        """The column, with a note that its name is given here."""
        start = None if self.uses is None else identifier.meta_get("start")
        return column if start is None else replace(column, origins=frozenset({start}))

    def written(self, node: exp.Expr) -> str:
        """The text of an identifier or of a function's name, if sqlglot kept its place."""
        start, end = node.meta_get("start"), node.meta_get("end")
        return "" if start is None or end is None else self.sql[start : end + 1]

    def report(
        self,
        kind: FindingKind,
        message: str,
        parts: Sequence[exp.Expr],
        suggestion: str | None,
        choices: tuple[str, ...] = (),
    ) -> None:
        start, end = parts[0].meta_get("start"), parts[-1].meta_get("end")
        if start is not None and end is not None:  # otherwise sqlglot made the name up
            message += f" Did you mean '{suggestion}'?" if suggestion else ""
            self.findings[start] = replace(
                finding(kind, message, self.sql, start, end + 1, suggestion), choices=choices
            )

    def report_reserved(self, name: exp.Expr) -> None:
        if name.name.lower() in self.rules.refused and not name.args.get("quoted"):
            self.report("reserved word", reserved_advice(name.name, self.rules), [name], None)


class Cte(NamedTuple):
    shape: Shape
    findings: dict[int, Finding]  # which count once the CTE is used


class Columns:
    """The columns that a name can be looked up among."""

    __slots__ = ("by_key", "shape")

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.by_key: dict[str, list[Field]] = {}
        for each in shape.fields:
            self.by_key.setdefault(each.key, []).append(each)

    def unlisted(self, name: str, key: str, identities: Identities) -> Field | None:
        """The column, if it can be one of those whose names are not known."""
        rests = [rest for rest in self.shape.rests if key not in rest.hidden]
        found = [identities.from_rest(rest, name, key) for rest in rests]
        if len(found) > 1:
            origins = frozenset(origin for each in found for origin in each.origins)
            return Field(UNKNOWN, identities.combine("one of", found).identity, False, name, key, origins=origins)
        return found[0] if found else None

    def misnamed(self, name: str, key: str, rules: Rules, identities: Identities) -> Field | None:
        """The column, if it can be one that is listed under a name that is not sure."""
        # DuckDB names a column after its expression's text, which is never a plain word.
        possible = [Doubt.EXPANDS] if rules.exact and rules.dotted_calls and key.isidentifier() else _UNSURE
        found = [each for each in self.shape.fields if each.doubt in possible]
        return renamed(identities.combine(("part", key), found, UNKNOWN), name, key) if found else None

    def find(self, name: str, key: str, rules: Rules, identities: Identities) -> Field | None:
        if listed := self.by_key.get(key):
            return listed[-1]
        return self.unlisted(name, key, identities) or self.misnamed(name, key, rules, identities)


def _is_compared(identifier: exp.Expr) -> bool:
    """Whether a name stands where people write a value."""
    column = identifier.parent
    is_right = column is not None and column.arg_key in ("expression", "expressions")
    return column is not None and is_right and isinstance(column.parent, exp.Predicate)


_UNSURE = [Doubt.EXPANDS, Doubt.UNNAMED]
_GUESSED = (Doubt.HINTED, Doubt.UNNAMED)
_NO_COLUMNS = Columns(Shape())


class Scope:
    def __init__(self, statement: Statement, outer: Scope | None = None) -> None:
        self.statement, self.outer = statement, outer
        self._outer_scopes: tuple[Scope, ...] = outer.outwards() if outer else ()
        self.rules, self.identities = statement.rules, statement.identities
        self.ctes: dict[str, Cte] = outer.ctes if outer else {}
        self.depth: int = outer.depth + bool(outer.tables) if outer else 0
        self.tables: dict[str, Columns] = {}
        self.columns = _NO_COLUMNS  # those that `*` gives
        self.merged: dict[str, Field] = {}  # by USING or NATURAL
        self.settled: set[str] = set()  # keys that a join has twice, of which the engine takes the first
        self.aliases: dict[str, Field] = {}
        self.later_aliases: set[str] = set()
        self.aliases_compete = False  # from GROUP BY on, engines differ on whether an alias hides a column
        self.joining = False  # a subquery in FROM is being read, which is seldom lateral unless it says so
        self.variables: list[str] = []  # of lambdas and comprehensions
        self.windows: dict[str, exp.Expr] = {}
        self.each: Field | None = None  # the column that COLUMNS(...) stands for now
        self.row_inputs: set[ColumnRef] = set()
        self.row_steps: list[Hashable] = []  # what makes the rows' identity

    def shapes_rows(self, label: Hashable, value: Field) -> None:
        self.row_inputs |= value.feeds
        self.row_steps.append((label, value.identity))

    def outwards(self) -> tuple[Scope, ...]:
        return (self, *self._outer_scopes)

    def table(self, key: str) -> Columns | None:
        return next((scope.tables[key] for scope in self.outwards() if key in scope.tables), None)

    def find_in(self, columns: Columns, name: str, key: str) -> Field | None:
        found, listed = columns.find(name, key, self.rules, self.identities), columns.by_key.get(key)
        if found and (not listed or found.doubt in _GUESSED):
            self.statement.is_trusting = True
        return found

    def anything(self, label: Hashable) -> Field:
        """A value that is not understood, and so may be made from any column in reach."""
        if not self.identities.on:
            return Field(UNKNOWN)
        rows = [self.identities.whole_row(scope.columns.shape) for scope in self.outwards()]
        return Field(UNKNOWN, self.identities.combine(label, [*rows, *self.aliases.values()]).identity)

    def unknown_rest(self, label: Hashable) -> Rest:
        return Rest(self.anything(label).identity)

    def resolve(self, parts: Sequence[exp.Expr], quiet: bool = False) -> Field:
        """The value of a dotted name. A name that means nothing is reported, and its value is unknown."""
        found = self.find(parts, quiet)
        if found and not quiet and len(parts) == 1 and found.key in self.columns.by_key:  # else it may be a keyword
            self.statement.report_reserved(parts[0])
        if found is None:
            if not quiet and self.rules.key_of(parts[0]) not in self.later_aliases:
                self.report_unknown(parts)
            name = self.rules.name_of(parts[-1])
            found = renamed(self.anything(tuple(part.name for part in parts)), name, self.rules.key(name))
        return found

    def find(self, parts: Sequence[exp.Expr], quiet: bool = True) -> Field | None:
        names = list(map(self.rules.name_of, parts))
        keys, scopes = list(map(self.rules.key, names)), self.outwards()
        for scope in scopes:
            if keys[0] in scope.variables:
                return Field(identity=self.identities("variable", *keys), name=names[-1], key=keys[-1])
        names_table = False
        for at in range(min(len(parts) - 1, 3)):  # a database and a schema may come first
            for scope in scopes:
                if table := scope.tables.get(keys[at]):
                    names_table = True
                    if found := self.find_in(table, names[at + 1], keys[at + 1]):
                        self.statement.use(parts[at + 1], found)
                        return self._member(found, names[at + 2 :])
                    if not self.rules.dotted_fields and keys[at + 1] in _ROW_FUNCTIONS:
                        row = self.identities.whole_row(table.shape)
                        return self._member(row, names[at + 1 :])
        if len(parts) == 1:
            self.statement.use(parts[0], found := self._find_bare(parts[0], names[0], keys[0], quiet))
            return found
        if names_table and self._is_implicit(parts[-1]):
            return Field(identity=self.identities("implicit", *keys), name=names[-1], key=keys[-1])
        if not self.rules.dotted_fields:
            return None
        if keys[0] == "alias" and keys[1] in self.aliases:
            return self._member(self.aliases[keys[1]], names[2:])
        if names_table and not any(keys[0] in scope.columns.by_key for scope in self.outwards()):
            return None
        self.statement.use(parts[0], found := self._find_bare(parts[0], names[0], keys[0], quiet))
        return found and self._member(found, names[1:])

    def _member(self, struct: Field, path: list[str]) -> Field:
        if not path:
            return struct
        value = self.identities.combine(("member", *path), [struct])
        return renamed(value, path[-1], self.rules.key(path[-1]))

    def _is_implicit(self, identifier: exp.Expr) -> bool:
        name = identifier.name.lower()
        if name in self.rules.implicit:
            return True
        if self.rules.exact:
            return False
        call = identifier.parent and identifier.parent.parent
        return "$" in name or (name in ARGUMENT_WORDS and isinstance(call, exp.Func))

    def _find_bare(self, identifier: exp.Expr, name: str, key: str, quiet: bool) -> Field | None:
        identities = self.identities
        unlisted: Field | None = None  # the innermost table that may have such a column, unknown to us
        maybe_in = self
        for scope in self.outwards():
            found = scope._listed(identifier, key, quiet or unlisted is not None)
            if found is None and unlisted is None and key not in scope.tables:
                unlisted, maybe_in = scope.columns.unlisted(name, key, identities), scope
                self.statement.is_trusting |= unlisted is not None
            found = found or scope.aliases.get(key)
            if found is None:
                continue
            if unlisted is None:
                return found
            either = identities.combine("either", [unlisted, found])
            if scope.joining or unlisted.feeds <= found.feeds:
                return replace(unlisted, identity=either.identity)
            if scope is not maybe_in:  # the inner one is far likelier, and the outer is kept to be safe
                return renamed(either, name, key)
            return Field(found.feeds | UNKNOWN, either.identity, False, name, key)
        if table := self.table(key):
            return renamed(identities.whole_row(table.shape), name, key)
        if self._is_implicit(identifier) and not (unlisted and identifier.args.get("quoted")):
            identity = identities("implicit", key, unlisted and unlisted.identity)
            maybe_column = unlisted is not None and name.lower() in DATE_PARTS | {"level"}
            return Field(UNKNOWN if maybe_column else frozenset(), identity, False, name, key)
        for scope in self.outwards():
            unlisted = unlisted or scope.columns.misnamed(name, key, self.rules, identities)
        self.statement.is_trusting |= unlisted is not None
        return unlisted

    def _listed(self, identifier: exp.Expr, key: str, quiet: bool) -> Field | None:
        listed = self.columns.by_key.get(key)
        if not listed:
            return None
        alias = self.aliases.get(key)
        found = self.merged.get(key) or listed[0]
        rests = self.columns.shape.rests
        if found.doubt in _GUESSED or (rests and any(rest.table != found.table for rest in rests)):
            self.statement.is_trusting = True  # it may be missing, or in another table too
        if len(listed) > 1 and key not in self.merged:
            sure = [each for each in listed if each.doubt is Doubt.NONE]
            is_settled = alias is not None or key in self.settled
            if len(sure) == 1:
                found = sure[0]
            else:
                either = self.identities.combine("one of", listed, NOTHING if is_settled else UNKNOWN)
                found = renamed(either, found.name, key)
            if len(sure) > 1 and not (quiet or is_settled):
                self._report_ambiguous(identifier, sure)
        if alias and self.aliases_compete:
            either = renamed(self.identities.combine("either", [found, alias]), found.name, key)
            return replace(either, origins=found.origins | alias.origins)
        return found

    def _report_ambiguous(self, identifier: exp.Expr, fields: list[Field]) -> None:
        tables = list(dict.fromkeys(each.table or "a subquery" for each in fields))
        if len(tables) > 1:
            message = f"Column '{identifier.name}' is ambiguous: it is in {' and '.join(tables)}."
            table = next(each.table for each in fields if each.table)
            suggestion = f"{table}.{self.statement.written(identifier)}"
            self.statement.report("ambiguous column", message, [identifier], suggestion)
        else:
            message = f"Column '{identifier.name}' is ambiguous: there is more than one in {tables[0]}."
            self.statement.report("ambiguous column", message, [identifier], None)

    def report_unknown(self, parts: Sequence[exp.Expr], among: Columns | None = None) -> None:
        name = parts[-1].name
        message = f"Unknown column '{'.'.join(part.name for part in parts)}'."
        reach = [each for scope in self.outwards() for each in scope.columns.shape.fields]
        if len(parts) == 1:
            fields = among.shape.fields if among else [*reach, *self.aliases.values()]
            suggestion = self._closest(name, fields)
        else:
            table = self.table(self.rules.key_of(parts[-2]))
            holders = [each.table for each in reach if each.key == self.rules.key_of(parts[-1]) and each.table]
            near = self._closest(name, table.shape.fields) if table else None
            if holders:
                suggestion = f"{closest(parts[-2].name, holders, cutoff=0)}.{name}"
            else:
                suggestion = near and f"{parts[-2].name}.{near}"
            fields = table.shape.fields if table else []
            if table is None:
                message = f"{message[:-1]}: there is no table '{parts[-2].name}' here."
        if len(parts) == 1 and parts[0].args.get("quoted") and _is_compared(parts[0]):
            message += " Text takes single quotes."
        choices = (each.name for each in fields if each.doubt is Doubt.NONE and self.aliases.get(each.key) is not each)
        self.statement.report("unknown column", message, parts, suggestion, tuple(dict.fromkeys(choices)))

    def _closest(self, name: str, fields: Sequence[Field]) -> str | None:
        found = closest(name, [each.name for each in fields])
        return found and self.rules.written(found)
