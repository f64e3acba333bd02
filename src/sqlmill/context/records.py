"""Nodes and results as templates see them. dbt gives some as dicts, and others as objects with more to them."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime

from sqlmill.context.results import AttributeDict
from sqlmill.context.run_context import RunContext
from sqlmill.graph.manifest import INPUTS_KEY, REFERABLE, Manifest
from sqlmill.graph.nodes import Built, Json, Model, Node, UpstreamModel, as_dict, search_name
from sqlmill.graph.results import Result, now
from sqlmill.project.config_keys import HOOK_SPELLINGS

# In these, a null is the user's own value and not a field that is unset.
_FREE_FORM = frozenset(
    {"meta", "kwargs", "column_types", "grants", "persist_docs", "quoting"}
    | {"unrendered_config", "config_call_dict", "unrendered_config_call_dict"}
)
_OUTPUT_FIELDS = ("compiled", "compiled_code", "compiled_path", "extra_ctes", "extra_ctes_injected", "build_path")
_DEFERRED_FIELDS = (
    *("database", "schema", "alias", "relation_name", "resource_type", "name", "description"),
    *("compiled_code", "meta", "tags", "config"),
)


class Member(str):
    """Text that in dbt is a member of an enum."""

    @property
    def value(self) -> str:
        return str(self)

    @property
    def name(self) -> str:
        return "Unit" if self == "unit_test" else "".join(filter(str.isalpha, self.title()))


def _is_versioned(node: Node) -> bool:
    return isinstance(node, Model) and node.version is not None


def _called_macros(node: Node) -> list[str]:
    return list(as_dict(getattr(node, "depends_on", {})).get("macros", ()))


def _is_deprecated(node: Node) -> bool:
    date = getattr(node, "deprecation_date", None)
    return date is not None and datetime.fromisoformat(date).astimezone() < now()


def _node_info(node: Node) -> Json:
    place = {key: getattr(node, key, None) for key in ("database", "schema", "alias", "relation_name")}
    return {
        "unique_id": node.unique_id,
        "node_name": node.name,
        "node_path": node.path,
        "resource_type": node.resource_type,
        "materialized": node.config.get("materialized"),
        "node_checksum": node.checksum.get("checksum") if isinstance(node, Built) else None,
        "meta": as_dict(getattr(node, "meta", {})),
        "node_relation": place,
    }


# What dbt's objects work out from their fields.
_DERIVED: dict[str, Callable[[Node], object]] = {
    "language": lambda node: getattr(node, "language", "sql"),
    "identifier": lambda node: getattr(node, "identifier", None),
    "search_name": search_name,
    "file_id": lambda node: f"{node.package_name}://{node.original_file_path}",
    "is_versioned": _is_versioned,
    "is_latest_version": lambda node: (
        isinstance(node, Model) and _is_versioned(node) and str(node.version) == str(node.latest_version)
    ),
    "is_past_deprecation_date": _is_deprecated,
    "is_refable": lambda node: node.resource_type in REFERABLE,
    "is_relational": lambda node: node.resource_type in REFERABLE or bool(node.config.get("store_failures")),
    "is_ephemeral": lambda node: node.is_ephemeral,
    "is_ephemeral_model": lambda node: node.is_ephemeral,
    "is_external_node": lambda node: isinstance(node, UpstreamModel),
    "should_store_failures": lambda node: bool(node.config.get("store_failures")),
    "test_node_type": lambda node: "generic" if hasattr(node, "test_metadata") else "singular",
    "empty": lambda node: isinstance(node, Built) and node.resource_type != "seed" and not node.raw_code.strip(),
    "depends_on_nodes": lambda node: list(node.parents),
    "depends_on_macros": _called_macros,
    "all_constraints": lambda node: as_dict(
        getattr(node, "constraints", [])
        + [each for column in getattr(node, "columns", {}).values() for each in column.get("constraints", ())]
    ),
    "materialization_enforces_constraints": lambda node: node.materialized in ("table", "incremental"),
    "node_info": _node_info,
    "direct_parents": lambda node: list(node.parents),
    "group": lambda node: None,
    "compiled": lambda node: False,
    "compiled_code": lambda node: None,
    "extra_ctes": lambda node: [],
    "extra_ctes_injected": lambda node: False,
    "quoting_dict": lambda node: dict(node.config.get("quoting") or {}),
    "get_materialization": lambda node: lambda: node.materialized,
}


def _config_calls(manifest: Manifest, node: Node) -> Json:
    """The fields that hold what a node's own config() was given."""
    calls, written = as_dict(manifest.config_calls.get(node.unique_id, ([], None)))
    given = {key: value for call in calls for key, value in call.items()}
    return {
        "config_call_dict": {HOOK_SPELLINGS.get(key, key): value for key, value in given.items()},
        "unrendered_config_call_dict": written or given,
    }


