"""From properties files to the patches of other files' nodes, and to nodes of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

import msgspec

from sqlmill.errors import ProjectError, SqlmillError
from sqlmill.files import Repeat, load_yaml
from sqlmill.parse import declared
from sqlmill.parse.cache import CacheFile, digest
from sqlmill.parse.diagnostics import names_in
from sqlmill.parse.discovery import File, Files
from sqlmill.parse.file_nodes import FileNodes, Patch, Patches, add_patches
from sqlmill.parse.generic_tests import GenericTests, Subject
from sqlmill.parse.parse_context import ParseContext
from sqlmill.parse.properties import Entry, PropertiesFile, PropertiesScope
from sqlmill.parse.sources import add_sources

_PATCHED = ("models", "seeds", "snapshots", "analyses", "functions", "data_tests")
_SEMANTIC = ("semantic_models", "metrics", "saved_queries")


class PropertiesFiles:
    def __init__(self, parsing: ParseContext, files: Mapping[str, Files], loaded: CacheFile) -> None:
        self._parsing, self._files, self._loaded, self.diagnostics = parsing, files, loaded, parsing.diagnostics
        self._documents: list[Entry] = []
        self._described_again: list[tuple[str, str, Patch, Patch]] = []  # the section, the name, and both patches

    def read(self, package: str, texts: Iterable[tuple[File, str]]) -> None:
        scope = PropertiesScope(self._parsing.workspace, package, self._parsing.reads)
        for file, text in texts:
            with self.diagnostics.catching(text):
                self._documents.append(self._load(PropertiesFile(file, text.rstrip(), scope, self.diagnostics)))

    @property
    def semantic(self) -> list[Entry]:
        return [
            each for each in self._documents if each.data.keys() & _SEMANTIC or "semantic_model" in each.source.text
        ]

    def _load(self, source: PropertiesFile) -> Entry:
        if (loaded := self._loaded.get(key := digest(source.text))) is None:
            repeats: list[Repeat] = []
            loaded = load_yaml(source.text, source.shown, repeats), list(map(tuple, repeats))
            self._loaded.put(key, loaded)
        source.document = loaded[0]
        for repeat in loaded[1]:
            source.add_repeat(Repeat(*repeat))
        if not isinstance(loaded[0] or {}, dict):
            raise ProjectError("A properties file must hold keys such as models: or sources:.", source.shown)
        return Entry(source, (), loaded[0] or {}, "")

    def patches(self) -> Patches:
        patches: Patches = {}
        for section in _PATCHED:
            for entry in self._entries(section):
                try:
                    self._described_again += [(section, *again) for again in add_patches(patches, section, entry)]
                except SqlmillError as error:
                    self.diagnostics.error(error, *names_in(entry.raw))
        return patches

    def add_nodes(self, nodes: FileNodes) -> None:
        """After `nodes` has parsed the files that the patches are for."""
        parsing = self._parsing
        for (section, _), by_package in nodes.patches.items():
            for patch in by_package.values():
                if section == "snapshots" and "relation" in patch.entry.data:
                    with self.diagnostics.catching(patch.entry.raw):
                        parsing.add(nodes.declared_snapshot(patch.entry))
        tests = GenericTests(parsing)
        self._add_tests(tests, nodes)
        add_sources(parsing, tests, self._entries("sources"))
        adders: dict[str, Callable[[ParseContext, Entry], None]] = {
            "groups": declared.add_group,
            "exposures": declared.add_exposure,
            "macros": declared.describe_macro,
            "unit_tests": lambda _, entry: declared.add_unit_test(parsing, entry, self._files[entry.source.package]),
        }
        for section, add in adders.items():
            for entry in self._entries(section):
                with self.diagnostics.catching(entry.raw):
                    add(parsing, entry)
        for document in self.semantic:
            from sqlmill.parse.semantic import SemanticFile

            SemanticFile(parsing, document).add_nodes()

    def _entries(self, section: str) -> list[Entry]:
        found = []
        for document in [document for document in self._documents if section in document.data]:
            with self.diagnostics.catching(document.data[section]):
                found += document.entries(section)
        return found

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
        is_other_kind = ("ref", name) in self._parsing.manifest.by_name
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
