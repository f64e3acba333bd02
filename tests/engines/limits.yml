# Tests that must fail on some engines, and why. The marks are strict: a test that passes there is an error.
# `cannot` is the engine's limit, `emulator` is only its emulator's, and `gap` is sqlmill's.
# With `refuses`, a command must fail with what `says` matches, and leave every relation as it was, but for the
# nodes that succeeded. On hosted PostgreSQL, ClickHouse, MySQL and MariaDB, no other kind of limit is allowed.
# A test is named by a pattern, with its parameters after a space.

- cannot: without transactional DDL, a table is in place before its post-hook runs
  engines: [trino, spark, bigquery, snowflake]
  tests: [test_a_failing_post_hook_keeps_the_old_table *]

- refuses: functions are built only on DuckDB, PostgreSQL, BigQuery and Snowflake
  engines: [trino, spark, mysql, mariadb]
  says: does not support functions
  tests: [test_a_function_is_built_before_the_model_that_calls_it *]

- gap: a failing test is not run again for its rows, as that would use the warehouse twice
  engines: [snowflake]
  tests: [test_on_every_engine test-failure-shows-the-rows-*]

- cannot: a view keeps the types that its columns had, and must be built again
  engines: [trino, spark]
  tests: [test_a_view_follows_a_column_that_widens *]

- emulator: it drops the constraints of CREATE TABLE AS
  engines: [snowflake]
  tests: [test_a_contract_is_checked_before_anything_is_built *]

- emulator: with constraints, its CREATE OR REPLACE is not atomic
  engines: [bigquery]
  tests: [test_a_contract_is_checked_before_anything_is_built *]

- cannot: a column's name cannot hold brackets or a full stop
  engines: [bigquery]
  tests: [test_on_every_engine seed-odd-headers-*]

- cannot: a cast takes no size, and these models have one
  engines: [bigquery]
  tests: [test_a_column_widens_only_for_values_that_need_it cast*, test_on_every_engine a-contracts-type-is-never-widened-*]

- emulator: its errors give places in the SQL that it has translated for DuckDB
  engines: [snowflake, bigquery]
  tests: [test_on_every_engine database-error-has-the-source-line-*]

- emulator: it mistranslates array_agg within group
  engines: [snowflake]
  tests: [test_aggregates_and_series *]

- emulator: it reports a column of 32 bits as its widest integer
  engines: [snowflake, bigquery]
  tests: [test_a_view_follows_a_column_that_widens *, test_a_column_widens_only_for_values_that_need_it 1-3000000000-*]

- emulator: it drops the comments of columns, and does not escape those of tables
  engines: [snowflake]
  tests: [test_descriptions_reach_the_catalog *]

- cannot: a Parquet table has no DELETE, which these projects send themselves
  engines: [spark]
  tests: [test_a_custom_strategy *, test_on_every_engine empty-runs-no-hook-on-history-*]

- cannot: a Parquet table enforces no constraint
  engines: [spark]
  tests: [test_a_contract_is_checked_before_anything_is_built *]

- refuses: dbt's strategies compare keys with =, so a null in one would leave two rows
  engines: [hosted-postgres]
  says: does not match a null in a key
  tests: [test_keys_match_null_safely *, test_on_every_engine incremental-null-in-key-*, test_on_every_engine snapshot-null-key-*]

- refuses: dbt's snapshot adds a version for each current one
  engines: [hosted-postgres]
  says: several current versions
  tests: [test_on_every_engine snapshot-with-several-current-versions-*]

- refuses: dbt-postgres builds a microbatch model only if it has a key
  engines: [hosted-postgres]
  says: requires a `unique_key`
  tests:
    - test_on_every_engine microbatch-rows-outside-the-batch-*
    - test_it_catches_up_on_missed_batches *
    - test_catching_up_keeps_what_the_source_purged *None*
    - test_a_sample_keeps_what_the_source_purged *
    - test_a_batch_run_again_equals_its_source *
    - test_as_on_postgres microbatch-catch-up-keeps-batches-that-the-source-purged-*
    - test_as_on_postgres microbatch-sample-keeps-rows-outside-the-sample-*
    - test_as_on_postgres microbatch-with-an-aliased-ref-*
    - test_a_further_case microbatch-catch-up-keeps-batches-that-the-source-purged-*
    - test_a_further_case microbatch-sample-keeps-rows-outside-the-sample-*
    - test_a_further_case microbatch-with-an-aliased-ref-*
    - test_as_on_postgres microbatch-refresh-is-all-or-nothing-*

- refuses: dbt's strategies cannot keep a newer row from an older one of its key
  engines: [hosted-postgres, clickhouse]
  says: is later than these dates
  tests: [test_a_backfill_keeps_a_newer_row_of_the_same_key *]

