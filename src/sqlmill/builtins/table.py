"""Every built-in macro and materialization. A module is imported when one of its names is first called."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib import import_module
from inspect import signature
from types import MappingProxyType
from typing import NamedTuple

from sqlmill.context.macro_scope import MacroScope
from sqlmill.engines.dialect import CrossDatabase
from sqlmill.engines.engine import Engine
from sqlmill.workspace.macros import AnyMacro, Builtin, TemplateMacro, adapter_macros


class Module(NamedTuple):
    """Names of functions, each of which takes the scope before the macro's arguments."""

    name: str
    dispatched: str = ""  # a project can also replace these with `default__NAME` or `ENGINE__NAME`
    plain: str = ""
    materializations: str = ""  # the function is `materialization_NAME_default`
    engine: str | None = None  # the only one that has them


MODULES = (
    Module(
        "cross_database",
        dispatched="get_powers_of_two generate_series get_intervals_between date_spine last_day snapshot_get_time "
        "equals type_float",
        plain="default_last_day convert_datetime dates_in_range partition_range py_current_timestring "
        "_split_part_negative",
    ),
    Module(
        "data_tests",
        dispatched="test_not_null test_unique test_accepted_values test_relationships get_where_subquery get_test_sql",
    ),
    Module(
        "names",
        dispatched="generate_database_name generate_schema_name generate_alias_name "
        "generate_latest_version_pointer_alias",
        plain="generate_schema_name_for_env",
    ),
    Module(
        "statements",
        dispatched="get_limit_subquery_sql get_empty_subquery_sql get_columns_in_query validate_sql "
        "collect_freshness collect_freshness_custom_sql get_limit_sql resolve_model_name",
        plain="statement noop_statement run_query run_hooks make_hook_config before_begin in_transaction "
        "after_commit set_sql_header should_full_refresh should_store_failures is_incremental is_core_v2 "
        "get_column_schema_from_query get_show_sql",
    ),
    Module(
        "relations",
        dispatched="get_or_create_relation make_temp_relation make_intermediate_relation make_backup_relation "
        "get_columns_in_relation list_schemas check_schema_exists list_relations_without_caching "
        "information_schema_name create_schema drop_schema drop_schema_named get_drop_sql drop_relation "
        "truncate_relation rename_relation get_rename_sql alter_column_type "
        "alter_relation_add_remove_columns create_columns create_table_as get_create_table_as_sql "
        "create_view_as get_create_view_as_sql get_create_materialized_view_as_sql "
        "refresh_materialized_view get_create_sql diff_columns diff_column_data_types "
        "check_for_schema_changes get_binding_char get_batch_size get_true_sql drop_table drop_view "
        "drop_materialized_view get_rename_table_sql get_rename_view_sql get_rename_materialized_view_sql",
        plain="load_relation load_cached_relation sql_convert_columns_in_relation drop_relation_if_exists "
        "get_quoted_csv get_seed_column_quoted_csv get_list_of_column_names",
    ),
    Module(
        "replacing",
        dispatched="get_replace_sql get_replace_view_sql get_replace_table_sql get_replace_materialized_view_sql "
        "get_create_intermediate_sql get_rename_intermediate_sql get_create_backup_sql get_drop_backup_sql "
        "handle_existing_table can_clone_table create_or_replace_clone",
        plain="create_or_replace_view",
    ),
    Module(
        "materialized_views",
        dispatched="get_materialized_view_configuration_changes get_alter_materialized_view_as_sql",
        plain="materialized_view_setup materialized_view_teardown materialized_view_get_build_sql "
        "materialized_view_execute_no_op materialized_view_execute_build_sql",
    ),
    Module(
        "functions",
        dispatched="scalar_function_sql scalar_function_create_replace_signature_sql scalar_function_body_sql "
        "formatted_scalar_function_args_sql scalar_function_volatility_sql unsupported_volatility_warning "
        "function_execute_build_sql get_formatted_aggregate_function_args "
        "get_aggregate_function_volatility_specifier get_aggregate_function_create_replace_signature "
        "formatted_scalar_function_args_javascript scalar_function_volatility_javascript "
        "get_function_language_specifier get_function_python_options list_function_relations_without_caching",
    ),
    Module(
        "catalog",
        dispatched="get_catalog get_catalog_relations get_catalog_for_single_relation get_relations "
        "get_relation_last_modified",
    ),
    Module("seed_steps", dispatched="create_csv_table reset_csv_table load_csv_rows get_csv_sql"),
    Module(
        "fixtures",
        dispatched="get_unit_test_sql validate_fixture_rows get_columns_for_unit_tests",
        plain="get_fixture_sql get_expected_sql format_row",
    ),
    Module(
        "side_effects",
        dispatched="copy_grants get_grant_sql get_revoke_sql apply_grants persist_docs alter_relation_comment "
        "alter_column_comment get_show_indexes_sql get_drop_index_sql get_create_index_sql create_indexes "
        "get_show_grant_sql support_multiple_grantees_per_dcl_statement get_dcl_statement_list call_dcl_statements",
        plain="should_revoke validate_doc_columns",
    ),
    Module(
        "contracts",
        dispatched="get_table_columns_and_constraints get_column_names get_select_subquery get_empty_schema_sql "
        "get_assert_columns_equivalent assert_columns_equivalent table_columns_and_constraints format_column",
        plain="format_columns",
    ),
    Module(
        "incremental_sql",
        dispatched="get_insert_into_sql get_delete_insert_merge_sql get_merge_update_columns get_merge_sql "
        "get_incremental_append_sql get_incremental_delete_insert_sql get_incremental_merge_sql "
        "get_incremental_insert_overwrite_sql get_incremental_default_sql get_incremental_microbatch_sql "
        "get_merge_unique_key_match get_insert_overwrite_merge_sql",
    ),
    Module(
        "snapshot_strategies",
        dispatched="snapshot_hash_arguments snapshot_check_column_exists",
        plain="get_snapshot_table_column_names strategy_dispatch snapshot_timestamp_strategy "
        "snapshot_check_all_get_existing_columns snapshot_check_strategy",
    ),
    Module(
        "snapshot_steps",
        dispatched="build_snapshot_table snapshot_staging_table snapshot_merge_sql post_snapshot",
        plain="build_snapshot_staging_table get_dbt_valid_to_current unique_key_fields unique_key_join_on "
        "unique_key_is_null unique_key_is_not_null check_time_data_types get_updated_at_column_data_type "
        "get_snapshot_get_time_data_type",
    ),
    Module(
        "adapters.postgres",
        plain="postgres_escape_comment postgres_get_relations postgres__make_relation_with_suffix "
        "postgres__describe_materialized_view postgres__update_indexes_on_materialized_view",
        engine="postgres",
    ),
    Module(
        "python_scripts",
        plain="build_ref_function build_source_function build_config_dict py_script_postfix py_script_comment",
    ),
    Module(
        "adapters.duckdb.relations",
        dispatched="create_table_options flight_name",
        plain="duckdb_escape_comment location_exists external_location external_read_format external_sentinel_filter "
        "external_read_function render_write_options write_to_file store_relation drop_indexes_on_relation "
        "existing_constraint_types duckdb__dispatch_temporary_relation duckdb__alter_table_set_partitioned_by "
        "duckdb__alter_table_set_sorted_by enforced_constraint_types has_foreign_key_constraints "
        "may_be_foreign_key_target duckdb__seed_column_type drop_foreign_key_dependents drop_relation_for_rebuild "
        "restore_foreign_key_dependents duckdb__get_create_table_options duckdb__get_partitioned_by "
        "duckdb__get_sorted_by py_write_table",
        engine="duckdb",
    ),
    Module(
        "adapters.duckdb.merges",
        plain="normalize_string_or_list normalize_incremental_predicates validate_string_field "
        "validate_string_list_field validate_dict_field validate_merge_clause_list validate_merge_clauses "
        "validate_ducklake_restrictions validate_merge_config merge_clause_defaults duckdb__merge_join_clause",
        engine="duckdb",
    ),
    Module(
        "adapters.duckdb.catalog",
        plain="duckdb__get_catalog duckdb__get_catalog_relations duckdb__get_catalog_tables_sql "
        "duckdb__get_catalog_columns_sql duckdb__get_catalog_results_sql "
        "duckdb__get_catalog_schemas_where_clause_sql duckdb__get_catalog_relations_where_clause_sql",
        engine="duckdb",
    ),
    Module(
        "adapters.snowflake.query_tags",
        dispatched="set_query_tag unset_query_tag",
        plain="get_current_query_tag materialization_test_snowflake",
        engine="snowflake",
    ),
    Module(
        "adapters.snowflake.relations",
        plain="optional snowflake__create_table_as snowflake__create_table_info_schema_sql "
        "snowflake__create_table_temporary_sql snowflake__create_table_transient_sql "
        "snowflake__get_replace_table_sql snowflake__create_view_as snowflake__create_view_as_with_temp_flag "
        "snowflake__create_or_replace_view materialization_view_snowflake snowflake__persist_docs "
        "get_column_comment_sql get_persist_docs_column_list snowflake__alter_column_comment "
        "snowflake__get_column_data_type_for_alter snowflake__alter_relation_add_remove_columns "
        "snowflake__get_drop_view_sql snowflake__show_object_metadata snowflake__is_catalog_linked_database "
        "get_partition_by_keys",
        engine="snowflake",
    ),
    Module(
        "adapters.snowflake.catalog",
        plain="snowflake__show_objects_sql snowflake__list_relations_without_caching "
        "snowflake__list_function_relations_without_caching snowflake__list_schemas "
        "snowflake__get_catalog_tables_sql snowflake__get_catalog_columns_sql "
        "snowflake__get_catalog_results_sql snowflake__catalog_equals "
        "snowflake__get_catalog_schemas_where_clause_sql snowflake__get_catalog_relations_where_clause_sql "
        "snowflake__get_catalog snowflake__get_catalog_relations",
        engine="snowflake",
    ),
    Module(
        "adapters.snowflake.strategies",
        dispatched="resolve_incremental_tmp_relation",
        plain="dbt_snowflake_get_tmp_relation_type snowflake_dml_explicit_transaction snowflake__get_merge_sql "
        "snowflake__get_delete_insert_merge_sql snowflake__get_incremental_append_sql "
        "snowflake__get_incremental_default_sql snowflake__get_incremental_insert_overwrite_sql "
        "snowflake__insert_overwrite_get_sql",
        engine="snowflake",
    ),
    Module(
        "adapters.snowflake.unstaged",
        plain="materialization_incremental_snowflake materialization_snapshot_snowflake",
        engine="snowflake",
    ),
    Module(
        "adapters.snowflake.dynamic_tables",
        plain="materialization_dynamic_table_snowflake dynamic_table_get_build_sql dynamic_table_execute_no_op "
        "dynamic_table_execute_build_sql snowflake__refresh_dynamic_table snowflake__describe_dynamic_table "
        "snowflake__get_dynamic_table_configuration_changes snowflake__get_alter_dynamic_table_as_sql "
        "snowflake__target_lag_warehouse_alter_active snowflake__get_target_lag_warehouse_alter_sql "
        "snowflake__create_dynamic_table_info_schema_sql snowflake__replace_dynamic_table_info_schema_sql "
        "snowflake__get_create_dynamic_table_as_sql snowflake__get_replace_dynamic_table_sql "
        "snowflake__get_drop_dynamic_table_sql snowflake__get_rename_materialized_view_sql "
        "snowflake__get_create_sql snowflake__get_replace_sql snowflake__get_drop_sql",
        engine="snowflake",
    ),
    Module(
        "adapters.snowflake.functions",
        plain="snowflake__scalar_function_body_sql snowflake__scalar_function_volatility_sql "
        "snowflake__formatted_scalar_function_args_javascript "
        "snowflake__scalar_function_create_replace_signature_sql "
        "snowflake__scalar_function_create_replace_signature_python "
        "snowflake__scalar_function_create_replace_signature_javascript snowflake__scalar_function_sql "
        "snowflake__scalar_function_python snowflake__scalar_function_javascript "
        "snowflake__aggregate_function_python snowflake__aggregate_function_javascript py_write_table",
        engine="snowflake",
    ),
    Module(
        "adapters.snowflake.iceberg",
        plain="snowflake__create_table_built_in_sql snowflake__create_table_iceberg_rest_sql "
        "snowflake__create_table_iceberg_rest_with_glue snowflake__create_dynamic_table_built_in_sql "
        "snowflake__replace_dynamic_table_built_in_sql",
        engine="snowflake",
    ),
    Module(
        "adapters.snowflake.interactive_tables",
        plain="materialization_interactive_table_snowflake interactive_table_get_build_sql "
        "interactive_table_execute_no_op interactive_table_execute_build_sql "
        "snowflake__get_interactive_table_configuration_changes "
        "snowflake__get_create_interactive_table_as_sql snowflake__create_interactive_table_sql "
        "snowflake__describe_interactive_table snowflake__get_replace_interactive_table_sql "
        "snowflake__interactive_table_ddl_body_sql snowflake__get_drop_interactive_table_sql "
        "snowflake__get_rename_interactive_table_sql snowflake__get_alter_interactive_table_as_sql "
        "snowflake__alter_interactive_table_sql snowflake__get_rename_sql",
        engine="snowflake",
    ),
    Module(
        "adapters.bigquery.relations",
        plain="bigquery__create_or_replace_clone "
        "partition_by cluster_by bigquery_options bigquery_table_options bigquery_view_options "
        "bigquery__create_table_as bigquery__get_create_table_as_sql bq_create_table_as "
        "declare_dbt_max_partition bigquery__create_view_as bigquery__get_replace_sql "
        "bigquery__make_relation_with_suffix bigquery__alter_relation_add_columns "
        "bigquery__alter_relation_drop_columns bigquery__alter_relation_comment bigquery__alter_column_comment "
        "bigquery__validate_sql bigquery__upload_file grant_access_to get_partitions_metadata "
        "date_sharded_table cast_from_string_unsupported_for",
        engine="bigquery",
    ),
    Module(
        "adapters.bigquery.strategies",
        plain="bigquery__get_incremental_merge_sql bigquery__get_incremental_default_sql "
        "bigquery__get_incremental_insert_overwrite_sql bigquery__get_incremental_microbatch_sql "
        "dbt_bigquery_validate_get_incremental_strategy bq_validate_microbatch_config "
        "bq_generate_incremental_build_sql predicate_for_avoid_require_partition_filter "
        "bq_generate_incremental_merge_build_sql bq_generate_incremental_insert_overwrite_build_sql "
        "bq_generate_microbatch_build_sql bq_insert_overwrite_sql bq_static_select_insert_overwrite_sql "
        "bq_static_insert_overwrite_sql bq_dynamic_insert_overwrite_sql "
        "bq_static_copy_partitions_insert_overwrite_sql bq_dynamic_copy_partitions_insert_overwrite_sql "
        "bq_copy_partitions",
        engine="bigquery",
    ),
    Module(
        "adapters.bigquery.ingestion_time",
        plain="wrap_with_time_ingestion_partitioning_sql source_sql_with_partition "
        "bq_insert_into_ingestion_time_partitioned_table_sql get_quoted_with_types_csv "
        "columns_without_partition_fields_csv get_columns_with_types_in_query_sql",
        engine="bigquery",
    ),
    Module(
        "adapters.bigquery.views",
        plain="bigquery__create_or_replace_view materialization_view_bigquery "
        "bigquery__get_create_materialized_view_as_sql bigquery__get_replace_materialized_view_as_sql "
        "bigquery__refresh_materialized_view bigquery__get_materialized_view_configuration_changes "
        "bigquery__get_alter_materialized_view_as_sql materialization_materialized_view_bigquery "
        "materialization_copy_bigquery",
        engine="bigquery",
    ),
    Module(
        "adapters.bigquery.functions",
        plain="bigquery__scalar_function_sql bigquery__scalar_function_create_replace_signature_sql "
        "bigquery__scalar_function_body_sql bigquery__scalar_function_volatility_sql "
        "bigquery__get_function_body bigquery__scalar_function_volatility_javascript "
        "bigquery__scalar_function_create_replace_signature_javascript bigquery__scalar_function_javascript "
        "bigquery__get_function_python_options bigquery__scalar_function_create_replace_signature_python "
        "bigquery__scalar_function_python bigquery__aggregate_function_sql "
        "bigquery__aggregate_function_javascript",
        engine="bigquery",
    ),
    Module(
        "adapters.bigquery.catalog",
        plain="bigquery__get_catalog _bigquery__get_table_shards_sql _bigquery__get_tables_sql "
        "_bigquery__get_table_stats_sql _bigquery__get_columns_sql _bigquery__get_column_stats_sql "
        "_bigquery__get_extended_catalog_sql",
        engine="bigquery",
    ),
    Module("adapters.bigquery.python_scripts", plain="py_write_table bigframes_write_table", engine="bigquery"),
    Module(
        "adapters.bigquery.unstaged",
        plain="materialization_incremental_bigquery materialization_snapshot_bigquery",
        engine="bigquery",
    ),
    Module(
        "adapters.trino",
        plain="properties comment trino__create_table_as on_table_exists_logic materialization_table_trino "
        "get_incremental_tmp_relation_type trino__get_replace_materialized_view_as_sql create_bindings "
        "list_functions_in_schema is_galaxy_functions_schema trino__get_catalog trino__get_catalog_relations "
        "trino__get_catalog_tables_sql trino__get_catalog_columns_sql trino__get_catalog_results_sql "
        "trino__get_catalog_schemas_where_clause_sql trino__get_catalog_relations_where_clause_sql "
        "trino__get_catalog_table_comment_schemas_sql trino__get_catalog_table_comment_relations_sql",
        engine="trino",
    ),
    Module(
        "adapters.spark",
        dispatched="file_format_clause options_clause tblproperties_clause location_clause partition_cols "
        "clustered_cols comment_clause create_temporary_view get_columns_in_relation_raw persist_constraints "
        "alter_table_add_constraints alter_column_set_constraints assert_not_null",
        plain="get_column_comment_sql get_persist_docs_column_list spark__create_view_as fetch_tbl_properties "
        "describe_table_extended_without_caching list_relations_show_tables_without_caching get_insert_into_sql "
        "get_insert_overwrite_sql spark__get_merge_sql dbt_spark_get_incremental_sql "
        "spark__get_incremental_append_sql spark__get_incremental_merge_sql "
        "spark__get_incremental_insert_overwrite_sql dbt_spark_validate_get_file_format "
        "dbt_spark_validate_get_incremental_strategy materialization_incremental_spark "
        "spark_build_snapshot_staging_table spark__can_clone_table spark__create_or_replace_clone "
        "cast_from_string_unsupported_for py_write_table py_script_comment",
        engine="spark",
    ),
    Module(
        "materializations.models",
        plain="register_upstream_external_models",
        materializations="view table materialized_view external table_function function clone",
    ),
    Module(
        "materializations.incremental",
        dispatched="process_schema_changes sync_column_schemas",
        plain="incremental_validate_on_schema_change",
        materializations="incremental",
    ),
    Module("materializations.snapshot", materializations="snapshot"),
    Module("materializations.seed", materializations="seed"),
    Module("materializations.unit_test", materializations="unit"),
    Module("materializations.data_test", materializations="test"),
)


