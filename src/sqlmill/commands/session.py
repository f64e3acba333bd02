"""What the commands share: opening a project, selecting nodes, and writing artifacts."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from sqlmill.artifacts import writing
from sqlmill.artifacts.reading import read_artifact
from sqlmill.artifacts.semantic_manifest import semantic_document
from sqlmill.commands.dbt_state import for_dbt_state
from sqlmill.commands.log_file import LogFile
from sqlmill.commands.names import place_in, settle_secrets
from sqlmill.commands.protection import guard_target
from sqlmill.commands.recursion import deep_recursion
from sqlmill.context.run_context import RunContext
from sqlmill.context.settings_scope import Reads
from sqlmill.engines.engine import Engine
from sqlmill.errors import SqlmillError, UsageError, closest, suggest
from sqlmill.events import CommandStarted, Listener, Note, Reporter
from sqlmill.files import FileSource
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.nodes import Json, UpstreamModel
from sqlmill.graph.results import Result
from sqlmill.parse import loading
from sqlmill.parse.parser import Parser
from sqlmill.project.options import Options
from sqlmill.secrets import PLACE
from sqlmill.version import __version__
from sqlmill.workspace.diagnostics import report
from sqlmill.workspace.invocation import Invocation, Settings
from sqlmill.workspace.workspace import Workspace

if TYPE_CHECKING:
    from sqlmill.graph.state import PreviousState
    from sqlmill.history.runs import Run
    from sqlmill.history.store import History
    from sqlmill.run.deferral import DeferredRelations

RESOURCE_TYPES = (
    *("model", "seed", "snapshot", "test", "unit_test", "source", "exposure", "metric", "semantic_model"),
    *("saved_query", "function", "analysis"),
)


class Outcome(Struct):
    """What a command did. A mistake that stops it before any node runs is raised as SqlmillError."""

    success: bool
    results: list[Result] = []
    manifest: Manifest | None = None
    interrupted: bool = False


def new_invocation(command: str, options: Options | None, listener: Listener | None) -> Invocation:
    invocation = Invocation(command, options or Options(), Reporter([listener] if listener else []))
    greeting = f"Running with sqlmill {__version__}"
    reporter = invocation.reporter
    reporter.emit(
        CommandStarted(
            "debug",
            greeting,
            "MainReportVersion",
            invocation_id=invocation.id,
            options=invocation.options,
            secrets=reporter.secrets,
        )
    )
    return invocation


@contextmanager
def masking_errors(reporter: Reporter) -> Iterator[None]:
    try:
        yield
    except SqlmillError as error:
        error.message = reporter.mask(error.message)
        error.args = (error.message,)
        raise


def open_session(
    command: str,
    options: Options | None,
    listener: Listener | None,
    writes_manifest: bool = True,
    read_only: bool = False,
) -> AbstractContextManager[Session]:
    return session_of(new_invocation(command, options, listener), writes_manifest, read_only=read_only)


@contextmanager
def session_of(
    invocation: Invocation,
    writes_manifest: bool = True,
    on_settings: Callable[[Settings], None] = lambda _: None,
    read_only: bool = False,
    files: FileSource | None = None,
    reports: bool = True,
    on_parser: Callable[[Parser], None] = lambda _: None,
    load_engine: Callable[[Settings, Reads], Engine] = loading.load_engine,
) -> Iterator[Session]:
    """Parse the project. On the way out, close the database and write the manifest.

    `on_settings` is called before parsing, even if the profile or dbt_project.yml turns out to be wrong.
    `on_parser` is called once the settings are accepted, just before parsing.
    Without `reports`, the workspace's diagnostics are the caller's to act on, errors included.
    """
    with masking_errors(invocation.reporter), deep_recursion(), ExitStack() as stack:
        settings, reads = loading.open_project(invocation, files), Reads()
        _start_log(settings, stack)
        try:
            engine = load_engine(settings, reads)
            settings = loading.with_target(settings, engine)
            settings = loading.with_rendered_project(settings, reads)
            loading.accept_project(settings)
        finally:
            on_settings(settings)
        if not read_only:
            guard_target(settings)
        parser = Parser(settings, engine, loading.load_packages(settings, reads), _upstream(settings, reads))
        stack.callback(parser.save_cache)
        on_parser(parser)
        with invocation.options.process.parsing():
            workspace = parser.parse()
        if reports:
            report(workspace.diagnostics, invocation.reporter, workspace.manifest)
        settle_secrets(workspace, reads.environment | parser.reads.environment)
        session = Session(workspace, read_only)
        stack.callback(session.context.database.close)
        if invocation.options.state or invocation.options.defer:
            _ = session.previous  # read before this run's own artifacts can replace it
        if writes_manifest:
            stack.callback(session.write_manifest)
        yield session


def _upstream(settings: Settings, reads: Reads) -> dict[str, list[UpstreamModel]]:
    if not (settings.project.root / "dependencies.yml").is_file():
        return {}
    from sqlmill.parse.upstream import load_upstream

    return load_upstream(settings, reads)


def _start_log(settings: Settings, stack: ExitStack) -> None:
    invocation, options = settings.invocation, settings.options
    if options.log_level_file == "none":
        return
    folder = settings.log_dir
    heading = (
        f"{invocation.started_at:%Y-%m-%d %H:%M:%S} UTC sqlmill {__version__} {invocation.command} {invocation.id}"
    )
    log = LogFile(folder, options.log_level_file, options.log_file_max_bytes, heading, invocation.reporter)
    invocation.reporter.listeners.append(log)
    stack.callback(log.close)

    def record(kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            log(Note("error", invocation.reporter.mask(str(error))))

    stack.push(record)


class Session:
    def __init__(self, workspace: Workspace, read_only: bool = False) -> None:
        self.workspace, self.options = workspace, workspace.options
        self.manifest, self.reporter = workspace.manifest, workspace.reporter
        self.context = RunContext(workspace, workspace.open_database(read_only, self._check_statement))
        self._started = time.perf_counter()
        self._deferred: DeferredRelations | None = None

    def _check_statement(self, sql: str) -> None:
        if self._deferred:
            self._deferred.refuse_writes(sql)

    def resource_types(self, usual: Collection[str], allowed: Collection[str] | None = None) -> set[str]:
        """The command's types, narrowed by --resource-type and --exclude-resource-type."""
        allowed = allowed or usual
        groups = {"all": allowed, "default": usual}

        def expand(names: Collection[str]) -> set[str]:
            for name in set(names) - {*RESOURCE_TYPES, *groups}:
                raise UsageError(f"There is no resource type '{name}'.{suggest(name, RESOURCE_TYPES)}")
            return {kind for name in names for kind in groups.get(name, [name])}

        wanted = expand(self.options.resource_types or ["default"]) & set(allowed)
        return wanted - expand(self.options.exclude_resource_types)

    def select(self, resource_types: Collection[str], include_empty: bool = False) -> set[str]:
        """Make the nodes that the options match those that the session runs."""
        return self.use(self.matching(resource_types, include_empty))

    def use(self, selected: set[str]) -> set[str]:
        self.context = replace(self.context, selected=selected)
        if self.options.defer:
            self.defer()
        return selected

    def matching(self, resource_types: Collection[str], include_empty: bool = False) -> set[str]:
        from sqlmill.graph.selection import Selection, select_nodes

        workspace, options = self.workspace, self.options
        missed: list[tuple[str, str]] = []
        selection = Selection(
            select=options.select,
            exclude=options.exclude,
            selector=options.selector,
            indirect_selection=workspace.flag("indirect_selection", "eager"),
            project_dir=workspace.project.root,
            include_empty=include_empty,
            on_unmatched=self._warn_unmatched,
            on_excluded_nothing=lambda method, value: missed.append((method, value)),
        )
        selected = select_nodes(self.manifest, selection, resource_types, lambda: self.previous)
        for method, value in missed if options.full_refresh else ():
            self._refuse_misspelt_exclusion(selected, method, value)
        return selected

    def _refuse_misspelt_exclusion(self, selected: set[str], method: str, value: str) -> None:
        """An exclusion may match nothing, unless it was meant to keep a full refresh from a table's history."""
        if any(node.name == value for same in self.manifest.disabled.values() for node in same):
            return
        nodes = map(self.manifest.nodes.__getitem__, selected)
        at_risk = [n for n in nodes if n.materialized == "incremental" and not n.refuses_full_refresh]
        if method == "tag":
            known = [tag for node in at_risk for tag in node.all_tags]
        else:
            known = [name for node in at_risk for name in (*node.fqn, node.original_file_path)]
        if meant := closest(value, known, 0.8):
            raise UsageError(
                f"The excluded '{value}' matches no node. Did you mean '{meant}'? --full-refresh would rebuild it."
            )

    @cached_property
    def _warn_unmatched(self) -> Callable[[str], None]:
        """Once for each filter, though a command may select twice."""
        return cache(lambda text: self.reporter.warn("NoNodesForSelectionCriteria", f"'{text}' matches no node."))

    def _state_dir(self, given: str | Path | None) -> Path:
        if not given:
            raise UsageError("This needs --state: the folder that holds an earlier run's manifest.json.")
        return self.workspace.project.root / given

    @cached_property
    def previous(self) -> PreviousState:
        from sqlmill.graph.state import PreviousState

        folder, target = self._state_dir(self.options.state or self.options.defer_state), self.workspace.target_dir
        if folder.resolve() == target.resolve() and self.workspace.flag("write_json", True):
            self.reporter.warn(
                "WarnStateTargetEqual",
                f"--state is this run's own target folder, '{folder.name}', so the run will replace it.",
            )
        files = [folder / name for name in ("manifest.json", "run_results.json", "sources.json")]
        return PreviousState(*map(read_artifact, [*files, target / "sources.json"]))

    def defer(self) -> None:
        """Learn where the earlier manifest's nodes were built."""
        from sqlmill.run.deferral import DeferredRelations

        workspace, given = self.workspace, self.options.defer_state
        folder = self._state_dir(given or self.options.state)
        manifest = read_artifact(folder / "manifest.json") if given else self.previous.manifest
        if manifest is None:
            raise UsageError(f"No manifest.json was found in {folder}.")
        kind, quoting = workspace.engine.relation, workspace.quoting
        deferred = {}
        for unique_id, node in {**manifest.get("nodes", {}), **manifest.get("functions", {})}.items():
            if node["resource_type"] != "test" and node.get("relation_name"):
                deferred[unique_id] = kind(*place_in(node, self.reporter.secrets), None, quoting)
        self.context = replace(self.context, deferred=deferred, deferred_nodes=manifest.get("nodes", {}))
        self._deferred = DeferredRelations(self.context)
        self.reporter.secrets.exempt_names(
            name
            for found in deferred.values()
            for name in zip(PLACE, (found.database, found.schema, found.identifier), strict=True)
        )

    def header(self, schema: str) -> Json:
        invocation = self.workspace.invocation
        return writing.metadata(schema, invocation.id, invocation.started_at, self.workspace.environment.items())

    def write(self, name: str | Path, document: Json) -> None:
        if self.workspace.flag("write_json", True):
            writing.write_json(self.workspace.target_dir / name, document, self.reporter.secrets)

    def manifest_document(self) -> Json:
        engine, quoting = self.workspace.engine, self.workspace.quoting
        return writing.manifest_document(
            self.context.outputs.added_to_all(self.manifest),
            self.header("manifest/v12"),
            engine.profile_type,
            {**quoting._asdict(), "column": None},
        )

    def write_manifest(self) -> None:
        self.write("manifest.json", for_dbt_state(self.manifest_document(), self.workspace))
        self.write("semantic_manifest.json", semantic_document(self.manifest))

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    def conclude(self, results: list[Result], interrupted: bool = False, arguments: Json | None = None) -> Outcome:
        """Write run_results.json, and sum the results up."""
        header, given = self.header("run-results/v6"), self.workspace.arguments | (arguments or {})
        document = writing.run_results_document(results, header, self.elapsed, given)
        self.write("run_results.json", document)
        if self.workspace.invocation.command not in ("compile", "show"):
            self.record_artifact(document)
        return self.outcome(results, interrupted)

    @cached_property
    def history(self) -> History:
        from sqlmill.history.store import History

        return History(self.workspace.target_dir, self.workspace.engine.target.name)

    def record_artifact(self, document: Json, command: str = "run") -> None:
        from sqlmill.history.runs import run_in

        if self.workspace.flag("write_json", True) and (run := run_in(document, command)):
            self.record(run)

    def record(self, run: Run, target: str | None = None) -> None:
        """Add a run or a freshness check to the history of the session's target, or of another."""
        from sqlmill.history.code import CodeDigests
        from sqlmill.history.runs import CHECK
        from sqlmill.history.store import History

        own = self.workspace.engine.target.name
        if target in (None, own):  # on another target, the project may parse to other code
            run = CodeDigests(self.workspace).added_to(run)
        history = History(self.workspace.target_dir, target or own, checks=run.command == CHECK)
        try:
            history.add(run, self.manifest.nodes.keys() | self.manifest.disabled.keys())
        except OSError as error:
            self.reporter.emit(Note("warn", f"{error} The run history may lack this run."))

    def outcome(self, results: list[Result], interrupted: bool = False) -> Outcome:
        success = not interrupted and not any(result.failed or result.status == "skipped" for result in results)
        return Outcome(success, results, self.context.outputs.added_to_all(self.manifest), interrupted)
