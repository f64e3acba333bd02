"""Signing in to MySQL or MariaDB, and sending it SQL."""

from __future__ import annotations

import re
from contextlib import closing, suppress

import pymysql
from pymysql.constants import CLIENT, ER, SERVER_STATUS

from sqlmill.engines.driver import Driver, DriverError, Response
from sqlmill.engines.mysql import MySQL
from sqlmill.graph.nodes import Json

# Unless the mode is strict, a value that does not fit is cut. So is a list of over 1,024 bytes.
SETTINGS = "set sql_mode = concat(@@global.sql_mode, ',STRICT_ALL_TABLES'), group_concat_max_len = 1073741824"
_CLAUSES = (
    "where|group|having|window|order|limit|union|except|intersect|for|lock|into|set|"
    "join|inner|left|right|cross|natural|straight_join|on|using"
)
_SECOND_ALIAS = re.compile(rf"(?<=\) )_dbt_(?:limit|et_filter)_subq_\w+(?=\s+(?!(?:{_CLAUSES})\b)[\w`])", re.I)
_PLACE = re.compile(r"near '(.+)' at line \d+$|^Unknown column '(.+)' in ", re.S)
_MD5_HINT = "\nFrom MySQL 9.6 on, md5() needs: INSTALL COMPONENT 'file://component_classic_hashing'"


class MySQLDriver(Driver):
    engine: MySQL
    errors = (pymysql.Error, UnicodeError, OSError)

    def _connect(self) -> pymysql.Connection:
        profile = self.engine.profile
        return pymysql.connect(
            **({"host": profile.server} if profile.server else profile.given("unix_socket")),
            **profile.given("port", "charset", "collation", "ssl_disabled", "ssl_ca", "ssl_cert", "ssl_key"),
            ssl_verify_cert=bool(profile.ssl_ca),
            user=profile.username,
            password=profile.password.encode(),
            autocommit=True,
            client_flag=0 if self.read_only else CLIENT.MULTI_STATEMENTS,
        )

    def open(self) -> None:
        self.session = self._connect()
        self.cursor = self.session.cursor()
        self.cursor.execute(SETTINGS)
        with suppress(pymysql.Error):  # without it a null TIMESTAMP is stored as the time now; some servers fix it
            self.cursor.execute("set explicit_defaults_for_timestamp = on")
        if self.read_only:
            self.cursor.execute("set session transaction read only")

    def send(self, sql: str, limit: int | None, config: Json) -> Response:
        cursor, changed = self.cursor, 0
        try:
            cursor.execute(_SECOND_ALIAS.sub(lambda alias: " " * len(alias[0]), sql) if "_subq_" in sql else sql)
            while True:
                changed = changed if cursor.description else cursor.rowcount or changed
                response = Response.fetched(cursor, limit) if cursor.description else Response("SUCCESS", changed)
                if not cursor.nextset():
                    response.rows = list(response.rows)
                    return response
        except BaseException:
            with suppress(pymysql.Error):  # the next DDL, even one that clears up, would commit half of a change
                self.session.rollback()
            raise
        finally:
            self.in_transaction = bool(self.session.server_status & SERVER_STATUS.SERVER_STATUS_IN_TRANS)

    def translate(self, error: Exception, sql: str) -> DriverError:
        if not isinstance(error, pymysql.Error) or len(error.args) != 2:
            return super().translate(error, sql)
        code, message = error.args[0], error.args[1] or "The connection to the server is closed."
        place = _PLACE.search(message)
        found = place and re.search(re.escape(place[1]) if place[1] else rf"\b{re.escape(place[2])}\b", sql)
        hint = _MD5_HINT if "md5 does not exist" in message.lower() else ""
        is_absence = code in (ER.NO_SUCH_TABLE, ER.BAD_DB_ERROR)
        return DriverError(message + hint, found.start() if found else None, str(code), is_absence)

    def interrupt(self) -> None:
        with closing(self._connect()) as other:
            other.query(f"kill query {self.session.thread_id()}")

    def close(self) -> None:
        with suppress(pymysql.Error):
            self.session.close()

    @property
    def is_broken(self) -> bool:
        return not self.session.open
