"""Nodes that come from a file of their own, with what the properties files say about them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import copy
from datetime import datetime
from functools import cached_property
from itertools import chain
from pathlib import PurePosixPath
from typing import NamedTuple

from sqlmill.context.calls import Calls
from sqlmill.context.event_time import GRAINS, as_utc
from sqlmill.errors import ProjectError, SqlmillError
from sqlmill.files import as_list
from sqlmill.graph.dbt_forms import contract_checksum, with_lists_doubled
from sqlmill.graph.nodes import Built, Code, Function, Hook, Json, Model, Resource, Seed, Snapshot, Version
from sqlmill.jinja.blocks import find_blocks
from sqlmill.jinja.environment import has_jinja
from sqlmill.parse.configs import as_hook
from sqlmill.parse.discovery import File
from sqlmill.parse.overloads import add_overloads, overload_names, signature
from sqlmill.parse.parse_context import Layer, ParseContext, entry_layer
from sqlmill.parse.properties import Entry, column_info, constraints
from sqlmill.project.shapes import COUNT
from sqlmill.workspace.diagnostics import Diagnostic

_NEEDED_BY_STRATEGY = {"timestamp": ["updated_at"], "check": ["check_cols"]}


class Patch(NamedTuple):
    """A node's entry in a properties file."""

    entry: Entry
    columns: list[Entry]
    version: Entry | None = None
    latest_version: Version | None = None

    def last(self, key: str) -> Entry:
        """Of the model's entry and its version's, the one that decides a key."""
        return self.version if self.version and key in self.version.data else self.entry


Patches = dict[tuple[str, str], dict[str, Patch]]  # for a section and a name, that of each package which has one


def add_patches(patches: Patches, section: str, entry: Entry) -> Iterator[tuple[str, Patch, Patch]]:
    """Gives the name, the first patch and this one, where a package describes a node for the second time."""
    package = entry.source.package
    for name, patch in _patches_of(entry):
        by_package = patches.setdefault((section, name), {})
        if other := by_package.get(package):
            yield name, other, patch
            continue
        by_package[package] = patch
        if patch.version and str(patch.version.data["v"]) == str(patch.latest_version):
            patches.setdefault(("latest", entry.name), {})[package] = patch


def _patches_of(entry: Entry) -> Iterator[tuple[str, Patch]]:
    """The patches that an entry makes, each with the name of the file that it is for."""
    columns, versions = entry.entries("columns"), entry.entries("versions")
    if not versions:
        yield entry.name, Patch(entry, columns)
        return
    if unnumbered := [version for version in versions if "v" not in version.data]:
        raise unnumbered[0].error("Each version needs 'v'.")
    numbers = [version.data["v"] for version in versions]
    latest = entry.data.get("latest_version", max(numbers, key=_version_order))
    if str(latest) not in map(str, numbers):
        raise entry.error(f"latest_version is {latest}, which is not one of the versions.", "latest_version")
    for version in versions:
        own = version.entries("columns")
        rule: Json = next((column.data for column in own if "name" not in column.data), {})
        included = rule.get("include", "all")
        kept = [c for c in columns if included in ("all", "*") or c.name in included]
        kept = [c for c in kept if c.name not in (rule.get("exclude") or [])]
        by_name = {column.name: column for column in (*kept, *(c for c in own if "name" in c.data))}
        file_name = version.data.get("defined_in") or f"{entry.name}_v{version.data['v']}"
        yield file_name, Patch(entry, list(by_name.values()), version, latest)


def _version_order(version: Version) -> tuple[float, str]:
    try:
        return float(version), ""
    except ValueError:
        return float("inf"), str(version)


def checksum(content: bytes) -> Json:
    return {"name": "sha256", "checksum": hashlib.sha256(content).hexdigest()}


def trimmed(text: str) -> tuple[str, int]:
    """A file's code, and the number of blank lines above it."""
    return text.strip(), text.count("\n", 0, len(text) - len(text.lstrip()))


