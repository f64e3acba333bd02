"""Microbatch models: one incremental run for each span of `event_time`."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlmill.context.batch import Batch
from sqlmill.context.event_time import as_utc, sample_window, shift, truncate
from sqlmill.context.macro_scope import Overrides
from sqlmill.context.run_context import RunContext
from sqlmill.context.scope import Scope, scope_for
from sqlmill.engines.relation import Relation
from sqlmill.errors import SqlmillError
from sqlmill.events import BatchFinished, BatchStarted
from sqlmill.graph.nodes import Model
from sqlmill.graph.results import Result
from sqlmill.run.attempt import failure
from sqlmill.run.row_hooks import changes_rows

Span = tuple[datetime, datetime]
_ID_FORMATS = {"hour": "%Y%m%dT%H", "day": "%Y%m%d", "month": "%Y%m", "year": "%Y"}
_SHOWN_FORMATS = {"hour": "%Y-%m-%d %H:00", "day": "%Y-%m-%d", "month": "%Y-%m", "year": "%Y"}


class _Plan(NamedTuple):
    spans: list[Span]
    adds_before: datetime | None  # earlier batches only add rows, as they catch up or sample
    done_earlier: Sequence[Span] = ()  # by the run that this one retries


def _begin(scope: Scope) -> datetime:
    try:
        return as_utc(scope.settings["begin"])
    except ValueError:
        raise SqlmillError(f"'begin' must be a date such as 2024-01-01, not '{scope.settings['begin']}'.") from None


def _usual_start(scope: Scope, now: datetime) -> datetime:
    grain = scope.settings["batch_size"]
    return shift(truncate(now, grain), grain, -int(scope.settings["lookback"] or 0))


def _spans(start: datetime, end: datetime, grain: str) -> list[Span]:
    start = truncate(start, grain)
    spans: list[Span] = []
    while start < end or not spans:
        spans.append((start, start := shift(start, grain, 1)))
    return spans


def _plan(scope: Scope, table: Relation | None) -> _Plan:
    options, grain, now = scope.run.options, scope.settings["batch_size"], scope.workspace.invocation.started_at
    if options.event_time_start and options.event_time_end:
        return _Plan(_spans(as_utc(options.event_time_start), as_utc(options.event_time_end), grain), None)
    if options.sample:
        start, end = sample_window(options.sample, now)
        return _Plan(_spans(start, end, grain), end)
    begin = _begin(scope)
    if table is None:
        return _Plan(_spans(begin, now, grain), None)
    # Runs may have been missed, so it starts no later than the last batch that has rows.
    latest, usual = (
        scope.connection.catalog.latest_moment(table, scope.settings["event_time"], now),
        _usual_start(scope, now),
    )
    return _Plan(_spans(max(begin, min(usual, begin if latest is None else as_utc(latest))), now, grain), usual)


def _rest_of_last_run(scope: Scope, model: Model) -> _Plan | None:
    """What a retry has left to do. None: it must start again."""
    options, grain = scope.run.options, scope.settings["batch_size"]
    earlier = scope.run.earlier_batches.get(model.unique_id) or {}
    done, left = (
        sorted((as_utc(start), as_utc(end)) for start, end in earlier.get(key) or ())
        for key in ("successful", "failed")
    )
    if not (done and left) or any(_spans(*span, grain) != [span] for span in left):
        return None
    if any(changes_rows(scope, hook) for hook in model.config["pre-hook"]):  # it might undo the committed batches
        return None
    if options.event_time_start:
        return _Plan(left, None, done)
    if options.sample:
        return _Plan(left, left[-1][1], done)
    # That run's last batch tells when it ran, so a retry on the next day still replaces what it would have.
    usual, begin = _usual_start(scope, max(done + left)[0]), _begin(scope)
    left = [span for span in left if span[1] > begin]
    return _Plan(left, usual, done) if left else None


def run_batches(
    context: RunContext, model: Model, prepare: Callable[[Overrides, Batch], Scope], send: Callable[[Scope], object]
) -> Result:
    """Batches run in order and stop at a failure, so that the next run finds the gap at the table's end."""
    planning, grain = scope_for(context, model), model.config["batch_size"]
    existing = context.database.find(context.relation_of(model))
    table = existing if existing and existing.is_table else None
    if plan := table and _rest_of_last_run(planning, model):
        context.reporter.info(f"{model.name}: the last run committed {_listed(plan.done_earlier, grain)}.", model)
    else:
        table = None if planning.call("should_full_refresh") else table
        plan = _plan(planning, table)
    spans = plan.spans[-1:] if context.options.empty else plan.spans
    # A full refresh that fails half way must leave the old table, so its batches are committed together.
    is_rebuild = table is None and existing is not None and planning.connection.capabilities.has_transactions
    committed, until = 0, max([*plan.done_earlier, *spans])[1]
    for number, (start, end) in enumerate(spans, 1):
        batch = Batch(
            start.strftime(_ID_FORMATS[grain]),
            (start, end),
            replaces_table=table is None and number == 1,
            shares_transaction=is_rebuild and number < len(spans),
            catches_up=plan.adds_before is not None and start < plan.adds_before,
            backfills_until=until if table and plan.adds_before is None else None,
        )
        skipped = ["pre_hooks"] * (number > 1) + ["post_hooks"] * (number < len(spans))
        period, started, scope = start.strftime(_SHOWN_FORMATS[grain]), time.perf_counter(), planning
        context.reporter.emit(BatchStarted(model, period, number, len(spans)))
        try:
            send(scope := prepare(Overrides({name: [] for name in skipped}), batch))
        except Exception as error:
            context.database.finish_work(succeeded=False)
            context.database.forget(
                context.relation_of(model)
            )  # the rollback may have undone what the listing was told
            result = failure(context, model, error)
        else:
            response = main.response if (main := scope.results.get("main")) else None
            rows = {"rows_affected": getattr(response, "rows_affected", None)}
            result = Result(node=model, status="success", adapter_response=rows)
        result.execution_time = time.perf_counter() - started
        context.reporter.emit(BatchFinished(result, period, number, len(spans)))
        if scope.watcher.has_committed or not (result.error or batch.shares_transaction):
            committed = number
        if result.error:
            is_staged = model.unique_id in context.staging  # its batches are discarded with it
            return _stopped(result, plan._replace(spans=spans), number, 0 if is_staged else committed)
    message = f"OK, {len(spans)} {'batch' if len(spans) == 1 else 'batches'}"
    batches = {"successful": [*plan.done_earlier, *spans], "failed": []}
    return Result(node=model, status="success", message=message, batch_results=batches)


