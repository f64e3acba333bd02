def pytest_ignore_collect(collection_path, config):
    """Files that need a driver are collected only for their own engine. `run` chooses one."""
    engine = config.getoption("--engine", None)
    if collection_path.name == "test_interruptions.py":
        return engine is None or None
    if collection_path.stem.startswith(("test_duckdb", "test_postgres")):
        return engine is not None or None
    if collection_path.stem.removeprefix("test_") in ("trino", "spark", "bigquery", "snowflake"):
        return collection_path.stem != f"test_{engine}" or None
    return None
