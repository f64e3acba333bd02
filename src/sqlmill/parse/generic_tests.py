"""Tests declared in YAML. Their names and ids are dbt's, so that history and selectors carry over."""

from __future__ import annotations

import re
from functools import lru_cache

from msgspec.structs import replace

from sqlmill.context.calls import Calls
from sqlmill.context.functions import local_md5
from sqlmill.context.generic_tests import KWARGS_NAME, plain_ref
from sqlmill.errors import SqlmillError, suggest
from sqlmill.graph.nodes import DependsOn, GenericTest, Json, Ref, Source, Version
from sqlmill.jinja.environment import has_jinja
from sqlmill.parse.configs import near_miss
from sqlmill.parse.parse_context import Layer, ParseContext
from sqlmill.parse.properties import Entry, Keys
from sqlmill.project.config_keys import DEFAULTS
from sqlmill.workspace.macros import UserMacro

CONFIG_KEYS = frozenset(DEFAULTS["data_tests"]) - {"group", "static_analysis", "materialized"}
_BUILT_IN = {
    "unique": frozenset[str](),
    "not_null": frozenset[str](),
    "accepted_values": frozenset({"values", "quote"}),
    "relationships": frozenset({"to", "field"}),
}
_NOT_A_NAME = re.compile(r"[^0-9a-zA-Z_]+")
# Tests are the most numerous nodes, so they share the values that none of them changes in place.
_BLANK = GenericTest(
    name="",
    package_name="",
    path="",
    original_file_path="",
    unique_id="",
    fqn=[],
    checksum={"name": "none", "checksum": ""},
)


class Subject:
    """What tests are declared on."""

    def __init__(self, section: str, name: str, source: Source | None = None, version: Version | None = None) -> None:
        self.name, self.source = name, source
        self.ref = Ref(name, None, None if version is None else str(version))
        self.file_key = f"{section}.{source.source_name if source else name}"
        if source:
            call, self.label = f"source('{source.source_name}', '{name}')", f"{source.source_name}_{name}"
        elif version is None:
            call, self.label = f"ref('{name}')", name
        else:
            call, self.label = f"ref('{name}', version='{version}')", f"{name}_v{version}"
        self.argument = f"{{{{ get_where_subquery({call}) }}}}"


@lru_cache(maxsize=4096)
def _as_name(word: str) -> str:
    return _NOT_A_NAME.sub("_", word)


def _names(test: str, namespace: str | None, subject: Subject, arguments: Json) -> tuple[str, str]:
    """The full name, and one short enough for a relation."""
    words: list[object] = []
    for key in sorted(arguments):
        value = arguments[key]
        words += value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    head = f"{f'{namespace}_' if namespace else ''}{'source_' if subject.source else ''}{test}_{subject.label}"
    full = f"{head}_{'__'.join(map(_as_name, map(str, words)))}"
    return full, full if len(full) < 64 else f"{head[:30]}_{local_md5(full)}"


def _as_texts(value: object) -> object:
    if isinstance(value, dict):
        return {key: item if type(item := value[key]) is str else _as_texts(item) for key in sorted(value, key=str)}
    return list(map(_as_texts, value)) if isinstance(value, list) else str(value)


def _are_constants(arguments: Json, other_than: tuple[str, ...]) -> bool:
    text = str([value for key, value in arguments.items() if key not in other_than])
    return not (has_jinja(text) or "(" in text)


