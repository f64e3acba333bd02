"""The macros that dbt-spark adds."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence

from sqlmill.builtins import incremental_sql
from sqlmill.builtins.contracts import is_enforced
from sqlmill.builtins.incremental_sql import Names
from sqlmill.builtins.python_scripts import AS_SPARK_FRAME
from sqlmill.builtins.statements import run_statement
from sqlmill.context.constraints import column_name
from sqlmill.context.scope import Scope
from sqlmill.engines.column import Column
from sqlmill.engines.dialect import Sql
from sqlmill.engines.relation import Relation
from sqlmill.engines.spark.dialect import FORMATS, NESTED_TYPES, SparkDdl
from sqlmill.engines.writer import Rows, Writer
from sqlmill.errors import TemplateError, suggest
from sqlmill.graph.nodes import Json
from sqlmill.workspace.macros import Builtin


def _ddl(scope: Scope) -> SparkDdl:
    return SparkDdl(scope.dialect, scope.node)


def file_format_clause(scope: Scope) -> str:
    return _ddl(scope).file_format(scope.settings)


def options_clause(scope: Scope) -> str:
    return _ddl(scope).options(scope.settings)


def tblproperties_clause(scope: Scope) -> str:
    return _ddl(scope).pairs("tblproperties", scope.settings)


def location_clause(scope: Scope) -> str:
    return _ddl(scope).location(getattr(scope.node, "alias", None), scope.settings)


def partition_cols(scope: Scope, label: str, required: bool = False) -> str:
    return _ddl(scope).partitions(label, scope.settings)


def clustered_cols(scope: Scope, label: str, required: bool = False) -> str:
    return _ddl(scope).buckets(label, scope.settings)


def comment_clause(scope: Scope) -> str:
    is_wanted = scope.node and (scope.settings.get("persist_docs") or {}).get("relation")
    return f"comment {scope.dialect.text(scope.node.description)}" if scope.node and is_wanted else ""


def get_column_comment_sql(scope: Scope, column_name: str, column_dict: dict[str, Json]) -> str:
    described = {name.lower(): column.get("description") for name, column in column_dict.items()}
    text = described.get(column_name.lower())
    return scope.engine.relation.quoted(column_name) + (f" comment {scope.dialect.text(text)}" if text else "")


def get_persist_docs_column_list(scope: Scope, model_columns: dict[str, Json], query_columns: Iterable[str]) -> str:
    return ", ".join(str(scope.call("get_column_comment_sql", name, model_columns)) for name in query_columns)


def spark__create_view_as(scope: Scope, relation: Relation, sql: Sql) -> str:
    """A view's columns can be given comments only when it is made."""
    created = str(scope.call("dbt.default__create_view_as", relation, sql))
    if not (created and (scope.settings.get("persist_docs") or {}).get("columns")):
        return created
    if header := scope.settings.get("sql_header"):
        scope.connection.execute(header)
    names = scope.connection.execute(scope.dialect.no_rows(sql)).columns
    listed = scope.call("get_persist_docs_column_list", scope.lookup("model")["columns"], names)
    return created.replace(head := f"view {relation.render()}", f"{head} ({listed})", 1)


def create_temporary_view(scope: Scope, relation: Relation, compiled_code: Sql) -> str:
    return f"create or replace temporary view {relation.include(schema=False).render()} as\n{compiled_code}\n"


def _answer(statement: str) -> Builtin:
    return lambda scope, relation: scope.call("run_query", statement.format(relation))


fetch_tbl_properties = _answer("show tblproperties {}")
get_columns_in_relation_raw = _answer("describe extended {}")


def describe_table_extended_without_caching(scope: Scope, table_name: Sql) -> object:
    return scope.call("run_query", f"describe extended {table_name}")


def list_relations_show_tables_without_caching(scope: Scope, schema_relation: Relation) -> object:
    return scope.call("run_query", f"show tables in {schema_relation.without_identifier()}")


