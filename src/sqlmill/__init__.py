"""sqlmill runs dbt projects unchanged. The Python API is `sqlmill.api`."""
