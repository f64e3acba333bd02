"""--query: the user's own SQL, run on both sides."""

from __future__ import annotations

from collections.abc import Iterator

from sqlmill.context.references import find_target
from sqlmill.context.run_context import RunContext
from sqlmill.context.scope import scope_for
from sqlmill.errors import DatabaseError, SqlmillError
from sqlmill.graph.nodes import Code
from sqlmill.parse.queries import query_node
from sqlmill.review.columns import Side, plain
from sqlmill.review.diff import compare
from sqlmill.review.plan import Placed
from sqlmill.review.redaction import arises_without_rows, kind_only
from sqlmill.review.report import QueryReview, Table
from sqlmill.review.sides import Sides
from sqlmill.run.compiler import Compiler

ROWS_SHOWN = 20


def _node(context: RunContext, sql: str) -> Code:
    return query_node(context.workspace, sql, "query", "--query")


def parents_of(context: RunContext, sql: str) -> Iterator[str]:
    node = _node(context, sql)
    scope = scope_for(context, node, execute=False)
    Compiler(context, write_files=False).render(scope, node)
    calls = scope.calls
    for kind, names in (("ref", calls.refs), ("source", calls.sources), ("function", calls.functions)):
        for name in names:
            if found := find_target(context.manifest, kind, name, node.package_name):
                yield found.unique_id


def run_query(sides: Sides, placed: Placed, sql: str, with_values: bool) -> QueryReview:
    review = QueryReview(sql=sql)
    before, review.before, review.error_before = _run(sides, placed.base, sql, with_values)
    after, review.after, review.error_after = _run(sides, placed.head, sql, with_values)
    for table in filter(None, (review.before, review.after)):
        review.is_cut_short |= len(table.rows) > ROWS_SHOWN
        del table.rows[ROWS_SHOWN:]
    if before and after:
        with sides.database.guarding():
            review.diff = compare(sides.database.connection(), before, after)
    return review


def _run(
    sides: Sides, context: RunContext, sql: str, with_values: bool
) -> tuple[Side | None, Table | None, str | None]:
    compiled = None
    try:
        with sides.database.guarding() as log:
            compiled = Compiler(context, write_files=False).compile(_node(context, sql)).sql
            connection = sides.database.connection()
            response, columns = connection.preview(compiled, ROWS_SHOWN + 1), connection.catalog.describe(compiled)
    except SqlmillError as error:
        if sides.database.cancelled:
            raise
        if with_values or not isinstance(error, DatabaseError) or arises_without_rows(sides.database, compiled, error):
            return None, None, error.message
        return None, None, kind_only(error.message)
    table = Table(response.columns, [list(map(plain, row)) for row in response.rows])
    has_usable_names = len({column.name for column in columns}) == len(columns) and not log.held_back
    return Side(f"(\n{compiled}\n)", columns) if has_usable_names else None, table, None
