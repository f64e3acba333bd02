"""From a profile to a Spark session."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote

from pyspark.errors import PySparkException

from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Json


def connect_url(settings: Json) -> str:
    token = settings.get("token") or settings.get("password")
    parameters = {
        "user_id": settings.get("user"),
        "token": None if str(settings.get("auth")).upper() == "NONE" else token,
        "use_ssl": "true" if settings.get("use_ssl") else None,
        "user_agent": "sqlmill",
    }
    listed = "".join(f";{key}={quote(str(value), safe='')}" for key, value in parameters.items() if value)
    return f"sc://{str(settings['host']).removeprefix('sc://')}:{settings.get('port') or 15002}/{listed}"


def open_session(settings: Json, is_remote: bool) -> Any:
    given = settings.get("server_side_parameters") or {}
    parameters = {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in given.items()}
    try:
        if is_remote:
            return _remote(settings, parameters)
        from pyspark.sql import SparkSession

        return SparkSession.builder.enableHiveSupport().config(map=parameters).getOrCreate()
    except PySparkException as error:
        raise DatabaseError(str(error)) from None


def _remote(settings: Json, parameters: dict[str, str]) -> Any:
    from pyspark.sql.connect.client.retries import DefaultPolicy
    from pyspark.sql.connect.session import SparkSession

    session = SparkSession(connect_url(settings))
    patient = session.client.get_retry_policies()
    # The client's own policy waits ten minutes for a server. That suits a running query, which it reattaches to
    # by its id and so never repeats, and not an address that is wrong.
    pause = 1000 * settings.get("connect_timeout", 10)
    retries = settings.get("connect_retries") or 0
    session.client.set_retry_policies([DefaultPolicy(retries, 1, pause, pause)])
    try:
        for key, value in parameters.items():
            session.conf.set(key, value)
        session.conf.get("spark.sql.session.timeZone")
    except PySparkException:
        session.client.close()
        raise
    session.client.set_retry_policies(patient)
    return session
