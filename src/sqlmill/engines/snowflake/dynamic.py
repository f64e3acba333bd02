"""A dynamic table's settings, and how they differ from those of the stored one.

https://docs.snowflake.com/en/sql-reference/sql/create-dynamic-table
https://docs.snowflake.com/en/sql-reference/sql/show-dynamic-tables
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple, Self

from sqlmill.engines.ddl import as_list
from sqlmill.errors import TemplateError
from sqlmill.graph.nodes import Json
from sqlmill.sql.scripts import spans

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
_SHOWN_AS = re.compile(r"(?:linear|(?:immutable|frozen) where)\s*(\(.*\))", re.I | re.S)


def _words(sql: str | None) -> list[str]:
    """SQL as Snowflake reads it: without comments or spacing, and in one letter case outside of quotes."""
    return [
        f"{kind} {token.text}"
        if (kind := token.token_type.name).endswith("STRING")
        else token.text.upper()
        if kind != "IDENTIFIER"
        else token.text
        for span in spans(sql or "", "snowflake") or []
        for token in span.tokens
    ]


def _expression(sql: str | None) -> list[str]:
    words = _words(shown[1] if (shown := _SHOWN_AS.fullmatch((sql or "").strip())) else sql)
    while words[:1] == ["("] and words[-1] == ")":
        words = words[1:-1]
    return words


def _lag(text: str | None) -> int | str:
    """Snowflake shows 60 minutes as 1 hour."""
    parts = re.findall(rf"(\d+)\s*({'|'.join(_SECONDS)})", lowered := (text or "").strip().lower())
    return sum(int(count) * _SECONDS[unit] for count, unit in parts) or lowered


def _name(warehouse: str | None) -> str:
    return (warehouse or "").strip('"').upper()


class DynamicTable(NamedTuple):
    """The fields have the names that macros know from dbt."""

    target_lag: str | None
    scheduler: str
    snowflake_warehouse: str  # the one that refreshes it
    snowflake_initialization_warehouse: str | None
    refresh_mode: str
    initialize: str
    cluster_by: str | None
    immutable_where: str | None
    transient: bool | None
    row_access_policy: str | None
    table_tag: str | None
    copy_grants: bool

    @classmethod
    def of(cls, config: Json) -> Self:
        lag, warehouse = config.get("target_lag"), config.get("refresh_warehouse") or config.get("snowflake_warehouse")
        scheduler = str(config.get("scheduler") or ("enable" if lag else "disable")).upper()
        if not warehouse:
            raise TemplateError("A dynamic table needs the config 'snowflake_warehouse'.")
        if scheduler != ("ENABLE" if lag else "DISABLE"):
            raise TemplateError("A dynamic table's 'scheduler' is ENABLE with a 'target_lag', and DISABLE without one.")
        return cls(
            target_lag=lag,
            scheduler=scheduler,
            snowflake_warehouse=warehouse,
            snowflake_initialization_warehouse=config.get("snowflake_initialization_warehouse"),
            refresh_mode=str(config.get("refresh_mode") or "auto").upper(),
            initialize=str(config.get("initialize") or "on_create").upper(),
            cluster_by=", ".join(as_list(config.get("cluster_by"))) or None,
            immutable_where=config.get("immutable_where"),
            transient=config.get("transient"),
            row_access_policy=config.get("row_access_policy"),
            table_tag=config.get("table_tag"),
            copy_grants=bool(config.get("copy_grants")),
        )

    def changes_from(self, shown: Json) -> Json:
        """The settings that differ from a row of SHOW DYNAMIC TABLES, with their new values."""
        compared: dict[str, tuple[str, Callable[[str | None], object]]] = {
            "target_lag": ("target_lag", _lag),
            "scheduler": ("scheduler", lambda text: text or "ENABLE"),
            "snowflake_warehouse": ("warehouse", _name),
            "snowflake_initialization_warehouse": ("initialization_warehouse", _name),
            "cluster_by": ("cluster_by", _expression),
            "immutable_where": ("immutable_where", _expression),
        }
        if self.refresh_mode != "AUTO":  # under which Snowflake shows the mode that it chose
            compared["refresh_mode"] = ("refresh_mode", str)
        wanted = self._asdict()
        changed = [key for key, (column, read) in compared.items() if read(wanted[key]) != read(shown.get(column))]
        if self.transient is not None and bool(self.transient) != ("TRANSIENT" in _words(shown["text"])[:4]):
            changed.append("transient")
        return {key: wanted[key] for key in changed}


class InteractiveTable(NamedTuple):
    """With a `target_lag` it refreshes itself: https://docs.snowflake.com/en/sql-reference/sql/create-interactive-table"""

    cluster_by: str
    target_lag: str | None
    refresh_warehouse: str | None
    snowflake_initialization_warehouse: str | None

    @classmethod
    def of(cls, config: Json) -> Self:
        lag, warehouse = config.get("target_lag"), config.get("refresh_warehouse") or config.get("snowflake_warehouse")
        if not (keys := ", ".join(as_list(config.get("cluster_by")))):
            raise TemplateError("An interactive table needs the config 'cluster_by'.")
        if lag and not warehouse:
            raise TemplateError("An interactive table with a 'target_lag' needs the config 'snowflake_warehouse'.")
        first_warehouse = config.get("snowflake_initialization_warehouse")
        return cls(keys, lag, warehouse, first_warehouse) if lag else cls(keys, None, None, None)

    def changes_from(self, shown: Json) -> Json:
        """The settings that differ from a row of SHOW INTERACTIVE TABLES, with their new values."""
        compared: dict[str, tuple[str, Callable[[str | None], object]]] = {
            "cluster_by": ("cluster_by", _expression),
            "target_lag": ("target_lag", _lag),
            "refresh_warehouse": ("refresh_warehouse", _name),
        }
        if shown.get("initialization_warehouse"):  # which is empty once the table has been filled
            compared["snowflake_initialization_warehouse"] = ("initialization_warehouse", _name)
        wanted = self._asdict()
        return {
            key: wanted[key] for key, (name, read) in compared.items() if read(wanted[key]) != read(shown.get(name))
        }


def is_defined_as(shown: Json, sql: str) -> bool:
    """Whether the statement that made a dynamic table ends with this query."""
    made, query = _words(shown["text"]), _words(sql)
    return any(made[-len(ending) :] == ending for ending in (["AS", "(", *query, ")"], ["AS", *query]))
