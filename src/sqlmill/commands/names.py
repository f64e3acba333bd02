"""Telling a project's own names from those that are made from a secret."""

from __future__ import annotations

from collections.abc import Iterator

from sqlmill.errors import UsageError
from sqlmill.graph.nodes import Built, Json, Source
from sqlmill.jinja.invocation import Invocation
from sqlmill.secrets import MASK, Secrets, secrets_among

_PLACE = ("database", "schema", "alias")


def spare_names(invocation: Invocation) -> None:
    """After the parse, so that a secret that happens to be like a name leaves the name alone."""
    secrets = invocation.reporter.secrets
    if secret_vars := list(secrets_among(invocation.vars_for(invocation.project.name))):
        naming = " ".join(_naming_code(invocation))
        secrets.add((value for name, value in secret_vars if name in naming), in_places=True)
    secrets.spare(_names(invocation))


def _naming_code(invocation: Invocation) -> Iterator[str]:
    yield from (macro.macro_sql for macro in invocation.manifest.macros.values() if "generate_" in macro.name)
    for node in invocation.manifest.nodes.values():
        if isinstance(node, Source):
            yield f"{node.unrendered_database} {node.unrendered_schema}"
        elif isinstance(node, Built):
            yield str([node.unrendered_config.get(key) for key in _PLACE])


def _names(invocation: Invocation) -> Iterator[str | None]:
    yield from (invocation.engine.database, invocation.engine.schema, invocation.engine.target.name)
    yield from (macro.name for macro in invocation.manifest.macros.values())
    for node in invocation.manifest.nodes.values():
        yield from node.fqn
        if isinstance(node, Built | Source):
            yield from (node.database, node.schema, node.identifier, *node.columns)


def place_in(node: Json, secrets: Secrets) -> tuple[str | None, str, str]:
    """The database, schema and alias of a node of an earlier manifest."""
    database, schema, alias = (node[key] and secrets.restore_place(node[key]) for key in _PLACE)
    if MASK in f"{database}{schema}{alias}":
        raise UsageError(
            f"The earlier manifest does not say where {node['name']} is, as a secret is part of its name. "
            "Give this command that value too, in any DBT_ENV_SECRET_ variable."
        )
    return database, schema, alias