def persist_constraints(scope: Scope, relation: Relation, model: Json) -> str:
    """Only Delta has constraints: https://docs.delta.io/latest/delta-constraints.html"""
    if not (scope.execute and is_enforced(scope)):
        return ""
    if getattr(scope.connection.catalog.detailed(relation), "is_delta", False):
        scope.call("alter_table_add_constraints", relation, model["constraints"])
        scope.call("alter_column_set_constraints", relation, model["columns"])
        return ""
    constraints = [
        *model["constraints"],
        *(c for each in model["columns"].values() for c in each.get("constraints", [])),
    ]
    if any(each["type"] in ("check", "not_null") and each.get("warn_unsupported", True) for each in constraints):
        scope.warn("ConstraintNotSupported", "On spark, only a delta table has check and not_null constraints.")
    return ""


def alter_table_add_constraints(scope: Scope, relation: Relation, constraints: Sequence[Json]) -> str:
    alter = f"alter table {relation.render()}"
    for constraint in constraints:
        if constraint["type"] == "check" and (condition := constraint.get("expression")):
            name = constraint.get("name") or f"check_{hashlib.sha256(condition.encode()).hexdigest()[:16]}"
            run_statement(scope, None, f"{alter} drop constraint if exists {name}")  # a clone has its original's
            run_statement(scope, None, f"{alter} add constraint {name} check ({condition})")
        for column in constraint.get("columns") or [] if constraint["type"] == "not_null" else []:
            run_statement(scope, None, f"{alter} alter column {column} set not null")
    return ""


def alter_column_set_constraints(scope: Scope, relation: Relation, column_dict: dict[str, Json]) -> str:
    for column in column_dict.values():
        if own := [each | {"columns": [column_name(scope, column)]} for each in column.get("constraints") or []]:
            scope.call("dbt.default__alter_table_add_constraints", relation, own)
    return ""


def _rows(scope: Scope, source: Sql, target: Relation) -> Rows:
    return Rows(target, source, scope.adapter.get_columns_in_relation(target))


def get_insert_into_sql(scope: Scope, source_relation: Sql, target_relation: Relation) -> str:
    """dbt-spark's takes its relations in the other order than dbt's."""
    return Writer(scope.connection).append(_rows(scope, source_relation, target_relation))


def get_insert_overwrite_sql(
    scope: Scope, source_relation: Sql, target_relation: Relation, existing_relation: Relation | None = None
) -> str:
    rows = _rows(scope, source_relation, target_relation)
    return scope.connection.writer(target_relation).insert_overwrite(rows, scope.settings)


def spark__get_merge_sql(
    scope: Scope,
    target: Relation,
    source: Sql,
    unique_key: Names,
    dest_columns: Sequence[Column] | None,
    incremental_predicates: Names = None,
) -> object:
    columns = dest_columns or scope.adapter.get_columns_in_relation(target)
    return scope.call("dbt.default__get_merge_sql", target, source, unique_key, columns, incremental_predicates)


def dbt_spark_get_incremental_sql(
    scope: Scope,
    strategy: str,
    source: Relation,
    target: Relation,
    existing: Relation | None,
    unique_key: Names,
    incremental_predicates: Names,
) -> object:
    if strategy == "append":
        return scope.call("get_insert_into_sql", source, target)
    if strategy == "merge":
        return scope.call("get_merge_sql", target, source, unique_key, None, incremental_predicates)
    if strategy == "microbatch" and not scope.settings.get("partition_by"):
        raise TemplateError("This way to write a batch overwrites partitions, so it needs 'partition_by'.")
    if strategy in ("insert_overwrite", "microbatch"):
        return scope.call("get_insert_overwrite_sql", source, target, existing)
    raise TemplateError(f"dbt_spark_get_incremental_sql has no strategy '{strategy}'.")


