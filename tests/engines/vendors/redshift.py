"""Redshift: its statements run on PostgreSQL, behind the `connect` of redshift_connector."""

import contextlib
import re

import psycopg
import redshift_connector
from engines.vendors import kinds
from engines.vendors.recording import Answer, Connection, Recorder
from warehouses import PostgresServer

# What the adapter needs of Redshift, and PostgreSQL lacks.
CATALOG = """
create function getdate() returns timestamp return now();
create table svv_external_columns (schemaname name, tablename name, columnname name, columnnum int, external_type text);
create view svv_table_info as select current_database() as database, schemaname as schema, tablename as table,
    'N' as encoded, 'EVEN' as diststyle, null as sortkey1, null as sortkey1_enc, 0 as sortkey_num, 0 as max_varchar, 0 as size,
    0 as pct_used, 0 as unsorted, 0 as stats_off, 0 as tbl_rows, 0 as skew_sortkey1, 0 as skew_rows from pg_tables;
create view svv_mv_info as select current_database() as database_name, schemaname as schema_name, matviewname as name,
    't' as autorefresh from pg_matviews;
"""
EDITS = (
    (r"with no schema binding|backup (yes|no)|diststyle (even|auto)|auto refresh (yes|no)|pg_catalog\.(?=svv_)", ""),
    (r"(?:(?<=:00'\))|(?<=limit 0\)))(?=\s*\))", " as filtered"),  # PostgreSQL wants a name for each subquery
    (r"pg_get_late_binding_view_cols\(\)", "json_to_recordset('[]') as"),
)


class Session(Connection):
    def __init__(self, recorder, session):
        self.recorder, self.session = recorder, session

    def cursor(self):
        return Session(self.recorder, self.session)

    def execute(self, sql, parameters=None):
        self.recorder.record(sql, parameters)
        for pattern, replacement in EDITS:
            sql = re.sub(pattern, replacement, sql, flags=re.I | re.S)
        try:
            cursor = self.session.execute(sql, parameters or None)
        except psycopg.Error as error:
            raise redshift_connector.ProgrammingError({"M": str(error)}) from error
        columns = [(each.name, each.type_code) for each in cursor.description or ()]
        self.hold(Answer(columns, cursor.fetchall() if columns else []))
        self.rowcount = cursor.rowcount
        return self

    def type_code(self, kind):
        return kind

    def commit(self):
        self.session.commit()

    def rollback(self):
        self.session.rollback()

    def close(self):
        self.session.close()


class Redshift(Recorder):
    settings = "models: {trial: {whole: {+grants: {select: [reader]}, +persist_docs: {relation: true, columns: true}}}}"
    files = kinds.function("select $1 * 2") | kinds.once("materialized_view")
    refuses = kinds.NO_PYTHON | kinds.NO_OVERWRITE

    @staticmethod
    @contextlib.contextmanager
    def server(folder):
        server = PostgresServer()
        yield server.port
        server.remove()

    def _connect(self, database="trial"):
        place = {"host": "127.0.0.1", "port": self.port, "user": "tester", "dbname": database}
        return psycopg.connect(**place, autocommit=True, cursor_factory=psycopg.ClientCursor)

    def install(self):
        with self._connect("postgres") as admin:
            admin.execute("drop database if exists trial with (force)")
            admin.execute("create database trial")
            admin.execute("drop role if exists reader; create role reader")
        self.own = self._connect()
        self.own.execute(CATALOG)
        self.output = {
            "host": "127.0.0.1",
            "port": self.port,
            "user": "tester",
            "password": "unused",
            "dbname": "trial",
        }
        redshift_connector.connect = lambda **_: Session(self, self._connect())

    def rows(self, table, columns):
        return self.own.execute(f"select {columns} from analytics.{table}").fetchall()
