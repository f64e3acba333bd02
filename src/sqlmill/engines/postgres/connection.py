"""Talking to PostgreSQL."""

from __future__ import annotations

import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import psycopg
from msgspec import convert
from psycopg.pq import TransactionStatus

from sqlmill.engines.column import Column
from sqlmill.engines.connection import CatalogTable, Connection, Grants, Response
from sqlmill.engines.dialect import Sql
from sqlmill.engines.postgres import Postgres
from sqlmill.engines.postgres.dependents import KINDS, Dependents
from sqlmill.engines.postgres.privileges import ACCESS, Access, revoke_sql
from sqlmill.engines.relation import Relation
from sqlmill.engines.runs import UNTESTED
from sqlmill.engines.writer import Removal, Rows, Writer
from sqlmill.errors import DatabaseError, DataError, SqlmillError
from sqlmill.graph.nodes import Json

if TYPE_CHECKING:
    from sqlmill.seeds import Seed

LIBPQ_KEYS = (
    *("host", "port", "user", "password", "connect_timeout", "keepalives_idle", "application_name"),
    *("sslmode", "sslcert", "sslkey", "sslrootcert"),
)
_RELKINDS = "('r', 'p', 'f', 'v', 'm')"
_KEY_NAME = re.compile(r'(?<=\bconstraint )(?:"[^"]+"|\w+)(?= (?:primary key|unique)\b)', re.I)
_COPY_CHUNK = 1 << 20


class PostgresError(DatabaseError):
    sqlstate: str | None = None


def _translate(error: psycopg.Error, skipped: int = 0) -> PostgresError:
    found = error.diag
    parts = [found.message_primary or str(error).strip(), found.message_detail, found.message_hint]
    if found.context and found.context.startswith("COPY"):
        parts.append(found.context)
    translated = PostgresError("\n".join(filter(None, parts)))
    translated.sqlstate = error.sqlstate
    if found.statement_position:
        translated.offset = int(found.statement_position) - 1 - skipped
    return translated


def _lock_key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)


def _open(settings: Json) -> psycopg.Connection[tuple[Any, ...]]:
    parameters: Json = {key: str(settings[key]) for key in LIBPQ_KEYS if settings.get(key)}
    if search_path := settings.get("search_path"):
        parameters["options"] = "-c search_path=" + re.sub(r"([\\ ])", r"\\\1", str(search_path))
    parameters |= {"dbname": settings["database"], "client_encoding": "utf8"}
    attempt = 0
    while True:
        try:
            return psycopg.connect(autocommit=True, prepare_threshold=None, **parameters)
        except psycopg.Error as error:
            refused_for_good = re.search("authentication failed|does not exist|not permitted", str(error))
            if attempt >= settings["retries"] or refused_for_good:
                raise DatabaseError(" ".join(str(error).split())) from None
            time.sleep(attempt**2)
            attempt += 1


class _CarefulWriter(Writer):
    def delete_insert(self, rows: Rows, removal: Removal) -> str:
        table = f"to_regclass({self.dialect.text(rows.target)})"
        cascades = f"confrelid = {table} and confdeltype in ('c', 'n', 'd')"
        for (child,) in self.connection.query(f"select conrelid::regclass::text from pg_constraint where {cascades}"):
            hint = "Use incremental_strategy='merge'."
            raise DataError(f"Deleting the old rows would change {child}, through its foreign key's ON DELETE. {hint}")
        return super().delete_insert(rows, removal)


