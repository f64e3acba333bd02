"""Telling a project's own names from those that are made from a secret."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from sqlmill.errors import UsageError
from sqlmill.graph.nodes import Built, Json, Source
from sqlmill.secrets import MASK, PLACE, SECRET_PREFIX, Secrets, secrets_among
from sqlmill.workspace.workspace import Workspace


def settle_secrets(workspace: Workspace, variables_read: Iterable[str]) -> None:
    """The parse shows which secrets Jinja can read, and which are only like one of the project's names."""
    secrets = workspace.reporter.secrets
    values = {workspace.environment.get(name) for name in variables_read if not name.startswith(SECRET_PREFIX)}
    secrets.notice_copies(values - set(map(str, workspace.target_fields.values())))
    secret_vars = list(secrets_among(workspace.vars_for(workspace.project.name)))
    for part in PLACE if secret_vars else ():
        naming = " ".join(_naming_code(workspace, part))
        secrets.add((value for name, value in secret_vars if name in naming), places=[part])
    secrets.exempt_names(_names(workspace))


def _naming_code(workspace: Workspace, part: str) -> Iterator[str]:
    manifest = workspace.manifest
    yield from (macro.macro_sql for macro in manifest.macros.values() if f"generate_{part}_name" in macro.name)
    for node in manifest.nodes.values():
        if isinstance(node, Built | Source):
            yield str(getattr(node, f"unrendered_{part}", None) or node.unrendered_config.get(part))


def _names(workspace: Workspace) -> Iterator[tuple[str, str | None]]:
    engine, manifest = workspace.engine, workspace.manifest
    yield from (("database", engine.database), ("schema", engine.schema), ("name", engine.target.name))
    yield from (("name", macro.name) for macro in manifest.macros.values())
    for node in manifest.nodes.values():
        yield from (("name", name) for name in (*node.fqn, *getattr(node, "columns", ())))
        if isinstance(node, Built | Source):
            yield from zip(PLACE, (node.database, node.schema, node.identifier), strict=True)


def place_in(node: Json, secrets: Secrets) -> tuple[str | None, str, str]:
    """The database, schema and alias of a node of an earlier manifest."""
    database, schema, alias = (node[part] and secrets.restore_place(part, node[part]) for part in PLACE)
    if MASK in f"{database}{schema}{alias}":
        raise UsageError(
            f"The earlier manifest does not say where {node['name']} is, as a secret is part of its name. "
            "Give this command that value too, in any DBT_ENV_SECRET_ variable."
        )
    return database, schema, alias
