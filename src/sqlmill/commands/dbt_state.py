"""What manifest.json holds only so that dbt can take it as --state. dbt compares these texts letter by letter."""

from __future__ import annotations

import os
import re
from importlib.util import find_spec
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sqlmill.files import FileSource, read_text, with_lf
from sqlmill.graph.nodes import Code, Json, Macro
from sqlmill.parse.cache import Cache, digest
from sqlmill.workspace.macros import MacroLibrary
from sqlmill.workspace.workspace import Workspace


def for_dbt_state(document: Json, workspace: Workspace) -> Json:
    manifest = workspace.manifest
    sections = {name: dict(document[name]) for name in ("nodes", "functions", "macros")}
    for section in sections.values():
        for key in manifest.configs_for_dbt.keys() & section.keys():
            theirs, ours = manifest.configs_for_dbt[key], section[key].unrendered_config
            section[key] = replace(section[key], unrendered_config=theirs, unrendered_config_call_dict=ours)
    for section in sections.values() if manifest.as_saved else ():
        section |= {key: _as_saved(each, workspace) for key, each in section.items() if isinstance(each, Code | Macro)}
    for macro in _macros_of_dbt(workspace):
        sections["macros"].setdefault(macro.unique_id, macro)
    return document | sections


def _places_of_dbt() -> list[str]:
    """The folders of the package `dbt`: beside sqlmill, or else in the environment of the command `dbt`."""
    if spec := find_spec("dbt"):
        return list(spec.submodule_search_locations or ())
    folders = (Path(folder, "dbt.exe" if os.name == "nt" else "dbt") for folder in os.get_exec_path())
    if (command := next(filter(os.path.isfile, folders), None)) is None:
        return []
    home = command.resolve().parent.parent
    return [str(place) for lib in ("lib/python*", "Lib") for place in home.glob(f"{lib}/site-packages/dbt")][:1]


def _macros_of_dbt(workspace: Workspace) -> list[Macro]:
    """Those of dbt and of its adapter for this engine, if they are installed. They are never run."""
    folders = {"dbt": "global_project"} | {f"dbt_{name}": name for name in workspace.engine.dispatch_prefixes[:-1]}
    places = _places_of_dbt()
    roots = [(package, f"{place}/include/{folder}") for package, folder in folders.items() for place in places]
    listed = ((package, root, path) for package, root in roots for path in FileSource().below(root))
    if not (files := [(package, f"{root}/{path}", path) for package, root, path in listed if path.endswith(".sql")]):
        return []
    cache = Cache(workspace.project.root, workspace.flag("partial_parse", True), workspace.engine)
    stored = cache.file("dbt_macros")
    key = digest(*(f"{file} {os.stat(file).st_ctime_ns}" for _, file, _ in files))
    if (content := stored.get(key)) is not None:
        return msgspec.json.decode(content, type=list[Macro])
    library = MacroLibrary(workspace, workspace.engine, {})
    for package, file, path in files:
        library.add_file(package, path, file, read_text(file, file))
    stored.put(key, msgspec.json.encode(macros := [macro.node for macro in library.by_id.values()]))
    cache.save([])
    return macros


def _as_saved(node: Code | Macro, workspace: Workspace) -> Code | Macro:
    """With the line ends that its file has, and that those of its docs blocks have."""
    manifest = workspace.manifest

    def restored(text: str, package: str, path: str) -> str:
        saved = manifest.as_saved.get(workspace.packages[package].shown(path))
        return _with_line_ends(text, saved) if saved else text

    def described(description: str, blocks: list[str]) -> str:
        for doc in map(manifest.docs.__getitem__, blocks):
            text = doc.block_contents
            description = description.replace(text, restored(text, doc.package_name, doc.original_file_path))
        return description

    if isinstance(node, Macro):
        return replace(node, macro_sql=restored(node.macro_sql, node.package_name, node.original_file_path))
    if node.config.get("persist_docs"):
        columns = {
            name: column | {"description": described(column["description"], column["doc_blocks"])}
            for name, column in node.columns.items()
        }
        node = replace(node, description=described(node.description, node.doc_blocks), columns=columns)
    return replace(node, raw_code=restored(node.raw_code, node.package_name, node.original_file_path))


def _with_line_ends(part: str, saved: str) -> str:
    """A part of a file, as the file has it."""
    if saved.count("\r") == saved.count("\r\n") == saved.count("\n"):
        return part.replace("\n", "\r\n")
    whole = with_lf(saved)
    if (start := whole.find(part)) < 0:
        return part
    ends = iter(re.findall(r"\r\n?|\n", saved)[whole.count("\n", 0, start) :])
    return re.sub("\n", lambda _: next(ends), part)