def _strategy(name: str, own: Builtin, *steps: str) -> Builtin:
    """Ours, unless the project overrides a step of dbt-spark's way."""

    def strategy(scope: Scope, arg_dict: Json) -> object:
        if not scope.follows("dbt_spark_get_incremental_sql", *steps):
            return own(scope, arg_dict)
        target, rest = arg_dict["target_relation"], map(arg_dict.get, ("unique_key", "incremental_predicates"))
        existing = scope.connection.catalog.detailed(target)
        return scope.call("dbt_spark_get_incremental_sql", name, arg_dict["temp_relation"], target, existing, *rest)

    return strategy


def _append(scope: Scope, arg_dict: Json) -> str:
    return Writer(scope.connection).append(
        Rows(*(arg_dict[k] for k in ("target_relation", "temp_relation", "dest_columns")))
    )


spark__get_incremental_append_sql = _strategy("append", _append, "get_insert_into_sql")
spark__get_incremental_merge_sql = _strategy("merge", incremental_sql.get_incremental_merge_sql)
spark__get_incremental_insert_overwrite_sql = _strategy(
    "insert_overwrite", incremental_sql.get_incremental_insert_overwrite_sql, "get_insert_overwrite_sql"
)


def _one_of(value: str, known: Sequence[str], what: str) -> str:
    if value not in known:
        raise TemplateError(f"Spark has no {what} '{value}'.{suggest(value, known)}")
    return value


def dbt_spark_validate_get_file_format(scope: Scope, raw_file_format: str) -> str:
    return _one_of(raw_file_format, FORMATS, "file_format")


def dbt_spark_validate_get_incremental_strategy(scope: Scope, raw_strategy: str, file_format: str) -> str:
    """Unlike in dbt-spark, each strategy works on each format."""
    return _one_of(raw_strategy, scope.engine.capabilities.strategies, "incremental_strategy")


def materialization_incremental_spark(scope: Scope) -> object:
    config = scope.settings
    file_format = config.get("file_format") or "parquet"
    if scope.follows("dbt_spark_validate_get_file_format"):
        file_format = scope.call("dbt_spark_validate_get_file_format", file_format)
    if scope.follows(validate := "dbt_spark_validate_get_incremental_strategy"):
        scope.call(validate, config["incremental_strategy"] or "append", file_format)
    return scope.call("dbt.materialization_incremental_default")


def spark_build_snapshot_staging_table(scope: Scope, strategy: Json, sql: Sql, target_relation: Relation) -> object:
    return scope.call("build_snapshot_staging_table", strategy, sql, target_relation)


def spark__can_clone_table(scope: Scope) -> bool:
    return str(scope.settings.get("file_format")).lower() == "delta"


def spark__create_or_replace_clone(scope: Scope, this_relation: Relation, defer_relation: Relation) -> str:
    """https://docs.delta.io/latest/delta-utility.html#shallow-clone-a-delta-table"""
    return f"create or replace table {this_relation.render()} shallow clone {defer_relation.render()}"


def assert_not_null(scope: Scope, function: Sql, arg: Sql) -> str:
    """dbt-spark's macros put it around conversions. Like theirs, it lets a null through."""
    return f"{function}({arg})"


def cast_from_string_unsupported_for(scope: Scope, type: str) -> bool:
    return type.lower().startswith(NESTED_TYPES)


def py_write_table(scope: Scope, compiled_code: str, target_relation: Relation) -> str:
    """https://spark.apache.org/docs/latest/api/python/reference/pyspark.sql/io.html"""
    writing = f"write.mode('overwrite').format({scope.settings.get('file_format') or 'delta'!r})"
    return (
        f"{compiled_code}\nrows = model(dbtObj(spark.table), spark)\n{AS_SPARK_FRAME}"
        f"rows.{writing}.option('overwriteSchema', 'true').saveAsTable({target_relation.render()!r})\n"
    )


def py_script_comment(scope: Scope) -> str:
    return "# In a notebook, call it as: model(dbtObj(spark.table), spark)"
