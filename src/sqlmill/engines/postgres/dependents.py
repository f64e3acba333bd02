"""Changing a PostgreSQL relation without losing the views, grants and foreign keys that depend on it.

PostgreSQL ties a view to the very table that it was made from, so a rebuilt table leaves its views
behind. Everything here runs inside the node's transaction: if an object cannot be kept, nothing changes.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct, convert
from msgspec.structs import replace

from sqlmill.engines.connection import Connection, Steps
from sqlmill.engines.postgres import regclass
from sqlmill.engines.postgres.catalog import KINDS
from sqlmill.engines.postgres.privileges import ACCESS, Access, PrivilegeTransfer
from sqlmill.engines.relation import Relation
from sqlmill.engines.runs import BACKUP
from sqlmill.errors import DataError

# Two nodes that share a dependent view would each hold one parent and wait for the other's.
_ONE_AT_A_TIME = "select pg_advisory_xact_lock(hashtext('sqlmill'), hashtext('dependents'))"

_AS_READER = re.compile(r"security_invoker=(t|true|on|y|yes|1)", re.I)

# What others have added to a relation, and so goes when it is rebuilt.
# Each as a name and a definition that is equal for equal objects, of the row `c` of pg_class.
# The indexes of a model's config are left out. They are named by 32 hexadecimal digits.
_ADDITIONS = """array(
    select array[format('%sindex %I', case when indisunique then 'unique ' end, i.relname),
        substring(pg_get_indexdef(indexrelid) from ' (USING .*)')]
    from pg_index join pg_class i on i.oid = indexrelid
    where indrelid = c.oid and i.relname !~ '^[0-9a-f]{32}$'
        and not exists (select from pg_constraint where conrelid = c.oid and conindid = indexrelid)
    union all
    select array[format('constraint %I', conname), pg_get_constraintdef(k.oid)]
    from pg_constraint k where conrelid = c.oid and contype not in ('n', 't')
    union all
    select array[format('not null on %I', attname), ''] from pg_attribute
    where attrelid = c.oid and attnum > 0 and attnotnull and not attisdropped
    union all
    select array[format('default of %I', attname), pg_get_expr(adbin, adrelid)]
    from pg_attrdef join pg_attribute on attrelid = adrelid and attnum = adnum where adrelid = c.oid
    union all
    select array[format('trigger %I', tgname), regexp_replace(pg_get_triggerdef(t.oid), '^.*?TRIGGER \\S+ ', '')]
    from pg_trigger t where tgrelid = c.oid and not tgisinternal
    union all
    select array[format('rule %I', rulename), regexp_replace(pg_get_ruledef(r.oid), '^CREATE RULE \\S+ AS\\s+', '')]
    from pg_rewrite r where ev_class = c.oid and rulename <> '_RETURN'
    union all
    select array[format('policy %I', polname), coalesce(pg_get_expr(polqual, polrelid), '')]
    from pg_policy where polrelid = c.oid
    union all
    select array[format('statistics %I', stxname), ''] from pg_statistic_ext where stxrelid = c.oid
    union all
    select array[format('place in the publication %I', pubname), '']
    from pg_publication_rel join pg_publication p on p.oid = prpubid where prrelid = c.oid
)"""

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
select c.oid, parents, direct, nspname, relname, relkind,
    coalesce(' with (' || array_to_string(reloptions, ', ') || ')', ''),
    rtrim(pg_get_viewdef(c.oid), ';'), relispopulated,
    {ACCESS},
    (select string_agg(format('null::%s as %I', format_type(atttypid, atttypmod), attname), ', ' order by attnum)
        from pg_attribute where attrelid = c.oid and attnum > 0),
    array(
        select pg_get_indexdef(indexrelid) from pg_index where indrelid = c.oid
        union all select format('alter view %s alter %I set default %s', c.oid::regclass, attname,
                pg_get_expr(adbin, adrelid))
            from pg_attrdef join pg_attribute on attrelid = adrelid and attnum = adnum where adrelid = c.oid
        union all select pg_get_triggerdef(t.oid) from pg_trigger t where tgrelid = c.oid
        union all select pg_get_ruledef(r.oid) from pg_rewrite r where ev_class = c.oid and rulename <> '_RETURN'
        union all select format('comment on %s is %L', case
                when objsubid > 0 then format('column %s.%I', c.oid::regclass, attname)
                when relkind = 'm' then 'materialized view ' || c.oid::regclass
                else 'view ' || c.oid::regclass end, description)
            from pg_description left join pg_attribute on attrelid = objoid and attnum = objsubid
            where objoid = c.oid and classoid = 'pg_class'::regclass
    )
from views join pg_class c using (oid) join pg_namespace n on n.oid = relnamespace
order by depth, c.oid"""

