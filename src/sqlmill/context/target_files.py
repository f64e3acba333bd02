"""A node's SQL under target/compiled and target/run."""

from __future__ import annotations

import os

from sqlmill.context.batch import Batch
from sqlmill.errors import WriteError
from sqlmill.graph.nodes import Built
from sqlmill.workspace.invocation import Settings


def write_node_file(settings: Settings, node: Built, folder: str, sql: str, batch: Batch | None = None) -> str:
    """Returns the file's path as the manifest holds it."""
    inside = node.original_file_path
    if os.path.basename(inside) != os.path.basename(node.path) or node.resource_type == "snapshot":
        inside = f"{inside}/{node.path}"  # one file declares several nodes
    if batch:
        inside = f"{inside.removesuffix('.sql')}/{node.name}_{batch.id}.sql"
    path = f"{settings.target_path}/{folder}/{node.package_name}/{inside.replace('../', '')}"
    full = os.path.join(settings.project.root, path)
    try:
        _write(full, settings.reporter.mask(sql, in_code=True).encode())
    except OSError as error:
        raise WriteError.of(error, full) from None
    return path


def _write(full: str, content: bytes) -> None:
    flags = os.O_RDWR | os.O_CREAT
    try:
        descriptor = os.open(full, flags, 0o666)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(full), exist_ok=True)
        descriptor = os.open(full, flags, 0o666)
    try:  # a file object costs three more system calls, thousands of times over
        if stored := os.read(descriptor, len(content) + 1):
            if stored == content:  # reading costs a sixth of writing it again
                return
            os.ftruncate(descriptor, os.lseek(descriptor, 0, os.SEEK_SET))
        while content:
            content = content[os.write(descriptor, content) :]
    finally:
        os.close(descriptor)
