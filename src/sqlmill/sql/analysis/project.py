"""Analysing a project's nodes, parents first."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace
from sqlglot import exp
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import TokenType

from sqlmill.sql.analysis.dialects import Rules, rules_for
from sqlmill.sql.analysis.parsing import Parsed, parse, release, reserved_near
from sqlmill.sql.analysis.queries import shape_of
from sqlmill.sql.analysis.scope import Scope, Statement
from sqlmill.sql.analysis.shapes import (
    NOT_UNDERSTOOD,
    UNKNOWN,
    Doubt,
    Feeds,
    Field,
    Identities,
    Origin,
    Rest,
    Shape,
    number_duplicates,
)
from sqlmill.sql.analysis.sources import call_name
from sqlmill.sql.analysis.values import Column, ColumnKind, ColumnRef, Finding, NodeAnalysis, Query, Relation

Name = tuple[str, ...]


def analyze(dialect: str, queries: Iterable[Query], relations: Iterable[Relation] = ()) -> dict[str, NodeAnalysis]:
    """The columns, lineage and findings of every query and relation, by unique_id, parents first.

    `dialect` is sqlglot's name for the engine. No SQL makes this raise: what is not understood is unknown,
    and so are the columns of a table that is neither a query's parent nor among `relations`.

    A relation that has a query's unique_id is that node as it was last built. It is what the node's own
    incremental SQL reads, and it stands in as a hint when the node's SQL is not understood.
    """
    analyzer = Analyzer(dialect, queries, relations)
    for query in analyzer.parents_first():
        analyzer.add(query)
    return analyzer.results


def _parents_first(queries: dict[str, Query]) -> list[str]:
    graph = {key: [each for each in query.parents if each in queries] for key, query in queries.items()}
    while True:
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as error:  # reported elsewhere; here, one parent is simply not known yet
            parent, child = error.args[1][:2]
            graph[child] = [each for each in graph[child] if each != parent]


def name_keys(relation_name: str | None, rules: Rules) -> Name:
    """The keys of the parts of `"db"."schema".name`, or the text of a call like `read_csv('file')`."""
    try:
        tokens = rules.readers.tokenizer.tokenize(relation_name or "")
    except TokenError:
        return ()
    if any(token.token_type != TokenType.DOT for token in tokens[1::2]):
        tree = parse(f"select * from {relation_name}", rules).tree
        table = tree and tree.find(exp.Table)
        return call_name(table.this, rules) if table and isinstance(table.this, exp.Func) else ()
    names = [rules.spelling(token.text, token.token_type == TokenType.IDENTIFIER) for token in tokens[::2]]
    return tuple(map(rules.key, names))


def relation_shape(relation: Relation, rules: Rules, identities: Identities) -> Shape:
    fields = []
    for name in relation.columns:
        key = rules.key(name if relation.complete else rules.spelling(name))
        doubt = Doubt.NONE if relation.complete else Doubt.HINTED
        fields.append(Field(name=name, key=key, doubt=doubt))
    shape = Shape(fields, [] if relation.complete else [Rest()])
    return _as_parent(relation.unique_id, shape, identities)


def _as_parent(unique_id: str, shape: Shape, identities: Identities) -> Shape:
    """A node's columns as its children see them: each is fed by itself."""
    table = identities("node", unique_id)
    fields = [
        Field(
            frozenset({ColumnRef(unique_id, field.name)}),
            identities("column", table, field.key),
            True,
            field.name,
            field.key,
            doubt=field.doubt,
        )
        for field in {field.key: field for field in shape.fields}.values()  # a repeated one is its own node's mistake
    ]
    if not shape.rests:
        return Shape(fields, identity=table)
    hidden = frozenset.intersection(*(rest.hidden for rest in shape.rests))
    return Shape(fields, [Rest(table, unique_id, hidden=hidden)], identity=table)


def read_tree(
    tree: exp.Expr | None,
    sql: str,
    rules: Rules,
    identities: Identities,
    find_table: Callable[[Name], Shape | None],
    find_ephemeral: Callable[[str], Shape | None] = lambda name: None,
    uses: dict[int, frozenset[Origin]] | None = None,
) -> tuple[Shape | None, list[Finding]]:
    """A statement's output as it would be stored, or None if it is not understood, and its findings.

    `uses` gets what the name of a column means at each offset.
    """
    return _read_statement(tree, Statement(sql, rules, identities, find_table, find_ephemeral, shape_of, uses=uses))


