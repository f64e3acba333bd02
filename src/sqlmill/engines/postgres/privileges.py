"""Giving a relation the owner and the privileges of the one that it replaces, and no others.

A new relation starts with its creator's default privileges, which the old one may have been stripped of:
https://www.postgresql.org/docs/current/sql-alterdefaultprivileges.html
"""

from __future__ import annotations

from msgspec import Struct

from sqlmill.engines.connection import Connection
from sqlmill.engines.ddl import Ddl
from sqlmill.engines.postgres import regclass
from sqlmill.engines.relation import Relation
from sqlmill.graph.nodes import Json

_ENTRY = """json_build_array(case grantee when 0 then 'public' else pg_get_userbyid(grantee) end,
    lower(privilege_type), {column}, is_grantable, pg_get_userbyid(grantor))"""
_DEFAULTS = """pg_default_acl d, aclexplode(defaclacl) where pg_get_userbyid(defaclrole) = current_user
    and defaclobjtype = 'r' and defaclnamespace in (0, c.relnamespace) and grantee <> defaclrole"""

# An `Access`, of the row `c` of pg_class.
ACCESS = f"""json_build_object('owner', pg_get_userbyid(c.relowner), 'builder', current_user,
    'held', array(select {_ENTRY.format(column="attname")} from (
        select null as attname, (aclexplode(c.relacl)).*
        union all
        select attname, (aclexplode(attacl)).* from pg_attribute where attrelid = c.oid and not attisdropped
    ) acl where grantee <> c.relowner),
    'defaults', array(select {_ENTRY.format(column="null")} from {_DEFAULTS}),
    'has_newer_defaults', exists (select from {_DEFAULTS}
        and age(d.xmin) < (select age(xmin) from pg_type where oid = c.reltype)))"""


class Privilege(Struct, array_like=True):
    grantee: str
    name: str
    column: str | None
    is_grantable: bool
    grantor: str

    def is_among(self, others: list[Privilege]) -> bool:
        return any((self.grantee, self.name, self.column) == (o.grantee, o.name, o.column) for o in others)

    def is_configured(self, grants: Json) -> bool:
        names = (name for key in grants if key.lower() in (self.name, "all") for name in grants[key])
        return self.grantee.lower() in (name.strip('"').lower() for name in names)


class Access(Struct):
    owner: str
    builder: str
    held: list[Privilege]
    defaults: list[Privilege]  # what a relation that is made now starts with
    has_newer_defaults: bool  # they were altered after this relation was made

    @property
    def is_customised(self) -> bool:
        return bool(self.held or self.defaults) or self.owner != self.builder


def revoke_sql(ddl: Ddl, relation: Relation, privileges: list[Privilege]) -> list[str]:
    return [ddl.revoke(relation, each.name, [ddl.grantee(each.grantee)]) for each in privileges]


class PrivilegeTransfer:
    """Gives `new` the old access. If it has a `grants` config, only that and default privileges stay, as in dbt."""

    def __init__(self, connection: Connection, old: Access, new: Relation, grants: Json) -> None:
        self._connection, self._old, self._new, self._grants = connection, old, new, grants

    def complete(self) -> None:
        connection, old = self._connection, self._old
        unasked = [each for each in old.defaults if not each.is_configured(self._grants)]
        statements = revoke_sql(connection.ddl, self._new, unasked)
        if old.owner != old.builder:  # first, since a grant to the present owner would pass to the next
            statements = [] if self._give_to_owner(statements) else [self._owners_access()]
        kept = [each for each in old.held if self._stays(each)]
        if any(each.column for each in kept):
            present = {None, *(column.name for column in connection.catalog.columns(self._new))}
            kept = [each for each in kept if each.column in present]
        if statements := statements + [self._grant_sql(each) for each in kept if each.grantor == old.owner]:
            connection.execute(";\n".join(statements))
        for each in (each for each in kept if each.grantor != old.owner):
            # Only its grantor can revoke a privilege, and it goes when the grantor's own does.
            grantor, builder = (f"set local role {Relation.quoted(role)}" for role in (each.grantor, old.builder))
            if not connection.attempt(f"{grantor}; {self._grant_sql(each)}; {builder}"):
                connection.execute(self._grant_sql(each))
        withheld = {each.grantee for each in unasked if each.grantee != old.owner and not each.is_among(old.held)}
        if withheld and old.has_newer_defaults:
            self._warn(
                f"keeps the privileges that it had, so {', '.join(sorted(withheld))} did not get the newer default "
                "ones. Grant them once, and they stay."
            )

    def _stays(self, held: Privilege) -> bool:
        if not self._grants or held.is_configured(self._grants):
            return True
        is_emptied = any(key.lower() in (held.name, "all") and not self._grants[key] for key in self._grants)
        return not is_emptied and (held.column is not None or held.is_among(self._old.defaults))

    def _grant_sql(self, held: Privilege) -> str:
        privilege = f"{held.name} ({Relation.quoted(held.column)})" if held.column else held.name
        sql = self._connection.ddl.grant(self._new, privilege, [self._connection.ddl.grantee(held.grantee)])
        return f"{sql} with grant option" if held.is_grantable else sql

    def _give_to_owner(self, revoking: list[str]) -> bool:
        """Try to give it its old owner. A view reads as its owner, so one they could not run stays the builder's."""
        connection, owner = self._connection, self._old.owner
        unreadable = (
            "select exists (select from pg_rewrite r\n"
            "join pg_depend on classid = 'pg_rewrite'::regclass and objid = r.oid\n"
            f"where ev_class = {regclass(self._new)} and case when refclassid = 'pg_class'::regclass\n"
            f"and refobjid <> ev_class then not has_any_column_privilege({connection.text(owner)}, refobjid, 'select')"
            " end)"
        )
        is_unreadable = connection.execute(";\n".join([*revoking, unreadable])).rows[0][0]
        giving = f"alter table {self._new.render()} owner to {Relation.quoted(owner)}"
        return not is_unreadable and connection.attempt(giving) is not None

    def _owners_access(self) -> str:
        self._warn(f"now belongs to {self._old.builder}, as {self._old.owner} lacks a privilege that its owner needs.")
        return self._connection.ddl.grant(self._new, "all", [Relation.quoted(self._old.owner)])

    def _warn(self, text: str) -> None:
        self._connection.warn(f"{self._new.schema}.{self._new.identifier} {text}")
