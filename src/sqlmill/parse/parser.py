"""Parsing, step by step."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from types import CodeType
from typing import Any

import sqlmill.builtins  # noqa: F401
from sqlmill.context.settings_scope import Reads, SettingsScope
from sqlmill.engines.engine import Engine
from sqlmill.errors import ProjectError, SqlmillError, suggest
from sqlmill.files import load_yaml, read_text
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.nodes import Doc, Json
from sqlmill.jinja.blocks import find_blocks
from sqlmill.jinja.environment import compile_source
from sqlmill.parse import declared
from sqlmill.parse.ahead import working_ahead
from sqlmill.parse.builder import Builder, Layer
from sqlmill.parse.cache import Cache, Shelf, digest
from sqlmill.parse.discovery import File, Files
from sqlmill.parse.file_nodes import FileNodes, Patch, patches_of
from sqlmill.parse.generic_tests import GenericTests, Subject
from sqlmill.parse.inputs import Inputs
from sqlmill.parse.last_parse import LastParse
from sqlmill.parse.linking import check_graph, link
from sqlmill.parse.properties import Entry, PropertiesFile, PropertiesScope
from sqlmill.parse.relation_configs import name_relations
from sqlmill.parse.sources import add_sources
from sqlmill.project.project import Project
from sqlmill.secrets import secrets_among
from sqlmill.workspace.invocation import Settings
from sqlmill.workspace.macros import MacroLibrary
from sqlmill.workspace.workspace import Workspace

_PATCHED = ("models", "seeds", "snapshots", "analyses", "functions", "data_tests", "tests")
_SEMANTIC = ("semantic_models", "metrics", "saved_queries")
COMPILED_MACROS_KEPT = 5000
# Steps inside dbt's own materializations, which projects sometimes replace. Ours work another way.
_INNER_STEPS = (
    *("snapshot_staging_table", "build_snapshot_table", "build_snapshot_staging_table", "snapshot_merge_sql"),
    *("post_snapshot", "create_csv_table", "reset_csv_table", "load_csv_rows", "get_fixture_sql"),
    *("get_unit_test_sql", "get_catalog", "get_catalog_relations", "sync_column_schemas", "diff_column_data_types"),
    *("alter_relation_comment", "alter_column_comment", "get_show_grant_sql", "set_query_tag", "unset_query_tag"),
)


def _unused_override_names(prefixes: tuple[str, ...]) -> set[str]:
    return {prefix + name for name in _INNER_STEPS for prefix in ("", *(f"{each}__" for each in prefixes))}


class Parser:
    def __init__(
        self, settings: Settings, engine: Engine, packages: dict[str, Project], copy_of: Workspace | None = None
    ) -> None:
        """Another commit of a project borrows its cache, where entries are kept by their content."""
        root, owner = settings.project, copy_of or settings
        uses_cache = owner.flag("partial_parse", True)
        self.cache = Cache(owner.project.root, uses_cache, copy_of.engine if copy_of else engine)
        self._is_kept = uses_cache and not copy_of
        self.files = {name: Files(project) for name, project in packages.items()}
        self.manifest = Manifest(root.name, settings.flag("require_ref_searches_node_package_before_root", False))
        macros = MacroLibrary(root.name, engine.dispatch_prefixes, root.dispatch_orders())
        self.workspace = Workspace(
            settings.invocation,
            root,
            settings.environment,
            settings.target_fields,
            engine,
            packages,
            macros,
            self.manifest,
        )
        self.reads = Reads()

    def save_cache(self) -> None:
        workspace = self.workspace
        secrets, variables = workspace.reporter.secrets, workspace.project.vars | dict(workspace.options.vars)
        # A render may hold a var in any form, such as a number, which no search would find.
        if not any(secrets_among(variables)) and secrets.readable.isdisjoint(map(str, variables.values())):
            self.cache.save(secrets.in_files)

    def parse(self) -> Workspace:
        workspace = self.workspace
        macro_texts = self._read_macros()
        settings = [repr((project.settings, project.vars)) for project in workspace.packages.values()]
        shared = repr((workspace.target_fields, workspace.options.vars))
        renders = self.cache.shelf("renders", shared, *settings, *macro_texts)
        last = LastParse(workspace, self.files.values(), self.cache, renders) if self._is_kept else None
        if last and (manifest := last.recall(self.reads)):
            self.manifest, self.workspace = manifest, replace(workspace, manifest=manifest)
        else:
            self.reads = Reads()
            builder = Builder(workspace, renders, self.reads)
            with last.keeping(builder) if last else nullcontext():
                self._parse_afresh(builder, renders)
        self._read_selectors()
        return self.workspace

    def _parse_afresh(self, builder: Builder, renders: Shelf) -> None:
        workspace = self.workspace
        self._read_docs()
        builder.check_trees()

        def entries(section: str) -> list[Entry]:
            return [entry for document in documents for entry in document.entries(section)]

        models = [file for files in self.files.values() for file in files.sql_models]
        with working_ahead(renders, models, FileNodes(builder, {}).render_model, workspace.reporter):
            documents = self._read_properties()
            patches = self._index_patches({section: entries(section) for section in _PATCHED})
            nodes, tests = FileNodes(builder, patches), GenericTests(builder)
            for name, project in workspace.packages.items():
                nodes.add_package(project, self.files[name])
        for (section, _), by_package in patches.items():
            for patch in by_package.values():
                if section == "snapshots" and "relation" in patch.entry.data:
                    nodes.add_declared_snapshot(patch.entry)
        for document in documents:
            for entry, key in document.source.misplaced:
                described = [node for node, patch in nodes.patched if patch.entry is entry]
                error = entry.error(f"'{key}' has no effect here. Put it under 'config:'.", key)
                entry.source.complain(error, all(node.config.get(key) == entry.data[key] for node in described))
        self._add_tests(tests, patches, {id(patch) for _, patch in nodes.patched})
        add_sources(builder, tests, entries("sources"))
        for entry in entries("groups"):
            declared.add_group(builder, entry)
        for entry in entries("exposures"):
            declared.add_exposure(builder, entry)
        for entry in entries("macros"):
            declared.describe_macro(builder, entry)
        for entry in entries("unit_tests"):
            declared.add_unit_test(builder, entry, self.files[entry.source.package])
        has_semantics = self._add_semantic_nodes(builder, documents)
        link(builder)
        name_relations(builder)
        if has_semantics:
            from sqlmill.parse.semantic import link_semantic

            link_semantic(self.manifest)
        check_graph(builder)
        Inputs(workspace, renders, self.reads).record()
        builder.warn_of_unused_paths()
        for project in workspace.packages.values():
            for path, encoding in project.guessed_encodings.items():
                text = f"{path}: The file is not UTF-8, so it was read as {encoding}. Save it as UTF-8."
                workspace.reporter.warn("EncodingGuessed", text)

    def _read_macros(self) -> list[str]:
        workspace = self.workspace
        root, macros = workspace.project, workspace.macros
        compiled = self.cache.shelf("macros", keep_unused=COMPILED_MACROS_KEPT)

        @cache
        def compile_once(source: str) -> CodeType:
            code: CodeType | None = compiled.get(key := digest(source))
            if code is None:
                compiled.put(key, code := compile_source(source))
            return code

        macros.compile = compile_once
        texts = []
        for name, files in self.files.items():
            macros.packages.setdefault(name, {})
            for file in files.macros:
                texts += [name, file.read()]
                macros.add_file(name, file.original_path, file.shown, texts[-1])
        for name in macros.packages[root.name].keys() & _unused_override_names(macros.prefixes):
            macro = macros.packages[root.name][name]
            text = f"'{name}' overrides a step of dbt's own materializations, and sqlmill's never call it."
            workspace.reporter.warn("UnusedOverride", str(ProjectError(text, macro.shown_path, macro.block.line)))
        self.manifest.macros = {unique_id: macro.node for unique_id, macro in macros.by_id.items()}
        return texts

    def _read_docs(self) -> None:
        scope = SettingsScope(self.workspace, {}, self.reads)
        for name, project in self.workspace.packages.items():
            for file in self.files[name].find(project.paths("docs-paths") or project.resource_paths, ".md"):
                for block in find_blocks(file.read(), ["docs"], file.shown):
                    unique_id = f"doc.{name}.{block.name}"
                    if other := self.manifest.docs.get(unique_id):
                        message = f"The docs block '{block.name}' is also in {other.original_file_path}."
                        raise ProjectError(message, file.shown, block.line)
                    try:
                        contents = scope.render(block.body).strip()
                    except SqlmillError as error:
                        raise ProjectError(error.message, file.shown, block.line + (error.line or 1) - 1) from None
                    self.manifest.docs[unique_id] = Doc(
                        name=block.name,
                        package_name=name,
                        path=file.path,
                        original_file_path=file.original_path,
                        unique_id=unique_id,
                        block_contents=contents,
                    )

    def _read_properties(self) -> list[Entry]:
        workspace, shelf = self.workspace, self.cache.shelf("yaml")
        documents = []
        for name, project in workspace.packages.items():
            scope = PropertiesScope(workspace, name, self.reads)
            for file in self.files[name].find(project.resource_paths, ".yml", ".yaml"):
                text = file.read().rstrip()
                if (loaded := shelf.get(key := digest(text))) is None:
                    repeated: list[tuple[str, int]] = []
                    shelf.put(key, loaded := (load_yaml(text, file.shown, repeated), repeated))
                source = PropertiesFile(file, text, scope)
                for repeated_key, line in loaded[1]:
                    self._note_repeated_key(source, repeated_key, line)
                if not isinstance(loaded[0] or {}, dict):
                    raise ProjectError("A properties file must hold keys such as models: or sources:.", file.shown)
                documents.append(Entry(source, (), loaded[0] or {}, ""))
        return documents

    def _note_repeated_key(self, source: PropertiesFile, key: str, line: int) -> None:
        error = ProjectError(f"'{key}' is given twice here, and YAML keeps only the last.", source.file.shown, line)
        if key in (
            *_PATCHED,
            "sources",
            "tables",
            "columns",
            "unit_tests",
            "name",
        ):  # tests or nodes would vanish
            source.complain(error, name="DuplicateYAMLKeysDeprecation")
        elif source.is_root:
            self.workspace.reporter.warn("DuplicateYAMLKeysDeprecation", str(error))

    def _index_patches(self, sections: dict[str, list[Entry]]) -> dict[tuple[str, str], dict[str, Patch]]:
        patches: dict[tuple[str, str], dict[str, Patch]] = {}
        for section, entries in sections.items():
            for entry in entries:
                package = entry.source.package
                for name, patch in patches_of(entry):
                    by_package = patches.setdefault(("data_tests" if section == "tests" else section, name), {})
                    if other := by_package.get(package):
                        raise entry.error(
                            f"'{name}' is also described in {other.entry.source.file.shown}. Keep one entry."
                        )
                    by_package[package] = patch
                    if patch.version and str(patch.version.data["v"]) == str(patch.latest_version):
                        patches.setdefault(("latest", entry.name), {})[package] = patch
        return patches

    def _add_tests(self, tests: GenericTests, patches: dict[tuple[str, str], dict[str, Patch]], used: set[int]) -> None:
        for (section, name), by_package in patches.items():
            for patch in by_package.values() if section != "latest" else ():
                entry = patch.entry
                if id(patch) not in used:
                    hint = suggest(name, self.manifest.names("ref"))
                    if name in self.manifest.names("ref"):
                        hint = " It is a node of another kind."
                    problem = entry.error(f"'{name}' under {section} matches no file, so it is not applied.{hint}")
                    self.workspace.reporter.warn("NoNodeForYamlKey", str(problem))
                if section in ("models", "seeds", "snapshots"):
                    subject = Subject(section, entry.name, None, patch.version.data["v"] if patch.version else None)
                    has_own = patch.version and ("data_tests" in patch.version.data or "tests" in patch.version.data)
                    tests.add_all(subject, patch.version if patch.version and has_own else entry, patch.columns)

    def _add_semantic_nodes(self, builder: Builder, documents: list[Entry]) -> bool:
        found = [d for d in documents if any(key in d.data for key in _SEMANTIC) or "semantic_model" in d.source.text]
        for document in found:
            from sqlmill.parse.semantic import parse_semantic

            source = document.source

            def configure(section: str, fqn: list[str], own: Json, document: Entry = document) -> tuple[Json, Json]:
                layer = Layer(own, own, lambda message, key: document.error(message))
                return builder.configure(section, document.source.package, fqn, [layer])

            try:
                nodes = parse_semantic(
                    document.data,
                    package=source.package,
                    path=source.file.path,
                    original_file_path=source.path,
                    render=source.scope.render_all,
                    configure=configure,
                )
            except SqlmillError as error:
                raise error.at(source.file.shown) from None
            for node in nodes:
                builder.add(node)
        return bool(found)

    def _read_selectors(self) -> None:
        project = self.workspace.project
        if not (project.root / "selectors.yml").is_file():
            return
        text = read_text(project.root / "selectors.yml", "selectors.yml")
        loaded: Any = load_yaml(text, "selectors.yml") or {}
        scope = PropertiesScope(self.workspace, project.name, self.reads)
        source = PropertiesFile(File(project, ".", "selectors.yml"), text, scope)
        document = Entry(source, (), loaded if isinstance(loaded, dict) else {"selectors": loaded})
        for index, raw in enumerate(document.sequence("selectors")):
            if not isinstance(raw, dict) or "definition" not in raw:
                raise document.error("Each selector needs a 'name' and a 'definition'.", "selectors", index)
            entry = Entry(source, ("selectors", index), raw)
            self.manifest.selectors[entry.name] = entry.data