- refuses: under on_schema_change 'fail', dbt compares the table with the query's types and not with the contract's
  engines: [hosted-postgres]
  says: out of sync
  tests: [test_on_every_engine a-contracts-type-is-never-widened-*]

- refuses: dbt-postgres makes a new table, which has no row security
  engines: [hosted-postgres]
  says: would lose row security
  tests: [test_as_on_postgres row-security-survives-a-rebuild-*]

- refuses: dbt-postgres truncates a seed's table, which PostgreSQL does not allow while a foreign key points at it
  engines: [hosted-postgres]
  says: cannot truncate
  tests: [test_as_on_postgres seed-reload-never-cascades-*]

- refuses: PostgreSQL does not name the value that overflows in an INSERT, as it does in sqlmill's own COPY
  engines: [hosted-postgres]
  says: numeric field overflow
  tests: [test_as_on_postgres seed-declared-type-rounds-a-fraction-but-drops-no-whole-digit-*]

- emulator: in GROUP BY it takes an alias for a column that two joined tables have
  engines: [bigquery]
  tests: [test_metrics_with_an_offset_or_a_window *]

- refuses: dbt-clickhouse has no merge
  engines: [clickhouse]
  says: strategy 'merge' is not valid
  tests:
    - test_keys_match_null_safely *-merge-*
    - test_merge_leaves_excluded_columns_and_obeys_predicates *
    - test_on_every_engine incremental-merge-with-duplicate-keys-*
    - test_a_further_case this-inside-config-with-a-custom-schema-*

- refuses: dbt-clickhouse compares keys with = or IN, so a null in one would leave two rows or none
  engines: [clickhouse]
  says: does not match a null in a key
  tests:
    - test_keys_match_null_safely *-delete+insert-*
    - test_on_every_engine incremental-null-in-key-*
    - test_on_every_engine snapshot-null-key-*

- refuses: dbt-clickhouse does not show its staged rows, so a column whose type would change a value is not altered
  engines: [clickhouse]
  says: would change the (new|column)|cannot hold the new rows' nulls
  tests:
    - test_a_column_widens_only_for_values_that_need_it *-expected[0124]-*
    - test_a_view_follows_a_column_that_widens *
    - test_a_value_that_no_type_can_share_stops_the_model *
    - test_the_check_strategy_watches_only_its_columns *
    - test_on_every_engine a-column-of-nulls-takes-any-type-*
    - test_on_every_engine incremental-wider-value-is-kept-*
    - test_on_every_engine incremental-sync-never-narrows-*

- refuses: without a key, dbt-clickhouse appends by position, whatever on_schema_change and the strategy say
  engines: [clickhouse]
  says: by position|would pass over the strategy
  tests:
    - test_on_schema_change append_new_columns-*
    - test_on_schema_change sync_all_columns-*
    - test_an_ignored_new_column_is_named *
    - test_a_custom_strategy *
    - test_it_catches_up_on_missed_batches *
    - test_a_batch_run_again_equals_its_source *
    - test_a_further_case microbatch-sample-keeps-*
    - test_a_further_case override-of-a-schema-change-macro-runs-*

- refuses: dbt-clickhouse's snapshots lack these configs, and cannot be given a version's start
  engines: [clickhouse]
  says: snapshots do not follow|versions that overlap|several current versions
  tests:
    - test_a_row_leaves_and_returns_and_changes new_record-*
    - "test_a_row_leaves_and_returns_and_changes invalidate-4-strategy: timestamp*"
    - test_no_change_is_lost_to_a_null_time *
    - test_renamed_columns_and_an_end_for_current_rows *
    - test_on_every_engine snapshot-deleted-row-returns-*
    - test_a_further_case snapshot-deleted-row-returns-*
    - test_a_further_case snapshot-null-updated-at-*
    - test_on_every_engine snapshot-null-updated-at-*
    - test_on_every_engine snapshot-with-several-current-versions-*

- refuses: dbt-clickhouse compares the names of types with the contract's, and does not cast
  engines: [clickhouse]
  says: breaks its enforced contract
  tests: [test_on_every_engine a-contracts-type-is-never-widened-*]

- refuses: dbt-clickhouse uses its client without statements, so sqlmill cannot see every write
  engines: [clickhouse]
  says: must see every write
  tests:
    - test_review_counts_what_a_change_does_and_writes_nothing *
    - test_test_first_publishes_only_what_passes *
    - test_a_further_case review-*
    - test_a_further_case test-first-*

- refuses: dbt-clickhouse has no functions
  engines: [clickhouse]
  says: has no functions
  tests: [test_a_function_is_built_before_the_model_that_calls_it *]

- refuses: dbt-clickhouse's macros replace() and date() write SQL that ClickHouse does not take
  engines: [clickhouse]
  says: Syntax error|`to_date` does not exist
  tests: [test_scalar_macros *, test_aggregates_and_series *]
