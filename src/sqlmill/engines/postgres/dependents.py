"""Changing a PostgreSQL relation without losing the views, grants and foreign keys that depend on it.

PostgreSQL ties a view to the very table that it was made from, so a rebuilt table leaves its views
behind. Everything here runs inside the node's transaction: if an object cannot be kept, nothing changes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from sqlmill.engines.connection import Connection
from sqlmill.engines.relation import Relation
from sqlmill.errors import DataError

KINDS = {"r": "table", "p": "table", "f": "table", "v": "view", "m": "materialized_view"}

# Two nodes that share a dependent view would each hold one parent and wait for the other's.
_ONE_AT_A_TIME = "select pg_advisory_xact_lock(hashtext('sqlmill'), hashtext('dependents'))"

_GRANTS = """
select format('grant %s%s on %s to %s%s', privilege_type, columns, {name},
    case grantee when 0 then 'public' else quote_ident(pg_get_userbyid(grantee)) end,
    case when is_grantable then ' with grant option' end)
from (
    select '' as columns, (aclexplode(c.relacl)).*
    union all
    select format(' (%I)', attname), (aclexplode(attacl)).* from pg_attribute
    where attrelid = c.oid and not attisdropped and {column_survives}
) acl where grantee <> c.relowner"""

_VIEWS = f"""
with recursive found (oid, depth, parent) as (
    select {{oid}}::oid, 0, 0::oid
    union
    select ev_class, depth + 1, found.oid
    from found
    join pg_depend on refclassid = 'pg_class'::regclass and refobjid = found.oid and classid = 'pg_rewrite'::regclass
    join pg_rewrite r on r.oid = objid and ev_class <> found.oid and rulename = '_RETURN'
    where depth < 1000
), views as (
    select oid, max(depth) as depth, array_agg(distinct parent) as parents, min(depth) = 1 as direct
    from found where depth > 0 group by oid
)
select c.oid, parents, direct, nspname, relname, relkind, rtrim(pg_get_viewdef(c.oid), ';'),
    coalesce(' with (' || array_to_string(reloptions, ', ') || ')', ''), relispopulated,
    array(
        {_GRANTS.format(name="c.oid::regclass", column_survives="true")}
        union all select pg_get_indexdef(indexrelid) from pg_index where indrelid = c.oid
        union all select pg_get_triggerdef(t.oid) from pg_trigger t where tgrelid = c.oid
        union all select pg_get_ruledef(r.oid) from pg_rewrite r where ev_class = c.oid and rulename <> '_RETURN'
        union all select format('comment on %s is %L', case
                when objsubid > 0 then format('column %s.%I', c.oid::regclass, attname)
                when relkind = 'm' then 'materialized view ' || c.oid::regclass
                else 'view ' || c.oid::regclass end, description)
            from pg_description left join pg_attribute on attrelid = objoid and attnum = objsubid
            where objoid = c.oid and classoid = 'pg_class'::regclass
        union all select format('alter table %s owner to %I', c.oid::regclass, pg_get_userbyid(relowner))
            where pg_get_userbyid(relowner) <> current_user
    )
from views join pg_class c using (oid) join pg_namespace n on n.oid = relnamespace
order by depth, c.oid"""

_OWN = """
select c.oid,
    exists (select from pg_depend join pg_rewrite r on r.oid = objid and classid = 'pg_rewrite'::regclass
        where refclassid = 'pg_class'::regclass and refobjid = c.oid and ev_class <> c.oid),
    array({grants}),
    array(select array[nspname::text, t.relname::text, quote_ident(conname), pg_get_constraintdef(k.oid)]
        from pg_constraint k join pg_class t on t.oid = conrelid join pg_namespace n on n.oid = t.relnamespace
        where confrelid = c.oid and conrelid <> c.oid and conparentid = 0)
