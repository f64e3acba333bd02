"""How old a source's newest row is."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

from sqlmill.context.event_time import as_utc
from sqlmill.context.macro_scope import Overrides
from sqlmill.context.run_context import RunContext
from sqlmill.context.scope import scope_for
from sqlmill.engines.driver import Response
from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import Source
from sqlmill.graph.results import Result


def age_limits(source: Source) -> dict[str, timedelta]:
    """The ages beyond which a source has each status, the worse status first."""
    rules = {status: source.freshness[f"{status}_after"] for status in ("error", "warn")} if source.freshness else {}
    return {
        status: timedelta(**{f"{rule['period']}s": rule["count"]})
        for status, rule in rules.items()
        if rule.get("count") is not None and rule.get("period")
    }


def has_freshness(source: Source) -> bool:
    return bool(age_limits(source))


def check_freshness(context: RunContext, source: Source) -> Result:
    relation, rules = context.relation_of(source), source.freshness or {}
    scope = scope_for(context, source, overrides=Overrides({"this": relation}))
    if source.loaded_at_query:
        answer = scope.call("collect_freshness_custom_sql", relation, scope.render(source.loaded_at_query))
    elif source.loaded_at_field:
        answer = scope.call("collect_freshness", relation, source.loaded_at_field, rules.get("filter"))
    elif scope.follows("get_relation_last_modified") and not scope.engine.capabilities.hosts_adapter:
        row = scope.call("get_relation_last_modified", relation.information_schema(), [relation]).first_row()
        if not row:
            raise SqlmillError(f"get_relation_last_modified found no {relation}.")
        answer = Response(rows=[(row["last_modified"], row["snapshotted_at"])])
    else:
        answer = Response(rows=[scope.connection.catalog.last_changed(relation)])
    latest, checked = list(answer.first_row().values()) if hasattr(answer, "first_row") else answer.rows[0]
    try:
        latest, checked = datetime(1, 1, 1, tzinfo=UTC) if latest is None else as_utc(latest), as_utc(checked)
    except ValueError:
        raise SqlmillError(f"The load time must be a timestamp, and is '{latest}'.") from None
    age = checked - latest
    status = next((status for status, limit in age_limits(source).items() if age > limit), "pass")
    rule = rules.get(f"{status}_after")
    broken = f" {status}_after is {rule['count']} {rule['period']}{'s' * (rule['count'] != 1)}." if rule else ""
    newest = f"The newest row is {age.total_seconds() / 3600:,.1f} hours old, from {latest:%Y-%m-%d %H:%M:%S} UTC."
    return Result(
        node=source,
        status=status,
        message="The source has no rows." if latest.year == 1 else newest + broken,
        freshness={
            "max_loaded_at": latest,
            "snapshotted_at": checked,
            "max_loaded_at_time_ago_in_s": age.total_seconds(),
            "criteria": rules,
        },
    )
