"""Under --defer, the other environment's relations are only read."""

from __future__ import annotations

import threading
from collections.abc import Iterator

from sqlmill.context.run_context import RunContext
from sqlmill.errors import DataError
from sqlmill.graph.nodes import Built
from sqlmill.sql.writes import ROW_VERBS, Write, writes


class _Session(threading.local):
    """Each thread has a connection of its own."""

    def __init__(self) -> None:
        self.searched: set[str] = set()  # the schemas and databases that `use` and the like have named


class DeferredRelations:
    def __init__(self, context: RunContext) -> None:
        self._context, self._engine, self._session = context, context.engine, _Session()
        key = context.database.key
        nodes = [node for node in context.manifest.nodes.values() if isinstance(node, Built) and node.relation_name]
        self._own = {key(context.relation_of(node)): node for node in nodes}
        # A relation that both environments build, such as a snapshot with target_schema, is this one's too.
        self._theirs = {
            key(relation): node
            for node in nodes
            if (relation := context.deferred.get(node.unique_id)) and key(relation) not in self._own
        }
        self._database = key(self._engine.relation())[0]
        self._places = {schema.lower() for _, schema, _ in self._theirs}
        self._places |= {database.lower() for database, _, _ in self._theirs if database != self._database}

    def refuse_writes(self, sql: str) -> None:
        lowered = sql.lower()
        if not (self._session.searched or any(word in lowered for word in (*self._places, *ROW_VERBS))):
            return
        for write in writes(sql, self._engine.dialect.name):
            parts = tuple(self._engine.fold(*part) for part in write.name)
            if write.effect == "search":
                self._session.searched.update(parts)
            elif node := next(self._written(write, parts), None):
                raise self._refusal(sql, write, node)

    def _written(self, write: Write, parts: tuple[str, ...]) -> Iterator[Built]:
        """The nodes whose relations in the other environment it reaches."""
        searched = self._session.searched
        databases = {self._database, *searched}
        paths = {parts, *((database, *parts) for database in databases)}
        if write.effect == "container":
            yield from (node for key, node in self._theirs.items() if {key[:1], key[:2]} & paths)
            return
        paths |= {(database, schema, *parts) for database in databases for schema in searched}
        paths.add(("", *parts[-2:]))  # on an engine whose relations have no database
        yield from (self._theirs[path] for path in self._theirs.keys() & paths)
        for path in self._own.keys() & paths if write.effect == "rows" else ():
            yield from self._behind(self._own[path])

    def _behind(self, node: Built) -> Iterator[Built]:
        """PostgreSQL passes a write on a simple view, such as one that `clone` made, on to the table that it reads."""
        context, database = self._context, self._context.database
        if not node.is_ephemeral:
            own = context.relation_of(node)
            # The listing still has a view that this transaction has replaced.
            if not (
                (listed := database.find(own))
                and listed.is_view
                and database.connection().catalog.kind_of(own) == "view"
            ):
                return
        if node.materialized not in ("view", "ephemeral"):
            yield from [node] if node in self._theirs.values() else ()
            return
        for parent in map(context.manifest.nodes.get, node.parents):
            if isinstance(parent, Built):
                is_deferred = database.key(context.relation_to_read(parent)) in self._theirs
                yield from [parent] if is_deferred else self._behind(parent)

    def _refusal(self, sql: str, write: Write, node: Built) -> DataError:
        verb = "may" if write.effect in ("unknown", "container") else "would"
        return DataError(
            f"This {verb} write to {self._context.deferred[node.unique_id]}, which --defer takes from another "
            f"environment, so it was not sent. To give this environment a '{node.name}' of its own, select it too. "
            f"To write the other, use its target without --defer.\n{sql.strip()}"
        )
