"""The inner steps of dbt's materializations. Ours take a shorter way, unless a project overrides one of a group."""

DROP_SQL = (
    *("get_drop_sql", "drop_table", "drop_view", "drop_materialized_view"),
    *("snowflake__get_drop_dynamic_table_sql", "snowflake__get_drop_interactive_table_sql"),
)
COLUMN_COMMENTS = ("alter_column_comment", "get_column_comment_sql")
REPLACING = ("drop_relation", "rename_relation", "make_intermediate_relation", "make_backup_relation", *DROP_SQL)
TABLE_CLAUSES = ("partition_by", "cluster_by", "bigquery_table_options", "bigquery_options")
SEED = (
    "create_csv_table",
    "reset_csv_table",
    "load_csv_rows",
    "get_csv_sql",
    "get_batch_size",
    "get_seed_column_quoted_csv",
)
SCHEMA_CHANGES = (
    "check_for_schema_changes",
    "diff_column_data_types",
    "sync_column_schemas",
    "get_columns_in_relation",
    "incremental_validate_on_schema_change",
)
STRATEGY_SQL = (
    *("get_incremental_default_sql", "get_incremental_append_sql", "get_incremental_delete_insert_sql"),
    *("get_incremental_merge_sql", "get_insert_into_sql", "get_delete_insert_merge_sql", "get_merge_sql"),
    *("get_merge_update_columns", "get_merge_unique_key_match"),
)
SNAPSHOT_CHANGES = (
    *("build_snapshot_staging_table", "snapshot_staging_table", "snapshot_merge_sql", "post_snapshot"),
    *("get_dbt_valid_to_current", "unique_key_fields", "spark_build_snapshot_staging_table"),
)
BIGQUERY_CATALOG = tuple(
    f"_bigquery__get_{part}_sql"
    for part in ("table_shards", "tables", "table_stats", "columns", "column_stats", "extended_catalog")
)
CATALOG = (
    *("get_catalog", "trino__get_catalog_schemas_where_clause_sql", "trino__get_catalog_table_comment_schemas_sql"),
    *("snowflake__get_catalog_schemas_where_clause_sql", "duckdb__get_catalog_schemas_where_clause_sql"),
    *BIGQUERY_CATALOG,
)
CATALOG_OF_RELATIONS = (
    *("get_catalog_relations", "trino__get_catalog_tables_sql", "trino__get_catalog_columns_sql"),
    *("trino__get_catalog_relations_where_clause_sql", "trino__get_catalog_table_comment_relations_sql"),
    *("trino__get_catalog_results_sql", "snowflake__get_catalog_tables_sql", "snowflake__get_catalog_columns_sql"),
    *("snowflake__get_catalog_results_sql", "snowflake__get_catalog_relations_where_clause_sql"),
    *("snowflake__catalog_equals", "duckdb__get_catalog_tables_sql", "duckdb__get_catalog_columns_sql"),
    *("duckdb__get_catalog_results_sql", "duckdb__get_catalog_relations_where_clause_sql"),
)
THROUGH_BACKUP = (
    *("get_create_intermediate_sql", "get_create_backup_sql", "get_rename_intermediate_sql", "get_drop_backup_sql"),
    *("get_rename_sql", "get_rename_table_sql", "get_rename_view_sql", "get_rename_materialized_view_sql"),
    "snowflake__get_rename_interactive_table_sql",
)
MATERIALIZED_VIEW = (
    *("materialized_view_get_build_sql", "get_materialized_view_configuration_changes"),
    *("get_alter_materialized_view_as_sql", "get_replace_sql", "get_replace_materialized_view_sql"),
    *("get_create_sql", "materialized_view_execute_no_op", "get_show_indexes_sql", "get_drop_index_sql"),
    *("postgres__describe_materialized_view", "postgres__update_indexes_on_materialized_view", *THROUGH_BACKUP),
)
AROUND_MATERIALIZED_VIEW = (
    "materialized_view_setup",
    "materialized_view_execute_build_sql",
    "materialized_view_teardown",
)
SNAPSHOT_TIMES = ("check_time_data_types", "get_updated_at_column_data_type", "get_snapshot_get_time_data_type")
FIXTURE = ("get_fixture_sql", "format_row", "validate_fixture_rows", "safe_cast", "string_literal")
FUNCTION = (
    *("scalar_function_create_replace_signature_sql", "formatted_scalar_function_args_sql"),
    *("scalar_function_body_sql", "scalar_function_volatility_sql"),
)

# dbt's materializations call these, and ours have no place for them. Each group follows what ours do instead.
NOT_CALLED = {
    "match keys with their own SQL, in which two nulls are equal": (
        *("unique_key_join_on", "unique_key_is_null", "unique_key_is_not_null", "equals"),
    ),
    "read the database's catalog themselves": (
        *("list_schemas", "check_schema_exists", "list_relations_without_caching", "get_relations"),
        *("list_function_relations_without_caching", "load_cached_relation", "load_relation", "get_or_create_relation"),
        *("sql_convert_columns_in_relation", "information_schema_name", "postgres_get_relations"),
        *("snowflake__show_objects_sql", "snowflake__show_object_metadata", "snowflake__is_catalog_linked_database"),
        *("get_columns_in_relation_raw", "describe_table_extended_without_caching", "fetch_tbl_properties"),
        *("list_relations_show_tables_without_caching", "list_functions_in_schema", "is_galaxy_functions_schema"),
    ),
    "write values and names as SQL themselves": (
        *("get_binding_char", "create_bindings", "postgres_escape_comment", "duckdb_escape_comment"),
        *("duckdb__seed_column_type", "cast_from_string_unsupported_for", "get_quoted_csv", "get_list_of_column_names"),
    ),
    "make and drop their working tables themselves": (
        *("postgres__make_relation_with_suffix", "bigquery__make_relation_with_suffix", "drop_relation_if_exists"),
        *("duckdb__dispatch_temporary_relation", "create_temporary_view", "get_incremental_tmp_relation_type"),
    ),
    "look after indexes and foreign keys themselves": (
        *("drop_indexes_on_relation", "drop_foreign_key_dependents", "restore_foreign_key_dependents"),
        *("drop_relation_for_rebuild", "has_foreign_key_constraints", "may_be_foreign_key_target"),
        *("enforced_constraint_types", "existing_constraint_types"),
    ),
    "read a file in the format that they wrote, with no row added": (
        "external_read_format",
        "external_sentinel_filter",
    ),
    "set no partitions or sort order in DuckLake": (
        *("duckdb__get_partitioned_by", "duckdb__get_sorted_by"),
        *("duckdb__alter_table_set_partitioned_by", "duckdb__alter_table_set_sorted_by"),
    ),
    "write the merge themselves": ("validate_merge_config", "merge_clause_defaults", "duckdb__merge_join_clause"),
    "send no script for a Python model": (
        *("py_script_postfix", "py_script_comment", "build_ref_function", "build_source_function"),
        *("build_config_dict", "py_write_table", "bigframes_write_table", "flight_name"),
    ),
    "send their own queries and make their own results": (
        *("run_query", "noop_statement", "get_columns_in_query", "get_current_query_tag"),
    ),
    "change columns through BigQuery's API": (
        *("bigquery__alter_relation_add_columns", "bigquery__alter_relation_drop_columns"),
    ),
}
