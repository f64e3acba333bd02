"""Our events as dbt's JSON log lines, for orchestrators. Names, codes and fields are dbt's."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import msgspec

from sqlmill import events
from sqlmill.cli import wording
from sqlmill.cli.terminal import write_line
from sqlmill.events import LEVELS
from sqlmill.graph.nodes import Built, Code, Json, Node, Source
from sqlmill.graph.results import Result, now
from sqlmill.version import DBT_VERSION

CODES = {
    "MainReportVersion": "A001",
    "SQLQuery": "E016",
    "SQLQueryStatus": "E017",
    "FinishedRunningStats": "E047",
    "JinjaLogWarning": "I061",
    "JinjaLogInfo": "I062",
    "JinjaLogDebug": "I063",
    "WarnStateTargetEqual": "I072",
    "NoNodesForSelectionCriteria": "M030",
    "RunningOperationCaughtError": "Q001",
    "LogTestResult": "Q007",
    "LogStartLine": "Q011",
    "LogModelResult": "Q012",
    "LogSnapshotResult": "Q015",
    "LogSeedResult": "Q016",
    "LogFreshnessResult": "Q018",
    "LogNodeNoOpResult": "Q019",
    "NodeStart": "Q024",
    "NodeFinished": "Q025",
    "ConcurrencyLine": "Q027",
    "NodeCompiling": "Q030",
    "NodeExecuting": "Q031",
    "LogHookStartLine": "Q032",
    "LogHookEndLine": "Q033",
    "SkippingDetails": "Q034",
    "NothingToDo": "Q035",
    "ShowNode": "Q041",
    "CompiledNode": "Q042",
    "LogStartBatch": "Q045",
    "LogBatchResult": "Q046",
    "LogFunctionResult": "Q047",
    "MainKeyboardInterrupt": "Z001",
    "MainEncounteredError": "Z002",
    "RunResultWarning": "Z021",
    "RunResultFailure": "Z022",
    "StatsLine": "Z023",
    "RunResultError": "Z024",
    "CheckNodeTestFailure": "Z027",
    "EndOfRunSummary": "Z030",
    "RunResultWarningMessage": "Z046",
    "Note": "Z050",
    "PrintEvent": "Z052",
}
_ASKED_FOR = ("PrintEvent", "ShowNode", "CompiledNode")  # these are written at any level
_PROBLEM_EVENTS = {
    "error": ("Failure", "RunResultFailure", "RunResultError"),
    "warn": ("Warning", "RunResultWarning", "RunResultWarningMessage"),
}
_encode = msgspec.json.Encoder(enc_hook=str).encode


class Line(NamedTuple):
    name: str
    level: str
    text: str
    data: Json
    node: Node | None = None


class _NodeStatus(msgspec.Struct):
    status: str
    started_at: datetime | None = None
    finished_at: datetime | None = None


class JsonLog:
    def __init__(self, level: str, as_json: bool) -> None:
        self._threshold, self._as_json = LEVELS.index(level), as_json
        self._invocation_id = ""
        self._statuses: dict[str, _NodeStatus] = {}
        self._is_running = False

    def __call__(self, event: events.Event) -> None:
        for line in self._lines(event):
            if LEVELS.index(line.level) >= self._threshold or line.name in _ASKED_FOR:
                self._write(line)

    def _lines(self, event: events.Event) -> Iterator[Line]:
        if isinstance(event, events.Statement):
            owner = event.node.unique_id if event.node else "master"
            text = f"On {owner}: {event.sql}"
            yield Line("SQLQuery", "debug", text, {"conn_name": owner, "sql": event.sql}, event.node)
            text = f"SQL status: {event.outcome} in {event.seconds:.3f} seconds"
            yield Line("SQLQueryStatus", "debug", text, {"status": event.outcome, "elapsed": event.seconds}, event.node)
        elif isinstance(event, events.CommandStarted):
            self._invocation_id = event.invocation_id
            yield Line(event.name, "info", event.text, {"version": f"={DBT_VERSION}", "log_version": 3})
        elif isinstance(event, events.Note):
            yield self._note(event)
        elif isinstance(event, events.Output):
            yield Line(event.name, "info", event.text, {"msg": event.text}, event.node)
        elif isinstance(event, events.RunStarted):
            self._is_running = True
            data = {"node_count": event.total, "num_threads": event.threads, "target_name": event.target}
            yield Line("ConcurrencyLine", "info", f"Threads: {event.threads}. Target: {event.target}.", data)
        elif isinstance(event, events.NodeStarted):
            yield from self._started(event)
        elif isinstance(event, events.NodeFinished):
            yield from self._finished(event)
        elif isinstance(event, events.BatchStarted | events.BatchFinished):
            yield _batch(event)
        elif isinstance(event, events.NodeShown):
            yield _shown(event.result, self._as_json)
        elif isinstance(event, events.RunFinished):
            yield from _summary(event)

    def _note(self, note: events.Note) -> Line:
        if note.name == "NodeExecuting" and note.node and note.node.unique_id in self._statuses:
            self._statuses[note.node.unique_id].status = "executing"
            return Line(note.name, note.level, note.text, {}, note.node)
        if note.name == events.INTERRUPTED:
            return Line(note.name, note.level, note.text, {})
        key = "exc" if note.name in ("MainEncounteredError", "RunningOperationCaughtError") else "msg"
        return Line(note.name, note.level, note.text, {key: note.text}, note.node)

    def _started(self, event: events.NodeStarted) -> Iterator[Line]:
        node, description = event.node, wording.describe(event.node)
        current = self._statuses[node.unique_id] = _NodeStatus("started", now())
        text = f"{event.index} of {event.total} START {description}"
        place = {"index": event.index, "total": event.total}
        if node.resource_type == "operation":
            yield Line("LogHookStartLine", "info", text, place | {"statement": node.name}, node)
            return
        yield Line("NodeStart", "debug", f"Starting {node.unique_id}", {}, node)
        if self._is_running:
            yield Line("LogStartLine", "info", text, place | {"description": description}, node)
        current.status = "compiling"
        yield Line("NodeCompiling", "debug", f"Compiling {node.unique_id}", {}, node)

    def _finished(self, event: events.NodeFinished) -> Iterator[Line]:
        result, node = event.result, event.result.node
        times = (result.timing[0].started_at, result.timing[-1].completed_at) if result.timing else (now(), now())
        self._statuses[node.unique_id] = _NodeStatus(result.status, *times)
        # A node that is only compiled has no result line, or an orchestrator would take it as built.
        if self._is_running or result.failed:
            name, own = _result_fields(result, event.total)
            text = f"{event.index} of {event.total} {wording.label(result)} {wording.describe(node)}"
            data = {"index": event.index, "total": event.total, "status": result.status}
            data |= {"execution_time": result.execution_time, **own}
            yield Line(name, wording.level(result), f"{text} {wording.detail(result)}".rstrip(), data, node)
        if node.resource_type != "operation":
            yield Line("NodeFinished", "debug", f"Finished {node.unique_id}", {"run_result": _run_result(result)}, node)

    def _write(self, line: Line) -> None:
        info = {
            "category": "",
            "code": CODES.get(line.name, CODES["Note"]),
            "extra": {},
            "invocation_id": self._invocation_id,
            "level": line.level,
            "msg": line.text,
            "name": line.name,
            "pid": os.getpid(),
            "thread": threading.current_thread().name,
            "ts": now(),
        }
        data = line.data | {"node_info": self._node_info(line.node)} if line.node else line.data
        write_line(_encode({"data": data, "info": info}).decode())

    def _node_info(self, node: Node) -> Json:
        def moment(value: datetime | None) -> str:
            return value.replace(tzinfo=None).isoformat(timespec="microseconds") if value else ""

        current = self._statuses.get(node.unique_id) or _NodeStatus("None")
        return {
            "materialized": node.materialized,
            "meta": node.config.get("meta") or {},
            "node_checksum": node.checksum.get("checksum", "") if isinstance(node, Built) else "",
            "node_finished_at": moment(current.finished_at),
            "node_name": node.name,
            "node_path": node.path,
            "node_relation": {
                key: getattr(node, key, "") or "" for key in ("alias", "database", "relation_name", "schema")
            },
            "node_started_at": moment(current.started_at),
            "node_status": current.status,
            "resource_type": node.resource_type,
            "unique_id": node.unique_id,
        }


def _result_fields(result: Result, total: int) -> tuple[str, Json]:
    """The name of a result's event, and the fields that only that event has."""
    node, kind, message = result.node, result.node.resource_type, result.message or ""
    described, schema = {"description": wording.describe(node)}, getattr(node, "schema", "") or ""
    if kind == "operation":
        return "LogHookEndLine", {"statement": node.name}
    if result.status == "skipped":
        return "SkippingDetails", {"node_name": node.name, "resource_type": kind, "schema": schema}
    if result.status == "no-op":
        return "LogNodeNoOpResult", described
    if isinstance(node, Source):
        return "LogFreshnessResult", {"source_name": node.source_name, "table_name": node.name}
    if kind in ("test", "unit_test"):
        attached = getattr(node, "attached_node", None) or ""
        counts = {"num_failures": result.failures or 0, "num_models": total}
        return "LogTestResult", {"name": node.name, "attached_node": attached, **counts}
    if kind == "seed":
        return "LogSeedResult", {"schema": schema, "relation": getattr(node, "alias", ""), "result_message": message}
    if kind == "snapshot":
        settings = {key: str(value) for key, value in node.config.items() if value is not None}
        return "LogSnapshotResult", described | {"cfg": settings, "result_message": message}
    status = result.status if result.failed or result.status == "reused" else message
    return "LogFunctionResult" if kind == "function" else "LogModelResult", described | {"status": status}