def _stopped(failed: Result, plan: _Plan, number: int, committed: int) -> Result:
    """The model's result, from that of the batch that failed."""
    grain, spans = failed.node.config["batch_size"], plan.spans
    kept = min(committed, number - 1)  # a batch whose hook failed after the commit is run again, for that hook's sake
    stored, successful = [*plan.done_earlier, *spans[:committed]], [*plan.done_earlier, *spans[:kept]]
    account = f"\nThis was batch {number} of {len(spans)}, for {spans[number - 1][0].strftime(_SHOWN_FORMATS[grain])}. "
    account += f"Committed: {_listed(stored, grain)}." if stored else "No batch was committed."
    account += " `sqlmill retry` builds the rest." * bool(successful)

    def told(message: str) -> str:
        return (
            message.replace("Nothing was written", "Nothing of this batch was written") if stored else message
        ) + account

    assert failed.error
    failed.error.message = told(failed.error.message)
    return Result(
        node=failed.node,
        status="partial success" if successful else "error",
        message=told(failed.message or ""),
        error=failed.error,
        batch_results={"successful": successful, "failed": spans[kept:]},
    )


def _listed(spans: Sequence[Span], grain: str) -> str:
    """Such as '3 batches, 2024-01-01 to 2024-01-03'. Those of a run by dbt may have gaps."""
    starts, ends = {start for start, _ in spans}, {end for _, end in spans}
    firsts, lasts = sorted(starts - ends), sorted(start for start, end in spans if end not in starts)
    form = _SHOWN_FORMATS[grain]
    periods = (
        " to ".join(dict.fromkeys(each.strftime(form) for each in pair)) for pair in zip(firsts, lasts, strict=True)
    )
    return f"{len(spans):,} {'batch' if len(spans) == 1 else 'batches'}, {' and '.join(periods)}"
