"""dbt's built-in macros, as Python. Importing this package registers them under dbt's names."""

from sqlmill.builtins import (  # noqa: F401
    contracts,
    cross_database,
    data_tests,
    incremental_sql,
    names,
    relations,
    side_effects,
    snapshot_strategies,
    statements,
)