class Function:
    """A built-in that is a function in one of the modules."""

    def __init__(self, module: Module, name: str) -> None:
        self.module, self.name, self.engine = module.name, name, module.engine

    @cached_property
    def definition(self) -> Builtin:
        function: Builtin = getattr(import_module(f"sqlmill.builtins.{self.module}"), self.name)
        return function

    def __call__(self, scope: MacroScope, /, *args: object, **kwargs: object) -> object:
        return self.definition(scope, *args, **kwargs)


class DialectMethod:
    """A cross-database macro that the engine's dialect writes."""

    engine = None

    def __init__(self, name: str) -> None:
        self.module, self.name, self.definition = "cross_database", name, getattr(CrossDatabase, name)

    def __call__(self, scope: MacroScope, /, *args: object, **kwargs: object) -> object:
        return getattr(scope.dialect, self.name)(*args, **kwargs)


class Dispatcher:
    """Calls a project's version of a macro, or else `default`."""

    def __init__(self, name: str, default: Function | DialectMethod) -> None:
        self.name, self.default, self.engine = name, default, default.engine

    def __call__(self, scope: MacroScope, /, *args: object, **kwargs: object) -> object:
        chosen = scope.workspace.macros.dispatch(self.name, "dbt", scope.package)
        if not isinstance(chosen, TemplateMacro):
            return chosen(scope, *args, **kwargs)
        # As in dbt, an override gets its arguments by position, with the built-in's defaults.
        bound = signature(self.default.definition).bind(scope, *args, **kwargs)
        given = len(bound.args)
        bound.apply_defaults()
        return scope.bind(chosen)(*bound.args[1 : max(given, 1 + len(scope.entry_of(chosen).arguments))])