def _batch(event: events.BatchStarted | events.BatchFinished) -> Line:
    node = event.node if isinstance(event, events.BatchStarted) else event.result.node
    text = wording.describe_batch(event, node)
    data = {"description": text, "batch_index": event.index, "total_batches": event.total}
    if isinstance(event, events.BatchStarted):
        return Line("LogStartBatch", "info", f"START {text}", data, node)
    result = event.result
    data |= {"status": result.status, "execution_time": result.execution_time}
    return Line(
        "LogBatchResult", wording.level(result), f"{wording.label(result)} {text} {wording.detail(result)}", data, node
    )


def _run_result(result: Result) -> Json:
    return {
        "adapter_response": result.adapter_response,
        "execution_time": result.execution_time,
        "message": result.message or "",
        "num_failures": result.failures or 0,
        "status": result.status,
        "thread": result.thread_id,
        "timing_info": result.timing,
    }


def _shown(result: Result, as_json: bool) -> Line:
    node, rows, text = result.node, result.preview, wording.shown(result, as_json)
    data = {
        "node_name": node.name,
        "unique_id": node.unique_id,
        "is_inline": node.resource_type == "sql_operation",
        "output_format": "json" if as_json else "text",
    }
    if rows:
        preview = wording.as_json(wording.records(rows)) if as_json else text
        return Line("ShowNode", "info", text, data | {"preview": preview})
    return Line("CompiledNode", "info", text, data | {"compiled": node.compiled_code if isinstance(node, Code) else ""})


