"""Macros that write the Python around a Python model, for a project that sends it to a warehouse to run."""

from __future__ import annotations

import json

from sqlmill.context.scope import Scope
from sqlmill.graph.nodes import Json

# A model may also return a frame of pandas, or of Spark's API for pandas.
AS_SPARK_FRAME = """\
rows = rows.to_spark() if hasattr(rows, 'to_spark') else rows
rows = rows if hasattr(rows, 'write') else spark.createDataFrame(rows)
"""
_OBJECT = """
class config:
    get, meta_get = config_dict.get, meta_dict.get

    def __init__(self, *args, **kwargs):
        pass


class this:
    database, schema, identifier = {path}

    def __repr__(self):
        return {name}


class dbtObj:
    def __init__(self, load):
        self.ref = lambda *names, **options: ref(*names, **options, dbt_load_df_function=load)
        self.source = lambda *names: source(*names, dbt_load_df_function=load)
        self.config, self.this, self.is_incremental = config, this(), {is_incremental}
"""


def build_ref_function(scope: Scope, model: Json) -> str:
    tables = {}
    for each in model.get("refs") or []:
        names, version = tuple(filter(None, (each.get("package"), each["name"]))), each.get("version")
        tables[*names, str(version)] = scope.call("resolve_model_name", scope.call("ref", *names, v=version))
    return (
        "def ref(*names, dbt_load_df_function, v=None, version=None):\n"
        f"    return dbt_load_df_function({tables!r}[(*names, str(version or v))])\n"
    )


def build_source_function(scope: Scope, model: Json) -> str:
    named = map(tuple, model.get("sources") or [])
    tables = {names: scope.call("resolve_model_name", scope.call("source", *names)) for names in named}
    return f"def source(*names, dbt_load_df_function):\n    return dbt_load_df_function({tables!r}[names])\n"


def build_config_dict(scope: Scope, model: Json) -> str:
    """Only the keys that the model reads, since the script is sent elsewhere and may be kept there."""
    config, lines = model["config"], ""
    for kind, values in (("config", config), ("meta", config.get("meta") or {})):
        read = {key: values[key] for key in config.get(f"{kind}_keys_used") or [] if values.get(key) is not None}
        lines += f"{kind}_dict = {json.loads(json.dumps(read, default=str))!r}\n"
    return lines


def py_script_comment(scope: Scope) -> str:
    """A place for a project's own last lines."""
    return ""


def py_script_postfix(scope: Scope, model: Json) -> str:
    parts = [scope.call(f"build_{part}", model) for part in ("ref_function", "source_function", "config_dict")]
    path = tuple(model.get(part) for part in ("database", "schema", "alias"))
    name = repr(str(scope.call("resolve_model_name", scope.this)))
    objects = _OBJECT.format(path=path, name=name, is_incremental=bool(scope.call("is_incremental")))
    return "\n".join(map(str, [*parts, objects, scope.call("py_script_comment")]))