def node_fields(run: RunContext, node: Node) -> Json:
    """A node as a dict of its own, as in `graph`."""
    fields: Json = as_dict(node)
    fields["config"].pop(INPUTS_KEY, None)
    if isinstance(node, Built):
        fields |= _config_calls(run.manifest, node)
    if node.resource_type in REFERABLE:
        there = run.deferred_nodes.get(node.unique_id)
        fields["defer_relation"] = _deferred_fields(there) if there and there.get("relation_name") else None
    if isinstance(node, Model):
        fields["batch"] = None
    return fields


def add_outputs(run: RunContext, entries: dict[str, Json]) -> None:
    """Give the nodes of `graph` what the run has made of them so far. Other threads may be reading the old entries."""
    outputs = run.outputs
    compiled = [key for key in list(outputs.compiled) if key in entries and "compiled" not in entries[key]]
    built = [key for key in list(outputs.build_paths) if key in entries and not entries[key].get("build_path")]
    for unique_id in {*compiled, *built}:
        made = as_dict(outputs.added_to(run.manifest.nodes[unique_id]))
        entries[unique_id] = entries[unique_id] | {key: made[key] for key in _OUTPUT_FIELDS if key in made}


def _deferred_fields(fields: Json) -> Json:
    """`defer_relation`, from a node of the --state manifest."""
    chosen: Json = as_dict({key: fields.get(key) for key in _DEFERRED_FIELDS})
    (chosen["config"] or {}).pop(INPUTS_KEY, None)
    return chosen


def without_nulls(fields: Json) -> Json:
    """As in `model`, which leaves out what is not set, so that Jinja's `default` applies."""

    def inner(value: object) -> object:
        if isinstance(value, list):
            return [inner(item) for item in value]
        return without_nulls(value) if isinstance(value, dict) else value

    return {key: value if key in _FREE_FORM else inner(value) for key, value in fields.items() if value is not None}


def _plain(value: object) -> object:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    return str(value) if isinstance(value, Member) else value


class Record(AttributeDict):
    """A dict that also serves where dbt has an object."""

    def to_dict(self, **options: object) -> Json:
        fields = {key: _plain(value) for key, value in self.items()}
        return without_nulls(fields) if options.get("omit_none") else fields


class ConfigRecord(Record):
    def __missing__(self, key: str) -> object:
        """As in dbt, a config that a node lacks is none."""
        if key.startswith("_") or key in ("isoformat", "jinja_pass_arg"):
            raise KeyError(key)
        return self.get(key.replace("_hook", "-hook"))

    def meta_get(self, key: str, default: object = None) -> object:
        return (self.get("meta") or {}).get(key, default)


def as_attribute(name: str, value: object) -> object:
    """A field of `node_fields`, as dbt's object for the node has it."""
    if isinstance(value, str):
        return Member(value) if name in ("resource_type", "access", "type", "on_configuration_change") else value
    if name in _FREE_FORM:
        return value
    if isinstance(value, list):
        return [as_attribute("", item) for item in value]
    if isinstance(value, dict):
        kind = ConfigRecord if name == "config" else Record
        return kind({key: as_attribute(key, item) for key, item in value.items()})
    return value


class NodeRecord(Record):
    """A node where dbt gives an object: in results, naming macros and `config.model`."""

    def __init__(self, run: RunContext, node: Node) -> None:
        super().__init__(node_fields(run, node))
        self._node = node
        self._unread = set(self)  # most fields are never read, so each becomes an object only when it is

    def __getitem__(self, key: str) -> object:
        if key in self._unread:
            self[key] = as_attribute(key, self.get(key))
        return super().__getitem__(key)

    def __setitem__(self, key: str, value: object) -> None:
        self._unread.discard(key)
        super().__setitem__(key, value)

    def __missing__(self, key: str) -> object:
        return as_attribute(key, _DERIVED[key](self._node))


def result_record(run: RunContext, result: Result) -> Record:
    """An item of `results`."""
    return Record(
        {key: getattr(result, key) for key in ("message", "failures", "execution_time", "thread_id", "batch_results")},
        node=NodeRecord(run, result.node),
        status=Member(result.status),
        agate_table=None,
        skipped=result.status == "skipped",
        timing=[Record(name=t.name, started_at=t.started_at, completed_at=t.completed_at) for t in result.timing],
        adapter_response=dict(result.adapter_response),
    )
