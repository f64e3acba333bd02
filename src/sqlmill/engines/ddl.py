"""The statements that make, change and drop relations. Nothing here sends them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import ClassVar, Protocol

from sqlmill.engines.column import Column
from sqlmill.engines.dialect import Dialect
from sqlmill.engines.relation import Relation
from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import Json, Node


def kind_word(relation: Relation) -> str:
    return (relation.type or "table").replace("_", " ")


def as_list(value: str | Iterable[object] | None) -> list[str]:
    """A config that holds one text, or several."""
    return [value] if isinstance(value, str) else list(map(str, value or []))


class Macros(Protocol):
    """Those of the present node's project."""

    def follows(self, *steps: str) -> bool: ...

    def call(self, name: str, /, *args: object) -> object: ...


class Ddl:
    """Standard SQL, or else PostgreSQL's."""

    truncate_verb: ClassVar[str] = "delete from"
    retype_clause: ClassVar[str] = "type {type} using cast({column} as {type})"

    def __init__(self, dialect: Dialect, node: Node | None, macros: Macros | None = None) -> None:
        self.dialect, self.text, self.node, self._macros = dialect, dialect.text, node, macros
        self.config: Json = node.config if node else {}

    @property
    def copies_grants(self) -> bool:
        """Whether a relation that replaces another may hold privileges of the old one that `grants` must revoke."""
        return True

    def follows(self, macro: str) -> bool:
        return self._macros is not None and self._macros.follows(macro)

    def clause(self, macro: str, own: str, *arguments: object) -> str:
        """A part of a statement, on a line of its own. The project's override of `macro` writes it, if there is one."""
        text = str(self._macros.call(macro, *arguments)).strip() if self._macros and self.follows(macro) else own
        return text and f"\n{text}"

    def create_schema(self, schema: Relation) -> str:
        return f"create schema if not exists {schema.without_identifier()}"

    def table_head(self, relation: Relation, config: Json, temporary: bool = False) -> str:
        if temporary:
            return f"create temporary table {relation.include(False, False).render()}"
        return f"create table {relation.render()}"

    def create_table(self, relation: Relation, sql: str, config: Json, temporary: bool = False) -> str:
        return (
            f"{self.table_head(relation, config, temporary)}{self.after_columns(relation, temporary)} as (\n{sql}\n);"
        )

    def create_empty_table(self, relation: Relation, columns: str, config: Json) -> str:
        return f"{self.table_head(relation, config)} ({columns}){self.after_columns(relation)}"

    def after_columns(self, relation: Relation, temporary: bool = False) -> str:
        """What follows a new table's name and columns."""
        return ""

    def create_constrained_table(self, relation: Relation, definition: str, names: str, sql: str, config: Json) -> str:
        """A table with a contract. `definition` lists its columns and constraints, and `sql` gives `names`."""
        head = f"{self.table_head(relation, config)} {definition}{self.after_columns(relation)}"
        return f"{head};\ninsert into {relation.render()} ({names}) (\n{sql}\n);"

    def clone(self, relation: Relation, original: Relation, config: Json) -> str:
        return f"create or replace table {relation.render()} clone {original.render()}"

    def referenced_name(self, relation: Relation) -> str:
        """How a foreign key names its parent."""
        return relation.render()

    def create_view(self, relation: Relation, sql: str, config: Json) -> str:
        return f"create view {relation.render()} as (\n{sql}\n);"

    def create_materialized_view(self, relation: Relation, sql: str, config: Json) -> str:
        return f"create materialized view {relation.render()} as\n{sql}\n;"

    def create_index(self, relation: Relation, index: Json) -> str:
        columns, method = index.get("columns"), index.get("type")
        if not columns or not isinstance(columns, list):
            raise SqlmillError("Each entry of 'indexes' needs 'columns', as a list.")
        head = f"create {'unique ' if index.get('unique') else ''}index {relation.quoted(os.urandom(16).hex())}"
        return f"{head} on {relation.render()}{f' using {method}' if method else ''} ({', '.join(columns)})"

    def create_function(self, name: Relation, signature: Json, body: str, config: Json) -> str:
        """`signature` holds the function's `arguments` and `returns`, which is None for a table."""
        raise self.dialect.unsupported("functions")

    def drop(self, relation: Relation, cascade: bool = False) -> str:
        return f"drop {kind_word(relation)} if exists {relation.render()}{' cascade' if cascade else ''}"

    def rename(self, relation: Relation, new: Relation) -> str:
        return f"alter {kind_word(relation)} {relation.render()} rename to {new.include(False, False).render()}"

    def add_column(self, relation: Relation, column: Column) -> str:
        return f"alter table {relation.render()} add column {column.quoted} {column.sql_type}"

    def drop_column(self, relation: Relation, column: Column) -> str:
        return f"alter table {relation.render()} drop column {column.quoted}"

    def rename_column(self, relation: Relation, column: Column, name: str) -> str:
        return f"alter table {relation.render()} rename column {column.quoted} to {relation.quoted(name)}"

    def retype_column(self, relation: Relation, column: Column, sql_type: str) -> str:
        change = self.retype_clause.format(column=column.quoted, type=sql_type)
        return f"alter table {relation.render()} alter column {column.quoted} {change}"

    def comment_on(self, relation: Relation, comment: str | None, columns: dict[Column, str]) -> list[str]:
        name = relation.render()
        statements = [f"comment on column {name}.{c.quoted} is {self.text(text)}" for c, text in columns.items()]
        if comment is not None:
            statements.append(f"comment on {kind_word(relation)} {name} is {self.text(comment)}")
        return statements

    def grant(self, relation: Relation, privilege: str, grantees: list[str]) -> str:
        return f"grant {privilege} on {relation.render()} to {', '.join(grantees)}"

    def revoke(self, relation: Relation, privilege: str, grantees: list[str]) -> str:
        return f"revoke {privilege} on {relation.render()} from {', '.join(grantees)}"

    def grantee(self, name: str) -> str:
        """How a statement writes a name that `grants` gave."""
        return name if name == "public" else Relation.quoted(name)


class AutocommitDdl(Ddl):
    """For an engine that cannot roll back DDL. Its temporary tables are ordinary ones with names of their own."""

    retype_clause = "set data type {type}"

    def table_head(self, relation: Relation, config: Json, temporary: bool = False) -> str:
        return f"create table {relation.render()}"

    def create_view(self, relation: Relation, sql: str, config: Json) -> str:
        return f"create or replace view {relation.render()} as\n{sql}\n"

    def drop(self, relation: Relation, cascade: bool = False) -> str:
        return super().drop(relation)  # views are bound when they are read, so nothing depends on a table

    def rename(self, relation: Relation, new: Relation) -> str:
        whole = new if new.schema else relation.replace(identifier=new.identifier)
        return f"alter {kind_word(relation)} {relation.render()} rename to {whole.render()}"
