"""Cross-database macros. Most are the methods of the engine's dialect."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from sqlmill.builtins.registry import add_dispatched, dispatched, macro
from sqlmill.engines.dialect import CrossDatabase, Sql
from sqlmill.errors import TemplateError
from sqlmill.workspace.macros import Builtin

if TYPE_CHECKING:
    from sqlmill.context.scope import Scope


def _from_dialect(method: str) -> Builtin:
    return lambda scope, /, *args, **kwargs: getattr(scope.dialect, method)(*args, **kwargs)


for _method in vars(CrossDatabase):
    if not _method.startswith("_"):
        add_dispatched(_method.rstrip("_"), _from_dialect(_method), getattr(CrossDatabase, _method))


@macro
def default_last_day(scope: Scope, date: Sql, datepart: Sql) -> str:
    """For an override of `last_day` to fall back on."""
    return scope.dialect.last_day(date, datepart)


@dispatched
def get_powers_of_two(scope: Scope, upper_bound: Any) -> int:
    if upper_bound <= 0:
        raise TemplateError("upper_bound must be positive.")
    return max(1, (int(upper_bound) - 1).bit_length())


@dispatched
def generate_series(scope: Scope, upper_bound: Any) -> str:
    """The numbers from 1, as sums of binary digits, which needs no engine's own series."""
    places = range(get_powers_of_two(scope, upper_bound))
    number = " + ".join(f"bit_{place}.digit * power(2, {place})" for place in places)
    digits = " cross join ".join(f"digits as bit_{place}" for place in places)
    return (
        "with digits as (select 0 as digit union all select 1),\n"
        f"numbers as (select {number} + 1 as generated_number from {digits})\n"
        f"select * from numbers where generated_number <= {upper_bound} order by generated_number"
    )


@dispatched
def get_intervals_between(scope: Scope, start_date: Sql, end_date: Sql, datepart: Sql) -> Any:
    if not scope.execute:
        return 1
    return scope.connection.query(f"select {scope.call('datediff', start_date, end_date, datepart)}")[0][0]


@dispatched
def date_spine(scope: Scope, datepart: Sql, start_date: Sql, end_date: Sql) -> str:
    numbers = generate_series(scope, get_intervals_between(scope, start_date, end_date, datepart))
    start_date, end_date = (scope.dialect.spine_bound(datepart, date) for date in (start_date, end_date))
    step = scope.call("dateadd", datepart, "row_number() over (order by generated_number) - 1", start_date)
    return (
        f"with series as ({numbers}),\nspine as (select ({step}) as date_{datepart} from series)\n"
        f"select * from spine where date_{datepart} <= {end_date}"
    )


@macro
def convert_datetime(scope: Scope, date_str: Any, date_fmt: str) -> datetime:
    return datetime.strptime(str(date_str), date_fmt)


@macro
def dates_in_range(
    scope: Scope,
    start_date_str: Any,
    end_date_str: Any = None,
    in_fmt: str = "%Y%m%d",
    out_fmt: str | None = "%Y%m%d",
) -> list[Any]:
    start, end = (convert_datetime(scope, text, in_fmt) for text in (start_date_str, end_date_str or start_date_str))
    if end < start:
        raise TemplateError(f"The range starts at {start}, after its end at {end}.")
    days = [start + timedelta(days=offset) for offset in range((end - start).days + 1)]
    return [day.strftime(out_fmt) for day in days] if out_fmt else list(days)


@macro
def partition_range(scope: Scope, raw_partition_date: Any, date_fmt: str = "%Y%m%d") -> list[Any]:
    start, _, end = str(raw_partition_date).partition(",")
    return dates_in_range(scope, start.strip(), end.strip() or None, date_fmt)


@macro
def py_current_timestring(scope: Scope) -> str:
    scope.mark_unrepeatable()
    return datetime.now().strftime("%Y%m%d%H%M%S%f")
