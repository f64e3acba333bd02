"""--event-time-start, --event-time-end and --sample: whether they are sound, and which nodes they leave as they are."""

from __future__ import annotations

from collections.abc import Collection

from sqlmill.context.event_time import as_utc
from sqlmill.context.run_context import RunContext
from sqlmill.errors import UsageError
from sqlmill.events import Note
from sqlmill.graph.walking import reachable
from sqlmill.wording import listed


def check_time_flags(context: RunContext, selected: Collection[str]) -> None:
    options, nodes = context.options, context.manifest.nodes
    start, end = options.event_time_start, options.event_time_end
    if start and end:
        if as_utc(start) >= as_utc(end):
            raise UsageError(
                "--event-time-end is the moment before which the batches end, so it must be after the start."
            )
        limited = {key for key in selected if nodes[key].is_microbatch}
        rule = "--event-time-start and --event-time-end limit only microbatch models"
    elif start or end:
        raise UsageError("--event-time-start and --event-time-end must be given together.")
    elif options.sample:
        children = context.manifest.children()
        readers = [child for key, node in nodes.items() if node.config.get("event_time") for child in children[key]]
        limited = {*reachable(readers, children.__getitem__), *(key for key in selected if nodes[key].is_microbatch)}
        rule = "--sample limits only what comes from a node with the config event_time"
    else:
        return
    built = {key for key in selected if nodes[key].resource_type in ("model", "snapshot")}
    if others := sorted((nodes[key] for key in built - limited), key=lambda node: (not node.keeps_history, node.name)):
        # Views and tables beside a microbatch model are usual. dbt builds them all, so --warn-error has no say.
        is_surprising = others[0].keeps_history or not built & limited
        text = f"{rule}. These are built as usual: {listed([node.name for node in others])}."
        context.reporter.emit(Note("warn" if is_surprising else "info", text))