def _summary(event: events.RunFinished) -> Iterator[Line]:
    stats = {name.lower().replace("-", ""): count for name, count in wording.totals(event.results).items()}
    data = {"execution_time": event.seconds, "stat_line": f"{len(event.results)} nodes"}
    yield Line("FinishedRunningStats", "info", f"Finished in {event.seconds:.2f}s.", data)
    totals = {"num_errors": stats["error"], "num_warnings": stats["warn"], "keyboard_interrupt": event.interrupted}
    totals["num_partial_success"] = sum(result.status == "partial success" for result in event.results)
    yield Line("EndOfRunSummary", "info", f"Errors: {stats['error']}. Warnings: {stats['warn']}.", totals)
    for result in event.results:
        if (level := wording.level(result)) != "info":
            # The rows that failed a test stay out: these lines are stored, and sent on in alerts.
            node, message = result.node, result.message or ""
            word, heading, detail = _PROBLEM_EVENTS[level]
            where = {"node_name": node.name, "resource_type": node.resource_type, "path": node.original_file_path}
            text = f"{word} in {node.resource_type} {node.name}"
            yield Line(heading, level, f"{text} ({node.original_file_path})", where, node)
            yield Line(detail, level, message, {"msg": message}, node)
            if stored := result.stored_failures:
                yield Line("CheckNodeTestFailure", "info", wording.evidence(result), {"relation_name": stored}, node)
    yield Line("StatsLine", "info", wording.done_line(event.results), {"stats": stats})
