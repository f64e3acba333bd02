"""Writing and serving the documentation site."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from sqlmill.artifacts.catalog import catalog_document
from sqlmill.artifacts.reading import read_artifact
from sqlmill.artifacts.writing import encode
from sqlmill.commands.check import reading_session
from sqlmill.commands.compiling import COMPILED_TYPES
from sqlmill.commands.deps import open_without_database
from sqlmill.commands.journal import is_going_on, record_if_stopped
from sqlmill.commands.protection import refuse_second_database_file
from sqlmill.commands.session import Outcome, Session, masking_errors, new_invocation
from sqlmill.errors import UsageError
from sqlmill.events import Listener, Note, Output
from sqlmill.graph.nodes import Built, GenericTest, Json, Model, Node, Seed, Snapshot
from sqlmill.graph.results import Result
from sqlmill.project.options import Options
from sqlmill.wording import listed

if TYPE_CHECKING:
    from sqlmill.check.analysis import ProjectAnalysis


def docs_generate(
    options: Options | None = None,
    *,
    compile: bool = True,
    empty_catalog: bool = False,
    static: bool = False,
    listener: Listener | None = None,
) -> Outcome:
    """Write catalog.json and the site."""
    from sqlmill.check.analysis import analyze_project
    from sqlmill.check.stored import row_counts, stored_tables
    from sqlmill.history.status import status_of
    from sqlmill.site.assets import package_assets
    from sqlmill.site.properties import public_manifest
    from sqlmill.site.write import write_site

    with reading_session("docs generate", options, listener, writes_manifest=compile) as session:
        selected = session.select((*COMPILED_TYPES, "source"))
        context, reporter = session.context, session.reporter
        # A site that lacks the catalog by accident must not replace a good one, so no connection is an error.
        if not empty_catalog:
            refuse_second_database_file(session.workspace)
        nodes = map(session.manifest.nodes.__getitem__, selected)
        tables, failures = ({}, []) if empty_catalog else stored_tables(context, nodes)
        counts = row_counts(context.database.connection(), tables) if tables else {}
        catalog = catalog_document(tables, session.header("catalog/v1"), failures)
        session.write("catalog.json", catalog)
        found = analyze_project(context, selected, keep_sql=True) if compile else None
        target, project = context.workspace.target_dir, context.workspace.project
        _record_other_runs(session)
        page = write_site(
            target,
            manifest=public_manifest(_published(session, session.manifest_document()), context.workspace.packages),
            catalog=_published(session, catalog),
            status=status_of(context),
            column_lineage=_published(session, _lineage(session, found)) if found else {},
            row_counts=counts,
            read_rows={key for key, uncertainty in found.uncertainty.items() if uncertainty.read_rows} if found else (),
            group_bys=_published(session, _group_bys(session)),
            named_tests=_named_tests(session.manifest.nodes),
            assets={name: project.root / name for name in project.paths("asset-paths")},
            of_packages={
                name: package_assets(each) for name, each in context.workspace.packages.items() if name != project.name
            },
            static=static,
        )
        errors = [*failures, *dict.fromkeys(map(str, found.errors.values() if found else ()))]
        for error in errors:
            reporter.emit(Note("error", error))
        _summarise(session, selected, tables.keys() if not empty_catalog else None, found)
        reporter.info(f"Wrote {os.path.relpath(page)}. Open it, or run `sqlmill docs serve`.")
        if found:  # as in dbt, run_results.json says what was compiled
            compiled = [session.manifest.nodes[key] for key in sorted(selected)]
            results = [_compiled(node, found) for node in compiled if isinstance(node, Built) and not node.is_ephemeral]
            session.conclude(results, arguments={"which": "generate"})
        return Outcome(not errors, manifest=session.manifest)


def _record_other_runs(session: Session) -> None:
    """Those that dbt made, that a job brought from another machine, or that were killed."""
    from sqlmill.history.runs import CHECK, run_in

    folder = session.workspace.target_dir
    for name, command in (("run_results.json", "run"), ("sources.json", CHECK)):
        with suppress(UsageError):  # a damaged one only leaves the site with less to show
            document = read_artifact(folder / name) or {}
            if (run := run_in(document, command)) and not session.history.has(run):
                session.record(run, _target_of(session, document["args"]) if "args" in document else None)
    if not is_going_on(folder):
        record_if_stopped(session)


def _target_of(session: Session, arguments: Json) -> str | None:
    """A run that names no target ran on the profile's default. None stands for the session's own."""
    if (named := arguments.get("target")) or not session.options.target:
        return named and str(named)
    invocation = new_invocation("docs generate", replace(session.options, target=None), None)
    return open_without_database(invocation).target_fields.get("name")


def _named_tests(nodes: Mapping[str, Node]) -> set[str]:
    from sqlmill.parse.generic_tests import has_custom_name
    from sqlmill.run.test_groups import tested_by

    tests = (node for node in nodes.values() if isinstance(node, GenericTest) and tested_by(node) in nodes)
    return {test.unique_id for test in tests if has_custom_name(test, nodes[tested_by(test)])}


def _compiled(node: Node, found: ProjectAnalysis) -> Result:
    error = found.errors.get(node.unique_id)
    return Result(node=node, status="error" if error else "success", message=str(error) if error else None)


def _group_bys(session: Session) -> Json:
    """By each metric's unique_id. The site takes descriptions from the manifest, once they are safe to publish."""
    from sqlmill.metrics.layer import SemanticLayer

    layer, found = SemanticLayer(session.workspace), {}
    try:
        for metric in filter(layer.is_valid, layer.definitions.metrics.values()):
            found[metric.unique_id] = [replace(each, description="") for each in layer.group_bys([metric.name])]
    except UsageError as error:
        session.reporter.info(f"Metrics' pages lack the dimensions that joins give them. {error}")
    return found


