"""The names that Jinja in a node, and in the macros that it calls, can use."""

from __future__ import annotations

from collections.abc import Callable, Iterator, MutableMapping
from functools import cache
from typing import Any, ClassVar

from jinja2.utils import missing

from sqlmill.context import functions
from sqlmill.context.adapter import Adapter
from sqlmill.context.batch import Batch
from sqlmill.context.config import Config
from sqlmill.context.macro_scope import NO_OVERRIDES, MacroScope, Overrides
from sqlmill.context.records import add_outputs, node_fields, without_nulls
from sqlmill.context.references import References
from sqlmill.context.results import AttributeDict, StoredResult
from sqlmill.context.run_context import RunContext
from sqlmill.context.settings_scope import SettingsScope
from sqlmill.engines.relation import Relation
from sqlmill.errors import TemplateError
from sqlmill.graph.compiled import CompiledNode
from sqlmill.graph.manifest import SECTIONS
from sqlmill.graph.nodes import Built, Json, Macro, Node, Seed, as_dict


@cache
def _adapter_class(name: str) -> type[Adapter]:
    from pkgutil import resolve_name

    kind: type[Adapter] = resolve_name(name)
    return kind


class AllNames(MutableMapping[str, Any]):
    """`context`, and `builtins`, which is the same without the macros."""

    def __init__(self, scope: Scope, lookup: Callable[[str], object]) -> None:
        self._scope, self._lookup = scope, lookup

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str) or (value := self._lookup(name)) is missing:
            raise KeyError(name)
        return value

    def __setitem__(self, name: str, value: object) -> None:
        self._scope.values[name] = value

    def __delitem__(self, name: str) -> None:
        self._scope.values[name] = missing

    def __iter__(self) -> Iterator[str]:
        macros = self._scope.workspace.macros
        names = (
            *self._scope.members,
            *functions.FUNCTIONS,
            *macros.packages,
            *macros.packages[macros.root],
            *macros.builtins,
        )
        return (name for name in dict.fromkeys(names) if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Scope(MacroScope):
    members: ClassVar[frozenset[str]] = SettingsScope.members | frozenset(
        {"ref", "source", "metric", "function", "config", "this", "model", "execute", "adapter", "api"}
        | {"graph", "exceptions", "context", "builtins", "render", "write", "database", "schema"}
        | {"sql", "compiled_code", "sql_now", "pre_hooks", "post_hooks", "selected_resources"}
        | {"load_result", "store_result", "store_raw_result", "load_agate_table", "defer_relation", "column", "env"}
        | {"submit_python_job"}  # only a hosted adapter has it
    )

    def member(self, name: str) -> object:
        if not self.engine.capabilities.hosts_adapter:
            return getattr(self, name, missing)
        from sqlmill.context.hosted import hosted_member

        return hosted_member(self, name)

    @property
    def ref(self) -> References:
        return References(self, "ref")

    @property
    def source(self) -> References:
        return References(self, "source")

    @property
    def metric(self) -> References:
        return References(self, "metric")

    @property
    def function(self) -> References:
        return References(self, "function")

    @property
    def config(self) -> Config:
        return Config(self)

    @property
    def adapter(self) -> Adapter:
        name = self.engine.adapter_class
        return _adapter_class(name)(self) if name else Adapter(self)

    @property
    def api(self) -> Json:
        return {"Relation": self.engine.relation, "Column": self.engine.column}

    @property
    def column(self) -> object:
        return self.engine.column

    env = SettingsScope.target  # an older name for it

    @property
    def exceptions(self) -> Json:
        return functions.exceptions(lambda text: self.warn("JinjaLogWarning", text))

    @property
    def context(self) -> AllNames:
        return AllNames(self, self.lookup)

    @property
    def builtins(self) -> AllNames:
        return AllNames(self, lambda name: SettingsScope.resolve(self, name))

    @property
    def defer_relation(self) -> Relation | None:
        return self.run.deferred.get(self.node.unique_id) if self.node else None

    @property
    def model(self) -> Json:
        node = self.run.outputs.added_to(self.node) if self.node and self.compiled else self.node
        fields = without_nulls(node_fields(self.run, node)) if node else {}
        if self.compiled:
            fields["compiled_sql"] = fields["compiled_code"] = self.compiled.sql
        if self.batch:
            fields["batch"] = self.batch.for_templates()
        return fields

    @property
    def graph(self) -> Json:
        """Few projects read it, so it is filled when one does."""
        if not self.execute:
            return {}
        graph, manifest = self.run.graph, self.run.manifest
        if "nodes" not in graph:
            from sqlmill.context.node_order import in_dbts_order

            sections: Json = {section: {} for section in (*SECTIONS.values(), "nodes")}
            for node in in_dbts_order(self.workspace):
                sections[SECTIONS.get(node.resource_type, "nodes")][node.unique_id] = node_fields(self.run, node)
            for section, content in {"groups": as_dict(manifest.groups), **sections}.items():
                graph.setdefault(section, content)
        add_outputs(self.run, graph["nodes"])
        return graph

    @property
    def compiled_code(self) -> str | None:
        return self.compiled.sql or None if self.compiled else None

    sql = compiled_code

    @property
    def sql_now(self) -> str:
        return self.dialect.current_timestamp()

    @property
    def pre_hooks(self) -> list[Json]:
        return [without_nulls(hook) for hook in self.settings.get("pre-hook", ())]

    @property
    def post_hooks(self) -> list[Json]:
        return [without_nulls(hook) for hook in self.settings.get("post-hook", ())]

    @property
    def selected_resources(self) -> list[str]:
        return sorted(self.run.selected) if self.execute else []

    def write(self, payload: str) -> str:
        """Keep the statement that builds the node under target/run."""
        from sqlmill.context.target_files import write_node_file

        if self.node:
            self.run.outputs.build_paths[self.node.unique_id] = write_node_file(
                self.workspace, self.node, "run", str(payload), self.batch
            )
        return ""

    def load_result(self, name: str) -> StoredResult | None:
        return self.results.get(name)

    def store_result(self, name: str, response: object, agate_table: object = None) -> str:
        self.results[name] = StoredResult(response, table=agate_table)
        return ""

    def store_raw_result(
        self,
        name: str,
        message: object = None,
        code: object = None,
        rows_affected: object = None,
        agate_table: object = None,
    ) -> str:
        return self.store_result(
            name, AttributeDict(_message=message, code=code, rows_affected=rows_affected), agate_table
        )

    def load_agate_table(self) -> object:
        from sqlmill.context.results import seed_table

        if not isinstance(self.node, Seed):
            raise TemplateError("load_agate_table() can be called only while a seed is built.")
        return seed_table(self.run, self.node)


def scope_for(
    run: RunContext,
    node: Node,
    execute: bool = True,
    overrides: Overrides = NO_OVERRIDES,
    compiled: CompiledNode | None = None,
    batch: Batch | None = None,
) -> Scope:
    built = node if isinstance(node, Built) else None
    return Scope(run, node.package_name, built, execute, overrides, None, compiled, batch)


def operation_scope(run: RunContext, package: str, macro: Macro | None) -> Scope:
    """For run-operation, where `model` is the macro and there is no `this`."""
    names: Json = {"this": missing, "defer_relation": missing, "model": without_nulls(as_dict(macro)) if macro else {}}
    return Scope(run, package, None, True, Overrides(names))
