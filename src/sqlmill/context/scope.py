"""The names that Jinja in a node, and in the macros that it calls, can use."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

from jinja2 import nodes
from jinja2.utils import missing
from msgspec import Struct

from sqlmill.context import functions
from sqlmill.context.adapter import Adapter
from sqlmill.context.config import Config
from sqlmill.context.references import Calls, References
from sqlmill.context.results import AttributeDict, StoredResult
from sqlmill.context.run_context import RunContext
from sqlmill.context.settings_scope import Reads, SettingsScope
from sqlmill.engines.relation import Relation
from sqlmill.errors import SqlmillError, TemplateError
from sqlmill.graph.compiled import CompiledNode
from sqlmill.graph.manifest import SECTIONS
from sqlmill.graph.nodes import Built, Json, Node, Seed, Source, as_dict
from sqlmill.jinja.environment import Return, parse, render_for_calls
from sqlmill.workspace.macros import BUILTINS, CALLS_BEFORE_COMPILING, AnyMacro, UserMacro
from sqlmill.workspace.workspace import Workspace

if TYPE_CHECKING:
    from sqlmill.engines.connection import Connection

MAX_MACRO_DEPTH = 200
Macro = Callable[..., Any]  # as a template calls it


class Overrides(Struct, frozen=True):
    """What a template sees in place of the usual, as in a unit test or a review."""

    names: Mapping[str, object] = {}  # such as `this`
    macros: Mapping[str, object] = {}  # what each is to return
    wrappers: Mapping[str, Callable[[Scope, Macro], Macro]] = {}  # each is given the macro that it stands for
    vars: Mapping[str, object] | None = None  # all of them
    env_vars: Mapping[str, str] = {}
    relation_of: Callable[[Built | Source], Relation] | None = None  # for ref() and source()


NO_OVERRIDES = Overrides()


class Package(Mapping[str, Any]):
    """`dbt_utils` in `dbt_utils.star()`."""

    missing_member = "The package {0._name} has no macro '{1}'."

    def __init__(self, scope: Scope, name: str) -> None:
        self._scope, self._name = scope, name

    def __getitem__(self, name: str) -> Any:
        scope = self._scope
        if (qualified := f"{self._name}.{name}") in scope.overrides.macros:
            return lambda *args, **kwargs: scope.overrides.macros[qualified]
        if macro := scope.workspace.macros.find_in(self._name, str(name)):
            return scope.bind(macro)
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return iter(BUILTINS if self._name == "dbt" else self._scope.workspace.macros.packages[self._name])

    def __len__(self) -> int:
        return sum(1 for _ in self)


class AllNames(MutableMapping[str, Any]):
    """`context`, and `builtins`, which is the same without the macros."""

    def __init__(self, scope: Scope, lookup: Callable[[str], Any]) -> None:
        self._scope, self._lookup = scope, lookup

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str) or (value := self._lookup(name)) is missing:
            raise KeyError(name)
        return value

    def __setitem__(self, name: str, value: Any) -> None:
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
            *BUILTINS,
        )
        return (name for name in dict.fromkeys(names) if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Scope(SettingsScope):
    members: ClassVar[frozenset[str]] = SettingsScope.members | frozenset(
        {"ref", "source", "metric", "function", "config", "this", "model", "execute", "adapter", "api"}
        | {"graph", "exceptions", "context", "builtins", "render", "write", "database", "schema"}
        | {"sql", "compiled_code", "sql_now", "pre_hooks", "post_hooks", "selected_resources"}
        | {"load_result", "store_result", "store_raw_result", "load_agate_table", "defer_relation"}
    )
    node: Built | None
    workspace: Workspace

    def __init__(
        self,
        run: RunContext,
        package: str,
        node: Built | None,
        execute: bool = True,
        overrides: Overrides = NO_OVERRIDES,
        reads: Reads | None = None,
        compiled: CompiledNode | None = None,
        batch: Json | None = None,
    ) -> None:
        """`compiled` is for a materialization, and `batch` for one batch of a microbatch model."""
        variables = run.workspace.vars_for(package) if overrides.vars is None else overrides.vars
        super().__init__(run.workspace, variables, reads)
        self.run, self.package, self.node, self.execute, self.forgiving = run, package, node, execute, not execute
        self.overrides, self.compiled, self.batch = overrides, compiled, batch
        self.engine, self.dialect = run.engine, run.engine.dialect
        if overrides is not NO_OVERRIDES:
            self.values |= overrides.names
            self.environment = {**self.environment, **overrides.env_vars} if overrides.env_vars else self.environment
        self.calls = Calls()
        self.results: dict[str, StoredResult] = {}
        self.ephemerals: dict[str, None] = {}  # an ordered set: those that were read, and so must be inlined
        self.null_keys: set[str] | None = None  # which key columns hold a null in the new rows, if known
        self._bound: dict[AnyMacro, Callable[..., Any]] = {}
        self._depth = 0

    def resolve(self, name: str) -> Any:
        macros = self.workspace.macros
        for overridden in (name, f"dbt.{name}") if self.overrides.macros else ():
            if overridden in self.overrides.macros:
                return lambda *args, value=self.overrides.macros[overridden], **kwargs: value
        macro = macros.packages[self.package].get(name) or macros.packages[macros.root].get(name)
        if macro is None and (name in macros.packages or name == "dbt"):
            return Package(self, name)
        if macro is None and (value := super().resolve(name)) is not missing:
            return value
        found = macro or macros.builtin(name)
        if found and name in self.overrides.wrappers:
            return self.overrides.wrappers[name](self, self.bind(found))
        return self.bind(found) if found else missing

    def render_var(self, text: str) -> str:
        return self.render(text)

    def record_calls(self, source: str) -> None:
        render_for_calls(source, self, self._only_reads_clock)

    def _only_reads_clock(self, expression: Any) -> bool:
        """Projects stamp their rows with a var that holds the run's time, which would keep each out of the cache."""
        if type(expression) is not nodes.Call or getattr(expression.node, "name", None) != "var" or not expression.args:
            return False
        value = self.variables.get(getattr(expression.args[0], "value", ""))
        return isinstance(value, str) and len(expression.args) == 1 and _uses_only_clock(value)

    def call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """Call a macro as a template would, so that the user's overrides take part."""
        return self.lookup(name)(*args, **kwargs)

    def bind(self, macro: Any) -> Callable[..., Any]:
        if macro not in self._bound:
            if isinstance(macro, UserMacro):
                self._bound[macro] = self._bind_template(macro)
            else:
                self._bound[macro] = lambda *args, **kwargs: macro(self, *args, **kwargs)
        return self._bound[macro]

    def entry_of(self, macro: UserMacro) -> Any:
        return macro.entry(self, self.workspace.macros.compile)

    def _bind_template(self, macro: UserMacro) -> Callable[..., Any]:
        entry: Any = None

        def call(*args: Any, **kwargs: Any) -> Any:
            nonlocal entry
            macro.calls += 1
            if entry is None or macro.calls == CALLS_BEFORE_COMPILING:
                entry = self.entry_of(macro)
            if not self._depth:
                self.calls.macros[macro.node.unique_id] = None
            self._depth += 1
            try:
                if self._depth > MAX_MACRO_DEPTH:
                    raise TemplateError(f"Macros may nest {MAX_MACRO_DEPTH} deep, and '{macro.node.name}' goes deeper.")
                return entry(*args, **kwargs)
            except Return as returned:
                return returned.value
            except Exception as error:
                raise macro.blame(error) from error.__cause__ or error
            finally:
                self._depth -= 1

        return call

    @property
    def connection(self) -> Connection:
        if not self.run.options.introspect:
            raise SqlmillError("This needs the database, and --no-introspect was given.")
        connection = self.run.database.connection()
        if connection.node is not self.node or self.node is None:
            from sqlmill.context.query_comment import query_comment

            connection.node, connection.comment = self.node, query_comment(self.run, self.node)
        return connection

    @property
    def settings(self) -> Json:
        """The node's config."""
        return self.node.config if self.node else {}

    def warn(self, name: str, text: str) -> None:
        self.mark_unrepeatable()
        self.run.reporter.warn(name, text, self.node)

    # What follows is what templates see.

    @property
    def ref(self) -> Any:
        return References(self, "ref")

    @property
    def source(self) -> Any:
        return References(self, "source")

    @property
    def metric(self) -> Any:
        return References(self, "metric")

    @property
    def function(self) -> Any:
        return References(self, "function")

    @property
    def config(self) -> Config:
        return Config(self)

    @property
    def adapter(self) -> Adapter:
        return Adapter(self)

    @property
    def api(self) -> Json:
        return {"Relation": self.engine.relation, "Column": self.engine.column}

    @property
    def exceptions(self) -> Json:
        return functions.exceptions(lambda text: self.warn("JinjaLogWarning", text))

    @property
    def context(self) -> AllNames:
        return AllNames(self, self.lookup)

    @property
    def builtins(self) -> AllNames:
        return AllNames(self, super().resolve)

    @property
    def this(self) -> Relation | None:
        if self.node is None or self.node.resource_type == "operation":
            return None
        return self.run.relation_of(self.node)

    @property
    def defer_relation(self) -> Relation | None:
        return self.run.deferred.get(self.node.unique_id) if self.node else None

    @property
    def model(self) -> Json:
        node = self.run.outputs.added_to(self.node) if self.node and self.compiled else self.node
        fields: Json = _without_nulls(as_dict(node)) if node else {}
        if self.compiled:
            fields["compiled_sql"] = fields["compiled_code"] = self.compiled.sql
        if self.batch:
            fields["batch"] = self.batch
        return fields

    @property
    def graph(self) -> Json:
        """Few projects read it, so it is filled when one does."""
        if not self.execute:
            return {}
        graph, manifest = self.run.graph, self.run.manifest
        if "nodes" not in graph:
            sections: Json = {section: {} for section in (*SECTIONS.values(), "nodes")}
            for unique_id, node in manifest.listed().items():
                sections[SECTIONS.get(node.resource_type, "nodes")][unique_id] = as_dict(node)
            for section, content in {"groups": as_dict(manifest.groups), **sections}.items():
                graph.setdefault(section, content)
        return graph

    @property
    def database(self) -> str | None:
        return self.node.database if self.node else self.engine.database

    @property
    def schema(self) -> str:
        return self.node.schema if self.node else self.engine.schema

    @property
    def compiled_code(self) -> str | None:
        return self.compiled.sql or None if self.compiled else None

    sql = compiled_code

    @property
    def sql_now(self) -> str:
        return self.dialect.current_timestamp()

    @property
    def pre_hooks(self) -> list[Json]:
        return list(self.settings.get("pre-hook", []))

    @property
    def post_hooks(self) -> list[Json]:
        return list(self.settings.get("post-hook", []))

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

    def store_result(self, name: str, response: Any, agate_table: Any = None) -> str:
        self.results[name] = StoredResult(response, table=agate_table)
        return ""

    def store_raw_result(
        self,
        name: str,
        message: Any = None,
        code: Any = None,
        rows_affected: Any = None,
        agate_table: Any = None,
    ) -> str:
        return self.store_result(
            name, AttributeDict(_message=message, code=code, rows_affected=rows_affected), agate_table
        )

    def load_agate_table(self) -> Any:
        from sqlmill.context.results import seed_table

        if not isinstance(self.node, Seed):
            raise TemplateError("load_agate_table() can be called only while a seed is built.")
        return seed_table(self.run, self.node)


@lru_cache(maxsize=256)
def _uses_only_clock(source: str) -> bool:
    tree = parse(source)
    printed = [piece for piece in tree or [] if not isinstance(piece, str)]
    if tree is None or any(type(piece) is not nodes.Output for piece in printed):
        return False
    return all(name.name in ("run_started_at", "modules") for piece in printed for name in piece.find_all(nodes.Name))


def _without_nulls(fields: Json) -> Json:
    fields["config"] = {key: value for key, value in fields["config"].items() if value is not None}
    return {key: value for key, value in fields.items() if value is not None}


def scope_for(
    run: RunContext,
    node: Node,
    execute: bool = True,
    overrides: Overrides = NO_OVERRIDES,
    compiled: CompiledNode | None = None,
    batch: Json | None = None,
) -> Scope:
    built = node if isinstance(node, Built) else None
    return Scope(run, node.package_name, built, execute, overrides, None, compiled, batch)
