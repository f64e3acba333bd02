"""Macros that describe what a database holds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sqlmill.builtins.steps import CATALOG, CATALOG_OF_RELATIONS
from sqlmill.context.results import StoredResult, agate_table
from sqlmill.context.scope import Scope
from sqlmill.engines.catalog import CatalogTable, tables_of
from sqlmill.engines.relation import Relation

_OF_TABLE = ("table_database", "table_schema", "table_name", "table_type", "table_comment")
_OF_COLUMN = ("column_name", "column_index", "column_type", "column_comment")
_VIEWS_AND_PARENTS = """
select distinct view_schema.nspname as dependent_schema, reader.relname as dependent_name,
    parent_schema.nspname as referenced_schema, parent.relname as referenced_name
from pg_rewrite rule
join pg_depend on classid = 'pg_rewrite'::regclass and objid = rule.oid and refclassid = 'pg_class'::regclass
join pg_class reader on reader.oid = ev_class and reader.relkind in ('v', 'm')
join pg_class parent on parent.oid = refobjid and parent.oid <> reader.oid
join pg_namespace view_schema on view_schema.oid = reader.relnamespace
join pg_namespace parent_schema on parent_schema.oid = parent.relnamespace
where view_schema.nspname <> 'information_schema' and left(view_schema.nspname, 3) <> 'pg_'
order by 1, 2, 3, 4"""


def _row_per_column(tables: Iterable[CatalogTable]) -> object:
    rows = [
        (table.database, table.schema, table.name, table.type, table.comment, name, index, kind, comment, table.owner)
        for table in tables
        for index, (name, kind, comment) in enumerate(table.columns, 1)
    ]
    return agate_table([*_OF_TABLE, *_OF_COLUMN, "table_owner"], rows)


def _tables(scope: Scope, database: str | None, relations: Sequence[Relation]) -> list[CatalogTable]:
    """A relation without a name stands for all of its schema."""
    if not relations:
        return []
    tables = scope.connection.catalog.tables(database, sorted({relation.schema or "" for relation in relations}))
    wanted = {(str(each.schema).lower(), (each.identifier or "").lower()) for each in relations}
    return [each for each in tables if wanted & {(each.schema.lower(), name) for name in ("", each.name.lower())}]


def get_catalog(scope: Scope, information_schema: Relation, schemas: Iterable[str]) -> object:
    return _row_per_column(scope.connection.catalog.tables(information_schema.database, list(schemas)))


def get_catalog_relations(scope: Scope, information_schema: Relation, relations: Iterable[Relation]) -> object:
    return _row_per_column(_tables(scope, information_schema.database, list(relations)))


def get_catalog_for_single_relation(scope: Scope, relation: Relation) -> object:
    return _row_per_column(_tables(scope, relation.database, [relation]))


def catalog_tables(scope: Scope, database: str | None, relations: Sequence[Relation]) -> list[CatalogTable]:
    """The tables in the schemas of some relations, or those that the project's own catalog macro gives."""
    schemas = sorted({relation.schema or "" for relation in relations})
    if scope.engine.capabilities.hosts_adapter or not scope.follows(*CATALOG, *CATALOG_OF_RELATIONS):
        return scope.connection.catalog.tables(database, schemas)
    information_schema = scope.engine.relation.create(database).information_schema()
    if scope.follows(*CATALOG):
        answer = scope.call("get_catalog", information_schema, schemas)
    else:
        answer = scope.call("get_catalog_relations", information_schema, relations)
    return tables_of(answer)


def get_relations(scope: Scope) -> object:
    """Each view, with each relation that it reads."""
    if scope.engine.profile_type != "postgres":
        raise scope.dialect.unsupported("get_relations")
    return scope.call("run_query", _VIEWS_AND_PARENTS)


def get_relation_last_modified(scope: Scope, information_schema: Relation, relations: Iterable[Relation]) -> object:
    rows = [(each.schema, each.identifier, *scope.connection.catalog.last_changed(each)) for each in relations]
    return StoredResult("OK", table=agate_table(["schema", "identifier", "last_modified", "snapshotted_at"], rows))


def catalog_from_parts(scope: Scope, information_schema: Relation, kind: str, wanted: Iterable[object]) -> object:
    """For an adapter with a macro for each part of the query. `wanted` are of a `kind`: schemas or relations."""

    def part(name: str, *arguments: object) -> object:
        return scope.call(f"{scope.engine.profile_type}__get_catalog_{name}_sql", *arguments)

    where = part(f"{kind}_where_clause", wanted)
    ctes = (f"{name} as (\n{part(name, information_schema)}\n{where}\n)" for name in ("tables", "columns"))
    return scope.call("run_query", f"with {', '.join(ctes)}\n{part('results')}")


def where_any(places: Iterable[Iterable[object]]) -> str:
    """Each place is a list of tests that must all hold."""
    return "where (" + (" or ".join(f"({' and '.join(map(str, tests))})" for tests in places) or "false") + ")"
