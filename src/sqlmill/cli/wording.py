"""Events in words, for the terminal and for JSON log lines."""

from __future__ import annotations

import json
from collections import Counter

import msgspec

from sqlmill.cli.tables import printable as printable
from sqlmill.cli.tables import table as table
from sqlmill.events import BatchFinished, BatchStarted
from sqlmill.graph.nodes import Built, Code, Json, Node, Source, search_name
from sqlmill.graph.results import Result, Rows
from sqlmill.wording import listed, plural, size

LABELS = {"success": "OK", "skipped": "SKIP", "runtime error": "ERROR", "partial success": "PARTIAL"}
MAX_CELL_WIDTH = 60


def label(result: Result) -> str:
    return "STOP" if result.was_cancelled else LABELS.get(result.status, result.status.upper())


def level(result: Result) -> str:
    return "error" if result.failed or result.error else "warn" if result.status == "warn" else "info"


def describe(node: Node) -> str:
    kind = node.resource_type.replace("_", " ").replace("operation", "hook")
    if isinstance(node, Source):
        return f"freshness of {search_name(node)}"
    if isinstance(node, Built) and node.resource_type in ("model", "seed", "snapshot", "function"):
        return f"{node.materialized.replace('_', ' ')} {node.schema}.{node.alias}"
    return f"{kind} {node.name}"


def describe_batch(event: BatchStarted | BatchFinished, node: Node) -> str:
    return f"batch {event.index} of {event.total} of {node.name}, {event.period}"


def detail(result: Result) -> str:
    """What follows a node's name on its line."""
    if result.status == "skipped":
        reason = None if result.error else result.message
        return f"[{reason.removeprefix('Skipped, as ').rstrip('.')}]" if reason else ""
    if result.was_cancelled:
        return f"[cancelled after {result.execution_time:.2f}s]"
    rows = None if result.node.resource_type.endswith("test") else result.adapter_response.get("rows_affected")
    count = f"{result.failures:,} failing, " if result.status in ("fail", "warn") and result.failures else ""
    written = f"{plural(rows, 'row')}, " if isinstance(rows, int) and rows >= 0 else ""  # a macro may report text
    why = f" {result.reason}" if result.reason else ""
    return f"[{count}{written}{_cost(result.adapter_response)}{result.execution_time:.2f}s]{why}"


def _cost(response: Json) -> str:
    billed = "" if response.get("bytes_billed") is None else f"{size(response['bytes_billed'])} billed, "
    return billed + "".join(f"{kind} {name}, " for kind in ("job", "query") if (name := response.get(f"{kind}_id")))


def bill(results: list[Result]) -> str:
    """A sentence for the end of a run, on an engine that bills by bytes."""
    billed = [count for result in results if (count := result.adapter_response.get("bytes_billed")) is not None]
    return f" In all, {size(sum(billed))} billed." if billed else ""


def totals(results: list[Result]) -> dict[str, int]:
    groups = {"warn": "WARN", "skipped": "SKIP", "no-op": "NO-OP", "reused": "REUSED"}
    counts = Counter("ERROR" if level(result) == "error" else groups.get(result.status, "PASS") for result in results)
    counts["TOTAL"] = len(results)
    return {name: counts[name] for name in ("PASS", "WARN", "ERROR", "SKIP", "NO-OP", "REUSED", "TOTAL")}


def done_line(results: list[Result]) -> str:
    return "Done. " + " ".join(f"{name}={count}" for name, count in totals(results).items())


def problem(result: Result, width: int | None = None) -> str:
    """A failure or a warning in full."""
    node = result.node
    if result.error:
        return str(result.message)
    lines = [f"{'Warning' if result.status == 'warn' else 'Failure'} in {describe(node)} ({node.original_file_path})"]
    rows = table(result.preview, width, MAX_CELL_WIDTH) if result.preview else None
    lines += filter(None, [result.message, rows, evidence(result)])
    return "\n".join(lines)


def evidence(result: Result) -> str:
    """Where to see a test's failure again."""
    node, lines = result.node, []
    if result.stored_failures:
        limit = f", up to its limit of {limit}," if (limit := node.config.get("limit")) else ""
        lines.append(f"Its failing rows{limit} are in {result.stored_failures}")
    if result.unpublished and node.resource_type == "test":  # so its SQL would now read the old rows
        lines.append(f"It tested new rows that were not published, so {listed(result.unpublished)} may not show this.")
    elif isinstance(node, Code) and node.compiled_path:
        lines.append(f"Its SQL is in {node.compiled_path}")
    return "\n".join(lines)


def records(rows: Rows) -> list[dict[str, object]]:
    return [dict(zip(rows.columns, row, strict=True)) for row in rows.rows]


def as_json(value: object) -> str:
    encoded = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode(value)
    return msgspec.json.format(encoded).decode()


def shown(result: Result, wants_json: bool, width: int | None = None) -> str:
    node, rows = result.node, result.preview
    sql = str(node.compiled_code) if isinstance(node, Code) else ""
    if not wants_json:
        return table(rows, width) if rows else sql
    named = {} if node.resource_type == "sql_operation" else {"node": node.name}
    return as_json(named | {"show": records(rows)}) if rows else json.dumps(named | {"compiled": sql}, indent=2)
