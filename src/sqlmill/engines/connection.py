"""One connection, and how it creates, replaces and alters relations.

The defaults suit an engine with transactional DDL. An engine overrides what differs.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from sqlmill.engines.catalog import Catalog
from sqlmill.engines.column import Column
from sqlmill.engines.dialect import Sql
from sqlmill.engines.engine import Engine
from sqlmill.engines.executor import Executor
from sqlmill.engines.relation import Relation
from sqlmill.engines.runs import SCRATCH
from sqlmill.engines.writer import Writer
from sqlmill.errors import SqlmillError
from sqlmill.events import Note
from sqlmill.graph.nodes import Json

if TYPE_CHECKING:
    from sqlmill.seeds import Seed, SeedColumn

Progress = Callable[[float], None]
Create = Callable[[Relation], object]  # makes a relation under the name that it is given


class Steps(NamedTuple):
    """A project's own way to put a new relation in the place of an old one."""

    built: Relation
    backup: Relation
    rename: Callable[[Relation, Relation], object]
    drop: Callable[[Relation], object]


class Loaded(NamedTuple):
    table: Relation
    copy_sql: Callable[[Relation], str]  # makes the node's table of it, under a given name


class Connection(Executor, ABC):
    catalog_class: ClassVar[type[Catalog]]
    writer_class: ClassVar[type[Writer]] = Writer

    @cached_property
    def catalog(self) -> Catalog:
        return self.catalog_class(self)

    @property
    def has_contract(self) -> bool:
        return bool((self.config.get("contract") or {}).get("enforced"))

    def writer(self, table: Sql) -> Writer:
        """How to change a table's rows."""
        return self.writer_class(self)

    def digest(self, value: str) -> str:
        """SQL for 32 hexadecimal digits that stand for a value: its MD5, wherever the server has that."""
        return self.engine.dialect.hash(value)

    @abstractmethod
    def load_csv(self, relation: Relation, seed: Seed, progress: Progress) -> None:
        """Bulk-load a seed into an empty table that has its columns, in its order."""

    def seed_type(self, seed: Seed, column: SeedColumn) -> str:
        """The type of a column that the user gave none."""
        return self.engine.dialect.seed_type(column.kind, column.precision, column.scale)

    @contextmanager
    def seed_texts(self, beside: Relation, seed: Seed, progress: Progress) -> Iterator[str]:
        """Something to select from that holds a seed's values as text, in the columns c0, c1 and so on."""
        table, text = self.temporary(beside), self.engine.dialect.type_string()
        columns = ", ".join(f"c{number} {text}" for number in range(len(seed.columns)))
        self.execute(f"{self.ddl.table_head(table, {}, temporary=True)} ({columns})")
        with self.discarding(table):
            self.load_csv(table, seed, progress)
            yield table.render()

    @contextmanager
    def typed_seed(self, beside: Relation, seed: Seed, no_rows: str, progress: Progress) -> Iterator[Loaded | None]:
        """A seed's rows in the types of the query `no_rows`, if the engine can load them so and copy them for free."""
        yield None

    def warn(self, text: str) -> None:
        """Warn of something that is done already, so that --warn-error cannot stop it."""
        self.reporter.emit(Note("warn", text, node=self.node))

    def warn_of_dropped(self, relation: Relation, additions: Sequence[str]) -> None:
        if additions:
            self.warn(
                f"These were dropped with the old {relation.schema}.{relation.identifier}. To have them after each "
                "build, put them in 'indexes', a contract or a post-hook." + "".join(f"\n  {a}" for a in additions)
            )

    @contextmanager
    def lock(self, relation: Relation, known: Relation | None) -> Iterator[Relation | None]:
        """Keep other runs from writing a relation. Yields what is there now; `known` is what was listed."""
        yield known

    def stop_writers(self, table: Relation) -> None:
        """Make all others wait to write a table until this transaction ends, if it could otherwise see their rows."""

    def try_lock(self, name: str) -> bool | None:
        """Take a lock for as long as this connection lasts, without waiting. None: the engine has no locks."""
        return None

    def attach_target(self, other: Engine) -> None:
        """Make another target's relations readable from here."""
        if other.profile_type != self.engine.profile_type or other.address() != self.engine.address():
            own = self.engine.target.name
            raise SqlmillError(f"The target '{other.target.name}' is in a database that '{own}' cannot read.")

    def create_schema(self, schema: Relation) -> None:
        self.execute(self.ddl.create_schema(schema))

    def drop_schema(self, schema: Relation) -> None:
        self.execute(f"drop schema if exists {schema.without_identifier()} cascade")

    def drop(self, relation: Relation) -> None:
        self.execute(self.ddl.drop(relation))

    def drop_cascading(self, relation: Relation) -> None:
        """Drop a relation for a macro. As in dbt, the views that depend on it go with it."""
        self.execute(self.ddl.drop(relation, cascade=True))

    def rename(self, relation: Relation, new: Relation) -> None:
        self.execute(self.ddl.rename(relation, new))

    def truncate(self, relation: Relation) -> None:
        self.execute(f"{self.ddl.truncate_verb} {relation.render()}")

    def show_run_alive(self) -> None:
        """Keep other runs from clearing away this one's working relations."""
        self.engine.run.hold()

    def staging_relation(self, relation: Relation, suffix: str = SCRATCH) -> Relation:
        """A name under which to build a relation beside its place. It is unique, however long the relation's own is."""
        if not self.driver.in_transaction:  # others may come to see it
            self.show_run_alive()
        return self._suffixed(relation, suffix)

    def _suffixed(self, relation: Relation, suffix: str) -> Relation:
        suffix = f"{suffix}_{self.engine.run.digits()}"
        room = relation.max_name_length - len(suffix.encode())
        stem = (relation.identifier or "").encode()[:room].decode(errors="ignore")
        return relation.replace(identifier=stem + suffix, limit=None, row_filter=None)

    def temporary(self, relation: Relation, suffix: str = SCRATCH) -> Relation:
        """A name for a table that only this connection needs."""
        return self._suffixed(relation, suffix).replace(database=None, schema=None, type="table")

    @contextmanager
    def discarding(self, temporary: Relation) -> Iterator[None]:
        """Drop a temporary table after the block. After a failure, the rollback does."""
        yield
        self.drop(temporary)

    def clone(self, original: Relation, copy: Relation) -> bool:
        """Make a working copy of a table without reading it. False if the engine cannot, or not of this table."""
        if not self.capabilities.clones_tables:
            return False
        return self.attempt(self.ddl.clone(copy, original, {"copy_grants": True})) is not None

    def copy_table(self, original: Relation, copy: Relation) -> None:
        if not self.clone(original, copy):
            self.execute(self.ddl.create_table(copy, f"select * from {original}", {}))

    def skips_existing(self, existing: Relation) -> bool:
        """Whether the node's config says to leave a relation that it would replace."""
        return False

    def replace(self, old: Relation | None, new: Relation, create: Create) -> None:
        """Put `new` in the place of `old`, so that readers see one or the other. `create` may read the old one."""
        if old is None:
            create(new)
            return
        built = self.intermediate(new)
        create(built)
        self.swap(old, built, new)

    def intermediate(self, relation: Relation) -> Relation:
        """The name under which `replace` builds a relation."""
        return self.staging_relation(relation)

    def replace_by_steps(self, old: Relation | None, new: Relation, create: Create, steps: Steps) -> None:
        """As `replace`, in the order of dbt's renames and drops. It is safe only inside a transaction."""
        create(steps.built)
        if old is not None:
            steps.rename(old, steps.backup)
        steps.rename(steps.built, new)
        if old is not None:
            steps.drop(steps.backup)

    def swap(self, old: Relation, built: Relation, new: Relation) -> None:
        """Drop `old`, and give `built` the name `new`."""
        self.execute(f"{self.ddl.drop(old)};\n{self.ddl.rename(built, new)}")

    @contextmanager
    def keeping_old(self, relation: Relation) -> Iterator[None]:
        """If a relation is replaced in the block, keep the old one until the block ends."""
        yield

    def kept(self, relation: Relation) -> Relation | None:
        """What a relation has replaced, if that is still there."""
        return None

    def put_back(self, kept: Relation, relation: Relation) -> None:
        self.drop(relation.replace(type="table"))
        self.rename(kept, relation.replace(type=kept.type))

    def publish(self, old: Relation | None, built: Relation, new: Relation) -> None:
        """As `swap`, for a relation that is finished, and so may have indexes."""
        if old is None:
            self.rename(built, new)
        else:
            self.swap(old, built, new)

    def add_column(self, relation: Relation, column: Column) -> None:
        self.execute(self.ddl.add_column(relation, column))

    def drop_column(self, relation: Relation, column: Column) -> None:
        self.execute(self.ddl.drop_column(relation, column))

    def change_columns(self, relation: Relation, added: Sequence[Column], removed: Sequence[Column]) -> None:
        for column in added:
            self.add_column(relation, column)
        for column in removed:
            self.drop_column(relation, column)

    def align_fields(self, table: Relation, stored: Column, rows: Relation, incoming: Column, follows: bool) -> bool:
        """Give a struct the same fields in a table and in staged rows, and say whether they differed.

        With `follows`, the table gains the new fields, and those that the rows lack are null.
        """
        return False

    def rename_column(self, relation: Relation, column: Column, name: str) -> None:
        self.execute(self.ddl.rename_column(relation, column, name))

    def retype_column(self, relation: Relation, column: Column, sql_type: str) -> None:
        self.execute(self.ddl.retype_column(relation, column, sql_type))

    def comment_on(self, relation: Relation, comment: str | None, columns: dict[Column, str]) -> None:
        statements = self.ddl.comment_on(relation, comment, columns)
        for sql in [";\n".join(statements)] if statements and self.capabilities.takes_scripts else statements:
            self.execute(sql)

    def export(self, table: Relation | None, view: Relation, config: Json) -> str:
        """Write a table, if one is given, to an `external` model's file, and return a query that reads the file."""
        raise self.engine.dialect.unsupported("external models")

    def python_frame(self, relation: str) -> object:
        """What `dbt.ref()` gives a Python model."""
        raise self.engine.dialect.unsupported("Python models")

    @contextmanager
    def python_result(self, run: Callable[[object], object]) -> Iterator[str]:
        """Call a Python model with the engine's session, and yield a query for what it returned."""
        raise self.engine.dialect.unsupported("Python models")
        yield
