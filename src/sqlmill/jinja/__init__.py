"""Running templates. It knows nothing of dbt."""