_OWN = f"""
select c.oid,
    exists (select from pg_depend join pg_rewrite r on r.oid = objid and classid = 'pg_rewrite'::regclass
        where refclassid = 'pg_class'::regclass and refobjid = c.oid and ev_class <> c.oid),
    {ACCESS},
    {_ADDITIONS},
    case when relkind = 'v' then coalesce(reloptions, array[]::text[]) else array[]::text[] end,
    array(select array[nspname::text, t.relname::text, quote_ident(conname), pg_get_constraintdef(k.oid)]
        from pg_constraint k join pg_class t on t.oid = conrelid join pg_namespace n on n.oid = t.relnamespace
        where confrelid = c.oid and conrelid <> c.oid and conparentid = 0),
    concat_ws(', ', case when relrowsecurity then 'enable row level security' end,
        case when relforcerowsecurity then 'force row level security' end),
    array(select array[policyname::text, format('create policy %I on %s as %s for %s to %s', policyname,
            c.oid::regclass, permissive, cmd, (select string_agg(quote_ident(role), ', ') from unnest(roles) role))
            || coalesce(' using (' || qual || ')', '') || coalesce(' with check (' || with_check || ')', '')]
        from pg_policies where c.relrowsecurity and tablename = c.relname
        and schemaname = (select nspname from pg_namespace where oid = c.relnamespace))
from pg_class c where c.oid = """


class View(NamedTuple):
    oid: int
    parents: list[int]
    is_direct: bool
    relation: Relation
    options: str
    query: str
    is_populated: bool
    access: Access
    nulls: str  # a select list with its columns and their types
    extras: list[str]  # statements that restore indexes, defaults, triggers, rules and comments

    def create_sql(self, query: str, is_populated: bool) -> str:
        head = f"{self.relation.render()}{self.options} as {query}"
        if self.relation.is_view:
            return f"create or replace view {head}"
        return f"create materialized view {head}{'' if is_populated else ' with no data'}"


class Attached(Struct, array_like=True):
    """What is attached to the relation itself."""

    oid: int
    has_views: bool
    access: Access
    additions: list[tuple[str, str]]  # each name and definition
    view_options: list[str]
    foreign_keys: list[list[str]]  # each holder's schema and name, and the key's name and definition
    row_security: str
    policies: list[list[str]]  # each name, and its statement

    @property
    def hides_rows(self) -> bool:
        """Whether it hides rows from some of those who may select from it."""
        return bool(self.row_security) or any(map(_AS_READER.fullmatch, self.view_options))


class PendingSteps(Struct):
    """Work that waits for a node's post-hooks: those inside its transaction, and those outside it too."""

    before_commit: list[Callable[[], None]] = []
    before_unlock: list[Callable[[], None]] | None = None  # None while no relation is locked

    def after_hooks(self, step: Callable[[], None]) -> None:
        (self.before_commit if self.before_unlock is None else self.before_unlock).append(step)


