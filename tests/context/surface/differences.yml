# Where what Jinja reaches in sqlmill differs from dbt. Each path is a regular expression for `label.name.name`.

- reason: These are the workings of dbt's own parser and runner, which a template reaches only because they are Python.
  paths:
    - '\.(from_dict|from_resource|to_resource|resource_class|from_args|from_node|to_msg_dict|same_\w+)$'
    - '\.(build_contract_checksum|infer_primary_key|set_cte|write_node|get_target_write_path|add_macro|add_node)$'
    - '\.(_event_status|\w+_event_status|has_this|previous_batch_results|overload_results|state_decision_id)$'
    - '\.node_info\.node_(status|started_at|finished_at)$'
    - '\.checksum\.(compare|empty|from_contents|from_path|from_path_legacy|path)$'
    - '\.config\.(compare_key|final\w+|replace|update_from|extra|mergebehavior|snapshot_table_column_names)\b'
    - '\.(owner|columns\.\w+)\.(extra|replace)$'
    - '\.refs\.0\.(keyword_args|positional_args)'
    - '\.timing\.\d\.(begin|end)$'
    - ': names\.(_sql_results|context_macro_stack|submit_python_job)$'
    - '^model: ref\.(Relation|create_relation|db_wrapper|manifest|resolve\w*|validate_args)$'
    - '^model: var\.(get_missing_var|get_rendered_var|node_name|packages_for_node)$'
    - 'flags\.WARN_ERROR_OPTIONS\.(DEPRECATIONS|ERROR_ALL|errors|includes|silenced|to_dict)'
    - '^relation: \w+\.(create_ephemeral_from|create_from_source|get_function_\w+|get_materialized_view_\w+|scd_args)$'
    - '^relation: \w+\.(to_dict\.)?(event_time_filter|renameable_relations|replaceable_relations|require_alias)'
    - '^relation: calls\.to_dict\.(catalog|dbt_created|external|limit|quote_character)$'
    - '^relation: \w+\.(path|\w+_policy)\.(incorporate|items|keys|values|replace|replace_dict)$'

- reason: dbt's `adapter.config` is its whole runtime. Ours has the project's settings, paths, target and arguments.
  paths:
    - '^model: adapter\.config\.(from_\w+|to_\w+|get_\w+|load_\w+|render\w*|clear_dependencies|collect_parts)$'
    - '^model: adapter\.config\.(hashed_name|new_project|pick_profile_name|serialize|warn_for_\w+|unrendered)$'
    - '^model: adapter\.config\.((all_source|docs|fixture|generic_test|osi)_paths|\w+_env_vars|\w*selectors)$'
    - '^model: adapter\.config\.(dbt_cloud|dbt_version|log_cache_events|packages\w*|restrict_access|vars_from_file)$'

- reason: Only the materializations of dbt's adapters, and dbt's tests of adapters, call these.
  paths:
    - '^model: adapter\.(\w*valid_snapshot_target\w*|\w*catalog\w+|external_\w+|\w+_for_(model|tests|relation)|parse_index|get_(binding_char|columns_in_table|partitions_metadata|seed_file_path|temp_relation_path)|is_(ducklake|motherduck)|uses?_\w+|(disable|ensure)_transactions?|convert_datetimes_to_strs|escape_sql_string|existing_key_constraint_types|foreign_key_dependents|store_relation|warn_once)$'

- reason: adapter_macro() only gives an error in dbt, and sqlmill sends no OpenTelemetry traces.
  paths: [': names\.(adapter_macro|otel_\w+)$']

- reason: These are switches for dbt's own behaviour. `invocation_args_dict` has one once the project sets it.
  paths:
    - '^model: invocation_args_dict\.(require_\w+|state_modified_\w+|use_(catalogs_v2|colors_file|fast_test_edges|v2_parser))$'
    - '^model: invocation_args_dict\.(allow_\w+|builtin_\w+|enable_\w+|\w+_saved_quer\w+|latest_\w+|log_(format_file|level))$'
    - '^model: invocation_args_dict\.(macro_debugging|partial_parse_file_diff|populate_cache|show\w*|skip_\w+|snowflake_\w+)$'
    - '^model: invocation_args_dict\.(source_freshness_\w+|sqlparse\.\w+|strict_mode|support_\w+|upload_\w+|v2_parser|validate_\w+)$'