class ParsedFile(NamedTuple):
    nodes: list[Built]  # configured and named, but not linked
    diagnostics: list[Diagnostic]


class FileNodes:
    def __init__(self, parsing: ParseContext, patches: Patches) -> None:
        self.parsing, self.patches = parsing, patches
        self.patched: list[tuple[Built, Patch]] = []
        self._parsers: dict[str, Callable[[File], Iterator[Built]]] = {
            "model": self._model,
            "snapshot": self._snapshot_blocks,
            "analysis": self._analysis,
            "test": self._singular_test,
            "seed": self._seed,
            "function": self._function,
            "operation": self._hooks,
        }

    def add_files(self, files: Iterable[tuple[str, File]]) -> None:
        """Each after its resource type."""
        for kind, file in files:
            parsed = self.parse_file(kind, file)
            self.parsing.diagnostics.found += parsed.diagnostics
            for node in parsed.nodes:
                self.parsing.add(node)

    def parse_file(self, kind: str, file: File) -> ParsedFile:
        """The nodes in a file that holds this resource type. An error ends only this file."""
        diagnostics, nodes = self.parsing.diagnostics, list[Built]()
        earlier, diagnostics.found = diagnostics.found, []
        diagnostics.node = f"{kind}.{file.project.name}.{file.name}"
        try:
            nodes += self._parsers[kind](file)
        except SqlmillError as error:
            diagnostics.error(error, file.name, *(diagnostics.node or "").split(".")[2:3])  # a version has two names
        found, diagnostics.found, diagnostics.node = diagnostics.found, earlier, None
        return ParsedFile(nodes, found)

    def _analysis(self, file: File) -> Iterator[Built]:
        node = Code(**file.node_identity("analysis", file.name), raw_code=file.read())
        if not self.parsing.has_analysis_tree:
            node.path = f"analysis/{file.path}"
            node.fqn.insert(1, "analysis")
        yield self._finish(node, "analyses", self._patch("analyses", file.name, file))

    def _singular_test(self, file: File) -> Iterator[Built]:
        node = Code(**file.node_identity("test", file.name), raw_code=file.read())
        yield self._finish(node, "data_tests", self._patch("data_tests", file.name, file))

    def _patch(self, section: str, name: str, file: File) -> Patch | None:
        """A package's own, or else that of another which has no enabled node of the name itself."""
        project, found = file.project, self.patches.get((section, name), {})
        if project.name in found:
            return found[project.name]
        parsing = self.parsing
        kind = {"analyses": "analysis", "data_tests": "test"}.get(section, section[:-1])
        if project.name != parsing.root:
            return None if f"{kind}.{parsing.root}.{name}" in parsing.manifest.nodes else found.get(parsing.root)
        # The root project comes first, and replaces a package's node by disabling it in dbt_project.yml.
        for package, patch in found.items():
            fqn = [package, *patch.entry.source.file.folders, name]
            if not parsing.configure(section, package, fqn)[0]["enabled"]:
                return patch
        return None

    def render_model(self, file: File) -> None:
        """Only for the cache. A render sees nothing of a node's entry in a properties file but its version."""
        self._calls(Model(**file.node_identity("model", file.name), raw_code=file.read()), "models")

    def with_code(self, model: Model, code: str) -> tuple[Model, Calls]:
        """A model as it is when it is rendered, and what it calls, if its file holds this."""
        known = {
            name: getattr(model, name) for name in (*Resource.__struct_fields__, "fqn", "version", "latest_version")
        }
        node = Model(**known, raw_code=code)
        return node, self._calls(node, "models")

    def _model(self, file: File) -> Iterator[Built]:
        patch = self._patch("models", file.name, file)
        # The latest version may be in a file without its number.
        patch = patch or self.patches.get(("latest", file.name), {}).get(file.project.name)
        node = Model(**file.node_identity("model", patch.entry.name if patch else file.name), raw_code=file.read())
        if file.path.endswith(".py"):
            node.language = "python"
        if patch and patch.version:
            node.version, node.latest_version = patch.version.data["v"], patch.latest_version
            node.unique_id += f".v{node.version}"
            node.fqn.append(f"v{node.version}")
        self._finish(node, "models", patch)
        if node.contract["enforced"]:
            node.contract["checksum"] = contract_checksum(node)
        yield node

    @staticmethod
    def _deprecation_date(patch: Patch, value: object) -> str:
        try:
            return as_utc(value).isoformat()
        except ValueError:
            raise patch.last("deprecation_date").error("This is not a date.", "deprecation_date") from None

    def _snapshot_blocks(self, file: File) -> Iterator[Built]:
        text = file.read()
        with self.parsing.diagnostics.catching(text):
            blocks = list(find_blocks(text, ["snapshot"], file.shown))
            if text.strip() and not blocks and "{#" not in text:
                message = "A snapshot's SQL goes inside {% snapshot NAME %} ... {% endsnapshot %}."
                self.parsing.diagnostics.warn("UnexpectedJinjaBlockDeprecation", ProjectError(message, file.shown))
            for block in blocks:
                node = Snapshot(**file.node_identity("snapshot", block.name), raw_code=block.trimmed_body)
                node.fqn.insert(-1, PurePosixPath(file.path).stem)
                node.checksum = checksum(text.strip().encode())
                yield self._finish(node, "snapshots", self._patch("snapshots", block.name, file), block.line - 1)

    def declared_snapshot(self, entry: Entry) -> Built:
        file = entry.source.file
        code = f"select * from {{{{ {entry.data['relation']} }}}}"
        node = Snapshot(**file.node_identity("snapshot", entry.name), raw_code=code)
        node.path = f"{file.path}/{entry.name}.sql"
        self.parsing.declare(node, entry)
        return self._finish(node, "snapshots", self._patch("snapshots", entry.name, file))

    def _seed(self, file: File) -> Iterator[Built]:
        node = Seed(**file.node_identity("seed", file.name), root_path=str(file.project.root))
        try:
            with file.project.files.open(file.full_path) as content:
                first, chunk = content.read(1 << 20), content.read(1)
                digest = hashlib.sha256(first + chunk if chunk else first.replace(b"\r\n", b"\n").strip())
                while chunk := content.read(1 << 20):
                    digest.update(chunk)
        except OSError as error:
            raise ProjectError(f"The file cannot be read: {error.strerror}.", file.shown) from None
        node.checksum = {"name": "sha256", "checksum": digest.hexdigest()}
        patch = self._patch("seeds", file.name, file)
        errors: list[SqlmillError] = []
        self.parsing.finish(node, "seeds", [], self._apply(node, patch, errors))
        self.parsing.add_description_errors(errors, node.package_name, node.config["enabled"])
        if hooks := [hook["sql"] for hook in (*node.config["pre-hook"], *node.config["post-hook"])]:
            calls = self.parsing.renders.calls(copy(node), "seeds", *hooks)
            if calls.refs or calls.sources:
                raise self.parsing.error_in(node, "A seed has no parents, so its hooks cannot use ref() or source().")
        yield node

    def _function(self, file: File) -> Iterator[Built]:
        patch = self._patch("functions", file.name, file)
        if not patch and (file.project.name, file.name) in self._overload_names:
            return
        node = Function(**file.node_identity("function", file.name), raw_code=file.read())
        node.language = {".py": "python", ".js": "javascript"}.get(PurePosixPath(file.path).suffix, "sql")
        if not patch or not patch.entry.mapping("returns").get("data_type"):
            raise ProjectError(
                "A function needs an entry under `functions:` with `returns: {data_type: ...}`.", file.shown
            ).for_lack_of(file.name)
        node.arguments, node.returns = signature(patch.entry.data)
        self._finish(node, "functions", patch)
        if patch.entry.data.get("overloads") and node.config["enabled"]:
            add_overloads(self.parsing, node, patch.entry)
        # dbt records what `models:` would set for a function, and not what `functions:` does.
        written = self.parsing.configure("models", node.package_name, node.fqn)[1]
        for layer in chain(*self.parsing.layers.get(node.unique_id, ())):
            written |= layer.written
        self.parsing.manifest.configs_for_dbt[node.unique_id] = written
        yield node

    @cached_property
    def _overload_names(self) -> set[tuple[str, str]]:
        """Of the files that are part of another function, each after its package."""
        described = (by_package for (section, _), by_package in self.patches.items() if section == "functions")
        entries = [(package, patch.entry) for by_package in described for package, patch in by_package.items()]
        return {(package, name) for package, entry in entries for name in overload_names(entry)}

    def _hooks(self, file: File) -> Iterator[Built]:
        project = file.project
        for when in ("on-run-start", "on-run-end"):
            lines_above = project.text.count("\n", 0, project.text.find(when))
            for index, hook in enumerate(as_list(project.settings.get(when) or None)):
                name = f"{project.name}-{when}-{index}"
                fields = File(project, ".", f"hooks/{name}.sql").node_identity("operation", name)
                if not isinstance(hook, str) and not (isinstance(hook, dict) and isinstance(hook.get("sql"), str)):
                    raise project.error(f"Each entry of '{when}' must be SQL text.", [when, index])
                node = Hook(**fields, raw_code=as_hook(hook, when)["sql"], index=index, tags=[when])
                node.original_file_path = "./dbt_project.yml"
                yield self._finish(node, "operations", None, lines_above)

    def _apply(self, node: Built, patch: Patch | None, errors: list[SqlmillError]) -> list[Layer]:
        """`errors` gets those in descriptions, which count only if the node is enabled."""
        if patch is None:
            return []
        self.patched.append((node, patch))
        node.patch_path = f"{patch.entry.source.package}://{patch.entry.source.path}"
        node.description, node.doc_blocks = patch.last("description").description(errors)
        node.columns = {column["name"]: column for column in (column_info(each, errors) for each in patch.columns)}
        if isinstance(node, Model):
            node.constraints = constraints(patch.last("constraints"), on_table=True)
            if spine := patch.entry.mapping("time_spine"):
                node.time_spine = {"custom_granularities": [], **spine}
                self.parsing.declare(node, patch.entry, "time_spine", part="time_spine")
            if deprecation := patch.last("deprecation_date").data.get("deprecation_date"):
                node.deprecation_date = self._deprecation_date(patch, deprecation)
        at_top = ("meta", "docs", "access", "group")
        configured = [
            entry for entry in (patch.entry, patch.version) if entry and entry.data.keys() & {"config", *at_top}
        ]
        layers = [(entry_layer(entry, *at_top), entry.config()) for entry in configured]
        return [
            layer._replace(written=layer.written | with_lists_doubled(written, rendered))
            for layer, (rendered, written) in layers
            if layer.rendered
        ]

    def _calls(self, node: Code, section: str, lines_above: int = 0) -> Calls:
        parsing = self.parsing
        if not isinstance(node, (Snapshot, Hook)):
            node.raw_code, lines_above = trimmed(node.raw_code)
        node.checksum = node.checksum or checksum(" ".join(node.raw_code.split()).encode())
        if lines_above:
            parsing.manifest.first_lines[node.unique_id] = lines_above + 1
        if node.language == "python" and section == "models" and node.raw_code:
            from sqlmill.parse.python_models import python_calls

            return python_calls(node.raw_code, parsing.workspace.shown_path(node), lines_above)
        if has_jinja(node.raw_code):
            try:
                return parsing.renders.calls(node, section)
            except SqlmillError as error:  # an undefined macro passes in parsing, but what uses its value may not
                raise error.for_lack_of(parsing.diagnostics.failed_macro_in(node.raw_code)) from None
        return Calls()

    def _finish(self, node: Code, section: str, patch: Patch | None, lines_above: int = 0) -> Code:
        self.parsing.diagnostics.node = node.unique_id
        parsing, calls = self.parsing, self._calls(node, section, lines_above)
        unconfigured = copy(node) if calls.configs_name_relations else None
        parsing.take_calls(node, calls)
        if section == "models" and not node.raw_code and node.package_name == parsing.root:
            message = f"{node.original_file_path} is empty, so it is not built."
            parsing.diagnostics.found.append(Diagnostic("info", "Note", message, node=node.unique_id))
        errors: list[SqlmillError] = []
        from_properties, own = self._apply(node, patch, errors), parsing.code_layers(node, calls)
        if isinstance(node, Snapshot) and patch and "relation" in patch.entry.data:  # its entry is its own file
            from_properties, own = [], [*from_properties, *own]
        if patch and patch.version:
            parsing.declare(node, patch.version, part="entry")
        parsing.finish(node, section, own, from_properties)
        if calls.config_for_dbt and node.config["enabled"]:
            parsing.note_config_for_dbt(node, section, calls.config_for_dbt, from_properties)
        parsing.add_description_errors(errors, node.package_name, node.config["enabled"])
        if unconfigured:
            parsing.configure_again_later(node, unconfigured, section, calls, before=from_properties)
        if node.config["enabled"]:
            self._add_hidden_parents(node, section)
            self._check(node)
        return node

    def _add_hidden_parents(self, node: Code, section: str) -> None:
        """Hooks and foreign keys name parents too."""
        hooks = [*node.config.get("pre-hook", ()), *node.config.get("post-hook", ())] if section != "operations" else []
        texts = [hook["sql"] for hook in hooks if has_jinja(hook["sql"])]
        if isinstance(node, Model) and node.contract["enforced"]:
            of_columns = [each for column in node.columns.values() for each in column["constraints"]]
            texts += [f"{{{{ {each['to']} }}}}" for each in node.constraints + of_columns if "(" in (each["to"] or "")]
        if texts:
            calls = self.parsing.renders.calls(copy(node), section, *texts)
            node.refs = node.refs + [ref for ref in calls.refs if ref.name != node.name or ref.package]
            node.sources = node.sources + calls.sources
            node.depends_on.macros += [macro for macro in calls.macros if macro not in node.depends_on.macros]

    def _check(self, node: Code) -> None:
        config, parsing = node.config, self.parsing
        required: list[str] = []
        if isinstance(node, Snapshot):
            required = ["strategy", "unique_key", *_NEEDED_BY_STRATEGY.get(config["strategy"], [])]
            if isinstance(config["check_cols"], str) and config["check_cols"] != "all":
                raise parsing.error_in(node, "check_cols takes 'all' or a list of columns.", "check_cols")
        elif node.materialized == "incremental" and config["incremental_strategy"] == "microbatch":
            required = ["event_time", "begin", "batch_size"]
            with suppress(ValueError):  # as dbt records it. One that is no time fails when the model is built.
                config["begin"] = datetime.fromisoformat(str(config["begin"])).isoformat()
            if config["batch_size"] not in (*GRAINS, None):
                raise parsing.error_in(node, f"'batch_size' is one of: {', '.join(GRAINS)}.", "batch_size")
            if not COUNT.fits(config["lookback"] or 0):
                raise parsing.error_in(node, f"'lookback' must be {COUNT.wanted}.", "lookback")
        if missing := [key for key in required if not config.get(key)]:
            error = parsing.error_in(node, f"This {node.resource_type} needs the config '{missing[0]}'.", "config")
            raise error.for_lack_of(node.name)  # its entry in a properties file may have had the config
