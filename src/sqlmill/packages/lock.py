"""package-lock.yml, in the form that dbt reads and writes."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path

import yaml

from sqlmill.errors import SqlmillError
from sqlmill.files import load_yaml, read_text
from sqlmill.packages.listing import OPTIONS, Render, Request, parse_listing, requests_in
from sqlmill.secrets import SECRET_PREFIX

LOCK_FILE = "package-lock.yml"


def fingerprint(requests: list[Request]) -> str:
    """The lock's `sha1_hash`. It must equal dbt's, or each tool would discard the other's lock."""
    lines = []
    for request in requests:
        fields: dict[str, object] = dict.fromkeys(OPTIONS[request.kind])
        if request.kind == "package":
            fields["install_prerelease"] = False
        fields |= request.values | {"unrendered": request.written}
        if type(fields.get("revision")) is int:
            fields["revision"] = str(fields["revision"])
        lines.append(json.dumps(fields, sort_keys=True, default=str))
    return hashlib.sha1("\n".join(sorted(lines)).encode(), usedforsecurity=False).hexdigest()


def read_lock(project_dir: Path, expected_hash: str, render: Render) -> list[Request]:
    """The locked packages, or none if the lock was made for another listing."""
    if not (project_dir / LOCK_FILE).is_file():
        return []
    try:
        text = read_text(project_dir / LOCK_FILE, LOCK_FILE)
        listing = parse_listing(text, LOCK_FILE)
        if (load_yaml(text, LOCK_FILE) or {}).get("sha1_hash") != expected_hash:
            return []
        return requests_in(listing, render)
    except SqlmillError as error:
        hint = "`sqlmill deps --upgrade` writes the file afresh."
        raise type(error)(f"{error.message} {hint}", error.path, error.line) from None


def lock_entry(request: Request, name: str, version: str | None) -> dict[str, str]:
    entry = {"name": name}
    for key in (request.kind, "subdirectory", "provider"):
        if value := request.values.get(key):
            # A URL stays a template whatever it reads, since any variable may hold a token.
            keep_template = key in ("git", "tarball") or SECRET_PREFIX in str(request.written[key])
            entry[key] = request.written[key] if keep_template else value
    if version:
        entry["version" if request.kind == "package" else "revision"] = version
    return entry


class _IndentedDumper(yaml.SafeDumper):
    """Indents lists as dbt does, so that changing tools makes no diff."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


def lock_text(entries: list[dict[str, str]], sha1_hash: str) -> str:
    return yaml.dump({"packages": entries, "sha1_hash": sha1_hash}, Dumper=_IndentedDumper)