def _read_statement(tree: exp.Expr | None, statement: Statement) -> tuple[Shape | None, list[Finding]]:
    if not isinstance(tree, exp.Query | exp.Values | exp.Pivot):
        return None, []
    try:
        shape = shape_of(tree, Scope(statement))
    except Exception:  # sqlglot builds trees of more forms than can be foreseen, and of any depth
        return None, []
    if statement.rules.numbers_duplicates:
        shape = replace(shape, fields=number_duplicates(shape.fields))
    return shape, [statement.findings[offset] for offset in sorted(statement.findings)]


class Analyzer:
    """`analyze`, a query at a time, for a caller that needs the parents' columns to make a query's SQL."""

    def __init__(self, dialect: str, queries: Iterable[Query], relations: Iterable[Relation]) -> None:
        rules = rules_for(dialect)
        self.rules, self.identities = rules, Identities(on=False)
        self.queries = {query.unique_id: query for query in queries}
        self.relations = {relation.unique_id: relation for relation in relations}
        self.results: dict[str, NodeAnalysis] = {}
        self.shapes: dict[str, Shape] = {}
        self.names: dict[str, Name] = {}
        self.outside: dict[Name, str] = {}
        self._parsed: dict[str, Parsed] = {}
        for unique_id, relation in self.relations.items():
            if unique_id not in self.queries:
                self.shapes[unique_id] = relation_shape(relation, rules, self.identities)
                self.names[unique_id] = name_keys(relation.relation_name, rules)
                self.outside[self.names[unique_id]] = unique_id
                columns = tuple(Column(name, "passthrough") for name in relation.columns)
                sure = tuple(relation.columns) if relation.complete else ()
                self.results[unique_id] = NodeAnalysis((), columns, relation.complete, selected=sure)

    def parents_first(self) -> list[Query]:
        return [self.queries[unique_id] for unique_id in _parents_first(self.queries)]

    def levels(self) -> list[list[str]]:
        """The queries' ids in groups. All parents of a query are in earlier groups."""
        depths: dict[str, int] = {}
        levels: dict[int, list[str]] = {}
        for key in _parents_first(self.queries):
            depths[key] = 1 + max((depths.get(parent, 0) for parent in self.queries[key].parents), default=0)
            levels.setdefault(depths[key], []).append(key)
        return list(levels.values())

    @contextmanager
    def parsed_ahead(self, texts: Collection[str]) -> Iterator[None]:
        """Parsing many and then analysing them is faster than taking turns, as the code stays in the CPU's cache."""
        self._parsed = {sql: parse(sql, self.rules) for sql in texts} if len(texts) > 1 else {}
        yield
        while self._parsed:
            release(self._parsed.popitem()[1])

    def add(self, query: Query) -> None:
        unique_id = query.unique_id
        self.names[unique_id] = name_keys(query.relation_name or query.cte_name, self.rules)
        self.results[unique_id], shape = self._analyse(query, None)
        self.shapes[unique_id] = _as_parent(unique_id, shape, self.identities)

    def in_next_run(self, query: Query) -> NodeAnalysis:
        """What other SQL of a node gives, if the SQL that was added has built its table. Nothing is kept."""
        return self._analyse(query, self.shapes[query.unique_id])[0]

    def _analyse(self, query: Query, own_table: Shape | None) -> tuple[NodeAnalysis, Shape]:
        rules, unique_id = self.rules, query.unique_id
        parsed = Parsed(None) if query.sql is None else self._parsed.get(query.sql) or parse(query.sql, rules)
        ephemerals = self._ephemerals(query)
        read: set[str] = set()
        unknown_tables: dict[str, None] = {}

        def find_table(name: Name) -> Shape | None:
            found = self._find_table(name, query, own_table, read)
            if found is None and len(name) == 1 and name[0].isidentifier():
                unknown_tables[name[0]] = None
            if found and found.rests and names_same(name, self.names[unique_id]):
                statement.unknown_inputs.append("its own table")
            return found

        def find_ephemeral(name: str) -> Shape | None:
            return self._read(ephemerals.get(name), read)

        statement = Statement(query.sql or "", rules, self.identities, find_table, find_ephemeral, shape_of)
        shape, findings = _read_statement(parsed.tree, statement)
        if parsed.failure and (word := reserved_near(statement.sql, parsed.failure.offset, rules)):
            findings.append(word)
        if shape is None:
            built = self.relations.get(unique_id)
            names = built.columns if built else ()
            hints = [Field(UNKNOWN, name=name, key=rules.key(name), doubt=Doubt.HINTED) for name in names]
            shape = Shape(hints, [Rest()], UNKNOWN)
        if query.provisional:
            hints = [replace(field, doubt=Doubt.HINTED) for field in shape.fields]
            shape = replace(shape, fields=hints)
        # On the engines that the rules are exact for, what UNNEST gives is seldom a struct.
        sure = (Doubt.NONE, Doubt.EXPANDS) if rules.exact else (Doubt.NONE,)
        selected = tuple(field.name for field in shape.fields if field.doubt in sure)
        selects_more = bool(shape.rests) or query.provisional or len(selected) < len(shape.fields)
        may_have_more = query.may_have_more or query.provisional
        listed = {field.key for field in shape.fields}
        added = [Field(name=name, key=rules.key(name)) for name in query.added_columns]
        shape = replace(shape, fields=[*shape.fields, *(each for each in added if each.key not in listed)])
        result = NodeAnalysis(
            parents=tuple(dict.fromkeys([*query.parents, *sorted(read)])),
            columns=tuple(_column(field, unique_id) for field in shape.fields),
            complete=not (selects_more or may_have_more),
            row_inputs=_of_parents(shape.row_inputs, unique_id),
            opaque=parsed.failure is not None
            or NOT_UNDERSTOOD in shape.row_inputs
            or any(rest.parent is None for rest in shape.rests),
            unread=tuple(parent for parent in query.parents if parent not in read),
            unknown_tables=tuple(unknown_tables),
            unknown_inputs=tuple(statement.unknown_inputs),
            is_trusting=statement.is_trusting or bool(shape.rests and (query.relation_name or query.cte_name)),
            selected=selected,
            selects_more=selects_more,
            findings=tuple(findings),
            parse_failure=parsed.failure,
        )
        if findings:
            shape = replace(shape, fields=[*shape.fields, *_meant(shape, findings, rules)])
        if may_have_more:
            shape = replace(shape, rests=[Rest()])
        return result, shape

    def table_for(self, name: Name, query: Query) -> Shape | None:
        return self._find_table(name, query, None, set())

    def _find_table(self, name: Name, query: Query, own_table: Shape | None, read: set[str]) -> Shape | None:
        """Parents come first, because a source and a model can name the same table."""
        for parent in query.parents:
            if parent in self.shapes and names_same(name, self.names[parent]):
                return self._read(parent, read)
        if names_same(name, self.names.get(query.unique_id, ())):
            built = self.relations.get(query.unique_id) or Relation(query.unique_id, None)
            return own_table or relation_shape(built, self.rules, self.identities)
        return self._read(self.outside.get(name), read)

    def _read(self, unique_id: str | None, read: set[str]) -> Shape | None:
        if unique_id is None:
            return None
        read.add(unique_id)
        return self.shapes[unique_id]

    def _ephemerals(self, query: Query) -> dict[str, str]:
        """The ephemeral models that are injected into a query, by the names of their CTEs."""
        found: dict[str, str] = {}
        pending = list(query.parents)
        for unique_id in pending:
            parent = self.queries.get(unique_id)
            if parent and parent.cte_name and parent.cte_name not in found and unique_id in self.shapes:
                found[parent.cte_name] = unique_id
                pending += parent.parents
        return found


