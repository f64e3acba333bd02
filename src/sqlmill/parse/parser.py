"""Parsing, step by step: files give nodes and diagnostics, and then the nodes are linked."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from types import CodeType

from sqlmill.builtins.table import builtins_of
from sqlmill.context.settings_scope import Reads, SettingsScope
from sqlmill.engines.engine import Engine
from sqlmill.errors import ProjectError, SqlmillError
from sqlmill.files import load_yaml
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.nodes import Json, UpstreamModel
from sqlmill.jinja.environment import compile_source
from sqlmill.parse import declared
from sqlmill.parse.cache import Cache, CacheFile, digest
from sqlmill.parse.diagnostics import Diagnostics, names_in
from sqlmill.parse.discovery import File, Files
from sqlmill.parse.file_nodes import FileNodes, Patches
from sqlmill.parse.ignored import stop_damaged_nodes
from sqlmill.parse.inputs import Inputs
from sqlmill.parse.last_parse import LastParse, watched
from sqlmill.parse.linking import check_graph, link
from sqlmill.parse.overrides import warn_of_uncalled_overrides
from sqlmill.parse.parse_context import ParseContext
from sqlmill.parse.project_slips import check_trees, warn_of_unused_paths
from sqlmill.parse.properties import Entry, PropertiesFile, PropertiesScope
from sqlmill.parse.properties_files import PropertiesFiles
from sqlmill.parse.relation_configs import name_relations
from sqlmill.project.project import Project
from sqlmill.secrets import secrets_among
from sqlmill.workspace.invocation import Settings
from sqlmill.workspace.macros import SPACED_TAG_ADVICE, AdapterMacro, MacroLibrary
from sqlmill.workspace.workspace import Workspace

COMPILED_MACROS_KEPT = 5000


class Parser:
    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        packages: dict[str, Project],
        upstream: Mapping[str, list[UpstreamModel]] = {},
        copy_of: Workspace | None = None,
    ) -> None:
        """Another commit of a project borrows its cache, where entries are kept by their content."""
        root, owner = settings.project, copy_of or settings
        uses_cache = owner.flag("partial_parse", True)
        self.cache = Cache(owner.project.root, uses_cache, copy_of.engine if copy_of else engine)
        self._keeps_last_parse = uses_cache and not copy_of
        self._owns_engine = not (copy_of and copy_of.engine is engine)
        allows_jinja_extensions = settings.flag("allow_jinja_file_extensions", False)
        self.files = {name: Files(project, allows_jinja_extensions) for name, project in packages.items()}
        self.manifest = Manifest(root.name, settings.flag("require_ref_searches_node_package_before_root", False))
        self.manifest.add_upstream({name: models for name, models in upstream.items() if name not in packages})
        if copy_of:
            self.manifest.listed_in = {name: str(each.root) for name, each in copy_of.packages.items()}
        macros = MacroLibrary(settings, engine, builtins_of(engine))
        known = settings.invocation, root, settings.environment, settings.target_fields
        self.workspace = Workspace(*known, engine, packages, macros, self.manifest)
        self.reads, self.diagnostics = Reads(), Diagnostics()
        self.patches: Patches = {}
        self.renders = CacheFile(None, b"")

    def keep_patches(self) -> None:
        """Have `parse` read the properties files, which a recalled parse does not, so that `patches` is filled."""
        self._keeps_last_parse = False

    def save_cache(self) -> None:
        workspace = self.workspace
        secrets, variables = workspace.reporter.secrets, workspace.project.vars | dict(workspace.options.vars)
        # A render may hold a var in any form, such as a number, which no search would find.
        if not any(secrets_among(variables)) and secrets.readable.isdisjoint(map(str, variables.values())):
            self.cache.save(secrets.in_files)

    def parse(self) -> Workspace:
        """The project, as far as it can be parsed. Its mistakes are in `diagnostics`, and none is raised."""
        workspace, diagnostics = self.workspace, self.diagnostics
        macro_texts = self._read_macros()
        warn_of_uncalled_overrides(workspace, diagnostics)
        catalogs = self._serve_adapter(workspace)
        settings = [repr((project.settings, project.vars)) for project in workspace.packages.values()]
        shared = repr((workspace.target_fields, workspace.options.vars, self.manifest.upstream, catalogs))
        renders = self.renders = self.cache.file("renders", shared, *settings, *macro_texts)
        may_recall = self._keeps_last_parse and not diagnostics.errors
        last = LastParse(workspace, self.files.values(), self.cache, renders) if may_recall else None
        guessed = workspace.project.files.guessed_encodings
        if last and (recalled := last.recall(self.reads)):
            self.manifest = recalled[0]
            self._note_line_ends()
            diagnostics.found += recalled[1]
        else:
            self.reads, earlier = Reads(), len(diagnostics.found)
            reporting, messages = watched(workspace, workspace.reporter.listeners)
            parsing = ParseContext(reporting, renders, self.reads, diagnostics)
            self._parse_afresh(parsing, renders)
            self._note_line_ends()
            # A recalled parse would not print again, nor decode every file.
            if last and not (messages or guessed or diagnostics.errors):
                last.keep(parsing, diagnostics.found[earlier:])
        with diagnostics.catching():
            self._read_selectors()
        for path, encoding in guessed.items():
            message = f"The file is not UTF-8, so it was read as {encoding}. Save it as UTF-8."
            diagnostics.warn("EncodingGuessed", ProjectError(message, path))
        workspace = replace(workspace, manifest=self.manifest, diagnostics=tuple(diagnostics.found))
        self._serve_adapter(workspace)
        return workspace

    def _serve_adapter(self, workspace: Workspace) -> list[Json]:
        """Returns the entries of catalogs.yml, by which a hosted adapter may name relations."""
        catalogs: list[Json] = []
        if self._owns_engine and workspace.engine.capabilities.hosts_adapter:
            from sqlmill.context.adapter_project import read_catalogs, serve_adapter

            with self.diagnostics.catching():
                catalogs = read_catalogs(workspace)
            serve_adapter(workspace, catalogs)
        return catalogs

    def _note_line_ends(self) -> None:
        """A recalled parse has read only some of the files again."""
        texts = self.manifest.as_saved | self.workspace.project.files.as_saved
        self.manifest.as_saved = {path: text for path, text in texts.items() if text and not path.endswith(".yml")}

    def _parse_afresh(self, parsing: ParseContext, renders: CacheFile) -> None:
        self._read_docs(parsing.workspace)
        models = [file for files in self.files.values() for file in files.sql_models]

        def render_silently(job: int) -> None:
            parsing.workspace.reporter.listeners.clear()  # in a copy of the process
            FileNodes(parsing, {}).render_model(models[job])

        with renders.filled_in_parallel(parsing.workspace.options.process, len(models), render_silently):
            properties = PropertiesFiles(parsing, self.files, self.cache.file("yaml"))
            for name, files in self.files.items():
                properties.read(name, self._texts(files.properties))
            self.patches = properties.patches()
            nodes = FileNodes(parsing, self.patches)
            for files in self.files.values():
                nodes.add_files(files.of_nodes)
        properties.add_nodes(nodes)
        check_trees(parsing)
        link(parsing)
        name_relations(parsing)
        if properties.semantic:
            from sqlmill.parse.semantic_links import link_semantic

            link_semantic(self.manifest, self.diagnostics)
        check_graph(parsing)
        with self.diagnostics.catching():
            Inputs(parsing.workspace, renders, self.reads).record()
        if not self.diagnostics.failed:  # or the settings may be for a node that is left out
            warn_of_unused_paths(parsing)
        stop_damaged_nodes(parsing)
        # Both are held in cycles, and would keep every node from being freed when an editor drops the parse.
        nodes.patched.clear()
        parsing.layers.clear()

    def _texts(self, files: Iterable[File]) -> Iterator[tuple[File, str]]:
        for file in files:
            try:
                yield file, file.read()
            except SqlmillError as error:
                if file.path.endswith(".md"):  # only a doc() that needs one of its blocks is an error
                    self.diagnostics.slip("BrokenDescription", error, bool(file.project.shown_root))
                else:
                    self.diagnostics.error(error, file.name)

    def _read_macros(self) -> list[str]:
        workspace = self.workspace
        root, macros = workspace.project, workspace.macros
        compiled = self.cache.file("macros", keep_unused=COMPILED_MACROS_KEPT)

        @cache
        def compile_once(source: str) -> CodeType:
            code: CodeType | None = compiled.get(key := digest(source))
            if code is None:
                compiled.put(key, code := compile_source(source))
            return code

        macros.compile = compile_once
        texts = [macro.block.text for macro in macros.builtins.values() if isinstance(macro, AdapterMacro)]
        for name, files in self.files.items():
            macros.packages.setdefault(name, {})
            for file, text in self._texts(files.macros):
                texts += [name, text]
                if spaced := re.search(r"\{ +% *(macro|test) ", text):
                    error = ProjectError(SPACED_TAG_ADVICE, file.shown, text.count("\n", 0, spaced.start()) + 1)
                    self.diagnostics.slip("UnexpectedJinjaBlockDeprecation", error, name != root.name)
                try:
                    macros.add_file(name, file.original_path, file.shown, text)
                except SqlmillError as error:
                    names = [prefix + each for each in names_in(text) for prefix in ("", "test_")]
                    self.diagnostics.error(error, *names)
                    self.diagnostics.failed_macros.update(names)
        self.manifest.macros = {unique_id: macro.node for unique_id, macro in macros.by_id.items()}
        return texts

    def _read_docs(self, workspace: Workspace) -> None:
        scope = SettingsScope(workspace, {}, self.reads)
        for name, project in workspace.packages.items():
            folders = project.paths("docs-paths") or project.resource_paths
            for file, text in self._texts(self.files[name].find(folders, ".md")):
                with self.diagnostics.catching(text):
                    declared.add_docs(self.manifest, file, text, scope)

    def _read_selectors(self) -> None:
        project = self.workspace.project
        if (text := project.read_if_present("selectors.yml")) is None:
            return
        loaded = load_yaml(text, "selectors.yml") or {}
        scope = PropertiesScope(self.workspace, project.name, self.reads)
        source = PropertiesFile(File(project, ".", "selectors.yml"), text, scope, self.diagnostics)
        document = Entry(source, (), loaded if isinstance(loaded, dict) else {"selectors": loaded})
        for index, raw in enumerate(document.sequence("selectors")):
            if not isinstance(raw, dict) or "definition" not in raw:
                raise document.error("Each selector needs a 'name' and a 'definition'.", "selectors", index)
            entry = Entry(source, ("selectors", index), raw)
            self.manifest.selectors[entry.name] = entry.data
