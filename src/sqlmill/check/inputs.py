"""A project's nodes as the analysis takes them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cache, cached_property

from sqlmill.context.results import open_seed
from sqlmill.context.run_context import RunContext
from sqlmill.context.scope import scope_for
from sqlmill.engines.catalog import CatalogTable
from sqlmill.engines.engine import Key
from sqlmill.errors import DatabaseError, SqlmillError
from sqlmill.graph.nodes import Built, Code, Hook, Model, Node, Seed, Snapshot, Source
from sqlmill.graph.walking import reachable
from sqlmill.sql.analysis.values import Query, Relation
from sqlmill.sql.unrendered import CHANGES_COLUMNS
from sqlmill.workspace.macros import UserMacro


def with_ancestors(context: RunContext, unique_ids: Iterable[str]) -> list[Node]:
    """Those of the nodes and their ancestors that have columns."""
    nodes = context.manifest.nodes
    seen = set(reachable(unique_ids, lambda unique_id: nodes[unique_id].parents))
    kinds = ("model", "seed", "snapshot", "source", "test", "analysis")
    return [node for unique_id, node in nodes.items() if unique_id in seen and node.resource_type in kinds]


class Inputs:
    def __init__(self, context: RunContext, stored: Mapping[str, CatalogTable], connected: bool = True) -> None:
        self._context, self._stored, self._connected = context, stored, connected
        self.seed_errors: dict[str, SqlmillError] = {}
        self._seeds: dict[str, list[str] | None] = {}
        self._seed_types: dict[tuple[str, str], str] = {}
        self._hook_text = cache(self._text_if_reshaping)

    @cached_property
    def builders(self) -> dict[Key, Built]:
        """The node that builds each relation. A source may name one of these."""
        context = self._context
        return {
            context.database.key(context.relation_of(node)): node
            for node in context.manifest.nodes.values()
            if isinstance(node, Model | Seed | Snapshot) and node.relation_name
        }

    def query(self, node: Code, sql: str | None) -> Query:
        is_stored = isinstance(node, Model | Snapshot) and not node.is_ephemeral
        return Query(
            node.unique_id,
            node.relation_name if is_stored else None,
            sql if node.language == "sql" else None,
            node.parents,
            cte_name=self._context.workspace.cte_name(node) if node.is_ephemeral else None,
            added_columns=self._added_columns(node) if is_stored else (),
            may_have_more=is_stored and (self.has_custom_materialization(node) or self._is_reshaped(node)),
        )

    def relations(self, nodes: Iterable[Node]) -> list[Relation]:
        return [self.relation(node) for node in nodes if isinstance(node, Source | Seed | Model | Snapshot)]

    def relation(self, node: Built | Source) -> Relation:
        """A seed as its file has it, and any other node as the database does. YAML stands in for either."""
        context = self._context
        relation, is_settled = context.relation_of(node), True
        origin: Built | Source = node
        if isinstance(node, Source):
            origin = self.builders.get(context.database.key(relation), node)
            is_settled = not isinstance(origin, Code) and not self.may_be_made_by_hook(node)
        if isinstance(origin, Seed):
            names = self._seed_columns(origin)
            is_settled &= not self._is_reshaped(origin)
        elif relation.external and self._connected:
            try:
                names = [column.name for column in context.database.connection().catalog.columns(relation)]
            except DatabaseError:
                names = None
        else:
            names = self._stored_columns(node)
        written = relation.render() if isinstance(node, Source) else node.relation_name
        return Relation(node.unique_id, written, names or list(node.columns), bool(names) and is_settled)

    def _stored_columns(self, node: Node) -> list[str]:
        table = self._stored.get(node.unique_id)
        return [name for name, _, _ in table.columns] if table else []

    def _seed_columns(self, seed: Seed) -> list[str] | None:
        if seed.unique_id not in self._seeds:
            self._seeds[seed.unique_id] = None
            try:
                with open_seed(self._context, seed) as read:
                    names = [column.name for column in read.columns]
                    self._seed_types |= {(seed.unique_id, c.name.lower()): c.declared or c.kind for c in read.columns}
            except SqlmillError as error:
                self.seed_errors[seed.unique_id] = error
            else:
                self._seeds[seed.unique_id] = [self._seed_column(name, seed.config["quote_columns"]) for name in names]
        return self._seeds[seed.unique_id]

    def seed_type(self, unique_id: str, column: str) -> str:
        """Empty for a column of anything but a seed."""
        return self._seed_types.get((unique_id, column.lower()), "")

    def _seed_column(self, header: str, quote: bool | None) -> str:
        engine = self._context.engine
        return self._as_stored(header, engine.seed_column(header, quote) == engine.relation.quoted(header))

    def _as_stored(self, name: str, is_quoted: bool) -> str:
        fold = self._context.engine.fold
        ignores_case = fold("A", True) == fold("a", True)  # such an engine keeps names as they are written
        return name if ignores_case else fold(name, is_quoted)

    def _added_columns(self, node: Code) -> list[str]:
        """What the table has besides its query's columns. History keeps those that the query has lost."""
        config = node.config
        if isinstance(node, Snapshot):
            names = dict(scope_for(self._context, node).call("get_snapshot_table_column_names"))
            if config.get("hard_deletes") != "new_record":
                names.pop("dbt_is_deleted", None)
            order = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to", "dbt_is_deleted")
            added = [self._as_stored(names[key], False) for key in order if key in names]
            return list(dict.fromkeys([*added, *self._stored_columns(node)]))
        keeps_columns = node.materialized == "incremental" and config.get("on_schema_change") == "append_new_columns"
        return self._stored_columns(node) if keeps_columns and not self._context.options.full_refresh else []

    def has_custom_materialization(self, node: Code) -> bool:
        context, name = self._context, node.materialized
        found = context.workspace.macros.materialization(name)
        return isinstance(found, UserMacro) and node.resource_type != "test"

    def may_be_made_by_hook(self, source: Source) -> bool:
        return source.identifier.lower() in self._words_of_hooks

    def _is_reshaped(self, node: Built) -> bool:
        hooks = node.config.get("post-hook") or ()
        return any(self._hook_text(hook["sql"], node.package_name) for hook in hooks)

    @cached_property
    def _words_of_hooks(self) -> Collection[str]:
        """The words of every hook that makes or alters a table, which may be a source."""
        hooks = set()
        for node in self._context.manifest.nodes.values():
            own = [hook["sql"] for hook in node.hooks]
            hooks |= {(sql, node.package_name) for sql in ([node.raw_code] if isinstance(node, Hook) else own)}
        return {word for hook in hooks for word in re.findall(r"\w+", self._hook_text(*hook).lower())}

    def _text_if_reshaping(self, hook: str, package: str) -> str:
        """The text of a hook and of the macros that it calls, if it may give a table other columns."""
        whole = "\n".join([hook, *self._context.workspace.macros_reached_by(hook, package).values()])
        return whole if CHANGES_COLUMNS.search(whole) else ""
