"""What each tool answers. A call opens the project afresh, so it sees every edit, and holds no connection after."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import date
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from sqlmill.commands import compiling
from sqlmill.commands.check import check
from sqlmill.commands.lineage import Step, find_named, lineage
from sqlmill.commands.metrics import metrics_list, metrics_query
from sqlmill.commands.session import RESOURCE_TYPES, Session, open_session
from sqlmill.errors import SqlmillError, UsageError
from sqlmill.events import CommandStarted, Event, Note
from sqlmill.files import env_file_in
from sqlmill.graph.nodes import Code, Node, search_name
from sqlmill.graph.results import Rows
from sqlmill.mcp import limits
from sqlmill.mcp.credentials import credentials_in_reach
from sqlmill.project.options import Options
from sqlmill.run.compiler import Compiler
from sqlmill.secrets import Secrets
from sqlmill.wording import plural

_OTHER_KINDS = ("test", "unit_test", "analysis", "function", "semantic_model", "saved_query")  # than lineage takes
_MOST_WARNINGS = 3
_LONGEST_WARNING, _LONGEST_SUMMARY = 300, 100


class Answer(NamedTuple):
    text: str
    is_error: bool = False


class Call:
    """One call of a tool. It listens to the command, for its secrets and its warnings."""

    def __init__(self, options: Options, variables: Mapping[str, str]) -> None:
        """`variables` is the server's environment, without what `.env` gave it."""
        self.options, self._variables = options, variables
        self._secrets, self._credentials, self._warnings = Secrets(), Secrets(), list[str]()

    def __call__(self, event: Event) -> None:
        if isinstance(event, CommandStarted):
            self._secrets = event.secrets
        elif isinstance(event, Note) and event.level == "warn":
            self._warnings.append(event.text)

    def mask(self, text: str) -> str:
        return self._credentials.mask_message(self._secrets.mask_message(text))

    def answer(self, work: Callable[[Call], str], offset: int | None) -> Answer:
        try:
            os.environ.clear()  # drivers read it too, and the process serves many calls
            os.environ.update({**env_file_in(Path()), **self._variables})
            self._credentials.add(credentials_in_reach(self.options))
            text, is_error = work(self), False
        except (SqlmillError, OSError) as error:
            text, is_error, offset = str(error), True, None
        except Exception as error:  # the library would hide it, and a traceback is not masked
            text, is_error, offset = f"sqlmill failed: {type(error).__name__}: {error}", True, None
        shown = [f"Warning: {limits.shortened(each, _LONGEST_WARNING)}" for each in self._warnings[:_MOST_WARNINGS]]
        if more := self._warnings[_MOST_WARNINGS:]:
            shown.append(f"[Cut: {plural(len(more), 'more warning')}.]")
        return Answer("\n".join([limits.page(self.mask(text), offset), *shown]), is_error)

    def session(self, command: str, options: Options | None = None) -> AbstractContextManager[Session]:
        return open_session(command, options or self.options, self, writes_manifest=False, read_only=True)


def nodes(call: Call, select: Sequence[str], exclude: Sequence[str], resource_types: Sequence[str]) -> str:
    from sqlmill.mcp.describing import kind_of

    options = replace(call.options, select=select, exclude=exclude, resource_types=resource_types)
    with call.session("ls", options) as session:
        types = session.resource_types([kind for kind in RESOURCE_TYPES if not kind.endswith("test")], RESOURCE_TYPES)
        found = [session.manifest.nodes[key] for key in sorted(session.select(types, include_empty=True))]

    def line(node: Node) -> str:
        summary = limits.shortened(call.mask(node.description or ""), _LONGEST_SUMMARY)
        path = session.workspace.shown_path(node)
        return f"{search_name(node)} ({kind_of(node)}) {path}" + f" - {summary}" * bool(summary)

    return "\n".join([f"{plural(len(found), 'node')}.", *map(line, found)])


def describe(call: Call, name: str) -> str:
    from sqlmill.mcp.describing import described

    with call.session("describe as for build") as session:
        return "\n".join(described(session.context, _named(session, name)))


def _named(session: Session, name: str) -> Node:
    others = [node for node in session.manifest.nodes.values() if node.resource_type in _OTHER_KINDS]
    try:
        node, column = find_named(session.manifest, name)
    except UsageError:
        if other := next((node for node in others if name in (node.name, node.unique_id)), None):
            return other
        raise
    if column is not None:
        raise UsageError(f"Name a node, such as {search_name(node)}, and not a column.")
    return node


def _chosen(session: Session, name: str | None, sql: str | None) -> Node:
    if sql is not None and name is None:
        return compiling.inline_node(session, sql)
    if name is None or sql is not None:
        raise UsageError("Give either name or sql.")
    node = _named(session, name)
    session.use({node.unique_id})
    if node.resource_type not in (*compiling.COMPILED_TYPES, "source"):
        raise UsageError(f"The {node.resource_type} '{node.name}' has no SQL of its own.")
    return node