def _entries() -> Iterator[tuple[str, Builtin]]:
    defaults: dict[str, Function | DialectMethod] = {
        name.rstrip("_"): DialectMethod(name) for name in vars(CrossDatabase) if not name.startswith("_")
    }
    for module in sorted(MODULES, key=lambda each: each.engine is None):  # an engine's own name hides no shared one
        defaults |= {name: Function(module, name) for name in module.dispatched.split()}
        materializations = (f"materialization_{name}_default" for name in module.materializations.split())
        yield from ((name, Function(module, name)) for name in (*module.plain.split(), *materializations))
    for name, default in defaults.items():
        yield name, Dispatcher(name, default)
        yield f"default__{name}", default


TABLE: Mapping[str, Builtin] = MappingProxyType(dict(_entries()))

_HOSTED = Module(
    "hosted", plain="statement should_full_refresh get_snapshot_table_column_names"
)  # these stand in for a hosted adapter's own


def builtins_of(engine: Engine) -> Mapping[str, AnyMacro]:
    """Ours, or those of a hosted adapter."""
    if not engine.capabilities.hosts_adapter:
        # Two adapters may give one name to different macros, as dbt-spark does with `get_insert_into_sql`.
        own = (module for module in MODULES if module.engine == engine.profile_type)
        return {**TABLE, **{name: Function(module, name) for module in own for name in module.plain.split()}}
    return adapter_macros(engine) | {name: Function(_HOSTED, name) for name in _HOSTED.plain.split()}
