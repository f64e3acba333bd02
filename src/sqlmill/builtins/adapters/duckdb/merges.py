"""Macros that check a merge's configs and write its parts, for a project's own `get_merge_sql`."""

from __future__ import annotations

from sqlmill.builtins.adapters.duckdb.relations import is_in_ducklake
from sqlmill.builtins.incremental_sql import Names, as_list, key_match
from sqlmill.context.scope import Scope
from sqlmill.engines.dialect import Sql
from sqlmill.engines.relation import Relation
from sqlmill.engines.writer import INCOMING, STORED, all_of
from sqlmill.errors import TemplateError
from sqlmill.graph.nodes import Json

_CLAUSES = ("when_matched", "when_not_matched")
# The configs that `merge_clauses` takes the place of, each with the kind of its value.
_SIMPLE = {"merge_update_condition": "string", "merge_insert_condition": "string"}
_SIMPLE |= {"merge_update_columns": "string_list", "merge_exclude_columns": "string_list"}
_SIMPLE |= {"merge_update_set_expressions": "dict"}


def normalize_string_or_list(scope: Scope, raw: object, field_name: str) -> list[str]:
    if not (raw is None or isinstance(raw, str | list | tuple)):
        raise TemplateError(f"{field_name} takes a text or a list of texts.")
    return as_list(raw)


def normalize_incremental_predicates(scope: Scope, incremental_predicates: Names) -> object:
    return scope.call("dbt.normalize_string_or_list", incremental_predicates, "incremental_predicates")


def _note(errors: list[str], value: object, is_right: bool, name: str, wanted: str) -> str:
    if value is not None and not is_right:
        errors.append(f"{name} takes {wanted}, not {value}.")
    return ""


def validate_string_field(scope: Scope, field_value: object, field_name: str, errors: list[str]) -> str:
    return _note(errors, field_value, isinstance(field_value, str), field_name, "a text")


def validate_string_list_field(scope: Scope, field_value: object, field_name: str, errors: list[str]) -> str:
    is_right = isinstance(field_value, list | tuple) and all(isinstance(item, str) for item in field_value)
    return _note(errors, field_value, is_right, field_name, "a list of texts")


def validate_dict_field(scope: Scope, field_value: object, field_name: str, errors: list[str]) -> str:
    return _note(errors, field_value, isinstance(field_value, dict), field_name, "a mapping")


def validate_merge_clause_list(scope: Scope, merge_clauses: Json, clause_type: str, errors: list[str]) -> str:
    clauses = merge_clauses.get(clause_type)
    is_right = isinstance(clauses, list) and all(isinstance(clause, dict) for clause in clauses)
    return _note(errors, clauses, is_right, f"merge_clauses.{clause_type}", "a list of mappings")


def validate_merge_clauses(scope: Scope, config: Json, base_configuration_fields: Json, errors: list[str]) -> str:
    clauses = config.get("merge_clauses")
    if not (isinstance(clauses, dict) and clauses.keys() & _CLAUSES):
        return _note(errors, clauses, False, "merge_clauses", f"a mapping with {' or '.join(_CLAUSES)}")
    for kind in _CLAUSES:
        scope.call("validate_merge_clause_list", clauses, kind, errors)
    if ignored := [key for key in base_configuration_fields if config.get(key)]:
        errors.append(f"With merge_clauses, these have no effect: {', '.join(ignored)}.")
    return ""


def validate_ducklake_restrictions(scope: Scope, config: Json, target_relation: Relation, errors: list[str]) -> str:
    """https://ducklake.select/docs/stable/duckdb/usage/upserting"""
    clauses = config.get("merge_clauses")
    matched = clauses.get("when_matched") or [] if isinstance(clauses, dict) else []
    changes = [each for each in matched if isinstance(each, dict) and each.get("action") in ("update", "delete")]
    if len(changes) > 1 and is_in_ducklake(scope, target_relation):
        errors.append("In DuckLake, a merge can update or delete in only one of its when_matched clauses.")
    return ""


def validate_merge_config(scope: Scope, config: Json, target_relation: Relation | None = None) -> str:
    errors: list[str] = []
    for key, kind in (_SIMPLE | {"merge_on_using_columns": "string_list"}).items():
        scope.call(f"validate_{kind}_field", config.get(key), key, errors)
    scope.call("validate_merge_clauses", config, _SIMPLE, errors)
    if target_relation:
        scope.call("validate_ducklake_restrictions", config, target_relation, errors)
    if errors:
        raise TemplateError("\n".join(errors))
    return ""


def merge_clause_defaults(
    scope: Scope,
    merge_update_condition: Sql,
    merge_insert_condition: Sql,
    merge_update_columns: Names = None,
    merge_exclude_columns: Names = None,
    merge_update_set_expressions: Json | None = None,
) -> Json:
    """The simple configs, as entries of `merge_clauses`."""
    update = {"action": "update", "condition": merge_update_condition}
    columns: Json = {"include": as_list(merge_update_columns), "exclude": as_list(merge_exclude_columns)}
    columns["set_expressions"] = merge_update_set_expressions or {}
    return {
        "when_matched_update_by_name": update | {"mode": "by_name"},
        "when_not_matched_insert_by_name": {"action": "insert", "condition": merge_insert_condition, "mode": "by_name"},
        "when_matched_update_explicit": update | {"mode": "explicit", "update": columns},
    }


def duckdb__merge_join_clause(
    scope: Scope, unique_key: Names, merge_on_using_columns: Names, incremental_predicates: Names
) -> str:
    if merge_on_using_columns:
        return f"using ({', '.join(as_list(merge_on_using_columns))})"
    match = key_match(scope, unique_key, [], STORED, INCOMING)
    return f"on {all_of([match or 'false', *as_list(incremental_predicates)])}"
