from engines.vendors import RECORDERS


def pytest_ignore_collect(collection_path, config):
    """Files that need a driver are collected only for their own engine. `run` chooses one."""
    engine = config.getoption("--engine", None)
    if engine in RECORDERS.keys() - {"clickhouse"} and collection_path.suffix == ".py":
        return collection_path.name != "test_vendors.py"  # only a recorder stands behind it
    if collection_path.name == "test_interruptions.py":
        return engine in (None, "hosted-postgres", "clickhouse") or None
    if collection_path.name == "test_vendors.py":
        return engine not in RECORDERS or None
    if collection_path.stem.startswith(("test_duckdb", "test_postgres", "test_read_only")):
        return engine is not None or None
    if collection_path.name == "test_more_cases.py":
        return config.getoption("--cases", None) is None or None
    if collection_path.name == "test_putting_back.py":
        return engine not in ("mysql", "mariadb", "clickhouse") or None
    if collection_path.name == "test_mysql.py":
        return engine not in ("mysql", "mariadb") or None
    for name in ("trino", "spark", "thrift", "bigquery", "snowflake", "hosted-postgres", "clickhouse"):
        if collection_path.stem.startswith(f"test_{name}".replace("-", "_")):
            return name != engine or None
    return None
