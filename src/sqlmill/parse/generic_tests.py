"""Tests declared in YAML. Their names and ids are dbt's, so that history and selectors carry over."""

from __future__ import annotations

import re
from functools import lru_cache

from msgspec.structs import replace

from sqlmill.context.calls import Calls
from sqlmill.context.functions import local_md5
from sqlmill.context.generic_tests import KWARGS_NAME, plain_ref
from sqlmill.errors import SqlmillError, closest
from sqlmill.graph.nodes import DependsOn, GenericTest, Json, Node, Ref, Source, Version
from sqlmill.jinja.environment import has_jinja
from sqlmill.parse.configs import near_miss, renaming
from sqlmill.parse.parse_context import Layer, ParseContext
from sqlmill.parse.properties import Entry, Keys
from sqlmill.project.config_keys import DEFAULTS
from sqlmill.workspace.diagnostics import Fix
from sqlmill.workspace.macros import UserMacro

CONFIG_KEYS = frozenset(DEFAULTS["data_tests"]) - {"group", "static_analysis", "materialized"}
_BUILT_IN = {
    "unique": frozenset[str](),
    "not_null": frozenset[str](),
    "accepted_values": frozenset({"values", "quote"}),
    "relationships": frozenset({"to", "field"}),
}
_TEST_NAME = re.compile(r"(?:([^\W\d]\w*)\.)?([^\W\d]\w*)", re.ASCII)  # dbt ignores whatever follows it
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


def has_custom_name(test: GenericTest, tested: Node) -> bool:
    source = tested if isinstance(tested, Source) and tested.resource_type == "source" else None
    subject, metadata = Subject("", tested.name, source, getattr(tested, "version", None)), test.test_metadata
    arguments = {key: value for key, value in metadata["kwargs"].items() if key != "model"}
    return test.name != _names(metadata["name"], metadata["namespace"], subject, arguments)[0]


def _as_texts(value: object) -> object:
    if isinstance(value, dict):
        return {key: item if type(item := value[key]) is str else _as_texts(item) for key in sorted(value, key=str)}
    return list(map(_as_texts, value)) if isinstance(value, list) else str(value)


def _are_constants(arguments: Json, other_than: tuple[str, ...]) -> bool:
    text = str([value for key, value in arguments.items() if key not in other_than])
    return not (has_jinja(text) or "(" in text)


