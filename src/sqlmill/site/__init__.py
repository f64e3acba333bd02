"""The documentation site: a function of dbt's artifacts, and a server for the result."""
