"""Writing and serving the documentation site."""

from __future__ import annotations

import os
from contextlib import suppress

import msgspec

from sqlmill.artifacts.catalog import catalog_document
from sqlmill.artifacts.reading import read_artifact
from sqlmill.commands.compiling import COMPILED_TYPES
from sqlmill.commands.session import Outcome, Session, masking_errors, new_invocation, open_session
from sqlmill.events import Listener, Output
from sqlmill.graph.nodes import Json
from sqlmill.parse import loading
from sqlmill.project.options import Options
from sqlmill.run.execution import Execution


def docs_generate(
    options: Options | None = None,
    *,
    compile: bool = True,
    empty_catalog: bool = False,
    static: bool = False,
    listener: Listener | None = None,
) -> Outcome:
    """Write catalog.json and the site. run_results.json is left as the last run wrote it."""
    from sqlmill.analysis.stored import stored_tables
    from sqlmill.site import write_site

    with open_session("docs generate", options, listener, writes_manifest=compile) as session:
        invocation = session.invocation
        selected = session.select((*COMPILED_TYPES, "source"))
        results = Execution(invocation, selected).compile() if compile else []
        nodes = [session.manifest.nodes[key] for key in selected]
        tables, errors = ({}, []) if empty_catalog else stored_tables(invocation, nodes)
        catalog = catalog_document(tables, session.header("catalog/v1"), errors)
        session.write("catalog.json", catalog)
        target, project = invocation.target_dir, invocation.project
        page = write_site(
            target,
            manifest=_published(session, session.manifest_document()),
            catalog=catalog,
            run_results=read_artifact(target / "run_results.json"),
            sources=read_artifact(target / "sources.json"),
            column_lineage={},
            assets={name: project.root / name for name in project.settings.get("asset-paths") or ()},
            static=static,
        )
        session.reporter.info(f"Wrote {os.path.relpath(page)}. Open it, or run `sqlmill docs serve`.")
        return session.outcome(results)


def _published(session: Session, document: Json) -> Json:
    text = msgspec.json.encode(document, enc_hook=str).decode()
    return msgspec.json.decode(session.reporter.mask(text, in_code=True), type=Json)


def docs_serve(
    options: Options | None = None,
    *,
    host: str = "127.0.0.1",
    port: int = 8080,
    browser: bool = True,
    listener: Listener | None = None,
) -> None:
    """Serve the site until interrupted."""
    from sqlmill.site import serve_site

    invocation = new_invocation("docs serve", options, listener)
    with masking_errors(invocation.reporter):
        loading.open_project(invocation)
    with serve_site(invocation.target_dir, host, port) as server, suppress(KeyboardInterrupt):
        name = "localhost" if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        address = f"http://{name}:{server.server_port}"
        invocation.reporter.emit(Output(f"Serving the site at {address}. Ctrl-C stops it."))
        if browser:
            import threading
            import webbrowser

            # A browser in the terminal does not return until it is closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.serve_forever()
