"""Macros for model contracts: checking a query against its columns, and writing its constraints."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sqlmill.builtins.registry import add_dispatched, dispatched
from sqlmill.engines.column import Column
from sqlmill.engines.dialect import Sql
from sqlmill.errors import TemplateError
from sqlmill.graph.nodes import Built, Json, Model, copied

if TYPE_CHECKING:
    from sqlmill.context.macro_scope import MacroScope

_KEYWORDS = {"not_null": "not null", "unique": "unique", "primary_key": "primary key"}


def refuse_ignored_schema_changes(node: Built) -> None:
    if node.materialized != "incremental" or not node.config["contract"]["enforced"]:
        return
    if node.config["on_schema_change"] in ("ignore", None):
        raise TemplateError(
            "With on_schema_change 'ignore', which is the default, the table would not follow changes to its contract. "
            "Set on_schema_change to 'append_new_columns' or 'fail'."
        )


def is_enforced(scope: MacroScope) -> bool:
    return isinstance(scope.node, Model) and bool(scope.settings["contract"].get("enforced"))


def _columns(scope: MacroScope) -> dict[str, Json]:
    return scope.engine.contract_columns(copied(scope.node.columns)) if scope.node else {}


def _name(scope: MacroScope, column: Json) -> str:
    return scope.engine.relation.quoted(column["name"]) if column.get("quote") else str(column["name"])


def _type(scope: MacroScope, column: Json) -> str:
    if not column.get("data_type"):
        raise TemplateError(f"The column '{column['name']}' needs a data_type, since the contract is enforced.")
    aliased = scope.settings["contract"].get("alias_types", True)
    return scope.engine.column.translate_type(column["data_type"]) if aliased else str(column["data_type"])


def _supported(scope: MacroScope, constraints: list[Json]) -> Iterator[Json]:
    for constraint in constraints:
        if constraint["type"] in scope.engine.capabilities.constraints:
            yield constraint
        elif constraint.get("warn_unsupported", True):
            scope.warn("ConstraintNotSupported", f"{scope.engine.profile_type} has no {constraint['type']} constraint.")


def _references(scope: MacroScope, constraint: Json) -> str:
    if not constraint.get("to"):
        return f"references {scope.render(constraint.get('expression') or '')}"
    parent = scope.render_value(f"{{{{ {constraint['to']} }}}}") if "(" in constraint["to"] else constraint["to"]
    name = parent if isinstance(parent, str) else scope.connection.ddl.referenced_name(parent)
    return f"references {name} ({', '.join(constraint.get('to_columns') or [])})".removesuffix(" ()")


def _constraint(scope: MacroScope, constraint: Json, columns: str = "") -> str:
    kind, expression = constraint["type"], constraint.get("expression") or ""
    if kind == "foreign_key":
        return f"{f'foreign key{columns} ' if columns else ''}{_references(scope, constraint)}"
    if kind == "check":
        return f"check ({expression})" if expression else ""
    return f"{_KEYWORDS.get(kind, '')} {expression}".strip() + (columns if kind != "custom" else "")


def column_definitions(scope: MacroScope, columns: dict[str, Json]) -> list[str]:
    definitions = []
    for column in columns.values():
        constraints = [_constraint(scope, each) for each in _supported(scope, column.get("constraints") or [])]
        definitions.append(" ".join([_name(scope, column), _type(scope, column), *constraints]))
    return definitions


def table_constraints(scope: MacroScope, constraints: list[Json]) -> list[str]:
    written = []
    for constraint in _supported(scope, constraints):
        if constraint["type"] == "not_null":
            constraint = {**constraint, "type": "check"}
            constraint["expression"] = " and ".join(f"{name} is not null" for name in constraint["columns"])
        if sql := _constraint(scope, constraint, f" ({', '.join(constraint.get('columns') or [])})"):
            written.append(f"constraint {constraint['name']} {sql}" if constraint.get("name") else sql)
    return written


@dispatched
def get_table_columns_and_constraints(scope: MacroScope) -> str:
    on_table = scope.node.constraints if isinstance(scope.node, Model) else []
    parts = [*column_definitions(scope, _columns(scope)), *table_constraints(scope, on_table)]
    return "(\n    " + ",\n    ".join(parts) + "\n)"


@dispatched
def get_column_names(scope: MacroScope) -> str:
    return ", ".join(_name(scope, column) for column in _columns(scope).values())


@dispatched
def get_select_subquery(scope: MacroScope, sql: Sql) -> str:
    return f"select {get_column_names(scope)} from (\n{sql}\n) as model_subq"


@dispatched
def get_empty_schema_sql(scope: MacroScope, columns: dict[str, Json]) -> str:
    columns = scope.engine.contract_columns(columns)
    nulls = (f"{scope.call('cast', 'null', _type(scope, c))} as {_name(scope, c)}" for c in columns.values())
    return f"select {', '.join(nulls)}"


def _has_default_scale(scope: MacroScope, column: Column) -> bool:
    declared = next((each for each in _columns(scope).values() if each["name"].lower() == column.name.lower()), {})
    return column.numeric_scale is not None and "(" not in declared.get("data_type", "(")


def _shown_type(column: Column) -> str:
    same = column.contract_type == column.sql_type.upper()
    return column.contract_type if same else f"{column.contract_type} ({column.sql_type})"


@dispatched
def get_assert_columns_equivalent(scope: MacroScope, sql: Sql) -> str:
    if not _columns(scope):
        raise TemplateError("The contract is enforced, so the model's columns must be listed, each with a data_type.")
    connection = scope.connection
    if header := scope.settings.get("sql_header"):
        connection.execute(header)
    actual = {column.name: column for column in connection.catalog.describe(str(sql))}
    promised = {
        column.name: column for column in connection.catalog.describe(get_empty_schema_sql(scope, _columns(scope)))
    }
    faults = [f"{name}: missing in contract" for name in actual if name not in promised]
    for name, column in promised.items():
        if name not in actual:
            faults.append(f"{name}: missing in definition")
        elif actual[name].contract_type != column.contract_type:
            found, wanted = _shown_type(actual[name]), _shown_type(column)
            faults.append(f"{name}: data type mismatch: the query gives {found}, and the contract says {wanted}")
        elif _has_default_scale(scope, column) and (actual[name].numeric_scale or 0) > (column.numeric_scale or 0):
            faults.append(f"{name}: its data_type has no scale, so {column.sql_type} would round it. Give one.")
    if faults:
        raise TemplateError("The model breaks its enforced contract.\n" + "\n".join(faults))
    return ""


add_dispatched("assert_columns_equivalent", get_assert_columns_equivalent)
add_dispatched("table_columns_and_constraints", get_table_columns_and_constraints)
