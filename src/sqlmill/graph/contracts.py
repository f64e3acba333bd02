"""What a model's contract promises, and which changes break that promise."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from sqlmill.errors import ProjectError
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.nodes import Json, Model


class Terms(NamedTuple):
    types: dict[str, str | None]
    constraints: set[tuple[str, ...]]  # each is a type, the columns it covers, and its details
    materialized: str | None  # set only where it can hold constraints


def contract_terms(model: Model | Json) -> Terms | None:
    """The terms of a model, or of its entry in a manifest.json. None if no contract is enforced."""
    if isinstance(model, Model):
        model = {key: getattr(model, key) for key in ("contract", "config", "columns", "constraints")}
    if not (model.get("contract") or {}).get("enforced"):
        return None
    types = {name: column.get("data_type") for name, column in model["columns"].items()}
    materialized = model["config"]["materialized"]
    if materialized not in ("table", "incremental"):
        return Terms(types, set(), None)
    constraints = {_constraint(found, found.get("columns") or []) for found in model.get("constraints") or []}
    for name, column in model["columns"].items():
        constraints |= {_constraint(found, [name]) for found in column.get("constraints") or []}
    return Terms(types, constraints, materialized)


def _constraint(constraint: Json, columns: list[str]) -> tuple[str, ...]:
    details = (constraint.get(key) or "" for key in ("name", "expression"))
    return constraint["type"], ", ".join(columns), *details, *(constraint.get("to_columns") or ())


def refuse_breaking_changes(manifest: Manifest, old_nodes: dict[str, Json]) -> None:
    """Others rely on each version of a model, so a change that breaks its contract needs a new version."""
    for unique_id, old in old_nodes.items():
        if old["resource_type"] != "model" or old.get("version") is None:
            continue
        if (before := contract_terms(old)) is None:
            continue
        model = manifest.nodes.get(unique_id)
        if isinstance(model, Model):
            breaks = list(_breaks(before, contract_terms(model)))
        elif _is_past(old.get("deprecation_date")):
            continue
        else:
            breaks = ["it was disabled" if unique_id in manifest.disabled else "it was removed or renamed"]
        if breaks:
            raise ProjectError(
                f"Breaking change to the contract of {old['name']} v{old['version']}: {'; '.join(breaks)}. "
                "Make the change in a new version.",
                model.original_file_path if model else old["original_file_path"],
            )


def _breaks(before: Terms, now: Terms | None) -> Iterator[str]:
    if now is None:
        yield "it is no longer enforced"
        return
    for name, data_type in before.types.items():
        if name not in now.types:
            yield f"column {name} was removed"
        elif _base_type(data_type) != _base_type(now.types[name]):
            yield f"column {name} changed from {data_type} to {now.types[name]}"
    for kind, columns, *_ in sorted(before.constraints - now.constraints):
        yield f"the {kind} constraint{f' on {columns}' if columns else ''} was removed"


def _base_type(data_type: str | None) -> str:
    """A type without its size, since readers of a column do not depend on that."""
    return re.sub(r"\s*\(.*?\)", "", data_type or "").strip().lower()


def _is_past(date: str | None) -> bool:
    return date is not None and datetime.fromisoformat(date).astimezone(UTC) < datetime.now(UTC)
