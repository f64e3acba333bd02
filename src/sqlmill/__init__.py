"""sqlmill runs dbt projects unchanged."""
