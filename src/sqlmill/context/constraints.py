"""The SQL of a contract's columns and constraints."""

from __future__ import annotations

from collections.abc import Iterator

from sqlmill.context.macro_scope import MacroScope
from sqlmill.errors import TemplateError
from sqlmill.graph.nodes import Json

_KEYWORDS = {"not_null": "not null", "unique": "unique", "primary_key": "primary key"}


def column_name(scope: MacroScope, column: Json) -> str:
    return scope.engine.relation.quoted(column["name"]) if column.get("quote") else str(column["name"])


def column_type(scope: MacroScope, column: Json) -> str:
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
        definitions.append(" ".join([column_name(scope, column), column_type(scope, column), *constraints]))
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
