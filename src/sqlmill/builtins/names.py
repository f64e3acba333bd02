"""Macros that choose a node's database, schema and alias."""

from __future__ import annotations

from typing import Any

from sqlmill.context.scope import Scope


def generate_database_name(scope: Scope, custom_database_name: object = None, node: object = None) -> object:
    return scope.engine.database if custom_database_name is None else custom_database_name


def generate_schema_name(scope: Scope, custom_schema_name: object = None, node: object = None) -> str:
    default = scope.engine.schema
    return default if custom_schema_name is None else f"{default}_{str(custom_schema_name).strip()}"


def generate_schema_name_for_env(scope: Scope, custom_schema_name: object, node: object) -> str:
    in_production = scope.engine.target.name == "prod" and custom_schema_name is not None
    return str(custom_schema_name).strip() if in_production else scope.engine.schema


def generate_alias_name(scope: Scope, custom_alias_name: object = None, node: Any = None) -> str:
    if custom_alias_name:
        return str(custom_alias_name).strip()
    version = getattr(node, "version", None)
    return str(node.name) if version is None else f"{node.name}_v{str(version).replace('.', '_')}"


def generate_latest_version_pointer_alias(scope: Scope, custom_alias_name: object = None, node: Any = None) -> str:
    return str(custom_alias_name or node.name).strip()
