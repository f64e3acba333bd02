"""The names that differ when a dbt adapter is hosted. Its macros expect its own relations, columns and methods."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial, reduce
from inspect import getattr_static
from typing import TYPE_CHECKING, Any

from jinja2.utils import missing

from sqlmill.context.adapter import Adapter
from sqlmill.context.config import Config
from sqlmill.context.macro_scope import MacroScope
from sqlmill.context.records import NodeRecord, as_attribute
from sqlmill.context.references import References
from sqlmill.context.results import AttributeDict, StoredResult
from sqlmill.engines.hosted import HostedEngine
from sqlmill.engines.hosted.nodes import ConfigView
from sqlmill.engines.hosted.relation import HostedRelation
from sqlmill.errors import TemplateError
from sqlmill.graph.nodes import Json, Seed, Source
from sqlmill.sql.rewriting import without_second_alias

if TYPE_CHECKING:
    from sqlmill.engines.hosted.connection import HostedConnection

# `check` answers these from what it has worked out, and sends nothing.
_ANSWERED_BY_CHECK = frozenset(
    {"execute", "add_query", "get_relation", "already_exists", "list_relations", "list_relations_without_caching"}
    | {"list_schemas", "check_schema_exists", "get_columns_in_relation", "get_column_schema_from_query"}
    | {"get_missing_columns", "commit"}
)


def hosted_connection(scope: MacroScope) -> HostedConnection | None:
    """None under `check`, which has a connection of its own kind."""
    from sqlmill.engines.hosted.connection import HostedConnection

    return connection if isinstance(connection := scope.connection, HostedConnection) else None


class _Relations:
    """`adapter.Relation`, whose `create` follows the project's quoting."""

    def __init__(self, kind: Any, quoting: Json) -> None:
        self._kind, self._quoting = kind, quoting

    def create(self, *args: object, **kwargs: Any) -> object:
        return self._kind.create(*args, **kwargs | {"quote_policy": self._quoting | (kwargs.get("quote_policy") or {})})

    def __getattr__(self, name: str) -> object:
        return getattr(self._kind, name)


class HostedAdapter:
    """`adapter`. While parsing, sqlmill's own answers all that it can, so that the plugin is seldom loaded."""

    def __init__(self, scope: MacroScope) -> None:
        assert isinstance(scope.engine, HostedEngine)
        self._scope, self._engine, self._own = scope, scope.engine, Adapter(scope)
        self.dispatch, self.type = self._own.dispatch, self._own.type

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or name == "jinja_pass_arg":
            raise AttributeError(name)
        if not self._scope.execute and name != "behavior" and hasattr(Adapter, name):
            return getattr(self._own, name)
        vars(self)[name] = member = self._member(name)
        return member

    def build_catalog_relation(self, config: Any) -> object:
        """dbt's naming macro asks this of every node."""
        settings = getattr(config, "config", None) or {}
        if self._engine.facts.has_default_catalog or settings.get("catalog_name") or settings.get("catalog"):
            return self._unconnected("build_catalog_relation", config)
        return None

    def _member(self, name: str) -> object:
        scope, kind = self._scope, self._engine.plugin.adapter_class
        if name == "Relation":
            return _Relations(kind.Relation, scope.workspace.quoting._asdict())
        if name == "config":  # sqlmill's own, since the adapter's has the profile's credentials
            return AttributeDict(self._own.config, flags=scope.workspace.project.flags)
        if name not in kind._available_ and name not in ("commit", "Column"):
            raise AttributeError(name)
        if not scope.execute and name in kind._parse_replacements_:
            return kind._parse_replacements_[name]
        found = getattr_static(kind, name, None)
        if isinstance(found, type | classmethod | staticmethod):
            return getattr(kind, name) if isinstance(found, type) else partial(self._unconnected, name)
        return (
            getattr(self._engine.plugin.idle(self._engine.project), name)
            if isinstance(found, property)
            else partial(self._call, name)
        )

    def _unconnected(self, name: str, /, *args: object, **kwargs: object) -> object:
        return self._engine.plugin.call(self._engine.plugin.idle(self._engine.project), name, *args, **kwargs)

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> object:
        scope = self._scope
        connection = hosted_connection(scope) if scope.execute else None
        is_own = name in _ANSWERED_BY_CHECK and (connection is None or bool(scope.overrides.fixtures))
        if is_own and (connection is None or name != "execute"):
            return self._call_own(name, *args, **kwargs)
        if scope.execute and name not in _ANSWERED_BY_CHECK:
            _refuse_unseen_write(scope, self._engine, name)
        if connection is None:
            return self._unconnected(name, *args, **kwargs)
        if name == "execute" and args:
            sql = reduce(without_second_alias, map(str, scope.filtered), str(args[0]))
            args = (scope.with_fixtures(sql), *args[1:])
        elif name == "commit":
            return self._own.commit()
        elif name == "get_relation" and self._engine.plugin.finds_plainly:
            return connection.find(*args, **kwargs)
        return scope.watcher.calling(name, partial(connection.ask, name), args, kwargs)

    def _call_own(self, name: str, /, *args: object, **kwargs: object) -> object:
        take, lend = self._engine.from_templates, self._scope.lend
        if name == "get_columns_in_relation" and not self._scope.overrides.fixtures:
            method: Callable[..., object] = self._scope.connection.catalog.columns
        else:
            method = getattr(self._own, name)
        answer = method(*map(take, args), **{key: take(value) for key, value in kwargs.items()})
        return list(map(lend, answer)) if isinstance(answer, list) else lend(answer)


