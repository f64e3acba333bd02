"""Answering questions from the project's metrics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date, datetime, time

from msgspec import Struct
from msgspec.structs import replace

from sqlmill.commands.session import Session, open_session
from sqlmill.context.scope import Scope
from sqlmill.engines.driver import Row
from sqlmill.errors import DatabaseError, UsageError
from sqlmill.events import Listener
from sqlmill.graph.nodes import Built, Metric
from sqlmill.metrics.layer import SemanticLayer
from sqlmill.metrics.request import FilterValue, GroupBy, MetricSql, Request
from sqlmill.project.options import Options
from sqlmill.wording import suggested


class ListedMetric(Struct):
    name: str
    label: str
    description: str
    type: str
    group_by: list[GroupBy]


class ListedQuery(Struct):
    name: str
    description: str
    metrics: list[str]
    group_by: list[str]


class MetricList(Struct):
    metrics: list[ListedMetric]
    saved_queries: list[ListedQuery]


class MetricRows(Struct):
    sql: str
    columns: list[str] = []  # what is grouped by, and then the metrics
    rows: list[Row] = []


def metrics_list(
    names: Sequence[str] = (), options: Options | None = None, *, listener: Listener | None = None
) -> MetricList:
    """Each metric, or each of those named, with what it can be grouped by. It needs no connection."""
    with open_session("metrics list", options, listener, writes_manifest=False, read_only=True) as session:
        layer = SemanticLayer(session.workspace)
        for issue in layer.issues():
            if issue.is_error and not names:
                session.reporter.warn("SemanticValidationFailure", str(issue.as_error(session.workspace)))
        usable = [each for _, each in sorted(layer.definitions.metrics.items()) if layer.is_valid(each)]
        metrics = [_visible(layer, name) for name in _texts(names)] or [each for each in usable if not each.is_hidden]
        found = MetricList([], [])
        for metric in metrics:
            label, group_by = metric.label or metric.name, layer.group_bys([metric.name])
            found.metrics.append(ListedMetric(metric.name, label, metric.description, metric.type, group_by))
        for name, query in () if names else sorted(layer.definitions.saved_queries.items()):
            params, description = query.query_params, query.description or ""
            found.saved_queries.append(ListedQuery(name, description, params["metrics"], params["group_by"]))
        return found


def metrics_query(
    metrics: Sequence[str] = (),
    options: Options | None = None,
    *,
    group_by: Sequence[str] = (),
    where: Sequence[str] = (),
    filters: Mapping[str, FilterValue | Sequence[FilterValue]] = {},
    order: Sequence[str] = (),
    limit: int | None = None,
    start_time: date | None = None,
    end_time: date | None = None,
    saved_query: str | None = None,
    explain: bool = False,
    listener: Listener | None = None,
) -> MetricRows:
    """`where` is SQL. The values in `filters` never are, so they may come from anyone. `explain` runs nothing."""
    start, end = _moment(start_time), _moment(end_time)
    if not (metrics or saved_query):
        raise UsageError("Name a metric, or a saved query with --saved-query. `sqlmill metrics list` shows them.")
    if start and end and start > end:
        raise UsageError("The start time is after the end time.")
    if limit is not None and limit < 1:  # MetricFlow would take 0 for no limit
        raise UsageError("A limit must be at least 1.")
    with open_session("metrics query", options, listener, writes_manifest=False, read_only=True) as session:
        layer = SemanticLayer(session.workspace)
        layer.issues()  # so that a missing MetricFlow is the first thing said
        saved = layer.saved_query(saved_query) if saved_query else Request(metrics=())
        groups = list(dict.fromkeys([*saved.group_by, *_texts(group_by)]))
        request = replace(
            saved,
            metrics=list(dict.fromkeys([*saved.metrics, *(_visible(layer, name).name for name in _texts(metrics))])),
            group_by=groups,
            where=[*saved.where, *_texts(where)],
            filters={name: _values(given) for name, given in filters.items()},
            order_by=_texts(order) or saved.order_by or groups,  # or a limit would keep any rows
            limit=saved.limit if limit is None else limit,
            start_time=start,
            end_time=end,
        )
        session.use(set())  # for --defer
        query = layer.sql(request)
        sql = query.in_context(session.context)
        return MetricRows(sql) if explain else _run(session, query, sql)


def _run(session: Session, query: MetricSql, sql: str) -> MetricRows:
    context = session.context
    connection = Scope(context, context.workspace.project.name, None, execute=True).connection
    try:
        response = connection.execute(sql)
    except DatabaseError:
        for node in map(session.manifest.nodes.__getitem__, query.reads):
            if isinstance(node, Built) and not context.database.find(context.relation_to_read(node)):
                command = suggested("build", "--select", f"+{node.name}")
                raise UsageError(f"'{node.name}' is not built. Run {command}.") from None
        raise
    return MetricRows(sql, response.columns, response.rows)


def _visible(layer: SemanticLayer, name: str) -> Metric:
    if (metric := layer.metric(name)).is_hidden:
        raise UsageError(f"The metric '{name}' is hidden: it is there for other metrics to use.")
    return metric


def _texts(given: Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _values(given: FilterValue | Sequence[FilterValue]) -> Sequence[FilterValue]:
    return [given] if isinstance(given, str) or not isinstance(given, Sequence) else given


def _moment(given: date | None) -> datetime | None:
    if not isinstance(given, datetime):
        return datetime.combine(given, time()) if given else None
    if given.tzinfo:
        raise UsageError("Give a time without a zone: it is compared with the times as they are stored.")
    return given