class Dependents:
    def __init__(self, connection: Connection, relation: Relation, pending: PendingSteps) -> None:
        self.connection, self.relation, self._pending = connection, relation, pending

    def swap(self, built: Relation, new: Relation, steps: Steps | None = None) -> None:
        connection, old = self.connection, self.relation
        own = self._own()
        views = self._views(own)
        self._refuse_wrong_reads(views, built)
        retired = steps.backup if steps else connection.staging_relation(old, BACKUP)
        statements, drop = self._without_keys(own), steps.drop if steps else connection.drop
        if steps:
            steps.rename(old, retired)
            steps.rename(built, new)
        else:
            statements += [connection.ddl.rename(old, retired), connection.ddl.rename(built, new)]
        if own.row_security and new.is_table:
            statements.append(f"alter table {new.render()} {own.row_security}")
        if own.view_options and new.is_view:
            statements.append(f"alter view {new.render()} set ({', '.join(own.view_options)})")
        if not (views or steps):
            statements.append(connection.ddl.drop(retired))
        if statements:
            connection.execute(";\n".join(statements))
        access = own.access
        if own.hides_rows and new.type != old.type:
            access = replace(access, held=[], has_newer_defaults=False)
            connection.warn(
                f"{new.schema}.{new.identifier} is no longer a {old.type}, and cannot hide rows as it did. "
                "So others' privileges on it were not kept."
            )
        is_nodes_own = new.identifier == getattr(connection.node, "alias", None)  # not its latest version's view
        grants = (connection.config.get("grants") or {}) if is_nodes_own else {}
        PrivilegeTransfer(connection, access, new, grants).complete()
        if views or steps:
            changed = [view for view in views if view.is_direct and not self._repoint(view)]
            remade = self._with_descendants(changed, views)
            self._drop(remade)
            drop(retired)
            self._restore(remade)
        # A post-hook may make the unique index that a key needs, or a policy of its own.
        self._pending.before_commit.append(lambda: self._restore_keys(own))
        if new.is_table and own.policies:
            self._pending.before_commit.append(lambda: self._restore_policies(own, new))
        if own.additions:
            self._pending.after_hooks(lambda: self._name_dropped(own, new))

    def _name_dropped(self, own: Attached, new: Relation) -> None:
        """Warn of the additions that went with the old relation, unless a contract or a hook has made them again."""
        found = self.connection.query(f"select {_ADDITIONS} from pg_class c where oid = {regclass(new)}")
        present = [each for (additions,) in found for each in additions]
        names = {name for name, _ in present}
        definitions = {(name.split()[0], definition) for name, definition in present if not name.startswith("default")}
        self.connection.warn_of_dropped(
            new,
            [
                f"{name}: {definition}" if definition else name
                for name, definition in own.additions
                if name not in names and not (definition and (name.split()[0], definition) in definitions)
            ],
        )

    def truncate(self) -> None:
        """Empty a table that foreign keys point at. `delete` would fire their ON DELETE in other people's tables."""
        self.connection.execute(_ONE_AT_A_TIME)
        own = self._own()
        self.connection.execute(";\n".join([*self._without_keys(own), f"truncate table {self.relation.render()}"]))
        self._pending.before_commit.append(lambda: self._restore_keys(own))

    def _without_keys(self, own: Attached) -> list[str]:
        return [f"alter table {self._named(key[0], key[1])} drop constraint {key[2]}" for key in own.foreign_keys]

    def _restore_keys(self, own: Attached) -> None:
        for schema, table, name, definition in own.foreign_keys:
            holder = self._named(schema, table)
            again = f"alter table {holder} drop constraint if exists {name}, add constraint {name} {definition}"
            if not self.connection.attempt(again):
                self._report_misfit(holder, f"The foreign key {name} of")

    def _restore_policies(self, own: Attached, table: Relation) -> None:
        held = f"select polname from pg_policy where polrelid = {regclass(table)}"
        present = {name for (name,) in self.connection.query(held)}
        for name, statement in own.policies:
            if name not in present and not self.connection.attempt(statement):
                raise DataError(f"The policy {name} does not fit the new {table.identifier}. Nothing was changed.")

    def _refuse_wrong_reads(self, views: list[View], built: Relation) -> None:
        name = self.relation.identifier or ""
        if any(view.relation.identifier == built.identifier for view in views):
            raise DataError(f"The new {name} reads a view of the old one, so it would read itself.")
        # `from m t(a, b)` takes the columns by position, so a new order would swap the view's values.
        by_position = re.compile(rf'\b{re.escape(name)}"? ("[^"]+"|\w+)\(')
        for view in (view for view in views if view.is_direct and by_position.search(view.query)):
            old, new = (
                [column.name for column in self.connection.catalog.columns(each)] for each in (self.relation, built)
            )
            if old != new[: len(old)] and not self.connection.context.is_built_by_project(view.relation):
                self._report_misfit(view.relation, "The view")

    def alter(self, sql: str) -> None:
        """Alter a column with the table's views dropped meanwhile, as PostgreSQL refuses while one reads it."""
        views = self._views(self._own())
        self._drop(views)
        self.connection.execute(sql)
        self._restore(views)

    def _own(self) -> Attached:
        rows = self.connection.query(_OWN + regclass(self.relation))
        if not rows:
            raise DataError(f"{self.relation.render()} was dropped while it was being rebuilt. Run again.")
        return convert(rows[0], Attached)

    def _views(self, own: Attached) -> list[View]:
        if not own.has_views:
            return []
        rows = self.connection.query(f"{_ONE_AT_A_TIME};{_VIEWS.replace('{oid}', str(own.oid))}")
        return [convert((*row[:3], self._named(row[3], row[4], KINDS[row[5]]), *row[6:]), View) for row in rows]

    def _named(self, schema: str, name: str, kind: str = "table") -> Relation:
        return type(self.relation)(self.relation.database, schema, name, kind)

    def _repoint(self, view: View) -> bool:
        """Replace a view in place, which keeps all that depends on it. It fails if the view's columns change."""
        return view.relation.is_view and self.connection.attempt(view.create_sql(view.query, True)) is not None

    @staticmethod
    def _with_descendants(roots: list[View], views: list[View]) -> list[View]:
        reached = {view.oid for view in roots}
        for view in views:
            if not reached.isdisjoint(view.parents):
                reached.add(view.oid)
        return [view for view in views if view.oid in reached]

    def _drop(self, views: list[View]) -> None:
        if views:
            self.connection.execute(";\n".join(self.connection.ddl.drop(view.relation) for view in reversed(views)))

    def _restore(self, views: list[View]) -> None:
        connection, lost = self.connection, []
        for view in views:
            if connection.attempt(view.create_sql(view.query, view.is_populated)):
                PrivilegeTransfer(connection, view.access, view.relation, {}).complete()
                if view.extras:
                    connection.execute(";\n".join(view.extras))
            elif connection.context.is_built_by_project(view.relation):
                lost.append(view)
            else:
                cause = lost[-1].relation.identifier if lost and not view.is_direct else None
                through = f" (it reads {cause}, which no longer fits)" if cause else ""
                self._report_misfit(view.relation, f"The {str(view.relation.type).replace('_', ' ')}", through)
        for view in lost:
            if view.access.is_customised or view.options or any(sql.startswith("CREATE") for sql in view.extras):
                self._leave_placeholder(view)
                self._report_misfit(view.relation, "The view", outcome="cannot be read")
            else:
                connection.context.on_dropped(view.relation)
                self._report_misfit(view.relation, "The view")

    def _leave_placeholder(self, view: View) -> None:
        """Make a view that fails when it is read, to hold the privileges until its model's next build."""
        reason = self.connection.text(f"{view.relation.identifier} must be built again")
        self.connection.execute(view.create_sql(f"select {view.nulls} where {reason}::text::boolean", False))
        PrivilegeTransfer(self.connection, view.access, view.relation, {}).complete()
        for sql in view.extras:
            self.connection.attempt(sql)  # a rule may not fit either

    def _report_misfit(self, holder: Relation, what: str, why: str = "", outcome: str = "is dropped") -> None:
        cause = f"{what} {holder.schema}.{holder.identifier} does not fit the new {self.relation.identifier}{why}"
        if not self.connection.context.is_built_by_project(holder):
            raise DataError(f"{cause}, and is not part of this project. Nothing was changed. Mend or drop it first.")
        self.connection.reporter.info(f"{cause}. It {outcome} until its model is next built.", self.connection.node)