from pg_class c where c.oid = to_regclass({name})"""


class View(NamedTuple):
    oid: int
    parents: list[int]
    is_direct: bool
    relation: Relation
    head: str  # "NAME with (OPTIONS) as QUERY"
    is_populated: bool
    extras: list[str]  # statements that restore grants, indexes, triggers, comments and owner


class Dependents:
    def __init__(self, connection: Connection, relation: Relation) -> None:
        self.connection, self.relation = connection, relation

    def swap(self, built: Relation, new: Relation) -> None:
        connection, old = self.connection, self.relation
        oid, has_views, grants, foreign_keys = self._own(built)
        views = self._views(oid) if has_views else []
        retired = connection.aside(old, "__dbt_backup")
        statements = [f"alter table {self._named(key[0], key[1])} drop constraint {key[2]}" for key in foreign_keys]
        statements += [connection.rename_sql(old, retired), connection.rename_sql(built, new), *grants]
        if not views:
            connection.execute(";\n".join([*statements, connection.drop_sql(retired)]))
        else:
            connection.execute(";\n".join(statements))
            remade = self._with_descendants(
                [view for view in views if view.is_direct and not self._repoint(view)], views
            )
            self._drop(remade)
            connection.drop(retired)
            self._restore(remade)
        for schema, table, name, definition in foreign_keys:
            holder = self._named(schema, table)
            if not connection.attempt(f"alter table {holder} add constraint {name} {definition}"):
                self._give_up(holder, f"The foreign key {name} of")

    def around(self, alter: Callable[[], None]) -> None:
        """Alter a table's column, which PostgreSQL refuses while a view reads it."""
        oid, has_views, _, _ = self._own(self.relation)
        views = self._views(oid) if has_views else []
        self._drop(views)
        alter()
        self._restore(views)

    def _own(self, successor: Relation) -> tuple[int, bool, list[str], list[list[str]]]:
        text = self.connection.text
        name = text(self.relation.include(database=False).render())
        columns = f"select attname from pg_attribute where attrelid = to_regclass({text(successor.render())})"
        grants = _GRANTS.format(name=name, column_survives=f"attname in ({columns})")
        rows = self.connection.query(_OWN.format(name=name, grants=grants))
        if not rows:
            raise DataError(f"{self.relation.render()} was dropped while it was being rebuilt. Run again.")
        return rows[0]

    def _views(self, oid: int) -> list[View]:
        return [
            View(oid, parents, direct, relation, f"{relation.render()}{options} as {query}", populated, extras)
            for oid, parents, direct, schema, name, kind, query, options, populated, extras in self.connection.query(
                f"{_ONE_AT_A_TIME};{_VIEWS.replace('{oid}', str(oid))}"
            )
            for relation in [self._named(schema, name, KINDS[kind])]
        ]

    def _named(self, schema: str, name: str, kind: str = "table") -> Relation:
        return type(self.relation)(self.relation.database, schema, name, kind)

    def _repoint(self, view: View) -> bool:
        """Replacing a view in place keeps all that hangs on it, but only while its columns stay the same."""
        return view.relation.is_view and self.connection.attempt(f"create or replace view {view.head}") is not None

    @staticmethod
    def _with_descendants(roots: list[View], views: list[View]) -> list[View]:
        reached = {view.oid for view in roots}
        for view in views:
            if not reached.isdisjoint(view.parents):
                reached.add(view.oid)
        return [view for view in views if view.oid in reached]

    def _drop(self, views: list[View]) -> None:
        if views:
            self.connection.execute(";\n".join(self.connection.drop_sql(view.relation) for view in reversed(views)))

    def _restore(self, views: list[View]) -> None:
        lost = []
        for view in views:
            kind = "view" if view.relation.is_view else "materialized view"
            data = "" if view.relation.is_view or view.is_populated else " with no data"
            if not self.connection.attempt(";\n".join([f"create {kind} {view.head}{data}", *view.extras])):
                if not self.connection.is_projects(view.relation):
                    self._give_up(view.relation, f"The {kind}")
                lost.append(view.relation)
        for relation in lost:
            self.connection.on_dropped(relation)
            self._give_up(relation, "The view")

    def _give_up(self, holder: Relation, what: str) -> None:
        cause = f"{what} {holder.schema}.{holder.identifier} does not fit the new {self.relation.identifier}"
        if not self.connection.is_projects(holder):
            raise DataError(f"{cause}, and is not part of this project. Nothing was changed. Mend or drop it first.")
        self.connection.reporter.info(f"{cause}. It is dropped until its model is next built.", self.connection.node)
