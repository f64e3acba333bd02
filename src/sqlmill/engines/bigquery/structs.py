"""A contract lists the fields of a struct as columns named `struct.field`."""

from __future__ import annotations

from sqlmill.engines.bigquery.dialect import backticked
from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import Json


def with_structs(documented: dict[str, Json]) -> dict[str, Json]:
    """The outermost columns, each with its fields in its type."""
    columns = {}
    for name in dict.fromkeys(path.partition(".")[0] for path in documented):
        column = columns[name] = {**documented.get(name, {}), "name": name}
        inside = {path.partition(".")[2]: each for path, each in documented.items() if path.startswith(f"{name}.")}
        if inside:
            struct = f"struct<{', '.join(map(_field, with_structs(inside).values()))}>"
            is_array = str(column.get("data_type")).lower().startswith("array")
            column["data_type"] = f"array<{struct}>" if is_array else struct
    return columns


def _field(column: Json) -> str:
    if not column.get("data_type"):
        raise SqlmillError(f"The field '{column['name']}' needs a data_type, since the contract is enforced.")
    is_required = any(each["type"] == "not_null" for each in column.get("constraints") or [])
    return f"{backticked(column['name'])} {column['data_type']}{' not null' if is_required else ''}"