def _refuse_unseen_write(scope: MacroScope, engine: HostedEngine, method: str) -> None:
    """A method that uses the adapter's client sends no statement that could be judged, so only its name tells."""
    is_question = method.startswith(("get_", "list_", "is_", "describe_"))
    if scope.run.database.read_only and not is_question and method in engine.plugin.unseen_methods:
        raise TemplateError(f"This command only reads, so it did not call adapter.{method}(), which may write.")


def _batch_configs(scope: MacroScope) -> Json:
    """dbt gives a batch's span as configs too. An adapter that missed them would keep the batch's old rows."""
    ends = zip(("start", "end"), scope.batch.span, strict=True) if scope.batch else ()
    return {f"__dbt_internal_microbatch_event_time_{end}": moment for end, moment in ends}


class HostedConfig(Config):
    def _read(self, settings: Json, name: str, default: Any, validator: Any, required: bool) -> Any:
        if name == "snapshot_table_column_names" and self._scope.execute and "snapshot_meta_column_names" in settings:
            return self._scope.call("get_snapshot_table_column_names")  # dbt works it out, and gives it as a config
        if name in (span := _batch_configs(self._scope)):
            return span[name]
        return super()._read(settings, name, default, validator, required)

    @cached_property
    def model(self) -> NodeRecord | None:
        scope = self._scope
        if scope.node is None:
            return None
        record = NodeRecord(scope.run, scope.node)
        record["config"] = ConfigView(scope.settings)
        if scope.execute:
            model = scope.lookup("model")
            for name in model.keys() & {"columns", "constraints", "compiled_code"}:
                record[name] = as_attribute(name, model[name])
        return record


class _References(References):
    def __call__(self, *args: object, **kwargs: Any) -> Any:
        scope, found = self._scope, super().__call__(*args, **kwargs)
        if isinstance(found, HostedRelation) and isinstance(source := found.node, Source) and scope.execute:
            may_write = scope.run.options.introspect and scope.workspace.invocation.command != "review"
            may_write &= not scope.run.database.read_only
            if may_write and "plugin" in source.meta | source.config and (connection := hosted_connection(scope)):
                connection.execute("select 1")  # the adapter connects at its first statement
                connection.engine.plugin.load_source(found)
        return scope.lend(found)


def _model(scope: MacroScope, fields: Json) -> Json:
    """With what dbt adds when it compiles a node."""
    node = scope.node
    if node is None or not scope.execute:
        return fields
    fields["config"].update(_batch_configs(scope))
    is_materializing = scope.compiled or isinstance(node, Seed)
    if is_materializing and (staged := scope.run.staging.get(node.unique_id)):  # some name their table by its alias
        fields["alias"] = staged.identifier
    if isinstance(node, Seed):
        fields["root_path"] = str(scope.workspace.packages[node.package_name].root)
    if (contract := node.config.get("contract") or {}).get("enforced"):
        columns = list(fields["columns"].values())
        for column in columns if contract.get("alias_types", True) else ():
            if "data_type" in column:
                column["data_type"] = scope.lookup("api")["Column"].translate_type(column["data_type"])
        for owner in (fields, *columns):
            for constraint in owner.get("constraints", ()):
                if "(" in constraint.get("to", ""):
                    constraint["to"] = scope.render_value(f"{{{{ {constraint['to']} }}}}").render()
                elif constraint["type"] == "foreign_key" and "expression" in constraint:
                    constraint["expression"] = scope.render(constraint["expression"])
    return fields


def _store_result(scope: MacroScope, name: str, response: Any, agate_table: Any = None) -> str:
    if hasattr(response, "_message") and not isinstance(response, dict):
        response = AttributeDict(vars(response))
    scope.results[name] = StoredResult(response, table=agate_table)
    return ""


def _submit_python_job(scope: MacroScope, model: Json, compiled_code: str) -> object:
    if (connection := hosted_connection(scope)) is None or scope.run.database.read_only:
        return scope.connection.execute(compiled_code)  # which is refused
    return connection.ask("submit_python_job", model, compiled_code)


def hosted_member(scope: MacroScope, name: str) -> object:
    engine = scope.engine
    assert isinstance(engine, HostedEngine)
    if name == "adapter":
        return HostedAdapter(scope)
    if name == "config":
        return HostedConfig(scope)
    if name in ("ref", "source", "function"):
        return _References(scope, name)
    if name == "store_result":
        return partial(_store_result, scope)
    if name == "submit_python_job":
        return partial(_submit_python_job, scope)
    if scope.execute and name in ("api", "column"):
        kind = engine.plugin.adapter_class
        return kind.Column if name == "column" else {"Relation": kind.Relation, "Column": kind.Column}
    if scope.execute and name == "sql_now":
        return engine.plugin.adapter_class.date_function()
    value = getattr(scope, name, missing)
    return _model(scope, value) if name == "model" and isinstance(value, dict) else scope.lend(value)