def _meant(shape: Shape, findings: list[Finding], rules: Rules) -> list[Field]:
    """The columns that misspelt ones were meant to be, so that one mistake is not found again in every child."""
    listed, meant = {field.key for field in shape.fields}, {}
    for finding in findings:
        written, wanted = (name_keys(text, rules)[-1:] for text in (finding.text, finding.suggestion))
        if written and wanted and written[0] in listed and wanted[0] not in listed:
            meant[wanted[0]] = Field(UNKNOWN, name=wanted[0], key=wanted[0], doubt=Doubt.HINTED)
    return list(meant.values())


def names_same(written: Name, relation: Name) -> bool:
    """Whether two names agree, if need be without the database."""
    return written == relation or (min(len(written), len(relation)) == 2 and written[-2:] == relation[-2:])


def _of_parents(feeds: Feeds, unique_id: str) -> tuple[ColumnRef, ...]:
    return tuple(sorted(feed for feed in feeds if feed.unique_id not in ("", unique_id)))


def _column(field: Field, unique_id: str) -> Column:
    feeds = _of_parents(field.feeds, unique_id)
    kind: ColumnKind = "computed"
    if NOT_UNDERSTOOD in field.feeds:
        kind = "unknown"
    elif field.copied and feeds:
        kind = "passthrough" if all(feed.column.lower() == field.name.lower() for feed in feeds) else "renamed"
    return Column(field.name, kind, feeds)
