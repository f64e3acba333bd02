"""The commands that answer questions from metrics."""

from __future__ import annotations

import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from sqlmill import api
from sqlmill.cli import flags, wording
from sqlmill.cli.command import Call, Command
from sqlmill.cli.flags import TEXT_OR_JSON, Flag, local
from sqlmill.cli.tables import terminal_width
from sqlmill.errors import UsageError
from sqlmill.events import Output
from sqlmill.graph.results import Rows

if TYPE_CHECKING:
    from sqlmill.commands.metrics import ListedMetric, MetricList

_WIDTH = 100


def _names(words: Sequence[str]) -> list[str]:
    """Commas may separate them, as for `mf`. A call such as TimeDimension('metric_time', 'day') stays whole."""
    return [name.strip() for word in words for name in re.split(r",(?![^()]*\))", word) if name.strip()]


def _list(call: Call) -> None:
    found = api.metrics_list(_names(call.values["names"]), call.options, listener=call.listener)
    text = wording.as_json(found) if call.values["output"] == "json" else wording.printable("\n".join(_listed(found)))
    call.listener(Output(call.listener.code(text)))


def _listed(found: MetricList) -> Iterator[str]:
    if not found.metrics:
        yield "The project has no metrics to query."
    for number, metric in enumerate(found.metrics):
        yield from [""] * bool(number)
        yield f"{metric.name}  [{metric.type}]" + f"  {metric.label}" * (metric.label != metric.name)
        yield from _wrapped("", metric.description)
        for heading, names in _groups(metric).items():
            yield from _wrapped(f"{heading}:".ljust(12), ", ".join(names))
    for query in found.saved_queries:
        yield f"\n{query.name}  [saved query]"
        yield from _wrapped("", query.description)
        yield from _wrapped("metrics:".ljust(12), ", ".join(query.metrics))
        yield from _wrapped("by:".ljust(12), ", ".join(query.group_by))


def _groups(metric: ListedMetric) -> dict[str, list[str]]:
    def of(kind: str) -> list[str]:
        return [each.name for each in metric.group_by if each.kind == kind]

    grains = [f"__{grain}" for each in metric.group_by[:1] for grain in each.grains]
    return {"times": of("time"), "grains": grains, "dimensions": of("categorical"), "entities": of("entity")}


def _wrapped(heading: str, text: str) -> list[str]:
    first = f"  {heading}"
    return textwrap.wrap(text, _WIDTH, initial_indent=first, subsequent_indent=" " * len(first), break_long_words=False)


def _query(call: Call) -> None:
    values = call.values
    filters: dict[str, list[str]] = {}
    for text in values["filter"]:
        name, is_split, value = text.partition("=")
        if not is_split:
            raise UsageError(f"--filter takes NAME=VALUE, not '{text}'. A condition in SQL goes after --where.")
        filters.setdefault(name.strip(), []).append(value)
    found = api.metrics_query(
        _names([*values["names"], *values["metrics"]]),
        call.options,
        group_by=_names(values["group_by"]),
        order=_names(values["order"]),
        filters=filters,
        **call.passing("where limit start_time end_time saved_query explain"),
    )
    sql, rows = call.listener.code(found.sql), call.listener.rows(Rows(found.columns, found.rows))
    if values["output"] == "json":
        text = wording.as_json({"sql": sql} if values["explain"] else wording.records(rows))
    elif values["explain"]:
        text = sql
    elif values["output"] == "csv":
        from sqlmill.cli.csv_rows import as_csv

        text = as_csv(rows)
    else:
        text = wording.table(rows, terminal_width())
    call.listener(Output(wording.printable(text) if sys.stdout.isatty() else text))


COMMANDS = {
    "metrics list": Command("List metrics, and what each can be grouped by.", _list, (TEXT_OR_JSON,), "names..."),
    "metrics query": Command(
        "Print the numbers of the named metrics.",
        _query,
        (
            local("--group-by", "Dimensions and entities, such as metric_time__month.", list),
            local("--filter", "NAME=VALUE: keep the rows in which a dimension has this value.", list),
            local("--where", "A condition in SQL, such as \"{{ Dimension('order__total') }} > 9\".", list),
            local("--start-time", "The first day or moment.", flags.timestamp),
            local("--end-time", "The last day or moment.", flags.timestamp),
            Flag("--order", "Columns to sort by; -NAME descends.", list, from_environment=False, takes_minus=True),
            local("--limit", "At most this many rows.", int),
            local("--saved-query", "Run a saved query."),
            local("--explain", "Print the SQL, and run nothing.", bool),
            flags.TEXT_CSV_OR_JSON,
            local("--metrics", None, list),  # as `mf` takes them
        ),
        "names...",
    ),
}
