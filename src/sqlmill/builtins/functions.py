"""The steps of a function's materialization."""

from __future__ import annotations

from sqlmill.builtins.materialized_views import run_main_with_side_effects
from sqlmill.builtins.steps import FUNCTION
from sqlmill.context.results import agate_table
from sqlmill.context.scope import Scope
from sqlmill.engines.ddl import as_list
from sqlmill.engines.dialect import Sql
from sqlmill.engines.relation import Relation
from sqlmill.errors import TemplateError
from sqlmill.graph.nodes import Function, Json

_VOLATILITIES = {"deterministic": "IMMUTABLE", "stable": "STABLE", "non-deterministic": "VOLATILE"}


def function_of(scope: Scope) -> Function:
    if not isinstance(scope.node, Function):
        raise TemplateError("This macro can be called only while a function is built.")
    return scope.node


def scalar_function_sql(scope: Scope, target_relation: Relation) -> str:
    node = function_of(scope)
    if scope.follows(*FUNCTION):
        head = scope.call("scalar_function_create_replace_signature_sql", target_relation)
        return f"{head}\n{scope.call('scalar_function_body_sql')}"
    signature = {"arguments": node.arguments, "returns": node.returns}
    return scope.connection.ddl.create_function(target_relation, signature, scope.lookup("sql"), node.config)


def scalar_function_create_replace_signature_sql(scope: Scope, target_relation: Relation) -> str:
    """In PostgreSQL's form, as the body is."""
    head = f"create or replace function {target_relation.render()}({scope.call('formatted_scalar_function_args_sql')})"
    returns = function_of(scope).returns or {}
    return f"{head} returns {returns['data_type']} {scope.call('scalar_function_volatility_sql')} as"


def formatted_scalar_function_args_sql(scope: Scope) -> str:
    return argument_list(function_of(scope).arguments)


def argument_list(arguments: list[Json]) -> str:
    return ", ".join(
        f"{argument['name']} {argument['data_type']}"
        + ("" if argument.get("default_value") is None else f" default {argument['default_value']}")
        for argument in arguments
    )


def get_formatted_aggregate_function_args(scope: Scope) -> object:
    return scope.call("formatted_scalar_function_args_sql")


def scalar_function_body_sql(scope: Scope) -> str:
    return f"{scope.dialect.text(scope.lookup('sql'))} language sql"


def scalar_function_volatility_sql(scope: Scope) -> str:
    volatility = scope.settings.get("volatility")
    if volatility and volatility not in _VOLATILITIES:
        scope.call("unsupported_volatility_warning", volatility)
    return _VOLATILITIES.get(volatility or "", "")


def get_aggregate_function_volatility_specifier(scope: Scope) -> object:
    return scope.call("scalar_function_volatility_sql")


def unsupported_volatility_warning(scope: Scope, volatility: str) -> str:
    scope.warn("JinjaLogWarning", f"{scope.engine.profile_type} has no volatility '{volatility}', so it is ignored.")
    return ""


def function_execute_build_sql(
    scope: Scope, build_sql: Sql, existing_relation: Relation | None, target_relation: Relation
) -> str:
    run_main_with_side_effects(scope, build_sql, existing_relation, target_relation)
    return scope.adapter.commit()


def formatted_scalar_function_args_javascript(scope: Scope) -> object:
    return scope.call("formatted_scalar_function_args_sql")


def scalar_function_volatility_javascript(scope: Scope) -> object:
    return scope.call("scalar_function_volatility_sql")


def get_function_language_specifier(scope: Scope) -> str:
    return f"language {function_of(scope).language}"


def get_function_python_options(scope: Scope) -> str:
    """In Snowflake's form."""
    config, text = scope.settings, scope.dialect.text
    packages = ", ".join(map(text, as_list(config.get("packages"))))
    options = f"runtime_version = {text(config.get('runtime_version'))}\nhandler = {text(config.get('entry_point'))}"
    return f"{options}\npackages = ({packages})" if packages else options


def get_aggregate_function_create_replace_signature(scope: Scope, target_relation: Relation) -> str:
    node, arguments = function_of(scope), scope.call("get_formatted_aggregate_function_args")
    steps = ["get_function_language_specifier", "get_aggregate_function_volatility_specifier"]
    steps += ["get_function_python_options"] * (node.language == "python")
    head = f"create or replace aggregate function {target_relation.render()} ({arguments})"
    return "\n".join([f"{head} returns {(node.returns or {})['data_type']}", *map(str, map(scope.call, steps)), "as"])


def list_function_relations_without_caching(scope: Scope, schema_relation: Relation) -> object:
    names = scope.connection.catalog.function_names(schema_relation) if scope.execute else []
    rows = [(schema_relation.database, name, schema_relation.schema, "function") for name in names]
    return agate_table(["database", "name", "schema", "type"], rows)
