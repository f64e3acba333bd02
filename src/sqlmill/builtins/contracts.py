"""Macros for model contracts: checking a query against its columns, and writing its constraints."""

from __future__ import annotations

from sqlmill.context.constraints import column_definitions, column_name, column_type, table_constraints
from sqlmill.context.macro_scope import MacroScope
from sqlmill.engines.column import Column
from sqlmill.engines.dialect import Sql
from sqlmill.errors import TemplateError
from sqlmill.graph.nodes import Json, Model, copied


def is_enforced(scope: MacroScope) -> bool:
    return isinstance(scope.node, Model) and bool(scope.settings["contract"].get("enforced"))


def _columns(scope: MacroScope) -> dict[str, Json]:
    return scope.engine.contract_columns(copied(scope.node.columns)) if scope.node else {}


def get_table_columns_and_constraints(scope: MacroScope) -> object:
    return scope.call("table_columns_and_constraints")


def table_columns_and_constraints(scope: MacroScope) -> str:
    on_table = scope.node.constraints if isinstance(scope.node, Model) else []
    parts = [*column_definitions(scope, _columns(scope)), *table_constraints(scope, on_table)]
    return "(\n    " + ",\n    ".join(parts) + "\n)"


def get_column_names(scope: MacroScope) -> str:
    return ", ".join(column_name(scope, column) for column in _columns(scope).values())


def get_select_subquery(scope: MacroScope, sql: Sql) -> str:
    return f"select {scope.call('get_column_names')} from (\n{sql}\n) as model_subq"


def get_empty_schema_sql(scope: MacroScope, columns: dict[str, Json]) -> str:
    columns = scope.engine.contract_columns(columns)
    nulls = (
        f"{scope.call('cast', 'null', column_type(scope, c))} as {column_name(scope, c)}" for c in columns.values()
    )
    return f"select {', '.join(nulls)}"


def promised_columns(scope: MacroScope) -> list[Column]:
    """The contract's columns, with their types as the engine spells them."""
    if scope.engine.capabilities.casts_to_any_type:
        return scope.connection.catalog.describe(scope.call("get_empty_schema_sql", _columns(scope)))
    return [scope.engine.column.from_description(c["name"], column_type(scope, c)) for c in _columns(scope).values()]


def format_column(scope: MacroScope, column: Column) -> Json:
    return {"name": column.name, "data_type": column.dtype, "formatted": f"{column.name} {column.dtype}"}


def format_columns(scope: MacroScope, columns: list[Column]) -> list[Json]:
    return [scope.call("dbt.format_column", column) for column in columns]


def _has_default_scale(scope: MacroScope, column: Column) -> bool:
    declared = next((each for each in _columns(scope).values() if each["name"].lower() == column.name.lower()), {})
    return column.numeric_scale is not None and "(" not in declared.get("data_type", "(")


def _compared(scope: MacroScope, column: Column) -> object:
    if scope.follows("format_column", "format_columns"):
        return scope.call("format_columns", [column])[0]["formatted"]
    return column.contract_type


def _shown_type(column: Column) -> str:
    same = column.contract_type == column.sql_type.upper()
    return column.contract_type if same else f"{column.contract_type} ({column.sql_type})"


def get_assert_columns_equivalent(scope: MacroScope, sql: Sql) -> object:
    return scope.call("assert_columns_equivalent", sql)


def assert_columns_equivalent(scope: MacroScope, sql: Sql) -> str:
    if not _columns(scope):
        raise TemplateError("The contract is enforced, so the model's columns must be listed, each with a data_type.")
    given = scope.call("get_column_schema_from_query", sql, scope.settings.get("sql_header"))
    actual = {column.name: column for column in given}
    promised = {column.name: column for column in promised_columns(scope)}
    faults = [f"{name}: missing in contract" for name in actual if name not in promised]
    for name, column in promised.items():
        if name not in actual:
            faults.append(f"{name}: missing in definition")
        elif _compared(scope, actual[name]) != _compared(scope, column):
            found, wanted = _shown_type(actual[name]), _shown_type(column)
            faults.append(f"{name}: data type mismatch: the query gives {found}, and the contract says {wanted}")
        elif _has_default_scale(scope, column) and (actual[name].numeric_scale or 0) > (column.numeric_scale or 0):
            faults.append(f"{name}: its data_type has no scale, so {column.sql_type} would round it. Give one.")
    if faults:
        raise TemplateError("The model breaks its enforced contract.\n" + "\n".join(faults))
    return ""
