"""Reading the catalog of MySQL or MariaDB."""

from __future__ import annotations

from collections.abc import Sequence

from pymysql.constants import FIELD_TYPE, FLAG
from pymysql.protocol import FieldDescriptorPacket

from sqlmill.engines.catalog import Catalog, CatalogTable, Grants, by_privilege, ignoring_absence, with_columns
from sqlmill.engines.column import Column
from sqlmill.engines.mysql.driver import MySQLDriver
from sqlmill.engines.relation import Relation

_BINARY = 63  # the number of that character set
_INTEGERS = {"TINY": "tinyint", "SHORT": "smallint", "INT24": "mediumint", "LONG": "int", "LONGLONG": "bigint"}
_CODES = {getattr(FIELD_TYPE, name): name for name in dir(FIELD_TYPE) if name.isupper()}


def _type_of(field: FieldDescriptorPacket) -> str:
    """https://dev.mysql.com/doc/dev/mysql-server/latest/page_protocol_com_query_response_text_resultset.html"""
    name, is_unsigned = _CODES.get(field.type_code, "BLOB"), bool(field.flags & FLAG.UNSIGNED)
    if name in _INTEGERS:
        return _INTEGERS[name] + " unsigned" * is_unsigned
    if "DECIMAL" in name:  # its length counts the sign and the point
        return f"decimal({min(65, field.length - bool(field.scale) - (not is_unsigned))},{field.scale})"
    if name in ("DATETIME", "TIMESTAMP", "TIME") and field.scale:
        return f"{name.lower()}({min(field.scale, 6)})"
    if name == "NULL" or name.endswith(("STRING", "BLOB", "VARCHAR")):
        return "longblob" if field.charsetnr == _BINARY and name != "NULL" else "longtext"
    return name.lower()


class MySQLCatalog(Catalog):
    driver: MySQLDriver

    def _is(self, relation: Relation, prefix: str = "") -> str:
        schema, name = self.text(relation.schema), self.text(relation.identifier)
        return f"{prefix}table_schema = {schema} and {prefix}table_name = {name}"

    def list_relations(self, schema: Relation) -> dict[str, str] | None:
        with ignoring_absence():
            rows = self.query(f"show full tables from {schema.without_identifier()}")
            return {name: "view" if kind == "VIEW" else "table" for name, kind in rows}
        return None

    def kind_of(self, relation: Relation) -> str | None:
        rows = self.query(f"select table_type from information_schema.tables where {self._is(relation)}")
        return next(("view" if kind == "VIEW" else "table" for (kind,) in rows), None)

    def columns(self, relation: Relation) -> list[Column]:
        with ignoring_absence():
            rows = self.query(f"show full columns from {relation.render()}")
            columns = self.as_columns(rows)
            for column, row in zip(columns, rows, strict=True):
                column.collation = row[2]
            return columns
        return []

    def describe(self, sql: str) -> list[Column]:
        self.executor.execute(self.engine.dialect.no_rows(sql))
        # DB-API's description tells neither text from bytes, nor whether a number has a sign.
        return self.as_columns((field.name, _type_of(field)) for field in self.driver.cursor._result.fields)

    def definitions(self, table: Relation) -> dict[Column, str]:
        """What follows each column's name in CREATE TABLE. Altering a column drops whatever is not said again."""
        lines = self.query(f"show create table {table.render()}")[0][1].split("\n")[1:]
        pairs = zip(self.columns(table), lines, strict=False)
        return {column: line.strip()[len(column.quoted) :].strip().removesuffix(",") for column, line in pairs}

    def children(self, table: Relation) -> dict[str, str]:
        """The other tables whose foreign keys point at one, each with its ON DELETE."""
        schema, name = self.text(table.schema), self.text(table.identifier)
        return dict(
            self.query(
                "select concat(constraint_schema, '.', table_name), delete_rule\n"
                f"from information_schema.referential_constraints where unique_constraint_schema = {schema}\n"
                f"and referenced_table_name = {name} and (constraint_schema, table_name) <> ({schema}, {name})"
            )
        )

    def names_in_schema(self, table: Relation) -> list[tuple[str, str]]:
        """The kinds and names of a table's triggers and constraints whose names no other table can use."""
        kinds = "'FOREIGN KEY'" if self.engine.profile_type == "mariadb" else "'FOREIGN KEY', 'CHECK'"
        rows = self.query(
            "select 'trigger', trigger_name from information_schema.triggers\n"
            f"where event_object_schema = {self.text(table.schema)} "
            f"and event_object_table = {self.text(table.identifier)}\n"
            "union all select lower(constraint_type), constraint_name from information_schema.table_constraints\n"
            f"where {self._is(table)} and constraint_type in ({kinds})"
        )
        return [(kind, name) for kind, name in rows if not name.startswith(f"{table.identifier}_")]  # those follow it

    def tables(self, database: str | None, schemas: Sequence[str]) -> list[CatalogTable]:
        where = f"where table_schema in ({', '.join(map(self.text, schemas))})"
        tables = self.query(
            "select null, table_schema, table_name, if(table_type = 'VIEW', 'VIEW', 'BASE TABLE'),\n"
            "  nullif(if(table_type = 'VIEW', '', table_comment), ''), null, table_rows, data_length\n"
            f"from information_schema.tables {where}"
        )
        columns = self.query(
            "select table_schema, table_name, column_name, column_type, nullif(column_comment, '')\n"
            f"from information_schema.columns {where} order by ordinal_position"
        )
        return with_columns(tables, columns)

    def view_sql(self, view: Relation) -> str:
        return str(self.query(f"show create view {view.render()}")[0][1]).partition(" AS ")[2]

    def grants(self, relation: Relation) -> Grants:
        rows = self.query(
            "select lower(privilege_type), grantee from information_schema.table_privileges\n"
            f"where {self._is(relation)} and replace(grantee, '''', '') <> current_user()"
        )
        return by_privilege((kind, name[1:-5] if name.endswith("'@'%'") else name) for kind, name in rows)