def _place_of(owner: Entry, keys: Keys, key: str) -> Keys:
    """Where one of a test's arguments or configs stands."""
    pending: list[tuple[Keys, object]] = [(keys, owner.sequence(str(keys[0]))[int(keys[1])])]
    for above, value in pending:
        if isinstance(value, dict):
            if key in value:
                return (*above, key)
            pending += [((*above, name), item) for name, item in value.items()]
    return keys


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
        if not (named := _TEST_NAME.match(qualified)):
            raise owner.error(f"'{qualified}' is not the name of a test.", *keys)
        namespace, test = named.groups("")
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
            fqn=[*source.test_fqn, full],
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
        calls, declared_layers = self._calls(node, subject, qualified, owner, keys), []
        unconfigured = replace(node) if calls and calls.configs_name_relations else None
        if short != full and "alias" not in written:
            written["alias"] = short
        if written:
            try:
                texts = {key: value for key, value in written.items() if isinstance(value, str)}  # as in dbt
                settings = written | {key: source.scope.render_setting(key, text) for key, text in texts.items()}
            except SqlmillError as error:
                raise owner.placed(error, *keys) from None
            rendered = {key: value for key, value in settings.items() if value is not None}
            declared_layers.append(
                Layer(rendered, written, lambda text, at: owner.error(text, *_place_of(owner, keys, at[-1])))
            )
            # dbt lays a test's config a second time when it renders the test, as it does all but these two.
            if "tags" in rendered and (calls or test not in ("unique", "not_null")):
                again = {"tags": rendered["tags"]}
                declared_layers.append(declared_layers[0]._replace(rendered=again, is_checked=False))
        own = parsing.code_layers(node, calls) if calls else []
        if written:  # dbt then records only that as written
            own = [layer._replace(written={}) for layer in own]
        parsing.finish(node, "data_tests", [*own, *declared_layers])
        if written and any(settings[key] != text for key, text in texts.items()):  # dbt records these as rendered
            parsing.manifest.configs_for_dbt[node.unique_id] = node.unrendered_config | settings
        if calls and unconfigured:
            parsing.configure_again_later(node, unconfigured, "data_tests", calls, after=declared_layers)
        if len(arguments) > 2 or test not in _BUILT_IN:
            node.depends_on.macros.append("macro.dbt.get_where_subquery")
        parsing.add(node)

    def _calls(self, node: GenericTest, subject: Subject, written: str, owner: Entry, keys: Keys) -> Calls | None:
        """Learn the test's parents, and any config that its macro sets. None: it needed no render."""
        parsing, metadata = self.parsing, node.test_metadata
        namespace, test, arguments = metadata["namespace"], metadata["name"], metadata["kwargs"]
        is_plain = not namespace and test in _BUILT_IN and self._has_no_override(test, node.package_name)
        macros, name = parsing.workspace.macros, f"test_{test}"
        macro = macros.find_in(namespace, name) if namespace else macros.find(name, node.package_name)
        can_run = True
        if macro is None:
            self._add_unknown(node, written, owner, keys)
        else:
            node.depends_on.macros = [macro.node.unique_id if isinstance(macro, UserMacro) else f"macro.dbt.{name}"]
            if written != (read := f"{namespace}.{test}" if namespace else test):
                fix = Fix("rename", written, read) if written == f"{read}:" else None
                owner.source.add_slip(owner.slip(f"Of '{written}', only '{read}' is read.", *keys, fix=fix))
            is_checked = test in _BUILT_IN and not isinstance(macro, UserMacro)
            if is_checked and (_BUILT_IN[test] or arguments.keys() != {"model", "column_name"}):
                can_run = self._check_arguments(node, owner, keys)
        if is_plain or not can_run:
            parent = plain_ref(arguments["to"]) if "to" in arguments else None
            known = ("model", "to") if parent else ("model",)
            if len(arguments) == 2 or not can_run or _are_constants(arguments, known):
                node.refs = [Ref(parent)] if parent else []
                if subject.source:
                    node.sources = [[subject.source.source_name, subject.name]]
                else:
                    node.refs.append(subject.ref)
                return None
        calls = parsing.renders.calls(node, "data_tests")
        parsing.take_calls(node, calls)
        return calls

    def _stop(self, node: GenericTest, owner: Entry, keys: Keys, message: str, fix: Fix | None = None) -> None:
        """As in dbt, a test that is called wrongly fails when it is run."""
        owner.source.add_slip(replace(owner.slip(message, *keys, fix=fix), stops=(node.unique_id,)))

    def _add_unknown(self, node: GenericTest, written: str, owner: Entry, keys: Keys) -> None:
        parsing, test = self.parsing, node.test_metadata["name"]
        if test in parsing.diagnostics.failed:
            return
        known = [*_BUILT_IN]
        for package, macros in parsing.workspace.macros.packages.items():
            prefix = "" if package == node.package_name else f"{package}."
            known += [prefix + name[5:] for name in macros if name.startswith("test_")]
        meant = next((name for name in known if name.endswith(f".{test}")), None) or closest(written, known)
        hint = f" Did you mean '{meant}'?" if meant else ""
        self._stop(node, owner, keys, f"There is no test named '{written}'.{hint}", renaming(written, meant))

    def _has_no_override(self, test: str, package: str) -> bool:
        if (test, package) not in self._is_plain:
            macros = self.parsing.workspace.macros
            names = (f"test_{test}", "get_where_subquery")
            self._is_plain[test, package] = not any(macros.is_overridden(name, package) for name in names)
        return self._is_plain[test, package]

    def _check_arguments(self, node: GenericTest, owner: Entry, keys: Keys) -> bool:
        """Whether a built-in test can run with them."""
        test, arguments = node.test_metadata["name"], node.test_metadata["kwargs"]
        values, faults = arguments.get("values", []), list[tuple[str, Keys, Fix | None]]()
        if not isinstance(values, list) and not (isinstance(values, str) and ("{" in values or "(" in values)):
            owner.source.add_slip(owner.slip("'values' must be a list, such as [a, b].", *keys))
        if not isinstance(arguments.get("to", ""), str):
            faults.append(("'to' takes a call such as ref('customers').", keys, None))
        missing = (_BUILT_IN[test] - {"quote"} | {"column_name"}) - arguments.keys()
        for key in [key for key in arguments if key not in _BUILT_IN[test] and key not in ("model", "column_name")]:
            meant = near_miss(str(key), _BUILT_IN[test] | CONFIG_KEYS | {"config", "arguments", "column_name"})
            hint = f" Did you mean '{meant}'?" if meant else ""
            place = _place_of(owner, keys, key)
            faults.append((f"The test '{test}' takes no '{key}'.{hint}", place, renaming(key, meant, arguments)))
            missing -= missing if meant == "arguments" else {meant}
        faults += [(f"The test '{test}' needs '{key}'.", keys, None) for key in sorted(missing)]
        for message, place, fix in faults:
            self._stop(node, owner, place, message, fix)
        return not faults