- reason: dbt records only the options that the command has, and sqlmill all of them.
  paths: ['^model: invocation_args_dict\.inject_ephemeral_ctes$']

- reason: What is not set is false or empty here, where dbt has none or leaves it out. A condition reads both alike.
  paths:
    - 'flags\.(NO_PRINT|WARN_ERROR|EMPTY)$'
    - '^model: invocation_args_dict\.(debug|fail_fast|full_refresh|log_cache_events|store_failures|use_experimental_parser|warn_error)$'
    - '^run-operation: values\.(pre|post)_hooks$'
    - '^on-run-end: result\.to_dict\(\)\.skipped$'
    - '^model: api\.Column\.(char_size|numeric_precision|numeric_scale)$'
    - '^model: target\.(autocommit|disable_transactions|filesystems|plugins|use_credential_provider)$'

- reason: >-
    sqlmill finds a node's macros in its text, so it also has those behind `{% if execute %}` and a custom
    materialization. dbt adds the built-in macros that a test has called so far.
  paths: ['depends_on[._]macros']

- reason: dbt leaves this empty for a file that it can read without Jinja.
  paths: ['(inlined|prices\.v1|materialization: model)\.unrendered_config_call_dict']

- reason: dbt takes the digest of the whole file for a hook or a snapshot, and sqlmill that of its code. No selector reads it.
  paths: ['(history|snapshot: |on-run-\w+(-0|: model)).*[._]checksum$']

- reason: The statement has been written by the time that a post-hook runs. dbt's `model` is a copy from before that.
  paths: ['^post-hook: model\.build_path$']

- reason: dbt numbers hooks again as it runs them. sqlmill keeps the manifest's numbers.
  paths: ['on-run-.*\.index$']

- reason: Which nodes have been compiled when another starts depends on the order of the run.
  paths: ['^graph: \w+\.trial\.(prices\.v1|history)\.(compiled|extra_ctes|build_path)']

- reason: >-
    dbt runs a unit test as a made-up model with the materialization `unit`. sqlmill renders the tested model itself, so
    `model`, `config` and `this` are what they are in a build, and a result's node is the test as the manifest has it.
  paths:
    - '^unit test: (model\.|values\.(materialized|this)$)'
    - '^on-run-end: result with_overrides\.node\.'
    - '^on-run-end: schemas\.2\.11$'

- reason: A fixture passes for a table, so that macros such as dbt_utils.star, which refuse a CTE, work on it.
  paths: ['^unit test: overrides\.ref\.is_cte$']

- reason: While a node is being named, its fields have its names so far, and what dbt derives from them does not.
  paths: ['^naming: node \w+\.(node_info\.node_relation|all_constraints)']

- reason: These are plain classes and texts, with the values that dbt's have.
  paths: ['^model: api\.Relation$', '\.get_relation_type', '\.all_constraints\.0\.type\.(name|<text>)$']

- reason: Two relations are equal if they have one name. In dbt, ref('x') differs from the relation that the database lists.
  paths: ['^relation: calls\.equal$']

- reason: dbt-duckdb says that a table can be neither renamed nor replaced, and DuckDB can do both.
  only: duckdb
  paths: ['\.can_be_(renamed|replaced)$']

- reason: dbt-duckdb takes a decimal for no number, and gives VARCHAR a size that it does not have.
  only: duckdb
  paths: ['^column: (calls on )?(name|price)\.(\d|\w*data_type|numeric_\w+)$']

- reason: PostgreSQL lists the bits of an integer as its precision. sqlmill gives a precision only to decimals.
  only: postgres
  paths: ['^column: id\.numeric_(precision|scale)$']
