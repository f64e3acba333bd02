"""Turning names into edges, and checking the graph as a whole."""

from __future__ import annotations

import graphlib
from collections.abc import Sequence

from msgspec.structs import replace

from sqlmill.context.references import find_target, missing_target
from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import Built, Code, Exposure, GenericTest, Model, Node, Ref, UpstreamModel
from sqlmill.parse.parse_context import ParseContext
from sqlmill.workspace.diagnostics import Diagnostic

_KEY_TESTS = {"unique": "unique", "unique_combination_of_columns": "unique", "not_null": "not_null"}


def link(parsing: ParseContext) -> None:
    for node in list(parsing.manifest.nodes.values()):
        if isinstance(node, (Code, Exposure)):
            link_node(parsing, node)
    groups = {declared.name for declared in parsing.manifest.groups.values()}
    for node in parsing.manifest.nodes.values():
        if isinstance(node, Built) and (group := node.group) and group not in groups:
            _add_error(parsing, node, f"No group named '{group}' is declared under `groups:`.", group, missing=group)
    _infer_primary_keys(parsing)


def _wanted(node: Code | Exposure) -> list[tuple[str, Sequence[Ref | list[str]]]]:
    functions = node.functions if isinstance(node, Code) else []
    return [("source", node.sources), ("ref", node.refs), ("metric", node.metrics), ("function", functions)]


def link_node(parsing: ParseContext, node: Code | Exposure) -> None:
    manifest = parsing.manifest
    parents: dict[str, Node] = {}
    for kind, targets in _wanted(node):
        for wanted in targets:
            try:
                found = find_target(manifest, kind, wanted, node.package_name)
            except SqlmillError as error:
                parsing.diagnostics.error(_error_at(parsing, node, wanted, error))
                continue
            if found is not None and found.unique_id in manifest.nodes and found.config.get("enabled", True):
                parents[found.unique_id] = found
            else:
                _do_without(parsing, node, kind, wanted, found)
    node.depends_on.nodes = list(parents)
    if isinstance(node, GenericTest):
        _attach(node, parents)
    for parent in parents.values():
        if isinstance(parent, Model | UpstreamModel) and parent.deprecation_date and node.resource_type == "model":
            _warn_of_deprecation(parsing, node, parent.name, parent.deprecation_date)
        if isinstance(parent, Model) and _may_be_closed_to(node, parent):
            _check_access(parsing, node, parent)


def _name_of(wanted: Ref | list[str]) -> str:
    return wanted.name if isinstance(wanted, Ref) else wanted[-1]


def _error_at(parsing: ParseContext, node: Node, wanted: Ref | list[str], error: SqlmillError) -> SqlmillError:
    name = _name_of(wanted)
    return parsing.error_in(node, error.message, f"'{name}'", f'"{name}"').for_lack_of(name)


def _add_error(parsing: ParseContext, node: Node, message: str, *words: str, missing: str | None = None) -> None:
    parsing.diagnostics.error(parsing.error_in(node, message, *words).for_lack_of(missing))


def _do_without(parsing: ParseContext, node: Node, kind: str, wanted: Ref | list[str], disabled: Node | None) -> None:
    """A test whose parent is absent or disabled does not run. For any other node, that is an error."""
    manifest = parsing.manifest
    if node.resource_type != "test":
        parsing.diagnostics.error(_error_at(parsing, node, wanted, missing_target(manifest, kind, wanted, disabled)))
    elif node.unique_id in manifest.nodes:
        if disabled is None:
            parsing.diagnostics.add(_lost_test(parsing, node, kind, wanted), _name_of(wanted))
        manifest.disable(node)


def _lost_test(parsing: ParseContext, test: Node, kind: str, wanted: Ref | list[str]) -> Diagnostic:
    own_name = _name_of(wanted)
    name = ".".join(wanted) if kind == "source" and isinstance(wanted, list) else own_name
    version = f" of version {wanted.version}" if isinstance(wanted, Ref) and wanted.version is not None else ""
    what = "model, seed or snapshot" if kind == "ref" else kind
    message = f"This test cannot run: no {what} named '{name}'{version} was found."
    declaration = parsing.manifest.declarations.get(test.unique_id)
    if declaration:
        place = SqlmillError(message, declaration.path)
    else:
        place = parsing.error_in(test, message, f"'{own_name}'", f'"{own_name}"')
    return replace(
        Diagnostic.of("slip", "NodeNotFoundOrDisabled", place),
        node=test.unique_id,
        is_implied=isinstance(test, GenericTest) and (test.file_key_name or "").partition(".")[2] == name,
        is_in_package=test.package_name != parsing.root,
        lost_tests=1,
        declaration=declaration,
        absent=(kind, name),
    )


