"""The constraints that a model declares."""

from __future__ import annotations

from sqlmill.graph.nodes import Json, Model, Node


def constraints_of(node: Node) -> list[Json]:
    """A model's own, and those of its columns."""
    if not isinstance(node, Model):
        return []
    return [*node.constraints, *(each for column in node.columns.values() for each in column["constraints"])]


def foreign_keys(node: Node) -> list[Json]:
    return [each for each in constraints_of(node) if each["type"] == "foreign_key"]
