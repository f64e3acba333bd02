"""What is untested, undocumented or unused."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct

from sqlmill.check.analysis import analyze_project
from sqlmill.check.columns import known_columns
from sqlmill.check.usage import Usage, Use
from sqlmill.commands.check import reading_session
from sqlmill.errors import UsageError, suggest
from sqlmill.events import Listener
from sqlmill.graph.coverage import COVERED_TYPES, Share, Totals, coverage_of, totals_of
from sqlmill.graph.nodes import Built, Source, UpstreamModel, as_dict, search_name
from sqlmill.project.options import Options

MEASURES = Totals.__struct_fields__


class ColumnReport(Struct):
    name: str
    tested: bool
    documented: bool
    use: Use


class NodeReport(Struct):
    unique_id: str
    name: str
    path: str
    tested: bool
    documented: bool
    use: Use
    columns: list[ColumnReport]
    columns_are_complete: bool  # otherwise it may have others, which count for nothing


class CoverageReport(Struct):
    totals: Totals
    nodes: list[NodeReport]
    missed: dict[str, float]  # the thresholds that are not met

    @property
    def success(self) -> bool:
        return not self.missed


def coverage(
    options: Options | None = None, *, fail_under: float | Mapping[str, float] = 0, listener: Listener | None = None
) -> CoverageReport:
    """`fail_under` is a percentage for every field of `totals`, or one for each of those that it names."""
    thresholds = dict(fail_under) if isinstance(fail_under, Mapping) else dict.fromkeys(MEASURES, fail_under)
    for measure, percent in thresholds.items():
        if measure not in MEASURES:
            raise UsageError(f"'{measure}' is not one of {', '.join(MEASURES)}.{suggest(measure, MEASURES)}")
        if not 0 <= percent <= 100:
            raise UsageError(f"A threshold is a percentage from 0 to 100, not {percent:g}.")
    with reading_session("coverage", options, listener) as session:
        everything, given = session.manifest.nodes, session.options
        nodes = [
            node
            for node in map(everything.__getitem__, sorted(session.select(COVERED_TYPES)))
            if isinstance(node, Built | Source) and not isinstance(node, UpstreamModel)
            if given.select or given.selector or node.package_name == session.manifest.project_name
        ]
        if not nodes and any(thresholds.values()):
            raise UsageError("No model, seed, snapshot or source is selected, so no threshold can be met.")
        tests = {key: node for key, node in everything.items() if node.resource_type.endswith("test")}
        found = analyze_project(session.context, everything.keys() - tests.keys(), connect=given.introspect)
        usage = Usage(session.context, found)
        columns = {node.unique_id: [column.name for column in known_columns(node, found)] for node in nodes}
        covered = coverage_of(as_dict(tests | {node.unique_id: node for node in nodes}), columns)
        reports = [
            NodeReport(
                node.unique_id,
                search_name(node),
                session.workspace.shown_path(node),
                (own := covered[node.unique_id]).tested,
                own.documented,
                usage.of_node(node),
                [
                    ColumnReport(name, each.tested, each.documented, usage.of_column(node, name))
                    for name, each in own.columns.items()
                ],
                found.analysis[node.unique_id].complete,
            )
            for node in nodes
        ]
    totals = totals_of(covered.values())
    shares: dict[str, Share] = {measure: getattr(totals, measure) for measure in MEASURES}
    return CoverageReport(totals, reports, {key: low for key, low in thresholds.items() if shares[key].percent < low})
