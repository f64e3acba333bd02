"""Parsing, step by step: files give nodes and diagnostics, and then the nodes are linked."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from types import CodeType

import msgspec

from sqlmill.builtins.table import builtins_of
from sqlmill.context.settings_scope import Reads, SettingsScope
from sqlmill.engines.engine import Engine
from sqlmill.errors import ProjectError, SqlmillError
from sqlmill.files import Repeat, load_yaml
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.nodes import Json, UpstreamModel
from sqlmill.jinja.environment import compile_source
from sqlmill.parse import declared
from sqlmill.parse.cache import Cache, CacheFile, digest
from sqlmill.parse.diagnostics import Diagnostics, names_in
from sqlmill.parse.discovery import File, Files
from sqlmill.parse.file_nodes import FileNodes, Patch, Patches, add_patches
from sqlmill.parse.generic_tests import GenericTests, Subject
from sqlmill.parse.ignored import stop_damaged_nodes
from sqlmill.parse.inputs import Inputs
from sqlmill.parse.last_parse import LastParse, watched
from sqlmill.parse.linking import check_graph, link
from sqlmill.parse.overrides import warn_of_uncalled_overrides
from sqlmill.parse.parse_context import ParseContext
from sqlmill.parse.project_slips import check_trees, warn_of_unused_paths
from sqlmill.parse.properties import Entry, PropertiesFile, PropertiesScope
from sqlmill.parse.relation_configs import name_relations
from sqlmill.parse.sources import add_sources
from sqlmill.project.project import Project
from sqlmill.secrets import secrets_among
from sqlmill.workspace.invocation import Settings
from sqlmill.workspace.macros import SPACED_TAG_ADVICE, AdapterMacro, MacroLibrary
from sqlmill.workspace.workspace import Workspace

_PATCHED = ("models", "seeds", "snapshots", "analyses", "functions", "data_tests")
_SEMANTIC = ("semantic_models", "metrics", "saved_queries")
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
        self._described_again: list[tuple[str, str, Patch, Patch]] = []  # the section, the name, and both patches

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
        renders = self.cache.file("renders", shared, *settings, *macro_texts)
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
            documents = self._read_properties(parsing.workspace)
            self.patches = self._index_patches(documents)
            nodes = FileNodes(parsing, self.patches)
            for files in self.files.values():
                for kind, file in files.of_nodes:
                    parsed = nodes.parse_file(kind, file)
                    self.diagnostics.found += parsed.diagnostics
                    for node in parsed.nodes:
                        parsing.add(node)
        self._add_declared_nodes(parsing, nodes, documents)
        semantic = [d for d in documents if d.data.keys() & _SEMANTIC or "semantic_model" in d.source.text]
        for document in semantic:
            from sqlmill.parse.semantic import SemanticFile

            SemanticFile(parsing, document).add_nodes()
        check_trees(parsing)
        link(parsing)
        name_relations(parsing)
        if semantic:
            from sqlmill.parse.semantic_links import link_semantic

            link_semantic(self.manifest, self.diagnostics)
        check_graph(parsing)
        with self.diagnostics.catching():
            Inputs(parsing.workspace, renders, self.reads).record()
        if not self.diagnostics.failed:  # or the settings may be for a node that is left out
            warn_of_unused_paths(parsing)
        stop_damaged_nodes(parsing)

    def _add_declared_nodes(self, parsing: ParseContext, nodes: FileNodes, documents: list[Entry]) -> None:
        for (section, _), by_package in nodes.patches.items():
            for patch in by_package.values():
                if section == "snapshots" and "relation" in patch.entry.data:
                    with self.diagnostics.catching(patch.entry.raw):
                        parsing.add(nodes.declared_snapshot(patch.entry))
        tests = GenericTests(parsing)
        self._add_tests(tests, nodes)
        add_sources(parsing, tests, self._entries(documents, "sources"))
        adders: dict[str, Callable[[ParseContext, Entry], None]] = {
            "groups": declared.add_group,
            "exposures": declared.add_exposure,
            "macros": declared.describe_macro,
            "unit_tests": lambda _, entry: declared.add_unit_test(parsing, entry, self.files[entry.source.package]),
        }
        for section, add in adders.items():
            for entry in self._entries(documents, section):
                with self.diagnostics.catching(entry.raw):
                    add(parsing, entry)

    def _entries(self, documents: list[Entry], section: str) -> list[Entry]:
        found = []
        for document in [document for document in documents if section in document.data]:
            with self.diagnostics.catching(document.data[section]):
                found += document.entries(section)
        return found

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

    def _read_properties(self, workspace: Workspace) -> list[Entry]:
        loaded_files, documents = self.cache.file("yaml"), []
        for name, project in workspace.packages.items():
            scope = PropertiesScope(workspace, name, self.reads)
            for file, text in self._texts(self.files[name].find(project.resource_paths, ".yml", ".yaml")):
                source = PropertiesFile(file, text.rstrip(), scope, self.diagnostics)
                with self.diagnostics.catching(text):
                    documents.append(self._load(source, loaded_files))
        return documents

    def _load(self, source: PropertiesFile, loaded_files: CacheFile) -> Entry:
        if (loaded := loaded_files.get(key := digest(source.text))) is None:
            repeats: list[Repeat] = []
            loaded = load_yaml(source.text, source.shown, repeats), list(map(tuple, repeats))
            loaded_files.put(key, loaded)
        source.document = loaded[0]
        for repeat in loaded[1]:
            source.add_repeat(Repeat(*repeat))
        if not isinstance(loaded[0] or {}, dict):
            raise ProjectError("A properties file must hold keys such as models: or sources:.", source.shown)
        return Entry(source, (), loaded[0] or {}, "")

    def _index_patches(self, documents: list[Entry]) -> Patches:
        patches: Patches = {}
        for section in _PATCHED:
            for entry in self._entries(documents, section):
                try:
                    self._described_again += [(section, *again) for again in add_patches(patches, section, entry)]
                except SqlmillError as error:
                    self.diagnostics.error(error, *names_in(entry.raw))
        return patches

    def _add_tests(self, tests: GenericTests, nodes: FileNodes) -> None:
        used = {id(patch): node for node, patch in nodes.patched}
        for (section, name), by_package in nodes.patches.items():
            for patch in by_package.values() if section != "latest" else ():
                if id(patch) not in used:
                    self._add_unmatched(section, name, patch.entry)
                self._add_tests_of(tests, section, patch)
        for section, name, first, patch in self._described_again:
            entry, node = patch.entry, used.get(id(first))
            message = f"'{name}' is also described in {first.entry.source.shown}. Keep one entry."
            if node and node.config["enabled"]:
                self.diagnostics.error(entry.error(message))
                continue
            if node:
                entry.source.add_slip(entry.slip(message))
            else:
                self._add_unmatched(section, name, entry)
            self._add_tests_of(tests, section, patch)

    def _add_unmatched(self, section: str, name: str, entry: Entry) -> None:
        if name in self.diagnostics.failed:
            return
        message = f"'{name}' under {section} matches no file, so it is not applied."
        is_other_kind = ("ref", name) in self.manifest.by_name
        slip = entry.slip(message + " It is a node of another kind." * is_other_kind, "name")
        absent = None if is_other_kind else (section[:-1], name)
        slip = msgspec.structs.replace(slip, name="NoNodeForYamlKey", absent=absent)
        entry.source.add_slip(slip, (section,), [{"name": name, "config": entry.data.get("config")}])

    def _add_tests_of(self, tests: GenericTests, section: str, patch: Patch) -> None:
        if section in ("models", "seeds", "snapshots"):
            entry, version = patch.entry, patch.version
            subject = Subject(section, entry.name, None, version.data["v"] if version else None)
            has_own = version and ("data_tests" in version.data or "tests" in version.data)
            try:
                tests.add_all(subject, version if version and has_own else entry, patch.columns)
            except SqlmillError as error:
                self.diagnostics.error(error)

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
