"""Opening a Spark session, and sending it SQL."""

from __future__ import annotations

import os
import re
from datetime import UTC
from urllib.parse import quote

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from pyspark.sql.types import TimestampType

from sqlmill.engines.driver import Driver, DriverError, Response, offset_of
from sqlmill.engines.spark import Spark, SparkProfile
from sqlmill.graph.nodes import Json

_PLACE = re.compile(r"[;(] ?line (\d+),? pos (\d+)\)?")
_DETAIL = re.compile(r"\n+(?:== SQL|JVM stacktrace|\tat )")


def connect_url(profile: SparkProfile) -> str:
    token = profile.token or profile.password
    parameters = {
        "user_id": profile.user,
        "token": None if str(profile.auth).upper() == "NONE" else token,
        "use_ssl": "true" if profile.use_ssl else None,
        "user_agent": "sqlmill",
    }
    listed = "".join(f";{key}={quote(str(value), safe='')}" for key, value in parameters.items() if value)
    return f"sc://{str(profile.host).removeprefix('sc://')}:{profile.port or 15002}/{listed}"


def _open_session(profile: SparkProfile) -> SparkSession:
    given = profile.server_side_parameters
    parameters = {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in given.items()}
    if profile.is_remote:
        return _remote(profile, parameters)
    return SparkSession.builder.enableHiveSupport().config(map=parameters).getOrCreate()


def _remote(profile: SparkProfile, parameters: dict[str, str]) -> SparkSession:
    from pyspark.sql.connect.client.retries import DefaultPolicy
    from pyspark.sql.connect.session import SparkSession as RemoteSession

    session = RemoteSession(connect_url(profile))
    patient = session.client.get_retry_policies()
    # The client's own policy waits ten minutes for a server. That suits a running query, which it reattaches to
    # by its id and so never repeats, and not an address that is wrong.
    pause = 1000 * profile.connect_timeout
    session.client.set_retry_policies([DefaultPolicy(profile.connect_retries, 1, pause, pause)])
    try:
        for key, value in parameters.items():
            session.conf.set(key, value)
        session.conf.get("spark.sql.session.timeZone")
    except PySparkException:
        session.client.close()
        raise
    session.client.set_retry_policies(patient)
    return session


def _plain(value: object) -> object:
    if hasattr(value, "asDict"):
        return value.asDict(recursive=True)
    return bytes(value) if isinstance(value, bytearray) else value


class SparkDriver(Driver):
    engine: Spark
    errors = (PySparkException, Py4JError)

    def open(self) -> None:
        # Threads share a session, so that each sees the others' writes and what hooks have set up.
        # A local one may be the caller's own, so it is not stopped.
        profile = self.engine.profile
        self.session = self.engine.shared(lambda: _open_session(profile), lambda it: profile.is_remote and it.stop())
        self._tag = f"sqlmill-{os.urandom(8).hex()}"
        self.session.addTag(self._tag)  # tags belong to a thread, as this driver does

    def send(self, sql: str, limit: int | None, config: Json) -> Response:
        frame = self.session.sql(sql)  # a command runs here, and a query when its rows are asked for
        if not (fields := frame.schema.fields):
            return Response()
        rows = (frame if limit is None else frame.limit(max(1, limit))).collect()[:limit]
        # The client gives an instant as this machine's local time, without saying so.
        instants = [isinstance(field.dataType, TimestampType) for field in fields]
        values = [
            tuple(
                value.astimezone(UTC) if is_instant and value else _plain(value)
                for value, is_instant in zip(row, instants, strict=True)
            )
            for row in rows
        ]
        return Response("OK", None, [field.name for field in fields], values)

    def translate(self, error: Exception, sql: str) -> DriverError:
        """The place comes after the message, and the query's plan after that."""
        message, offset = _DETAIL.split(str(error).strip())[0], None
        if place := _PLACE.search(message):
            message, offset = message[: place.start()].strip(), offset_of(sql, int(place[1]), int(place[2]))
        is_absence = message.startswith(("[TABLE_OR_VIEW_NOT_FOUND]", "[SCHEMA_NOT_FOUND]"))
        return DriverError(message, offset, is_absence=is_absence)

    def interrupt(self) -> None:
        self.session.interruptTag(self._tag)
