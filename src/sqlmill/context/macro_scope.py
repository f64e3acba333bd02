"""Finding and calling macros on behalf of one node."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from jinja2 import nodes
from jinja2.utils import missing
from msgspec import Struct
from msgspec.structs import replace

from sqlmill.context.batch import Batch
from sqlmill.context.calls import Calls
from sqlmill.context.query_comment import job_labels, query_comment
from sqlmill.context.results import StoredResult
from sqlmill.context.run_context import RunContext
from sqlmill.context.settings_scope import Reads, SettingsScope
from sqlmill.context.watcher import NO_WATCHER
from sqlmill.engines.relation import Relation
from sqlmill.errors import SqlmillError, TemplateError
from sqlmill.graph.compiled import CompiledNode
from sqlmill.graph.nodes import Built, Json, Source, copied
from sqlmill.jinja.environment import Return, parse, render_for_calls
from sqlmill.sql.rewriting import with_ctes
from sqlmill.workspace.macros import CALLS_BEFORE_COMPILING, AnyMacro, Builtin, TemplateMacro, UserMacro
from sqlmill.workspace.workspace import Workspace

if TYPE_CHECKING:
    from sqlmill.engines.connection import Connection

MAX_MACRO_DEPTH = 200
Macro = Callable[..., Any]  # as a template calls it


class Overrides(Struct, frozen=True):
    """What a template sees in place of the usual, as in a unit test or a review."""

    names: Mapping[str, object] = {}  # such as `this`
    macros: Mapping[str, object] = {}  # what each is to return
    wrappers: Mapping[str, Callable[[MacroScope, Macro], Macro]] = {}  # each is given the macro that it stands for
    vars: Mapping[str, object] | None = None  # all of them
    env_vars: Mapping[str, str] = {}
    relation_of: Callable[[Built | Source], Relation] | None = None  # for ref() and source()
    fixtures: Mapping[Relation, str] = {}  # relations that exist only as these queries


NO_OVERRIDES = Overrides()


def _returning(value: object) -> Macro:
    return lambda *args, **kwargs: value


class Package(Mapping[str, object]):
    """`dbt_utils` in `dbt_utils.star()`."""

    missing_member = "The package {0._name} has no macro '{1}'."

    def __init__(self, scope: MacroScope, name: str) -> None:
        self._scope, self._name = scope, name

    def __getitem__(self, name: str) -> Macro:
        scope = self._scope
        for overridden in (f"{self._name}.{name}", name if self._name == "dbt" else ""):
            if overridden in scope.overrides.macros:
                return _returning(scope.overrides.macros[overridden])
        if macro := scope.workspace.macros.find_in(self._name, str(name)):
            return scope.bind(macro)
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        macros = self._scope.workspace.macros
        return iter(macros.builtins if self._name == "dbt" else macros.packages[self._name])

    def __len__(self) -> int:
        return sum(1 for _ in self)


class MacroScope(SettingsScope):
    """`Scope` adds the objects that templates see, such as `ref` and `adapter`, which are built on this."""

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
        batch: Batch | None = None,
    ) -> None:
        """`compiled` is for a materialization, and `batch` for one batch of a microbatch model."""
        variables = run.workspace.vars_for(package) if overrides.vars is None else overrides.vars
        super().__init__(run.workspace, variables, reads)
        if node and execute:  # as in dbt, a template may change its node's config, and the build then follows that
            node = replace(node, config=copied(node.config))
        self.run, self.package, self.node, self.execute, self.allows_undefined = (
            run,
            package,
            node,
            execute,
            not execute,
        )
        self.overrides, self.compiled, self.batch = overrides, compiled, batch
        self.writes_files = execute and not run.database.read_only
        self.engine, self.dialect = run.engine, run.engine.dialect
        if overrides is not NO_OVERRIDES:
            self.values |= {name: self.lend(value) for name, value in overrides.names.items()}
            self.environment = {**self.environment, **overrides.env_vars} if overrides.env_vars else self.environment
        self.calls = Calls()
        self.watcher = NO_WATCHER
        self.results: dict[str, StoredResult] = {}
        self.ephemerals: dict[str, None] = {}  # an ordered set: those that were read, and so must be inlined
        self.filtered: list[Relation] = []  # those that are read through a subquery, as under --empty
        self.null_keys: set[str] | None = None  # which key columns hold a null in the new rows, if known
        self.working_names: dict[tuple[str, str], str | None] = {}  # by relation and suffix
        self._bound: dict[AnyMacro, Macro] = {}
        self._depth = 0

    def resolve(self, name: str) -> object:
        macros = self.workspace.macros
        for overridden in (name, f"dbt.{name}") if self.overrides.macros else ():
            if overridden in self.overrides.macros:
                return _returning(self.overrides.macros[overridden])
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

    def _only_reads_clock(self, expression: nodes.Node) -> bool:
        """Projects stamp their rows with a var that holds the run's time, which would keep each out of the cache."""
        if type(expression) is not nodes.Call or getattr(expression.node, "name", None) != "var" or not expression.args:
            return False
        value = self.variables.get(getattr(expression.args[0], "value", ""))
        return isinstance(value, str) and len(expression.args) == 1 and _uses_only_clock(value)

    def call(self, name: str, *args: object, **kwargs: object) -> Any:
        """Call a macro as a template would, so that the user's overrides take part. It may be `package.name`."""
        package, _, macro = name.rpartition(".")
        if self.engine.capabilities.hosts_adapter:
            args, kwargs = tuple(map(self.lend, args)), {key: self.lend(value) for key, value in kwargs.items()}
        return (Package(self, package)[macro] if package else self.lookup(name))(*args, **kwargs)

    def lend(self, value: object) -> object:
        """A value as templates have it. Parsing keeps to sqlmill's own relations, and so loads no adapter."""
        return self.engine.for_templates(value) if self.execute else value

    def follows(self, *steps: str) -> bool:
        """Whether the project overrides one of these built-ins, so that work must go through it."""
        return any(self.workspace.macros.is_overridden(name, self.package) for name in steps)

    def bind(self, macro: AnyMacro) -> Macro:
        if macro not in self._bound:
            if isinstance(macro, TemplateMacro):
                self._bound[macro] = self._bind_template(macro)
            else:
                self._bound[macro] = self._bind_builtin(macro)
        return self._bound[macro]

    def entry_of(self, macro: TemplateMacro) -> Any:
        return macro.entry(self, self.workspace.macros.compile)

    def _bind_builtin(self, macro: Builtin) -> Macro:
        def call(*args: object, **kwargs: object) -> object:
            try:
                return macro(self, *args, **kwargs)
            except Return as returned:  # from the body of a call block, which ends the macro that it was given to
                return returned.value

        return call

    def _bind_template(self, macro: TemplateMacro) -> Macro:
        entry: Any = None
        step = int(isinstance(macro, UserMacro))  # an adapter's macros are not recorded, as built-in ones are not

        def call(*args: object, **kwargs: object) -> object:
            nonlocal entry
            macro.calls += 1
            if entry is None or macro.calls == CALLS_BEFORE_COMPILING:
                entry = self.entry_of(macro)
            if step and not self._depth:
                self.calls.macros[macro.node.unique_id] = None
            self._depth += step
            try:
                if self._depth > MAX_MACRO_DEPTH:
                    raise TemplateError(f"Macros may nest {MAX_MACRO_DEPTH} deep, and '{macro.node.name}' goes deeper.")
                return entry(*args, **kwargs)
            except Return as returned:
                return returned.value
            except Exception as error:
                raise macro.blame(error) from error.__cause__ or error
            finally:
                self._depth -= step

        return call

    @property
    def connection(self) -> Connection:
        if not self.run.options.introspect:
            raise SqlmillError("This needs the database, and --no-introspect was given.")
        connection = self.run.database.connection()
        if self.node is None or connection.node is None or connection.node.unique_id != self.node.unique_id:
            connection.comment = query_comment(self.workspace, self.node, self._render_comment)
            if connection.capabilities.labels_jobs:
                connection.driver.labels = job_labels(self.workspace, connection.comment)
        connection.node, connection.macros = self.node, self
        return connection

    def with_fixtures(self, sql: str) -> str:
        """A query that a macro sends, with the fixtures that it reads."""
        fixtures = self.overrides.fixtures.items()
        return with_ctes(sql, [f" {name} as (\n{rows}\n)" for name, rows in fixtures if str(name.identifier) in sql])

    def _render_comment(self, template: str, names: Json) -> str:
        overrides = Overrides(names, vars=self.run.options.vars)  # all that dbt gives it
        return type(self)(self.run, self.workspace.project.name, None, False, overrides).render(template)

    @property
    def settings(self) -> Json:
        """The node's config."""
        return self.node.config if self.node else {}

    @property
    def this(self) -> Relation | None:
        if self.node is None or self.node.resource_type == "operation":
            return None
        return self.run.relation_of(self.node)

    @property
    def database(self) -> str | None:
        return self.node.database if self.node else self.engine.database

    @property
    def schema(self) -> str:
        return self.node.schema if self.node else self.engine.schema

    def warn(self, name: str, text: str) -> None:
        self.mark_unrepeatable()
        self.run.reporter.warn(name, text, self.node)


@lru_cache(maxsize=256)
def _uses_only_clock(source: str) -> bool:
    tree = parse(source)
    printed = [piece for piece in tree or [] if not isinstance(piece, str)]
    if tree is None or any(type(piece) is not nodes.Output for piece in printed):
        return False
    return all(name.name in ("run_started_at", "modules") for piece in printed for name in piece.find_all(nodes.Name))
