"""Writing sources, staging models and YAML from what the database and the project's SQL say."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from sqlmill.check.analysis import analyze_project
from sqlmill.commands.check import reading_session
from sqlmill.commands.session import Session
from sqlmill.errors import SqlmillError, UsageError
from sqlmill.events import Listener
from sqlmill.graph.manifest import REFERABLE
from sqlmill.graph.nodes import Built, Node, Source
from sqlmill.project.options import Options
from sqlmill.refactor.generate.plan import Generated, Plan
from sqlmill.refactor.generate.properties import Properties
from sqlmill.refactor.generate.sources import add_sources
from sqlmill.refactor.generate.staging import add_staging


def generate_sources(
    schema: str,
    options: Options | None = None,
    *,
    database: str | None = None,
    name: str | None = None,
    tables: Sequence[str] = (),
    path: str | None = None,
    write: bool = False,
    listener: Listener | None = None,
) -> Generated:
    """Declare a schema's tables, or those that match the patterns in `tables`. A declared one gains its new columns."""

    def add(session: Session, plan: Plan) -> None:
        add_sources(plan, schema, database, name, tables, _read_path(session, path, is_yaml=True))

    return _generate(options, listener, write, add)


def generate_staging(
    options: Options | None = None, *, path: str | None = None, write: bool = False, listener: Listener | None = None
) -> Generated:
    """A model for each selected source table that has none. `path` is their folder."""

    def add(session: Session, plan: Plan) -> None:
        sources = [node for node in _selected(session, ["source"], "source:NAME") if isinstance(node, Source)]
        found = analyze_project(session.context, (node.unique_id for node in sources), session.options.introspect)
        add_staging(plan, sources, found, _read_path(session, path, is_yaml=False))

    return _generate(options, listener, write, add)


def generate_yaml(
    options: Options | None = None, *, path: str | None = None, write: bool = False, listener: Listener | None = None
) -> Generated:
    """List the columns of the selected models, seeds and snapshots. `path` is the file for those that have no entry."""

    def add(session: Session, plan: Plan) -> None:
        nodes = [node for node in _selected(session, sorted(REFERABLE), "NAME") if isinstance(node, Built)]
        own = [node for node in nodes if node.package_name == session.manifest.project_name]
        plan.notes += [f"{node.name} is left out: it is in a package." for node in nodes if node not in own]
        found = analyze_project(session.context, (node.unique_id for node in own), session.options.introspect)
        Properties(plan, found, _read_path(session, path, is_yaml=True)).add(own)

    return _generate(options, listener, write, add)


def _generate(
    options: Options | None, listener: Listener | None, write: bool, add: Callable[[Session, Plan], None]
) -> Generated:
    with reading_session("generate", options, listener) as session:
        add(session, plan := Plan(session.context))
        result, files = plan.result(), session.workspace.project.files
        quiet = replace(session.options, log_level_file="none", warn_error=False, warn_error_options={})
    if result.changes:
        try:
            with reading_session("generate", quiet, None, files=result.changes.over(files)):
                pass
        except SqlmillError as error:
            raise UsageError(f"No file was changed, since the project would no longer parse: {error}") from None
    if write:
        result.changes.write()
    return result


def _selected(session: Session, types: Sequence[str], example: str) -> list[Node]:
    if not (session.options.select or session.options.selector):
        raise UsageError(f"Say what to generate from, as in --select {example}.")
    if not (selected := session.select(types)):
        raise UsageError(f"No {' or '.join(types)} is selected. Select one as in --select {example}.")
    return [session.manifest.nodes[key] for key in sorted(selected)]


def _read_path(session: Session, given: str | None, is_yaml: bool) -> str | None:
    """From the project's folder. A file that the project would not read is of no use."""
    if given is None:
        return None
    project = session.workspace.project
    path = Path(os.path.relpath(project.root / given, project.root))
    folders = project.resource_paths if is_yaml else project.paths("model-paths")
    if not any(path.is_relative_to(os.path.normpath(folder)) for folder in folders):
        raise UsageError(f"--path must be inside a folder that the project reads, such as {folders[0]}/.")
    if is_yaml != (path.suffix in (".yml", ".yaml")) or path.suffix == ".sql":
        raise UsageError(f"--path takes {'a .yml file' if is_yaml else 'a folder'} here.")
    return path.as_posix()