class GenericTests:
    def __init__(self, parsing: ParseContext) -> None:
        self.parsing = parsing
        self._is_plain: dict[tuple[str, str], bool] = {}

    def add_all(self, subject: Subject, owner: Entry, columns: list[Entry]) -> None:
        inherited = subject.source.tags if subject.source else []
        quotes_columns = subject.source and subject.source.quoting.get("column")
        for column in columns:
            if "data_tests" in column.data or "tests" in column.data:
                quote = column.data.get("quote", quotes_columns)
                name = self.parsing.engine.relation.quoted(column.name) if quote else column.name
                self._add_listed(subject, column, name, [*inherited, *column.tags()])
        if "data_tests" in owner.data or "tests" in owner.data:
            self._add_listed(subject, owner, None, inherited)

    def _add_listed(self, subject: Subject, owner: Entry, column: str | None, tags: list[str]) -> None:
        if owner.data.get("tests") and owner.data.get("data_tests"):
            raise owner.error("Use 'data_tests' or 'tests', not both.", "tests")
        key = "tests" if owner.data.get("tests") else "data_tests"
        for index, declared in enumerate(owner.sequence(key)):
            try:
                self._add(subject, owner, (key, index), declared, column, tags)
            except SqlmillError as error:
                self.parsing.diagnostics.error(error)
            self.parsing.diagnostics.node = None

    def _read(self, owner: Entry, keys: Keys, declared: object) -> tuple[str, Json]:
        if isinstance(declared, str):
            return declared, {}
        if isinstance(declared, dict) and "test_name" in declared:
            return str(declared["test_name"]), {key: value for key, value in declared.items() if key != "test_name"}
        if not isinstance(declared, dict) or len(declared) != 1:
            raise owner.error("A test is a name, or a name with its settings indented further below it.", *keys)
        ((name, body),) = declared.items()
        if not isinstance(body or {}, dict):
            raise owner.error(f"The settings of the test '{name}' must be a mapping.", *keys)
        return str(name), dict(body or {})

    def _add(
        self, subject: Subject, owner: Entry, keys: Keys, declared: object, column: str | None, tags: list[str]
    ) -> None:
        parsing, source = self.parsing, owner.source
        qualified, arguments = self._read(owner, keys, declared)
        namespace, _, test = qualified.rpartition(".")
        written: Json = {}
        custom_name = description = None
        if arguments:
            if not isinstance(arguments.get("arguments") or {}, dict):
                raise owner.error("A test's 'arguments' must be a mapping.", *keys)
            arguments |= arguments.pop("arguments", None) or {}  # dbt finds configs and the name among these too
            if not isinstance(arguments.get("config") or {}, dict):
                raise owner.error("A test's 'config' must be a mapping.", *keys)
            written = {key: arguments.pop(key) for key in list(arguments) if key in CONFIG_KEYS}
            written |= arguments.pop("config", None) or {}
            custom_name, description = arguments.pop("name", None), arguments.pop("description", None)
            if not isinstance(custom_name, str | None):
                raise owner.error("A test's 'name' must be text.", *keys)
            if "model" in arguments:
                raise owner.error("A test cannot be given 'model': it is what the test is declared on.", *keys)
        if column is not None:
            arguments["column_name"] = column
        full, short = (custom_name,) * 2 if custom_name else _names(test, namespace, subject, arguments)
        arguments["model"] = subject.argument
        identity = {"kwargs": _as_texts(arguments), "name": test, "namespace": namespace or "None"}
        node = replace(
            _BLANK,
            name=full,
            package_name=source.package,
            path=f"{short}.sql",
            original_file_path=source.path,
            unique_id=f"test.{source.package}.{full}.{local_md5(full + repr(identity))[-10:]}",
            fqn=[*source.fqn, full],
            raw_code=f"{{{{ {f'{namespace}.' if namespace else ''}test_{test}(**{KWARGS_NAME}) }}}}",
            depends_on=DependsOn(),
            tags=tags,
            column_name=column or (name if isinstance(name := arguments.get("column_name"), str) else None),
            file_key_name=subject.file_key,
            test_metadata={"name": test, "kwargs": arguments, "namespace": namespace or None},
        )
        parsing.declare(node, owner, *keys)
        parsing.diagnostics.node = node.unique_id
        if description:
            node.description = Entry(source, (*owner.keys, *keys), {"description": description}).description()[0]
        calls, declared_layers = self._calls(node, subject, owner, keys), []
        unconfigured = replace(node) if calls and calls.configs_name_relations else None
        if short != full and "alias" not in written:
            written["alias"] = short
        if written:
            try:
                settings = {key: source.scope.render_setting(key, value) for key, value in written.items()}
            except SqlmillError as error:
                raise owner.placed(error, *keys) from None
            rendered = {key: value for key, value in settings.items() if value is not None}
            declared_layers.append(Layer(rendered, written, lambda message, key: owner.error(message, *keys)))
        own = parsing.code_layers(node, calls) if calls else []
        parsing.finish(node, "data_tests", [*own, *declared_layers])
        if unconfigured:
            parsing.configure_again_later(node, unconfigured, "data_tests", after=declared_layers)
        if len(arguments) > 2 or test not in _BUILT_IN:
            node.depends_on.macros.append("macro.dbt.get_where_subquery")
        parsing.add(node)

    def _calls(self, node: GenericTest, subject: Subject, owner: Entry, keys: Keys) -> Calls | None:
        """Learn the test's parents, and any config that its macro sets. None: it needed no render."""
        parsing, metadata = self.parsing, node.test_metadata
        test, arguments = metadata["name"], metadata["kwargs"]
        if not metadata["namespace"] and test in _BUILT_IN and self._has_no_override(test, node.package_name):
            if _BUILT_IN[test] or arguments.keys() != {"model", "column_name"}:
                self._check_arguments(test, arguments, owner, keys)
            parent = plain_ref(arguments["to"]) if "to" in arguments else None
            if len(arguments) == 2 or _are_constants(arguments, ("model", "to") if parent else ("model",)):
                node.depends_on.macros = [f"macro.dbt.test_{test}"]
                node.refs = [Ref(parent)] if parent else []
                if subject.source:
                    node.sources = [[subject.source.source_name, subject.name]]
                else:
                    node.refs.append(subject.ref)
                return None
        macros = parsing.workspace.macros
        name = f"test_{test}"
        macro = (
            macros.find_in(metadata["namespace"], name)
            if metadata["namespace"]
            else macros.find(name, node.package_name)
        )
        if macro is None and not metadata["namespace"] and owner.source.is_root:
            known = [*_BUILT_IN, *(n[5:] for n in macros.packages[parsing.root] if n.startswith("test_"))]
            owners = [package for package, found in macros.packages.items() if name in found]
            if hint := f" Did you mean '{owners[0]}.{test}'?" if owners else suggest(test, known):
                raise owner.error(f"There is no test named '{test}'.{hint}", *keys).for_lack_of(test)
        if macro is not None:
            node.depends_on.macros = [macro.node.unique_id if isinstance(macro, UserMacro) else f"macro.dbt.{name}"]
        calls = parsing.renders.calls(node, "data_tests")
        parsing.take_calls(node, calls)
        return calls

    def _has_no_override(self, test: str, package: str) -> bool:
        if (test, package) not in self._is_plain:
            macros = self.parsing.workspace.macros
            names = (f"test_{test}", "get_where_subquery")
            self._is_plain[test, package] = not any(macros.is_overridden(name, package) for name in names)
        return self._is_plain[test, package]

    def _check_arguments(self, test: str, arguments: Json, owner: Entry, keys: Keys) -> None:
        values, parent = arguments.get("values", []), arguments.get("to", "ref(")
        if not isinstance(values, list) and not (isinstance(values, str) and ("{" in values or "(" in values)):
            owner.source.add_mistake(owner.error("'values' must be a list, such as [a, b].", *keys))
        if not isinstance(parent, str):
            raise owner.error("'to' takes a call such as ref('customers').", *keys)
        missing = (_BUILT_IN[test] - {"quote"} | {"column_name"}) - arguments.keys()
        for key in arguments.keys() - _BUILT_IN[test] - {"model", "column_name"}:
            known = _BUILT_IN[test] | CONFIG_KEYS | {"config", "arguments", "column_name"}
            hint = f" Did you mean '{meant}'?" if (meant := near_miss(str(key), known)) else ""
            owner.source.add_mistake(owner.error(f"The test '{test}' takes no '{key}'.{hint}", *keys))
            missing -= {meant}
        for key in missing:
            owner.source.add_mistake(owner.error(f"The test '{test}' needs '{key}'.", *keys))