def _attach(test: GenericTest, parents: dict[str, Node]) -> None:
    section, _, name = (test.file_key_name or "").partition(".")
    for parent in reversed(parents.values()) if section != "sources" else ():
        if isinstance(parent, Built) and parent.name == name:
            test.attached_node, test.group = parent.unique_id, parent.group
            return


def _may_be_closed_to(node: Node, parent: Model) -> bool:
    return parent.access == "private" or node.package_name != parent.package_name


def _warn_of_deprecation(parsing: ParseContext, node: Node, parent: str, date: str) -> None:
    parsing.reads.is_repeatable = False
    is_past = date < parsing.workspace.invocation.started_at.isoformat()
    text = f"{node.name} reads {parent}, which is deprecated from {date[:10]}."
    name = "DeprecatedReference" if is_past else "UpcomingReferenceDeprecation"
    parsing.diagnostics.found.append(Diagnostic("warning", name, text, node=node.unique_id))


def _check_access(parsing: ParseContext, node: Code | Exposure, parent: Model) -> None:
    restricts = parsing.workspace.packages[parent.package_name].settings.get("restrict-access")
    is_fenced = restricts and node.package_name != parent.package_name
    if parent.access == "private" and (is_fenced or not parent.group or getattr(node, "group", None) != parent.group):
        _add_error(parsing, node, f"'{parent.name}' is private to the group '{parent.group}'.", parent.name)
    if parent.access == "protected" and is_fenced:
        _add_error(parsing, node, f"'{parent.name}' is protected in the package '{parent.package_name}'.", parent.name)


def _infer_primary_keys(parsing: ParseContext) -> None:
    tested: dict[tuple[str, str], list[str]] = {}
    nodes = parsing.manifest.nodes.values()
    for test in nodes:
        if (
            isinstance(test, GenericTest)
            and test.attached_node
            and (proves := _KEY_TESTS.get(test.test_metadata["name"]))
        ):
            arguments = test.test_metadata["kwargs"]
            columns = arguments.get("combination_of_columns") or [arguments.get("column_name")]
            if isinstance(columns, list) and set(map(type, columns)) == {str}:
                tested.setdefault((test.attached_node, proves), []).extend(columns)
    for model in nodes:
        if isinstance(model, Model) and model.patch_path:
            declared = [name for each in model.constraints if each["type"] == "primary_key" for name in each["columns"]]
            for name, column in model.columns.items():
                if column["constraints"] and any(each["type"] == "primary_key" for each in column["constraints"]):
                    declared.append(name)
            unique = tested.get((model.unique_id, "unique"), [])
            required = [name for name in unique if name in tested.get((model.unique_id, "not_null"), [])]
            model.primary_key = sorted(set(declared or required or unique))


def check_graph(parsing: ParseContext) -> None:
    nodes = parsing.manifest.nodes
    try:
        graphlib.TopologicalSorter({k: n.parents for k, n in nodes.items() if n.resource_type != "test"}).prepare()
    except graphlib.CycleError as error:
        cycle = [nodes[unique_id] for unique_id in error.args[1]]
        message = f"Found a cycle: {' -> '.join(node.name for node in cycle)}."
        _add_error(parsing, cycle[1], message, f"'{cycle[0].name}'", f'"{cycle[0].name}"')
    fold = parsing.engine.fold
    writers: dict[tuple[str, ...], Built] = {}
    for node in nodes.values():
        if isinstance(node, Built) and node.relation_name and node.resource_type not in ("test", "function"):
            relation = parsing.workspace.relation_of(node)
            place = tuple(
                fold(part or "", quoted) for part, quoted in zip(relation.path, relation.quote_policy, strict=True)
            )
            if (other := writers.setdefault(place, node)) is not node:
                where = parsing.workspace.shown_path(other)
                message = (
                    f"This and {where} would both be built as {node.relation_name}. Give one another alias or schema."
                )
                if other.relation_name == node.relation_name:
                    _add_error(parsing, node, message)
                else:  # dbt misses that the database takes them for one name, and lets each overwrite the other
                    slip = Diagnostic.of("slip", "AmbiguousAlias", parsing.error_in(node, message))
                    stops, is_in_package = (node.unique_id, other.unique_id), node.package_name != parsing.root
                    parsing.diagnostics.add(replace(slip, stops=stops, is_in_package=is_in_package))
