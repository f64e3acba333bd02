"""Locks, seeds and changes of rows on MySQL and MariaDB, where each DDL statement commits."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING

from pymysql.constants import ER

from sqlmill.engines.autocommit import AutocommitConnection, Way
from sqlmill.engines.column import Column
from sqlmill.engines.connection import Create, Progress
from sqlmill.engines.dialect import Sql
from sqlmill.engines.driver import DriverError, Response
from sqlmill.engines.executor import Send
from sqlmill.engines.mysql.catalog import MySQLCatalog
from sqlmill.engines.mysql.driver import SETTINGS, MySQLDriver
from sqlmill.engines.relation import Relation
from sqlmill.engines.runs import RENAMED
from sqlmill.engines.writer import INCOMING, STORED, Removal, Rows, Writer, all_of
from sqlmill.errors import DatabaseError, DataError

if TYPE_CHECKING:
    from sqlmill.seeds import Seed, SeedColumn

_BATCH_ROWS = 10_000  # PyMySQL cuts these into statements of at most a megabyte
_YEAR = 365 * 24 * 3600
_TEXT = r"'(?:[^']|'')*'"
_TYPE = re.compile(rf"\w+(\((?:{_TEXT}|[^')])*\))?( unsigned| zerofill| CHARACTER SET \w+| COLLATE \w+)*")
_COMMENT = re.compile(rf"( COMMENT {_TEXT})?(?=( CHECK \(.*)?$)")
_CREATE_AS = re.compile(r"^(create table \S+) as\n(.*)", re.S | re.M)
_FRACTION = re.compile(r":\d\d\.\d*[1-9]")


class MySQLWriter(Writer):
    connection: MySQLConnection

    def together(self, statements: Sequence[str]) -> str:
        return super().together(["start transaction", *statements, "commit"])

    def delete(self, table: Sql, alias: str, condition: str) -> str:
        """Before version 11.6, MariaDB takes an alias only in this form."""
        if isinstance(table, Relation):
            self._refuse_cascade(table)
        return f"delete {alias} from {table} as {alias}\nwhere {condition}"

    def _refuse_cascade(self, table: Relation) -> None:
        for child, rule in self.connection.catalog.children(table).items():
            if rule in ("CASCADE", "SET NULL"):
                raise DataError(f"Deleting the old rows would change {child}, through its foreign key's ON DELETE.")

    def _reading_a_copy(self, table: Sql, condition: str, write: Callable[[str], str]) -> str:
        """A condition can read the table that is being changed only through a view that copies its rows.

        https://dev.mysql.com/doc/refman/8.4/en/view-restrictions.html
        """
        named = re.compile(rf"(?<![\w$]){re.escape(str(table))}(?![\w$])")
        if not (isinstance(table, Relation) and named.search(condition)):
            return write(condition)
        view = self.connection.temporary(table).replace(type="view")
        change = write(named.sub(lambda _: view.render(), condition))
        create = f"create algorithm = temptable view {view} as select * from {table}"
        return f"{create};\n{change};\n{self.connection.ddl.drop(view)}"

    def delete_insert(self, rows: Rows, removal: Removal) -> str:
        plainly = super().delete_insert
        return self._reading_a_copy(
            rows.target, all_of(removal.predicates), lambda each: plainly(rows, removal._replace(predicates=[each]))
        )

    def refill(self, rows: Rows) -> str:
        return self.together([self.delete(rows.target, STORED, "true"), self.append(rows)])  # TRUNCATE would commit

    def update(self, table: Sql, alias: str, values: dict[str, str], joined: str, condition: str) -> str:
        assignments = ", ".join(f"{alias}.{name} = {value}" for name, value in values.items())
        return f"update {table} as {alias}\njoin {joined} on {condition}\nset {assignments}"

    def merge(self, rows: Rows, condition: str, updated: Sequence[str]) -> str:
        """Which rows are new is settled first, since the update can change what the condition reads."""
        connection, source = self.connection, f"{rows.source} as {INCOMING}"
        new = connection.temporary(
            rows.target if isinstance(rows.target, Relation) else connection.engine.relation(identifier="merged")
        )
        unmatched = (
            f"select * from {source} where not exists (select 1 from {rows.target} as {STORED} where {condition})"
        )
        values = {name: f"{INCOMING}.{name}" for name in updated}

        def write(matches: str) -> str:
            update = [self.update(rows.target, STORED, values, source, matches)] if values else []
            return self.together([*update, self.append(rows._replace(source=new))])

        change = self._reading_a_copy(rows.target, condition, write)
        return f"{connection.ddl.create_table(new, unmatched, {})};\n{change};\n{connection.ddl.drop(new)}"


class MySQLConnection(AutocommitConnection):
    driver: MySQLDriver
    catalog: MySQLCatalog
    driver_class, catalog_class, writer_class = MySQLDriver, MySQLCatalog, MySQLWriter
    _to_keep: Relation | None = None  # whose old rows are kept when it is replaced
    _kept: Relation | None = None
    _released: Sequence[str] = ()  # what the kept table has lost

    def _execute(self, sql: str, limit: int | None, send: Send | None) -> Response:
        """CREATE TABLE AS gives a subquery's constant time a default of zero, which NO_ZERO_DATE then refuses."""
        try:
            return super()._execute(sql, limit, send)
        except DriverError as error:
            if error.code != str(ER.INVALID_DEFAULT) or not (made := _CREATE_AS.search(sql)):
                raise
            columns = [c for c in self.catalog.describe(made[2]) if c.sql_type.startswith(("date", "timestamp"))]
            if not columns:
                raise
        times = ", ".join(f"{column.quoted} {column.sql_type} null" for column in columns)
        return super()._execute(f"{made[1]} ({times}) as\n{made[2]}", limit, send)

    @cached_property
    def _has_md5(self) -> bool:
        """https://dev.mysql.com/doc/refman/9.6/en/legacy-hashing-component.html"""
        return self.attempt("select md5('')") is not None

    def digest(self, value: str) -> str:
        return super().digest(value) if self._has_md5 else f"left(sha2({value}, 256), 32)"

    def preview(self, sql: str, limit: int | None) -> Response:
        self.execute(f"set sql_select_limit = {'default' if limit is None else limit}")
        try:
            return super().preview(sql, limit)
        finally:
            self.execute_cleanup("set sql_select_limit = default")

    def try_lock(self, name: str) -> bool | None:
        answer = self.attempt(f"select get_lock({self.text(name)}, 0)")  # a Galera cluster has no such locks
        return bool(answer.rows[0][0]) if answer else None

    def show_run_alive(self) -> None:
        super().show_run_alive()
        self.try_lock(self.engine.run.token)  # it is enough that one of the run's connections has it

    @contextmanager
    def lock(self, relation: Relation, known: Relation | None) -> Iterator[Relation | None]:
        name = hashlib.sha256(relation.quote(True, True, True).render().lower().encode()).hexdigest()  # at most 64 long
        if self.try_lock(name) is False:
            self.reporter.info(f"Waiting for another run, which is writing {relation.render()}.", self.node)
            if not self.query(f"select get_lock('{name}', {_YEAR})")[0][0]:
                raise DatabaseError("The run was cancelled.")
        try:
            # As in dbt, a hook's sql_mode ends with its node. A DELETE with an alias needs a current schema.
            self.attempt(f"{SETTINGS};\nuse {relation.without_identifier()}")
            kind = self.catalog.kind_of(relation)
            with super().lock(relation, relation.replace(type=kind) if kind else None) as existing:
                yield existing
        finally:
            with suppress(DatabaseError):  # a lost connection has let go already
                self.execute_cleanup(f"select release_lock('{name}')")

    def drop_schema(self, schema: Relation) -> None:
        self.execute(f"drop schema if exists {schema.without_identifier()}")

    def way_to_replace(self, old: Relation | None, new: Relation) -> Way:
        return "statement" if new.is_view and (old is None or old.is_view) else "rename"

    def replace(self, old: Relation | None, new: Relation, create: Create) -> None:
        def create_for_history(table: Relation) -> None:
            """CREATE TABLE AS infers NOT NULL and copies DEFAULT and ON UPDATE, which would falsify later rows."""
            create(table)
            plain = {
                column: kind[0]
                for column, text in self.catalog.definitions(table).items()
                if (kind := _TYPE.match(text)) and re.search("NOT NULL|DEFAULT (?!NULL)|ON UPDATE", text)
            }
            self._modify(table, {column: f"{kind} null" for column, kind in plain.items()})

        has_history = new.is_table and self.node and self.node.keeps_history and not self.has_contract
        if old and new.is_view and self._keeps(new):
            create(built := self.staging_relation(new))
            self.swap(old, built, new)
        else:
            super().replace(old, new, create_for_history if has_history else create)

    def swap_sql(self, old: Relation | None, built: Relation, new: Relation) -> list[str]:
        """Readers see both renames as one: https://dev.mysql.com/doc/refman/8.4/en/rename-table.html"""
        if old is None:
            return [self.ddl.rename(built, new)]
        for child in self.catalog.children(old) if old.is_table else ():
            raise DataError(f"{new.render()} cannot be replaced, since a foreign key of {child} points at it.")
        renamed = self.backup_relation(old, new, RENAMED)
        exchange = f"{self.ddl.rename(old, renamed)}, {built.render()} to {new.render()}"
        return [exchange] if self._keeps(new) else [exchange, self.ddl.drop(renamed)]

    def _keeps(self, relation: Relation) -> bool:
        return self._to_keep is not None and self.engine.key(self._to_keep) == self.engine.key(relation)

    def swap(self, old: Relation | None, built: Relation, new: Relation) -> None:
        super().swap(old, built, new)
        if old and self._keeps(new):
            self._to_keep, self._kept = None, self.backup_relation(old, new, RENAMED)
            self._released = list(self._release_names(self._kept)) if old.is_table else ()

    def _release_names(self, table: Relation) -> Iterator[str]:
        """A hook may give the new table a trigger or a constraint under the name that the old one's has."""
        for kind, name in self.catalog.names_in_schema(table):
            if kind == "trigger":
                self.execute(f"drop trigger {table.replace(identifier=name).quote(identifier=True).render()}")
            else:
                self.execute(f"alter table {table.render()} drop {kind} {table.quoted(name)}")
            yield f"{kind} {name}"

    @contextmanager
    def keeping_old(self, relation: Relation) -> Iterator[None]:
        """After a failure, `lock` drops what was kept."""
        self._to_keep = relation
        try:
            yield
            if self._kept:
                self.drop(self._kept)
        finally:
            self._to_keep = self._kept = None

    def kept(self, relation: Relation) -> Relation | None:
        return self._kept if self._kept and self.catalog.kind_of(relation) else None

    def put_back(self, kept: Relation, relation: Relation) -> None:
        self.rollback()  # a RENAME would commit what the hooks have left open
        failed = self.staging_relation(relation)
        self.execute(f"{self.ddl.rename(relation, failed)}, {kept.render()} to {relation.render()}")
        if self._released:
            self.warn(f"The old {relation.render()} no longer has its {', '.join(self._released)}.")

    def _modify(self, table: Relation, definitions: dict[Column, str]) -> None:
        if changes := [f"modify {column.quoted} {text}" for column, text in definitions.items()]:
            self.execute(f"alter table {table.render()} {', '.join(changes)}")

    def retype_column(self, relation: Relation, column: Column, sql_type: str) -> None:
        is_text = self.engine.column.from_description("", sql_type).is_string()
        collation = f" collate {column.collation}" if is_text and column.collation else ""
        stored = self.catalog.definitions(relation).get(column, "")
        self._modify(relation, {column: sql_type + collation + _TYPE.sub("", stored, 1)})

    def comment_on(self, relation: Relation, comment: str | None, columns: dict[Column, str]) -> None:
        if relation.is_view:
            return
        literal = self.driver.session.escape  # which knows what a backslash means in this session
        if comment is not None:
            self.execute(f"alter table {relation.render()} comment {literal(comment)}")
        stored = self.catalog.definitions(relation) if columns else {}
        parts = {column: _COMMENT.split(stored[column], 1) for column in columns}
        self._modify(relation, {c: f"{p[0]} comment {literal(columns[c])}{p[-1]}" for c, p in parts.items()})

    def seed_type(self, seed: Seed, column: SeedColumn) -> str:
        if column.kind.startswith("timestamp"):  # with no fraction, its text is that of dbt's TIMESTAMP
            index = seed.columns.index(column)
            return "datetime(6)" if any(_FRACTION.search(row[index] or "") for row in seed.rows()) else "datetime"
        return super().seed_type(seed, column)

    def load_csv(self, relation: Relation, seed: Seed, progress: Progress) -> None:
        """By INSERTs of many rows. LOAD DATA LOCAL is often turned off, and it turns errors into warnings."""
        columns, table = self.catalog.columns(relation), relation.render()
        # TEXT holds 64 kB, and in MariaDB it may be latin1.
        is_long = seed.max_row_bytes >= 2**16 and any(len(cell or "") >= 2**14 for row in seed.rows() for cell in row)
        kind = "longtext" if is_long else "text"
        texts = [c for c, given in zip(columns, seed.columns, strict=True) if c.is_string() and not given.declared]
        wider = {c: kind if "utf8mb4" in str(c.collation) else f"{kind} charset utf8mb4" for c in texts}
        self._modify(relation, {c: wide for c, wide in wider.items() if wide != c.sql_type})
        readers = [(index, read) for index, column in enumerate(columns) if (read := _reader(column))]
        insert = f"insert into {table.replace('%', '%%')} values ({', '.join(['%s'] * len(columns))})"

        def send(batch: list[list[str | None]], logged: str) -> Response:
            return Response.counted("INSERT", self.driver.cursor.executemany(insert, batch))

        rows, done = seed.rows(), 0
        while batch := list(islice(rows, _BATCH_ROWS)):
            for index, read in readers:
                for row in batch:
                    row[index] = (cell := row[index]) and read(cell)
            self.execute(f"insert into {table} values (...)", send=partial(send, batch))
            progress((done := done + len(batch)) / seed.row_count)


def _reader(column: Column) -> Callable[[str], str] | None:
    """How to spell a seed's value for a column, where the server would refuse it or change it."""

    def moment(text: str) -> str:
        if "(" not in column.sql_type and _FRACTION.search(text):
            raise DataError(f"{column.name} is {column.sql_type}, which would round {text}. Give it (6) places.")
        if re.search(r":.*[-+Z]", text):  # neither type keeps a zone, and MariaDB reads none
            with suppress(ValueError):
                return datetime.fromisoformat(text).astimezone(UTC).replace(tzinfo=None).isoformat(" ")
        return text

    if column.sql_type == "tinyint(1)":
        return lambda text: {"true": "1", "false": "0"}.get(text.strip().lower(), text)
    return moment if column.sql_type.startswith(("datetime", "time")) else None