class PostgresConnection(Connection):
    renames_with_indexes = True
    copies_grants = False  # `Handover` has left only those that should stay
    engine: Postgres

    def __init__(self, engine: Postgres, settings: Json) -> None:
        super().__init__(engine)
        self._connection = _open(settings)
        self._cursor = self._connection.cursor()
        self._owed = ""  # statements that travel with the next one, which saves a round trip each
        self.before_commit: list[Callable[[], None]] = []
        self._before_unlock: list[Callable[[], None]] | None = None  # None while no relation is locked
        self._former_names: dict[str, Relation] = {}
        if role := settings.get("role"):
            self.send(f"set role {role}", None)
        self.send(f"select pg_advisory_lock_shared({_lock_key(engine.run.token)})", None)
        # Otherwise a killed run's query goes on, and keeps its locks. Not every server has the setting.
        with suppress(DatabaseError):
            if self._connection.info.server_version >= 140000:
                self.send("set client_connection_check_interval = 200", None)
        if engine.read_only:
            self.send("set default_transaction_read_only = on", None)

    def begin(self) -> None:
        if not self.in_transaction:
            self.in_transaction, self._owed = True, "begin;"

    def commit(self) -> None:
        while self.before_commit:
            self.before_commit.pop(0)()
        self._drop_owed()
        super().commit()

    def rollback(self) -> None:
        self.before_commit.clear()
        self._drop_owed()
        super().rollback()

    def _drop_owed(self) -> None:
        self.in_transaction &= not self._owed.startswith("begin")
        self._owed = ""

    def send(self, sql: str, limit: int | None) -> Response:
        prefix, self._owed = self._owed, ""
        cursor = self._cursor
        try:
            cursor.execute((prefix + sql).encode())
            while cursor.nextset():
                pass
            response = Response(cursor.statusmessage or "OK", cursor.rowcount if cursor.rowcount >= 0 else None)
            if description := cursor.description:
                response.columns = [column.name for column in description]
                response.rows = cursor.fetchall() if limit is None else cursor.fetchmany(limit) if limit else []
            return response
        except psycopg.Error as error:
            raise _translate(error, len(prefix)) from None
        finally:
            self.in_transaction = self._connection.pgconn.transaction_status != TransactionStatus.IDLE

    @contextmanager
    def savepoint(self, is_valid_sql: bool = False) -> Iterator[None]:
        """Undo the block, and only the block, if it fails."""
        if not self.in_transaction:
            yield
            return
        if is_valid_sql:  # a syntax error would stop a savepoint that travelled with it from being made
            self._owed += "savepoint sqlmill;"
        else:
            self.execute("savepoint sqlmill")
        try:
            yield
        except SqlmillError:
            if not self.is_broken:
                self.execute_cleanup("rollback to savepoint sqlmill; release savepoint sqlmill")
            raise
        self._owed += "release savepoint sqlmill;"

    def attempt(self, sql: str) -> Response | None:
        try:
            with self.savepoint():
                return self.execute(sql)
        except PostgresError as error:
            # Only a fault in the statement or its data is an answer. A deadlock or a lost server is not.
            if (error.sqlstate or "")[:2] not in ("22", "23", "42", "0A", "2B"):
                raise
            return None

    def syntax_error(self, sql: str) -> DatabaseError | None:
        # The server parses the whole text and then refuses a second statement, so nothing is bound or locked.
        first = "select 1;"
        error = psycopg.errors.error_from_result(self._connection.pgconn.prepare(b"", (first + sql).encode()))
        return _translate(error, len(first)) if error.sqlstate == "42601" and error.diag.statement_position else None

    def interrupt(self) -> None:
        with suppress(psycopg.Error):
            self._connection.cancel_safe(timeout=5)

    def close(self) -> None:
        self._connection.close()

    @property
    def is_broken(self) -> bool:
        return self._connection.closed

    @contextmanager
    def lock(self, relation: Relation, known: Relation | None) -> Iterator[Relation | None]:
        name = self.regclass(relation)
        key = _lock_key(name)
        # Another run may have made or replaced the relation since its schema was listed.
        # So it is looked up by a second statement, which sees all that was committed before the lock.
        locked, relkind = self.query(
            f"select set_config('sqlmill.locked', pg_try_advisory_lock({key})::text, true);\n"
            f"select current_setting('sqlmill.locked')::boolean, (select relkind from pg_class where oid = {name})"
        )[0]
        kind = KINDS.get(relkind)
        if not locked:
            self.reporter.info(f"Waiting for another run, which is writing {relation.render()}.", self.node)
            self.execute(f"select pg_advisory_lock({key})")
        self._before_unlock = []
        try:
            kind = kind if locked else self.kind_of(relation)
            yield relation.replace(type=kind) if kind else None
        finally:
            self.rollback()
            pending, self._before_unlock = self._before_unlock or [], None
            with suppress(DatabaseError), self.cleaning_up():  # a lost connection has let go already
                for step in pending:
                    step()
                self.execute(f"select pg_advisory_unlock({key})")

    def after_hooks(self, step: Callable[[], None]) -> None:
        """Put a step off until the node's post-hooks have run, even those outside its transaction."""
        (self.before_commit if self._before_unlock is None else self._before_unlock).append(step)

    def claim(self, name: str) -> bool:
        return bool(self.query(f"select pg_try_advisory_lock({_lock_key(name)})")[0][0])

    def schemas_written(self) -> list[str]:
        rows = self.query(
            "select distinct nspname from pg_locks\n"
            "join pg_class on pg_class.oid = relation join pg_namespace on pg_namespace.oid = relnamespace\n"
            "where pid = pg_backend_pid() and mode in ('RowExclusiveLock', 'AccessExclusiveLock')\n"
            "and left(nspname, 3) <> 'pg_'"
        )
        return [name for (name,) in rows]

    def show_run_alive(self) -> None:
        """Each connection has held the run's lock since it was opened."""

    def kind_of(self, relation: Relation) -> str | None:
        return KINDS.get(
            self.query(f"select (select relkind from pg_class where oid = {self.regclass(relation)})")[0][0]
        )

    def regclass(self, relation: Relation) -> str:
        return f"to_regclass({self.text(relation.include(database=False).render())})"

    def _verify_database(self, relation: Relation) -> None:
        if relation.database and relation.database.strip('"').lower() != str(self.engine.database).lower():
            raise DatabaseError(
                f"PostgreSQL cannot reach the database '{relation.database}' from '{self.engine.database}'."
            )

    def list_relations(self, schema: Relation) -> dict[str, str] | None:
        self._verify_database(schema)
        name = self.text(self.engine.fold(schema.schema or "", schema.quote_policy.schema))
        rows = self.query(
            "select relname, relkind from pg_namespace n\n"
            f"left join pg_class on relnamespace = n.oid and relkind in {_RELKINDS} where nspname = {name}"
        )
        return {name: KINDS[kind] for name, kind in rows if name is not None} if rows else None

    def list_schemas(self, database: str | None) -> list[str]:
        return [name for (name,) in self.query("select nspname from pg_namespace")]

    def create_schema(self, schema: Relation) -> None:
        self._verify_database(schema)
        try:
            super().create_schema(schema.include(database=False))
        except PostgresError as error:
            if error.sqlstate != "23505" or self.in_transaction:  # another run made it at the same moment
                raise

    def drop_schema(self, schema: Relation) -> None:
        self._verify_database(schema)
        super().drop_schema(schema.include(database=False))

    def columns(self, relation: Relation) -> list[Column]:
        if not relation.identifier:
            return []
        rows = self.query(
            "select attname, format_type(atttypid, atttypmod) from pg_attribute\n"
            f"where attrelid = {self.regclass(relation)} and attnum > 0 and not attisdropped order by attnum"
        )
        return [self.engine.column.from_description(*row) for row in rows]

    def describe(self, sql: str) -> list[Column]:
        names = self.execute(f"select * from (\n{sql}\n) as described where false limit 0").columns
        result = self._cursor.pgresult
        if not names or result is None:
            return []
        types = ", ".join(f"format_type({result.ftype(i)}, {result.fmod(i)})" for i in range(len(names)))
        pairs = zip(names, self.query(f"select {types}")[0], strict=True)
        return [self.engine.column.from_description(*pair) for pair in pairs]

    def load_csv(self, relation: Relation, seed: Seed, progress: Callable[[float], None]) -> None:
        def copy(sql: str) -> Response:
            size = os.path.getsize(seed.csv_path)
            try:
                with self._cursor.copy(sql.encode()) as stream, open(seed.csv_path, "rb") as file:
                    while chunk := file.read(_COPY_CHUNK):
                        if self.cancelled:
                            raise DatabaseError("The run was cancelled.")
                        stream.write(chunk)
                        progress(file.tell() / size)
            except psycopg.Error as error:
                raise _translate(error) from None
            return Response(f"COPY {self._cursor.rowcount}")

        self.execute(f"copy {relation.render()} from stdin (format csv, header)", send=copy)

    def comments(self, relation: Relation) -> dict[str, str | None]:
        schema = f"(select relnamespace from pg_class where oid = {self.regclass(relation)})"
        where = f"relnamespace = {schema} and relkind in {_RELKINDS}"
        return dict(self.query(f"select relname, obj_description(oid, 'pg_class') from pg_class where {where}"))

    def catalog(self, database: str | None, schemas: Sequence[str]) -> list[CatalogTable]:
        names = ", ".join(self.text(schema.lower()) for schema in schemas)
        tables: dict[tuple[str, str], CatalogTable] = {}
        for schema, name, kind, comment, owner, estimate, size, is_part, *column in self.query(
            "select nspname, relname, relkind, obj_description(c.oid, 'pg_class'), pg_get_userbyid(relowner),\n"
            "  reltuples, case when relkind <> 'v' and attnum = first_column then pg_total_relation_size(c.oid) end,\n"
            "  exists (select from pg_inherits where inhrelid = c.oid) or exists (select from pg_depend\n"
            "    where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e'),\n"
            "  attname, format_type(atttypid, atttypmod), col_description(c.oid, attnum)\n"
            "from pg_class c join pg_namespace n on n.oid = relnamespace\n"
            "join lateral (select attname, atttypid, atttypmod, attnum, min(attnum) over () as first_column\n"
            "  from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped) a on true\n"
            f"where lower(nspname) in ({names}) and relkind in {_RELKINDS} order by attnum"
        ):
            if (schema, name) not in tables:
                label = {"v": "VIEW", "m": "MATERIALIZED VIEW"}.get(kind, "BASE TABLE")
                rows = int(estimate) if kind != "v" and estimate >= 0 else None
                tables[schema, name] = CatalogTable(self.engine.database, schema, name, label, comment, owner, rows)
                tables[schema, name].byte_count, tables[schema, name].is_part = size, is_part
            tables[schema, name].columns.append(tuple(column))
        return list(tables.values())

    def create_table_head(self, relation: Relation, config: Json, temporary: bool = False) -> str:
        if config.get("unlogged") and not temporary:
            return f"create unlogged table {relation.render()}"
        return super().create_table_head(relation, config, temporary)

    def create_constrained_table_sql(
        self, relation: Relation, definition: str, names: str, sql: str, config: Json
    ) -> str:
        def stand_in(key: re.Match[str]) -> str:
            name = relation.quoted(os.urandom(16).hex())
            self.engine.key_names.setdefault(relation.render(), {})[name] = key[0]
            return name

        if UNTESTED in (relation.identifier or ""):  # the published table's keys keep their names for now
            definition = _KEY_NAME.sub(stand_in, definition)
        return super().create_constrained_table_sql(relation, definition, names, sql, config)

    def publish(self, old: Relation | None, built: Relation, new: Relation) -> None:
        super().publish(old, built, new)
        for stand_in, name in self.engine.key_names.pop(built.render(), {}).items():
            self.execute(f"alter table {new.render()} rename constraint {stand_in} to {name}")

    def truncate(self, relation: Relation) -> None:
        if not self.attempt(f"truncate table {relation.render()}"):  # it is refused while a foreign key points here
            self._surviving_deadlocks(Dependents(self, relation).truncate)

    def writer(self, table: Sql) -> Writer:
        return _CarefulWriter(self)

    def replace(self, old: Relation | None, new: Relation, create: Callable[[Relation], object]) -> None:
        # A table's array type is named `_` and as much of its name as fits, so long names can race for one.
        stem = (new.identifier or "").encode()
        if len(stem) >= new.max_name_length - 1:
            self.execute(f"select pg_advisory_xact_lock({_lock_key(stem[:50].hex())})")
        if old is not None and (self.config.get("contract") or {}).get("enforced"):
            # A named key's index has the key's name, which the new table needs while the old one still exists.
            keys = f"select conindid::regclass::text from pg_constraint where conrelid = {self.regclass(old)}"
            for (index,) in self.query(f"{keys} and contype in ('p', 'u')"):
                self.execute(f"alter index {index} rename to {old.quoted(os.urandom(16).hex())}")
        super().replace(old, new, create)

    def swap(self, old: Relation, built: Relation, new: Relation) -> None:
        self._surviving_deadlocks(lambda: Dependents(self, old).swap(built, new))

    def rename(self, relation: Relation, new: Relation) -> None:
        super().rename(relation, new)
        self._former_names[new.render()] = relation

    def release(self, relation: Relation) -> None:
        former = self._former_names.pop(relation.render(), None)
        if former is None or not (kind := self.kind_of(former)):
            super().release(relation)
            return
        # A custom materialization set the old relation aside, and its views followed it there.
        was_open, successor = self.in_transaction, former.replace(type=kind)
        built = self.aside(successor)
        self.begin()
        self.execute(f"{self.rename_sql(successor, built)};\n{self.rename_sql(relation, former)}")
        self.swap(former.replace(type=relation.type or former.type), built, successor)
        if not was_open:
            self.commit()

    def retype_column(self, relation: Relation, column: Column, sql_type: str) -> None:
        alter = super().retype_column
        self._surviving_deadlocks(lambda: Dependents(self, relation).around(lambda: alter(relation, column, sql_type)))

    def drop_column(self, relation: Relation, column: Column) -> None:
        alter = super().drop_column
        self._surviving_deadlocks(lambda: Dependents(self, relation).around(lambda: alter(relation, column)))

    def _surviving_deadlocks(self, change: Callable[[], object]) -> None:
        """A reader locks a view before its table and we do the reverse, so the server may stop either."""
        self.begin()
        for retries_left in (3, 2, 1, 0):
            try:
                with self.savepoint(is_valid_sql=True):
                    change()
                return
            except PostgresError as error:
                if error.sqlstate != "40P01" or not retries_left:
                    raise

    def grants(self, relation: Relation) -> Grants:
        grants: Grants = {}
        for privilege, grantee in self.query(
            "select lower(privilege_type), case grantee when 0 then 'public' else pg_get_userbyid(grantee) end\n"
            f"from pg_class, aclexplode(relacl) where oid = {self.regclass(relation)} and grantee <> relowner"
        ):
            grants.setdefault(privilege, []).append(grantee)
        return grants

    def withhold_sql(self, beside: Relation, relation: Relation) -> str:
        found = self.query(f"select {ACCESS} from pg_class c where oid = {self.regclass(beside)}")
        return ";\n".join(sql for (row,) in found for sql in revoke_sql(self, relation, convert(row, Access).defaults))

    def stop_writers(self, table: Relation) -> None:
        self.execute(f"lock table {table.render()} in share row exclusive mode")

    def is_defined_as(self, materialized_view: Relation, sql: str) -> bool:
        trial = self.temporary(materialized_view).replace(type="view")
        self.execute(f"create temporary view {trial} as\n{sql}\n")
        stored, wanted = (f"pg_get_viewdef({self.regclass(view)})" for view in (materialized_view, trial))
        is_same: bool = self.query(f"select {stored} = {wanted}")[0][0]
        self.drop(trial)
        return is_same

    def indexes_sql(self, relation: Relation) -> str:
        return (
            'select relname as name, amname as method, indisunique as "unique",\n'
            "  (select string_agg(attname, ',' order by attnum) from pg_attribute\n"
            "   where attrelid = indrelid and attnum = any(indkey)) as column_names\n"
            "from pg_index join pg_class c on c.oid = indexrelid join pg_am a on a.oid = relam\n"
            f"where indrelid = {self.regclass(relation)} order by 1"
        )

    def index_changes(self, relation: Relation, indexes: list[Json]) -> list[str]:
        changes = []
        wanted = {
            (
                ",".join(index["columns"]).lower(),
                bool(index.get("unique")),
                index.get("type") or "btree",
            ): index
            for index in indexes
        }
        for name, *definition in self.query(
            "select indexrelid::regclass::text, (select string_agg(pg_get_indexdef(indexrelid, n, true), ',')\n"
            "  from generate_series(1, indnatts) n), indisunique, amname\n"
            "from pg_index join pg_class c on c.oid = indexrelid join pg_am a on a.oid = relam\n"
            f"where indrelid = {self.regclass(relation)}"
        ):
            if wanted.pop(tuple(definition), None) is None:
                changes.append(f"drop index {name}")
        return changes + [self.create_index_sql(relation, index) for index in wanted.values()]

    def create_function_sql(self, name: Relation, signature: Json, body: str, config: Json) -> str:
        parameters = ", ".join(
            f"{argument['name']} {argument['data_type']}"
            + ("" if argument.get("default_value") is None else f" default {argument['default_value']}")
            for argument in signature["arguments"]
        )
        promises = {"deterministic": "immutable", "stable": "stable", "non-deterministic": "volatile"}
        return (
            f"create or replace function {name.render()}({parameters}) returns {signature['returns']['data_type']}\n"
            f"{promises.get(config.get('volatility') or '', '')} language sql as {self.text(body)}"
        )
