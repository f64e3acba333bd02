"""The built-in materializations. Importing this package registers them as macros under dbt's names."""

from sqlmill.run.materializations import data_test, incremental, models, seed, snapshot  # noqa: F401
