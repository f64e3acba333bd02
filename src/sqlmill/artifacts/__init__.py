"""dbt's JSON files."""
