"""dbt's built-in macros and materializations, as Python. `table.py` lists them all."""
