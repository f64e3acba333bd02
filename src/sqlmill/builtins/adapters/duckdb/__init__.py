"""The macros that dbt-duckdb adds."""
