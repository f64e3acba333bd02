"""The functions whose effects a read-only transaction neither refuses nor undoes, such as dblink_exec and lo_export."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from sqlmill.engines.driver import Row
from sqlmill.graph.walking import reachable
from sqlmill.sql.reading import WriteRefused

# Only a volatile function may have effects. One in a trusted language, such as SQL, has just those of what it calls,
# whatever it declares. 16384 is the first oid that is not the server's own.
VOLATILE = """select lower(proname), case when lanpltrusted then pg_catalog.pg_get_functiondef(p.oid) end
from pg_catalog.pg_proc p join pg_catalog.pg_language l on l.oid = prolang
where provolatile = 'v' or (lanpltrusted and p.oid >= 16384)"""
_HARMLESS = re.compile(
    r"random(_normal)?|setseed|array_(sample|shuffle)|bernoulli|system(_rows|_time)?|normal_rand|"
    r"gen_(random_uuid|random_bytes|salt)|uuid(_generate_)?v\d\w*|pgp_\w+|clock_timestamp|timeofday|current_query|"
    r"currval|lastval|pg_(sleep\w*|\w+_size|stat_get_\w+|partition_\w+|is_in_recovery|lock_status)"
)


def refuse_effects(calls: Collection[str], volatile: Sequence[Row]) -> None:
    """`volatile` has the rows of VOLATILE."""
    bodies: dict[str, list[str | None]] = {}
    for name, body in volatile:
        if not _HARMLESS.fullmatch(name):
            bodies.setdefault(name, []).append(body)

    def called_by(name: str) -> set[str]:
        return {word for body in bodies[name] for word in re.findall(r"\w+", (body or "").lower())} & bodies.keys()

    for name in reachable(sorted(bodies.keys() & calls), called_by):
        if None in bodies[name]:
            raise WriteRefused(f"calls {name}(), which may write")
