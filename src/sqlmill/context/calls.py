"""What a render asked for, which is all that parsing keeps of it."""

from __future__ import annotations

from msgspec import Struct

from sqlmill.graph.nodes import Code, Json, Ref


class Calls(Struct):
    refs: list[Ref] = []
    sources: list[list[str]] = []
    metrics: list[list[str]] = []
    functions: list[list[str]] = []
    configs: list[Json] = []
    macros: dict[str, None] = {}  # an ordered set of unique_ids
    written_config: Json | None = None
    config_for_dbt: Json | None = None  # what dbt records as written, where that may be something else
    configs_name_relations: bool = False  # or may, since `this`, ref() or the like came before a call to config()
    configs_name_parents: bool = False  # or may, since ref(), source() or function() did


def wanted_by(caller: Calls | Code) -> list[tuple[str, Ref | list[str]]]:
    """The relations that were asked for, each after its kind."""
    return [(kind, wanted) for kind in ("ref", "source", "function") for wanted in getattr(caller, f"{kind}s")]
