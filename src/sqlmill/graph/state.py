"""How the project differs from the artifacts of an earlier run, written by dbt or by sqlmill."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cached_property

import msgspec
from msgspec import Struct

from sqlmill.errors import UsageError
from sqlmill.files import as_list, with_lf
from sqlmill.graph.contracts import contract_terms, refuse_breaking_changes
from sqlmill.graph.criteria import one_of
from sqlmill.graph.dbt_forms import without_rendered_items
from sqlmill.graph.manifest import INPUTS_KEY, NODE_SECTIONS, Manifest
from sqlmill.graph.nodes import Built, Code, GenericTest, Json, Model, Node, Seed, Source, UnitTest
from sqlmill.graph.walking import reachable
from sqlmill.project.config_keys import DEFAULTS, HOOK_SPELLINGS, NOT_IN_STATE, differing_keys

_STATUSES = (
    *("success", "error", "fail", "warn", "pass", "skipped"),
    *("no-op", "reused", "partial success", "runtime error"),
)
_RELATION_CONFIGS = ("database", "schema", "alias")
_TEST_CONFIGS = DEFAULTS["data_tests"].keys() - DEFAULTS["models"].keys()

# What `state:modified` compares besides the aspects that have a name of their own.
_FIELDS = {
    "model": ("latest_version", "access", "deprecation_date"),
    "function": ("arguments", "returns", "overloads"),
    "source": ("quoting", "freshness", "loaded_at_field", "loaded_at_query", "external"),
    "exposure": ("type", "owner", "maturity", "url", "description", "label", "tags", "meta"),
    "metric": ("type", "type_params", "filter", "description", "label"),
    "semantic_model": (
        *("model", "description", "defaults", "entities", "measures", "dimensions"),
        *("primary_entity", "group"),
    ),
    "saved_query": ("query_params", "exports", "description", "label", "group", "tags"),
    "unit_test": ("model", "given", "expect", "overrides"),
}


class PreviousState(Struct):
    """Decoded artifacts. Each is None where its file is missing."""

    manifest: Json | None = None
    run_results: Json | None = None
    sources: Json | None = None
    current_sources: Json | None = None  # sources.json in this run's own target folder


def with_result(previous: PreviousState, status: str) -> set[str]:
    one_of(_STATUSES, status, "result")
    results = _needed(previous.run_results, "result:", "run_results.json")["results"]
    return {result["unique_id"] for result in results if result["status"] == status}


def fresher_sources(previous: PreviousState) -> set[str]:
    before = _load_times(_needed(previous.sources, "source_status:", "sources.json"))
    if previous.current_sources is None:
        raise UsageError("source_status: needs today's load times. Run `sqlmill source freshness` first.")
    now = _load_times(previous.current_sources)
    return {source for source, loaded in now.items() if source not in before or loaded > before[source]}


def _load_times(sources: Json) -> dict[str, datetime]:
    return {
        result["unique_id"]: datetime.fromisoformat(result["max_loaded_at"])
        for result in sources["results"]
        if result.get("max_loaded_at")
    }


def _needed(artifact: Json | None, method: str, name: str, section: str = "results") -> Json:
    if artifact is None:
        raise UsageError(f"{method} needs {name}, and the --state folder has none.")
    if not isinstance(artifact, dict) or section not in artifact:
        raise UsageError(f"The {name} in the --state folder has no '{section}', so no dbt or sqlmill run wrote it.")
    return artifact


class Comparison:
    """Answers `state:` selectors."""

    def __init__(self, manifest: Manifest, previous: PreviousState) -> None:
        self._manifest = manifest
        self._old = _needed(previous.manifest, "state:", "manifest.json", "macros")
        self._old_nodes: dict[str, Json] = {}
        for section in NODE_SECTIONS:
            self._old_nodes |= self._old.get(section) or {}
        # sqlmill may list dbt's macros too, but gives them no time.
        self._is_ours = not self._old["macros"].get("macro.dbt.statement", {}).get("created_at")
        self._selected: dict[str, set[str]] = {}

    def select(self, state: str) -> set[str]:
        tests: dict[str, Callable[[Node, Json | None], bool]] = {
            "new": lambda node, old: old is None,
            "old": lambda node, old: old is not None,
            "modified": self._is_modified,
            "unmodified": lambda node, old: not self._is_modified(node, old),
            "modified.body": _body_changed,
            "modified.configs": _configs_changed,
            "modified.relation": _relation_changed,
            "modified.persisted_descriptions": _persisted_descriptions_changed,
            "modified.macros": self._macros_changed,
            "modified.contract": _contract_changed,
        }
        test = tests[one_of(tests, state, "state")]
        if state not in self._selected:
            if state in ("modified", "unmodified", "modified.contract"):
                refuse_breaking_changes(self._manifest, self._old_nodes)
            listed = self._manifest.listed()
            self._selected[state] = {
                unique_id
                for unique_id in self._manifest.nodes
                if test(node := listed[unique_id], self._counterpart(node))
            }
        return self._selected[state]

    def _counterpart(self, node: Node) -> Json | None:
        old = self._old_nodes.get(node.unique_id)
        if old is None or not isinstance(node, Built):
            return old
        if self._is_ours:
            own = old.get("unrendered_config_call_dict")
            return old if own is None else old | {"unrendered_config": own}
        # dbt records some configs as written in a form of its own. One that has the same value is no change.
        # For a function, what it records as written is of no use.
        written = dict(old.get("config" if node.resource_type == "function" else "unrendered_config") or {})
        for key in written.keys() | node.unrendered_config.keys():
            name = HOOK_SPELLINGS.get(key, key)
            if name in node.config and not _differs(_config(node.config, name), _config(old["config"], name)):
                written[key] = node.unrendered_config.get(key)
        return old | {"unrendered_config": written}

    def _is_modified(self, node: Node, old: Json | None) -> bool:
        if old is None or node.fqn != old["fqn"]:
            return True
        if self._is_ours and isinstance(node, Code) and node.config.get(INPUTS_KEY) != old["config"].get(INPUTS_KEY):
            return True
        if _configs_changed(node, old) or self._macros_changed(node, old):
            return True
        if isinstance(node, GenericTest):  # its arguments are part of its unique_id
            return False
        if isinstance(node, UnitTest) and self._is_ours and node.checksum != old.get("checksum"):
            return True
        if node.resource_type == "exposure" and set(node.parents) != set(old["depends_on"]["nodes"]):
            return True
        return (
            _body_changed(node, old)
            or _relation_changed(node, old)
            or _persisted_descriptions_changed(node, old)
            or _contract_changed(node, old)
            or _fields_changed(node, old, _FIELDS.get(node.resource_type, ()))
        )

    def _macros_changed(self, node: Node, old: Json | None) -> bool:
        changed = self._changed_macros
        if not changed:
            return False
        called_before = old.get("depends_on", {}).get("macros", ()) if old else ()
        return not (changed.isdisjoint(_called_macros(node)) and changed.isdisjoint(called_before))

    @cached_property
    def _changed_macros(self) -> set[str]:
        """Macros that were added, edited or removed, and all that call them."""
        adapter = self._old.get("metadata", {}).get("adapter_type")
        built_in = {"dbt", "dbt_duckdb", "dbt_postgres", "dbt_spark", f"dbt_{adapter}"}
        before = {
            unique_id: (macro["macro_sql"], macro["depends_on"]["macros"])
            for unique_id, macro in self._old["macros"].items()
            if macro["package_name"] not in built_in
        }
        now = {
            unique_id: (macro.macro_sql, macro.depends_on["macros"])
            for unique_id, macro in self._manifest.macros.items()
            if macro.package_name not in built_in
        }
        callers: dict[str, list[str]] = {}
        for caller, (_, called) in (*before.items(), *now.items()):
            for callee in called:
                callers.setdefault(callee, []).append(caller)
        changed = before.keys() ^ now.keys()
        changed |= {key for key in before.keys() & now.keys() if not _same_text(before[key][0], now[key][0])}
        return set(reachable(changed, lambda key: callers.get(key, ())))


def _called_macros(node: Node) -> Iterable[str]:
    depends_on = getattr(node, "depends_on", {})
    macros: list[str] = depends_on.get("macros", []) if isinstance(depends_on, dict) else depends_on.macros
    return macros


def _same_text(first: str, second: str) -> bool:
    return first == second or with_lf(first).strip() == with_lf(second).strip()


def _body_changed(node: Node, old: Json | None) -> bool:
    if old is None or not isinstance(node, Built):
        return isinstance(node, Built)
    if isinstance(node, Seed):  # of a large seed, dbt records only the path, which equals no hash
        return bool(node.checksum["checksum"] != old["config"].get(INPUTS_KEY, old["checksum"]["checksum"]))
    return not isinstance(node, GenericTest) and not _same_text(node.raw_code, old["raw_code"])


def _configs_changed(node: Node, old: Json | None) -> bool:
    if isinstance(node, UnitTest):
        return False
    if old is None:
        return True
    now, before = getattr(node, "unrendered_config", {}), old.get("unrendered_config") or {}
    if not isinstance(node, Built):
        return _essence(now) != _essence(before)
    keys = differing_keys(before, now, ignoring=NOT_IN_STATE)
    compared = _TEST_CONFIGS.intersection(keys) if node.resource_type == "test" else keys
    return any(_differs(_config(now, key, node.config), _config(before, key, old["config"])) for key in compared)


def _config(config: Json, key: str, rendered: Json | None = None) -> object:
    value = without_rendered_items(config.get(key), (rendered or {}).get(key))
    if key == "grants" and isinstance(value, dict):  # dbt repeats each grantee of a properties file
        return {privilege: sorted(set(map(str, as_list(grantees)))) for privilege, grantees in value.items()}
    return value


def _relation_changed(node: Node, old: Json | None) -> bool:
    if old is None or not isinstance(node, Built | Source):
        return isinstance(node, Built | Source)
    if isinstance(node, Source):
        return _fields_changed(
            node, old, (*(_place_field(node, old, key) for key in ("database", "schema")), "identifier")
        )
    before = old.get("unrendered_config") or {}
    return any(node.unrendered_config.get(key) != before.get(key) for key in _RELATION_CONFIGS)


def _place_field(source: Source, old: Json, key: str) -> str:
    """What follows the target is compared as written, so that another target is no change."""
    field = f"unrendered_{key}"
    written = getattr(source, field)
    follows_target = "target." in written if written else key == "database"
    return field if follows_target and field in old else key


def _persisted_descriptions_changed(node: Node, old: Json | None) -> bool:
    if old is None or not isinstance(node, Built):
        return isinstance(node, Built)
    persisted = node.config.get("persist_docs") or {}
    if persisted.get("relation") and with_lf(node.description) != with_lf(old["description"]):
        return True
    return bool(persisted.get("columns")) and _descriptions(node.columns) != _descriptions(old["columns"])


def _descriptions(columns: dict[str, Json]) -> dict[str, str]:
    return {name: with_lf(column.get("description") or "") for name, column in columns.items()}


def _contract_changed(node: Node, old: Json | None) -> bool:
    if old is None or not isinstance(node, Built):
        return isinstance(node, Built)
    return isinstance(node, Model) and contract_terms(node) != contract_terms(old)


def _fields_changed(node: Node, old: Json, fields: Iterable[str]) -> bool:
    return any(
        (value := getattr(node, field)) != old.get(field) and _essence(value) != _essence(old.get(field))
        for field in fields
    )


def _differs(value: object, decoded: object) -> bool:
    return value != decoded and _as_decoded(value) != decoded


def _as_decoded(value: object) -> object:
    """A value as it comes back from JSON, where dates are text and tuples are lists."""
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=str))


def _essence(value: object) -> object:
    """A value without the nulls and empty collections that one tool writes and another leaves out."""

    def prune(item: object) -> object:
        if isinstance(item, dict):
            return {key: kept for key, inner in item.items() if (kept := prune(inner)) is not None} or None
        if isinstance(item, list):
            return [prune(inner) for inner in item] or None
        return None if item == "" else item

    return prune(_as_decoded(value))
