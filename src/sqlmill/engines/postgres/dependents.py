"""Changing a PostgreSQL relation without losing the views, grants and foreign keys that depend on it.

PostgreSQL ties a view to the very table that it was made from, so a rebuilt table leaves its views
behind. Everything here runs inside the node's transaction: if an object cannot be kept, nothing changes.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from sqlmill.engines.relation import Relation
from sqlmill.errors import DataError

if TYPE_CHECKING:
    from sqlmill.engines.postgres.connection import PostgresConnection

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
        where confrelid = c.oid and conrelid <> c.oid and conparentid = 0),
    concat_ws(', ', case when relrowsecurity then 'enable row level security' end,
        case when relforcerowsecurity then 'force row level security' end),
    array(select array[policyname::text, format('create policy %I on %s as %s for %s to %s', policyname, {name},
            permissive, cmd, (select string_agg(quote_ident(role), ', ') from unnest(roles) role))
            || coalesce(' using (' || qual || ')', '') || coalesce(' with check (' || with_check || ')', '')]
        from pg_policies where c.relrowsecurity and tablename = c.relname
        and schemaname = (select nspname from pg_namespace where oid = c.relnamespace))
from pg_class c where c.oid = to_regclass({name})"""


class View(NamedTuple):
    oid: int
    parents: list[int]
    is_direct: bool
    relation: Relation
    head: str  # "NAME with (OPTIONS) as QUERY"
    is_populated: bool
    extras: list[str]  # statements that restore grants, indexes, triggers, comments and owner


class Attached(NamedTuple):
    """What hangs on the relation itself."""

    oid: int
    has_views: bool
    grants: list[str]
    foreign_keys: list[list[str]]  # each holder's schema and name, and the key's name and definition
    row_security: str
    policies: list[list[str]]  # each name, and its statement


class Dependents:
    def __init__(self, connection: PostgresConnection, relation: Relation) -> None:
        self.connection, self.relation = connection, relation

    def swap(self, built: Relation, new: Relation) -> None:
        connection, old = self.connection, self.relation
        own = self._own(built)
        views = self._views(own.oid) if own.has_views else []
        self._refuse_to_mislead(views, built)
        retired = connection.aside(old, "__dbt_backup")
        statements = [*self._without_keys(own), connection.rename_sql(old, retired), connection.rename_sql(built, new)]
        if own.row_security and new.is_table:
            statements.append(f"alter table {new.render()} {own.row_security}")
        if new.is_table or not own.row_security:  # a view cannot hide rows as the table did
            statements += own.grants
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
        # A post-hook may make the unique index that a key needs, or a policy of its own.
        connection.before_commit.append(lambda: self._restore_keys(own))
        if new.is_table and own.policies:
            connection.before_commit.append(lambda: self._restore_policies(own, new))

    def truncate(self) -> None:
        """Empty a table that foreign keys point at. `delete` would fire their ON DELETE in other people's tables."""
        self.connection.execute(_ONE_AT_A_TIME)
        own = self._own(self.relation)
        self.connection.execute(";\n".join([*self._without_keys(own), f"truncate table {self.relation.render()}"]))
        self.connection.before_commit.append(lambda: self._restore_keys(own))

    def _without_keys(self, own: Attached) -> list[str]:
        return [f"alter table {self._named(key[0], key[1])} drop constraint {key[2]}" for key in own.foreign_keys]

    def _restore_keys(self, own: Attached) -> None:
        for schema, table, name, definition in own.foreign_keys:
            holder = self._named(schema, table)
            again = f"alter table {holder} drop constraint if exists {name}, add constraint {name} {definition}"
            if not self.connection.attempt(again):
                self._give_up(holder, f"The foreign key {name} of")

    def _restore_policies(self, own: Attached, table: Relation) -> None:
        held = f"select polname from pg_policy where polrelid = to_regclass({self.connection.text(table.render())})"
        present = {name for (name,) in self.connection.query(held)}
        for name, statement in own.policies:
            if name not in present and not self.connection.attempt(statement):
                raise DataError(f"The policy {name} does not fit the new {table.identifier}. Nothing was changed.")

    def _refuse_to_mislead(self, views: list[View], built: Relation) -> None:
        name = self.relation.identifier or ""
        if any(view.relation.identifier == built.identifier for view in views):
            raise DataError(f"The new {name} reads a view of the old one, so it would read itself.")
        # `from m t(a, b)` takes the columns by position, so a new order would swap the view's values.
        by_position = re.compile(rf'\b{re.escape(name)}"? ("[^"]+"|\w+)\(')
        for view in (view for view in views if view.is_direct and by_position.search(view.head)):
            old, new = ([column.name for column in self.connection.columns(each)] for each in (self.relation, built))
            if old != new[: len(old)] and not self.connection.is_projects(view.relation):
                self._give_up(view.relation, "The view")

    def around(self, alter: Callable[[], None]) -> None:
        """Alter a table's column, which PostgreSQL refuses while a view reads it."""
        own = self._own(self.relation)
        views = self._views(own.oid) if own.has_views else []
        self._drop(views)
        alter()
        self._restore(views)

    def _own(self, successor: Relation) -> Attached:
        text = self.connection.text
        name = text(self.relation.include(database=False).render())
        columns = f"select attname from pg_attribute where attrelid = to_regclass({text(successor.render())})"
        grants = _GRANTS.format(name=name, column_survives=f"attname in ({columns})")
        rows = self.connection.query(_OWN.format(name=name, grants=grants))
        if not rows:
            raise DataError(f"{self.relation.render()} was dropped while it was being rebuilt. Run again.")
        return Attached(*rows[0])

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
            if self.connection.attempt(f"create {kind} {view.head}{data}"):
                # Today's default privileges are not those that the view had.
                given = {name for names in self.connection.grants(view.relation).values() for name in names}
                revoking = [
                    self.connection.revoke_sql(view.relation, "all", [self.connection.grantee(n)]) for n in given
                ]
                if statements := [*revoking, *view.extras]:
                    self.connection.execute(";\n".join(statements))
            elif self.connection.is_projects(view.relation):
                lost.append(view.relation)
            else:
                through = (
                    f" (it reads {lost[-1].identifier}, which no longer fits)" if lost and not view.is_direct else ""
                )
                self._give_up(view.relation, f"The {kind}", through)
        for relation in lost:
            self.connection.on_dropped(relation)
            self._give_up(relation, "The view")

    def _give_up(self, holder: Relation, what: str, why: str = "") -> None:
        cause = f"{what} {holder.schema}.{holder.identifier} does not fit the new {self.relation.identifier}{why}"
        if not self.connection.is_projects(holder):
            raise DataError(f"{cause}, and is not part of this project. Nothing was changed. Mend or drop it first.")
        self.connection.reporter.info(f"{cause}. It is dropped until its model is next built.", self.connection.node)
