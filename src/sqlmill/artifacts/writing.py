"""Writing manifest.json v12, run_results.json v6 and sources.json v3."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sqlmill.files import write_atomically
from sqlmill.graph.dbt_forms import LARGEST_HASHED_SEED
from sqlmill.graph.manifest import INPUTS_KEY, NODE_SECTIONS, SECTIONS, Manifest
from sqlmill.graph.nodes import Built, Code, Json, Seed
from sqlmill.graph.results import Result, now
from sqlmill.secrets import Secrets
from sqlmill.version import DBT_VERSION

_CUSTOM_ENV = "DBT_ENV_CUSTOM_ENV_"
_ENTRIES_AT_ONCE = 32


def metadata(schema: str, invocation_id: str, started_at: datetime, environment: Iterable[tuple[str, str]]) -> Json:
    """`schema` is such as 'manifest/v12'."""
    return {
        "dbt_schema_version": f"https://schemas.getdbt.com/dbt/{schema}.json",
        "dbt_version": DBT_VERSION,
        "generated_at": now(),
        "invocation_id": invocation_id,
        "invocation_started_at": started_at,
        "env": {name.removeprefix(_CUSTOM_ENV): value for name, value in environment if name.startswith(_CUSTOM_ENV)},
    }


def encode(value: object, secrets: Secrets, field: str = "") -> bytes:
    """An artifact, or the value of one of its fields."""
    try:
        content = msgspec.json.encode(value, enc_hook=str)
    except TypeError:  # YAML allows keys, such as true or null, that JSON does not
        content = msgspec.json.encode(_with_text_keys(msgspec.to_builtins(value, enc_hook=str)))
    return secrets.mask_json(content, field)


def write_json(path: Path, document: Json, secrets: Secrets) -> None:
    def pieces() -> Iterator[bytes]:
        """A large section goes a part at a time, so that the whole text is never in memory."""
        yield b"{"
        for number, (key, section) in enumerate(document.items()):
            yield b"," * bool(number) + msgspec.json.encode(key) + b":"
            if not isinstance(section, dict):
                yield encode(section, secrets, key)
                continue
            items, opening = iter(section.items()), b"{"
            while part := dict(islice(items, _ENTRIES_AT_ONCE)):
                yield opening + encode(part, secrets, key)[1:-1]
                opening = b","
            yield b"}" if section else b"{}"
        yield b"}"

    write_atomically(path, pieces())


def _with_text_keys(value: object) -> object:
    if isinstance(value, dict):
        return {
            key if isinstance(key, str) else msgspec.json.encode(key).decode(): _with_text_keys(item)
            for key, item in value.items()
        }
    return [_with_text_keys(item) for item in value] if isinstance(value, list | tuple) else value


def _seed_entry(seed: Seed) -> Seed:
    """dbt takes a large seed for modified unless its checksum is its path, so the digest of its rows goes elsewhere."""
    with suppress(OSError):
        if Path(seed.root_path or "", seed.original_file_path).stat().st_size > LARGEST_HASHED_SEED:
            config = seed.config | {INPUTS_KEY: seed.checksum["checksum"]}
            return replace(seed, config=config, checksum={"name": "path", "checksum": seed.original_file_path})
    return seed


def manifest_document(manifest: Manifest, header: Json, engine: str, quoting: Json) -> Json:
    sections: dict[str, Json] = {section: {} for section in NODE_SECTIONS}
    group_map: dict[str, list[str]] = {}
    listed, children = manifest.listed(), manifest.children()
    for unique_id, orphan in manifest.orphans.items():
        children[unique_id] = []
        for parent in orphan.parents:
            children[parent].append(unique_id)
    for unique_id, node in listed.items():
        entry = _seed_entry(node) if isinstance(node, Seed) else node
        sections[SECTIONS.get(node.resource_type, "nodes")][unique_id] = entry
        if group := getattr(node, "group", None):
            group_map.setdefault(group, []).append(unique_id)
    selectors = {}
    if manifest.selectors:
        from sqlmill.graph.criteria import selectors_for_manifest

        selectors = selectors_for_manifest(manifest.selectors)
    project_id = hashlib.md5(manifest.project_name.encode(), usedforsecurity=False).hexdigest()
    return {
        "metadata": header
        | {"project_name": manifest.project_name, "project_id": project_id, "user_id": None}
        | {"send_anonymous_usage_stats": False, "adapter_type": engine, "quoting": quoting}
        | {"run_started_at": header["invocation_started_at"]},
        **sections,
        "macros": manifest.macros,
        "docs": manifest.docs,
        "groups": manifest.groups,
        "selectors": selectors,
        "disabled": manifest.disabled,
        "parent_map": {unique_id: sorted(node.parents) for unique_id, node in listed.items()},
        "child_map": {unique_id: sorted(found) for unique_id, found in children.items()},
        "group_map": group_map,
    }


def _common(result: Result) -> Json:
    return {
        "unique_id": result.node.unique_id,
        "status": result.status,
        "timing": result.timing,
        "thread_id": result.thread_id,
        "execution_time": result.execution_time,
        "adapter_response": result.adapter_response,
    }


def run_results_document(results: list[Result], header: Json, seconds: float, arguments: Json) -> Json:
    rows = [
        _common(result)
        | {
            "message": result.message,
            "failures": result.failures,
            "compiled": bool(node.compiled) if isinstance(node, Code) else None,
            "compiled_code": node.compiled_code or None if isinstance(node, Code) else None,
            "relation_name": node.relation_name if isinstance(node, Built) else None,
            "batch_results": result.batch_results,
        }
        for result in results
        for node in [result.node]
    ]
    return {"metadata": header, "results": rows, "elapsed_time": seconds, "args": arguments}


def sources_document(results: list[Result], header: Json, seconds: float) -> Json:
    rows = [
        _common(result) | result.freshness
        if result.freshness
        else {"unique_id": result.node.unique_id, "error": result.message, "status": "runtime error"}
        for result in results
        if result.node.resource_type == "source"
    ]
    return {"metadata": header, "results": rows, "elapsed_time": seconds}
