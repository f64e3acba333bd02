__version__ = "0.1.0"

# The dbt release whose behaviour we follow. Jinja's `dbt_version` and the artifacts report it.
DBT_VERSION = "1.12.8"
