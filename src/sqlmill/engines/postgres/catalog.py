"""Reading PostgreSQL's system catalogs."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import convert

from sqlmill.engines.catalog import Catalog, CatalogTable, Grants, by_privilege
from sqlmill.engines.column import Column
from sqlmill.engines.postgres import Postgres, regclass
from sqlmill.engines.postgres.driver import PostgresDriver
from sqlmill.engines.postgres.privileges import ACCESS, Access, revoke_sql
from sqlmill.engines.relation import Relation
from sqlmill.engines.runs import SCRATCH
from sqlmill.graph.nodes import Json

KINDS = {"r": "table", "p": "table", "f": "table", "v": "view", "m": "materialized_view"}
_RELKINDS = "('r', 'p', 'f', 'v', 'm')"


class PostgresCatalog(Catalog):
    engine: Postgres
    driver: PostgresDriver

    def kind_of(self, relation: Relation) -> str | None:
        return KINDS.get(self.query(f"select (select relkind from pg_class where oid = {regclass(relation)})")[0][0])

    def list_relations(self, schema: Relation) -> dict[str, str] | None:
        self.engine.verify_database(schema)
        name = self.text(self.engine.fold(schema.schema or "", schema.quote_policy.schema))
        rows = self.query(
            "select relname, relkind from pg_namespace n\n"
            f"left join pg_class on relnamespace = n.oid and relkind in {_RELKINDS} where nspname = {name}"
        )
        return {name: KINDS[kind] for name, kind in rows if name is not None} if rows else None

    def list_schemas(self, database: str | None) -> list[str]:
        return [name for (name,) in self.query("select nspname from pg_namespace")]

    def columns(self, relation: Relation) -> list[Column]:
        if not relation.identifier:
            return []
        rows = self.query(
            "select attname, format_type(atttypid, atttypmod) from pg_attribute\n"
            f"where attrelid = {regclass(relation)} and attnum > 0 and not attisdropped order by attnum"
        )
        return self.as_columns(rows)

    def describe(self, sql: str) -> list[Column]:
        names = self.executor.execute(self.engine.dialect.no_rows(sql)).columns
        result = self.driver.cursor.pgresult
        if not names or result is None:
            return []
        types = ", ".join(f"format_type({result.ftype(i)}, {result.fmod(i)})" for i in range(len(names)))
        return self.as_columns(zip(names, self.query(f"select {types}")[0], strict=True))

    def comments(self, relation: Relation) -> dict[str, str | None]:
        schema = f"(select relnamespace from pg_class where oid = {regclass(relation)})"
        where = f"relnamespace = {schema} and relkind in {_RELKINDS}"
        return dict(self.query(f"select relname, obj_description(oid, 'pg_class') from pg_class where {where}"))

    def tables(self, database: str | None, schemas: Sequence[str]) -> list[CatalogTable]:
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
            f"where lower(nspname) in ({self.lowered(*schemas)}) and relkind in {_RELKINDS} order by attnum"
        ):
            if (schema, name) not in tables:
                label = {"v": "VIEW", "m": "MATERIALIZED VIEW"}.get(kind, "BASE TABLE")
                rows = int(estimate) if kind != "v" and estimate >= 0 else None
                tables[schema, name] = CatalogTable(self.engine.database, schema, name, label, comment, owner, rows)
                tables[schema, name].byte_count, tables[schema, name].is_part = size, is_part
            tables[schema, name].columns.append(tuple(column))
        return list(tables.values())

    def grants(self, relation: Relation) -> Grants:
        rows = self.query(
            "select lower(privilege_type), case grantee when 0 then 'public' else pg_get_userbyid(grantee) end\n"
            f"from pg_class, aclexplode(relacl) where oid = {regclass(relation)} and grantee <> relowner"
        )
        return by_privilege(rows)

    def revoke_defaults_sql(self, beside: Relation, relation: Relation) -> str:
        found = self.query(f"select {ACCESS} from pg_class c where oid = {regclass(beside)}")
        defaults = [each for (row,) in found for each in convert(row, Access).defaults]
        return ";\n".join(revoke_sql(self.executor.ddl, relation, defaults))

    def is_defined_as(self, materialized_view: Relation, sql: str) -> bool:
        trial = Relation(identifier=f"{SCRATCH}_{self.engine.run.digits()}", type="view")
        self.executor.execute(f"create temporary view {trial} as\n{sql}\n")
        stored, wanted = (f"pg_get_viewdef({regclass(view)})" for view in (materialized_view, trial))
        is_same: bool = self.query(f"select {stored} = {wanted}")[0][0]
        self.executor.execute(self.executor.ddl.drop(trial))
        return is_same

    def indexes_sql(self, relation: Relation) -> str:
        return (
            'select relname as name, amname as method, indisunique as "unique",\n'
            "  (select string_agg(attname, ',' order by attnum) from pg_attribute\n"
            "   where attrelid = indrelid and attnum = any(indkey)) as column_names\n"
            "from pg_index join pg_class c on c.oid = indexrelid join pg_am a on a.oid = relam\n"
            f"where indrelid = {regclass(relation)} order by 1"
        )

    def index_changes(self, relation: Relation, indexes: list[Json]) -> list[str]:
        changes = []
        wanted = {
            (",".join(index["columns"]).lower(), bool(index.get("unique")), index.get("type") or "btree"): index
            for index in indexes
        }
        for name, *definition in self.query(
            "select indexrelid::regclass::text, (select string_agg(pg_get_indexdef(indexrelid, n, true), ',')\n"
            "  from generate_series(1, indnatts) n), indisunique, amname\n"
            "from pg_index join pg_class c on c.oid = indexrelid join pg_am a on a.oid = relam\n"
            f"where indrelid = {regclass(relation)}"
        ):
            if wanted.pop(tuple(definition), None) is None:
                changes.append(f"drop index {name}")
        return changes + [self.executor.ddl.create_index(relation, index) for index in wanted.values()]
