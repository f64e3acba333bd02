"""What the runs on a target show about the project as it is now."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from statistics import median

from msgspec import Struct

from sqlmill.context.run_context import RunContext
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.nodes import Model
from sqlmill.graph.walking import reachable
from sqlmill.history.runs import NodeRun, Run
from sqlmill.run.order import build_edges, chain_lengths
from sqlmill.run.test_groups import EXPENSIVE

_FAILING = ("fail", "warn")
_COMPLETE = ("success", "pass", *_FAILING)
_USUAL_OF = 5  # a node's usual time is the median of this many runs
_SLOWER_TIMES, _SLOWER_SECONDS = 1.5, 0.25
_FLAPPING_OF = 20
_MANY_READERS, _READERS_SECONDS = 3, 0.5

Series = dict[str, list[NodeRun]]  # by unique_id, oldest first


class RunSummary(Struct):
    invocation_id: str
    command: str
    flags: list[str]
    started_at: datetime
    seconds: float
    statuses: dict[str, int]
    bytes_billed: int | None
    stopped: bool


class NodeTime(Struct):
    unique_id: str
    seconds: float
    rows: int | None


class NodeBill(Struct):
    unique_id: str
    bytes_billed: int  # in all
    runs: int


class Slowdown(Struct):
    unique_id: str
    seconds_before: float
    seconds: float
    rows_before: int | None
    rows: int | None


class FlappingTest(Struct):
    unique_id: str
    statuses: list[str]  # oldest first
    changes: int


class BusyView(Struct):
    unique_id: str
    models: list[str]  # those that compute it as they are built
    tests: list[str]
    seconds: float  # theirs, in all


class Report(Struct):
    target: str
    runs: list[RunSummary]  # newest first
    slowest: list[NodeTime]
    dearest: list[NodeBill]
    critical_path: list[NodeTime]  # of the last run, in order
    slower: list[Slowdown]
    flapping: list[FlappingTest]
    views: list[BusyView]


def report(context: RunContext, runs: Sequence[Run], selected: Collection[str], limit: int) -> Report:
    """The lists of nodes hold only `selected` ones, the worst first. The critical path is whole."""
    series = comparable_results(context.manifest, runs)
    usual = {key: _usual(key, results[-_USUAL_OF:]) for key, results in series.items()}
    chosen = {key: results for key, results in series.items() if key in selected}
    path = {key: runs[-1].results[key] for key in critical_path(context, runs[-1])} if runs else {}
    views = _busy_views(context.manifest, selected, usual)
    return Report(
        target=context.reporter.mask(context.engine.target.name),
        runs=[_summary(run) for run in runs[::-1][:limit]],
        slowest=sorted((usual[key] for key in chosen), key=lambda each: -each.seconds)[:limit],
        dearest=sorted(_bills(runs, selected), key=lambda each: -each.bytes_billed)[:limit],
        critical_path=[_usual(key, [result]) for key, result in path.items()],
        slower=sorted(_slowdowns(chosen), key=lambda each: each.seconds_before - each.seconds)[:limit],
        flapping=sorted(_flapping(chosen), key=lambda each: -each.changes)[:limit],
        views=sorted(views, key=lambda each: -each.seconds)[:limit],
    )


def comparable_results(manifest: Manifest, runs: Sequence[Run]) -> Series:
    """The results in which each node did its whole work. An incremental model's full refreshes count only alone."""
    usual: Series = {}
    refreshes: Series = {}
    for run in runs:
        if "empty" in run.flags or "sample" in run.flags:
            continue
        for key, result in run.results.items():
            if result.status in _COMPLETE and (node := manifest.nodes.get(key)):
                is_refresh = "full_refresh" in run.flags and node.materialized == "incremental"
                (refreshes if is_refresh else usual).setdefault(key, []).append(result)
    return refreshes | usual


def critical_path(context: RunContext, run: Run) -> list[str]:
    """The longest chain of a run's nodes in which each waits for the one before. More threads cannot shorten it."""
    nodes = context.manifest.nodes
    ran = {key: each.seconds for key, each in run.results.items() if each.seconds and key in nodes}
    seconds = {key: time for key, time in ran.items() if nodes[key].resource_type != "operation"}
    children = build_edges(context, seconds) if run.command == "build" else context.manifest.children()
    lengths, path, choices = chain_lengths(children, seconds), [], list(children)
    while choices:
        path.append(max(choices, key=lengths.__getitem__))
        choices = children[path[-1]]
    return [key for key in path if key in seconds]


def _summary(run: Run) -> RunSummary:
    billed = [each.bytes_billed for each in run.results.values() if each.bytes_billed is not None]
    statuses = dict(Counter(each.status for each in run.results.values()))
    return RunSummary(
        run.invocation_id,
        run.command,
        run.flags,
        run.started_at,
        run.seconds,
        statuses,
        sum(billed) if billed else None,
        run.stopped,
    )


def _usual(unique_id: str, results: Sequence[NodeRun]) -> NodeTime:
    return NodeTime(unique_id, median(each.seconds or 0.0 for each in results), results[-1].rows)


def _bills(runs: Sequence[Run], selected: Collection[str]) -> list[NodeBill]:
    """Every run counts, since one that failed or was sampled is paid for too."""
    billed: dict[str, list[int]] = {}
    for run in runs:
        for key, result in run.results.items():
            if result.bytes_billed and key in selected:
                billed.setdefault(key, []).append(result.bytes_billed)
    return [NodeBill(key, sum(counts), len(counts)) for key, counts in billed.items()]


def _slowdowns(series: Series) -> Iterator[Slowdown]:
    for key, results in series.items():
        recent = 3 if len(results) >= 6 else 1  # with enough runs, one slow one is no trend
        if len(results) > recent:
            before, now = _usual(key, results[:-recent]), _usual(key, results[-recent:])
            if now.seconds >= max(before.seconds * _SLOWER_TIMES, before.seconds + _SLOWER_SECONDS):
                yield Slowdown(key, before.seconds, now.seconds, before.rows, now.rows)


def _flapping(series: Series) -> Iterator[FlappingTest]:
    """A test that failed and was mended does not flap until it fails again."""
    for key, results in series.items():
        statuses = [each.status for each in results[-_FLAPPING_OF:]]
        failing = [status in _FAILING for status in statuses]
        if sum(now and not before for before, now in pairwise([False, *failing])) > 1:
            yield FlappingTest(key, statuses, sum(before != now for before, now in pairwise(failing)))


def _busy_views(manifest: Manifest, selected: Collection[str], usual: dict[str, NodeTime]) -> Iterator[BusyView]:
    """A view's tests count as one reader, since they can share a query."""
    nodes, children = manifest.nodes, manifest.children()

    def is_computed_when_read(key: str) -> bool:
        return nodes[key].materialized in ("view", "ephemeral")

    for key in sorted(filter(is_computed_when_read, selected)):
        if not (isinstance(view := nodes[key], Model) and EXPENSIVE.search(manifest.text_of(view))):
            continue
        reached = reachable([key], lambda each: children[each] if is_computed_when_read(each) else ())
        readers = sorted(each for each in reached if each in usual and not is_computed_when_read(each))
        models = [each for each in readers if nodes[each].resource_type in ("model", "snapshot")]
        tests = [each for each in readers if nodes[each].resource_type == "test"]
        seconds = sum(usual[each].seconds for each in (*models, *tests))
        if len(models) + bool(tests) >= _MANY_READERS and seconds >= _READERS_SECONDS:
            yield BusyView(key, models, tests, seconds)