def _lineage(session: Session, found: ProjectAnalysis) -> Json:
    """The site shows what is built, so columns that the next run might change are complete if the table agrees."""
    from sqlmill.check.semantic_columns import with_semantic_columns
    from sqlmill.sql.analysis.lineage import column_lineage

    lineage = column_lineage(with_semantic_columns(session.context, found.analysis))
    for unique_id, table in found.stored.items():
        node = lineage[unique_id]
        if not found.analysis[unique_id].opaque and node["columns"].keys() == {name for name, _, _ in table.columns}:
            node["complete"] = True
    return lineage


def _summarise(
    session: Session, selected: set[str], stored: Collection[str] | None, found: ProjectAnalysis | None
) -> None:
    """Say why pages will lack something."""
    nodes = [session.manifest.nodes[key] for key in sorted(selected)]
    built = [node for node in nodes if isinstance(node, Model | Seed | Snapshot) and node.relation_name]
    unknown = {key for key, uncertainty in found.uncertainty.items() if uncertainty.unknown} if found else set()
    lacking = {
        "Not built, so without types or row counts": [
            node.name for node in built if stored is not None and node.unique_id not in stored
        ],
        "Without compiled SQL, which only a run can make": [node.name for node in built if node.unique_id in unknown],
    }
    for heading, names in lacking.items():
        if names:
            session.reporter.info(f"{heading}: {listed(names, 5)}.")


def _published(session: Session, document: Json) -> Json:
    """The document as plain JSON values, with secrets masked as they are in artifacts."""
    return msgspec.json.decode(encode(document, session.reporter.secrets), type=Json)


def docs_serve(
    options: Options | None = None,
    *,
    host: str = "127.0.0.1",
    port: int = 8080,
    browser: bool = True,
    listener: Listener | None = None,
) -> None:
    """Serve the site until interrupted."""
    from sqlmill.site.serve import serve_site

    invocation = new_invocation("docs serve", options, listener)
    with masking_errors(invocation.reporter):
        settings = open_without_database(invocation)
    with serve_site(settings.target_dir, host, port) as server, suppress(KeyboardInterrupt):
        name = "localhost" if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        address = f"http://{name}:{server.server_port}"
        invocation.reporter.emit(Output(f"Serving the site at {address}. Ctrl-C stops it."))
        if browser:
            import threading
            import webbrowser

            # A browser in the terminal does not return until it is closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.serve_forever()
