# Tests that must fail on some engines, and why. The marks are strict: a test that passes there is an error.
# `cannot` is the engine's limit, `emulator` is only its emulator's, and `gap` is sqlmill's.
# A test is named by a pattern, with its parameters after a space.

- cannot: without transactional DDL, a table is in place before its post-hook runs
  engines: [trino, spark, bigquery, snowflake]
  tests: [test_a_failing_post_hook_keeps_the_old_table *]

- gap: functions are built only on DuckDB and PostgreSQL
  engines: [trino, spark, bigquery, snowflake]
  tests: [test_a_function_is_built_before_the_model_that_calls_it *]