def trace(call: Call, name: str) -> str:
    found = lineage(name, call.options, listener=call)

    def edges(steps: Mapping[str, Step], arrow: str) -> list[str]:
        def label(step: Step) -> str:
            return step.name if step.kind in ("model", "passthrough") else f"{step.name} [{step.kind}]"

        onward = [step for step in steps.values() if step.next]
        lines = [f"  {label(step)} {arrow} {', '.join(label(steps[key]) for key in step.next)}" for step in onward]
        return lines or ["  not known" if arrow == "<-" and steps[found.start].kind == "unknown" else "  nothing"]

    return "\n".join(["Comes from:", *edges(found.upstream, "<-"), "Used by:", *edges(found.downstream, "->")])


def compiled(call: Call, name: str | None, sql: str | None) -> str:
    with call.session("compile") as session:
        if not isinstance(node := _chosen(session, name, sql), Code):
            raise UsageError(f"The {node.resource_type} '{node.name}' has no SQL of its own.")
        return Compiler(session.context, write_files=False).compile(node).sql.strip()


def problems(call: Call, select: Sequence[str]) -> str:
    report = check(replace(call.options, select=select), listener=call)
    # A test is as well checked as what it tests.
    unchecked = [each for each in report.unchecked if not each.unique_id.startswith("test.")]
    counts = f"{plural(len(report.errors), 'error')}, {plural(len(report.warnings), 'warning')}"
    return "\n".join(
        [
            f"Checked {plural(sum(report.counts.values()), 'node')}: {counts}, {len(unchecked)} not fully checked.",
            *(f"{each.path}:{each.line}: {each.message}" for each in report.errors),
            *(f"{each.path}:{each.line}: Warning: {each.message}" for each in report.warnings),
            *dict.fromkeys(f"{each.path}: Not fully checked: {each.reason}" for each in unchecked),
        ]
    )


def rows(call: Call, name: str | None, sql: str | None, cte: str | None, limit: int) -> str:
    with call.session("show") as session:
        node = _chosen(session, name, sql)
        result = compiling.preview_of(session, node, limit + 1, cte, write_files=False)
        if result.error or result.preview is None:
            raise result.error or SqlmillError(str(result.message))
        text = limits.table(result.preview, limit, call.mask)
    caution = "\nThis is what its query gives now. For its stored rows, select from its ref()."
    return text + caution if node.keeps_history else text


def metric_names(call: Call, names: Sequence[str]) -> str:
    found = metrics_list(names, call.options, listener=call)

    def lines() -> Iterator[str]:
        for metric in found.metrics:
            text = call.mask(metric.description or "")
            text = text if names else limits.shortened(text, _LONGEST_SUMMARY)
            yield f"{metric.name} ({metric.type})" + f" - {text}" * bool(text)
            for each in metric.group_by if names else ():
                yield f"  {each.name} ({', '.join([each.kind, *each.grains])})"
        for query in found.saved_queries:
            yield f"{query.name} (saved query): {', '.join(query.metrics)} by {', '.join(query.group_by) or 'nothing'}"

    return "\n".join(lines()) or "The project has no metrics."


def metric_rows(
    call: Call,
    metrics: Sequence[str],
    group_by: Sequence[str],
    filters: Mapping[str, Sequence[str | int | float | bool]],
    where: Sequence[str],
    order: Sequence[str],
    span: tuple[date | None, date | None],
    saved_query: str | None,
    limit: int,
) -> str:
    found = metrics_query(
        metrics,
        call.options,
        group_by=group_by,
        filters=filters,
        where=where,
        order=order,
        limit=None if saved_query else limit + 1,  # a saved query has its own
        start_time=span[0],
        end_time=span[1],
        saved_query=saved_query,
        listener=call,
    )
    return limits.table(Rows(found.columns, found.rows), limit, call.mask)


def reach(call: Call, base: str | None) -> str:
    from sqlmill.review import wording
    from sqlmill.review.outline import outline

    with call.session("review") as session:
        session.use(set())  # for --defer
        report = outline(session.context, base)
    lines = [f"Against {report.base} ({report.base_commit[:7]}), by the SQL alone. No rows were built or compared."]
    for node in report.nodes:
        parts = [wording.cause(node), wording.reach(node) and f"reach {wording.reach(node)}", *node.breaking]
        lines.append(f"{node.name} ({node.resource_type}): {'; '.join(filter(None, parts))}")
    lines += [] if report.nodes else ["No model, seed, snapshot, source or metric is changed."]
    lines += [f"Also changed, with unknown effect: {name}" for name in report.unknown]
    return "\n".join(lines + [f"Removed test: {name}" for name in report.removed_tests])


def comparison(call: Call, base: str | None) -> str:
    from sqlmill.commands.review import review
    from sqlmill.review.terminal import as_text

    return as_text(review(call.options, base=base, examples=5, charts=False, listener=call), width=160)
