"""The macros of a project and its packages, and dbt's rules for which one a name means."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property
from types import CodeType
from typing import Any, TypeVar

import jinja2

from sqlmill.engines.engine import Engine
from sqlmill.errors import ProjectError, SqlmillError, TemplateError
from sqlmill.graph.nodes import Macro
from sqlmill.jinja.blocks import Block, find_blocks
from sqlmill.jinja.environment import (
    Names,
    as_user_error,
    compile_source,
    line_in,
    load_code,
    new_context,
    syntax_error_in,
    walked_macro,
)
from sqlmill.workspace.invocation import Settings

MACRO_BLOCKS = ("macro", "test", "data_test", "materialization")
# A macro is compiled under this name, so that a call to its own name is looked up like any other.
ENTRY = "macro"
CALLS_BEFORE_COMPILING = 200
SPACED_TAG_ADVICE = "Jinja's tags have no space between their two marks: write {{ }} and {% %}."
# `package.name(` backwards: a search that starts at a bracket is several times faster than one that tries every word.
_CALLED_BACKWARDS = re.compile(r"\(\s*+(\w++)(?:\.(\w++))?(?!\.)")
_DISPATCHED = re.compile(r"""dispatch\(\s*(?:macro_name\s*=\s*)?['"](\w+)['"]""")

Builtin = Callable[..., object]  # it takes the scope, and then the macro's arguments


class TemplateMacro:
    """It is walked at first, and compiled once it has shown that it runs often."""

    def __init__(self, node: Macro, block: Block, shown_path: str) -> None:
        self.node, self.block, self.shown_path = node, block, shown_path
        self.calls = 0
        self._templates: dict[bool, jinja2.Template] = {}

    @property
    def _header(self) -> str:
        header = self.block.after_name
        if self.block.kind == "materialization" or not header.lstrip().startswith("("):
            return "()" + "\n" * header.count("\n") + ("-" if header.endswith("-") else "")
        return header

    @property
    def _source(self) -> str:
        closing = self.block.closing.replace(f"end{self.block.kind}", "endmacro")
        return f"{{% macro {ENTRY}{self._header}%}}{self.block.body}{closing}"

    def syntax_error(self) -> SqlmillError | None:
        """A run meets it only if it calls the macro."""
        found = syntax_error_in(self._source)
        return found and self.locate(TemplateError(found[0], line=found[1]))

    def entry(self, names: Names, compile: Callable[[str], CodeType]) -> Any:
        """Jinja's own object for the macro, which finds its names in `names`."""
        entry: Any = None
        if self.calls < CALLS_BEFORE_COMPILING:
            entry = self._walked and self._walked(names)
        if entry is None:
            context = new_context(names)
            list(self._template(names.allows_undefined, compile).root_render_func(context))
            entry = context.vars.pop(ENTRY)
        entry.name = self.node.name
        return entry

    @cached_property
    def _walked(self) -> Callable[[Names], object] | None:
        """Comments stand in for its two tags, to keep their lines and their whitespace signs."""
        header, block = self._header, self.block
        opening = "{# " + "\n" * header.count("\n") + ("-#}" if header.endswith("-") else "#}")
        return walked_macro(header, opening + block.body + ("{#- #}" if block.closing.startswith("{%-") else "{# #}"))

    def _template(self, allows_undefined: bool, compile: Callable[[str], CodeType]) -> jinja2.Template:
        if allows_undefined not in self._templates:
            try:
                code = compile(self._source)
            except SqlmillError as error:
                raise self.locate(error) from None
            self._templates[allows_undefined] = load_code(code, allows_undefined)
        return self._templates[allows_undefined]

    def blame(self, error: Exception) -> SqlmillError:
        """Place an error that came out of a call."""
        lines = (line_in(template, error.__traceback__) for template in self._templates.values())
        if line := next(filter(None, lines), None):
            error = as_user_error(error, line)
        # Anything else never entered the macro: the call is wrong.
        return self.locate(error) if isinstance(error, SqlmillError) else TemplateError(str(error))

    def locate(self, error: SqlmillError) -> SqlmillError:
        if error.path is None:
            error.path, error.line = self.shown_path, self.block.line + (error.line or 1) - 1
        return error


class UserMacro(TemplateMacro):
    """One of the project's, or of a package's."""


class AdapterMacro(TemplateMacro):
    """One of a hosted adapter's, which counts as built in."""

    def locate(self, error: SqlmillError) -> SqlmillError:
        """The user cannot edit it, so the error is placed at their own call."""
        if error.path is None:
            error.line = None
        return error


AnyMacro = TemplateMacro | Builtin
M = TypeVar("M", bound=TemplateMacro)


def _macros_in(kind: type[M], package: str, path: str, shown_path: str, source: str) -> Iterator[M]:
    for block in find_blocks(source, MACRO_BLOCKS, shown_path):
        name, languages = block.name if block.kind == "macro" else f"test_{block.name}", None
        if block.kind == "materialization":
            adapter = re.search(r"""adapter\s*=\s*['"](\w+)""", block.after_name)
            name = f"materialization_{block.name}_{adapter[1] if adapter else 'default'}"
            languages = ["sql", *(each for each in ("python", "javascript") if each in block.after_name)]
        node = Macro(
            name=name,
            package_name=package,
            path=path,
            original_file_path=path,
            unique_id=f"macro.{package}.{name}",
            macro_sql=block.text,
            supported_languages=languages,
        )
        yield kind(node, block, shown_path)


def syntax_errors_in(source: str, shown_path: str) -> list[SqlmillError]:
    """Of a file of macros."""
    try:
        return list(filter(None, map(UserMacro.syntax_error, _macros_in(UserMacro, "", "", shown_path, source))))
    except SqlmillError as error:
        return [error]


def adapter_macros(engine: Engine) -> dict[str, AdapterMacro]:
    found: dict[str, AdapterMacro] = {}
    for path in engine.macro_files():
        for macro in _macros_in(AdapterMacro, "dbt", path.name, str(path), path.read_text("utf-8")):
            found.setdefault(macro.node.name, macro)
    return found


class MacroLibrary:
    def __init__(self, settings: Settings, engine: Engine, builtins: Mapping[str, AnyMacro]) -> None:
        self.root, self.dispatch_orders = settings.project.name, settings.project.dispatch_orders()
        self.prefixes = engine.dispatch_prefixes
        engines = (None, *self.prefixes)
        self.builtins = {name: each for name, each in builtins.items() if getattr(each, "engine", None) in engines}
        self._are_adapters = engine.capabilities.hosts_adapter
        self._engines_own = engine.capabilities.own_materializations
        self._packages_override = not settings.flag(
            "require_explicit_package_overrides_for_builtin_materializations", True
        )
        self.packages: dict[str, dict[str, UserMacro]] = {self.root: {}}
        self.by_id: dict[str, UserMacro] = {}
        self.compile: Callable[[str], CodeType] = cache(compile_source)
        self.dispatch = cache(self._dispatch)  # first called once every file is added
        self.is_overridden = cache(self._is_overridden)
        self._called = cache(self._find_called)
        self.reads_config = cache(self._reads_config)

    def add_file(self, package: str, path: str, shown_path: str, source: str) -> None:
        macros = self.packages.setdefault(package, {})
        for macro in _macros_in(UserMacro, package, path, shown_path, source):
            if other := macros.get(name := macro.node.name):
                place = f"{other.shown_path}:{other.block.line}"
                raise ProjectError(f"The macro '{name}' is also defined at {place}.", shown_path, macro.block.line)
            macros[name] = self.by_id[macro.node.unique_id] = macro

    def builtin(self, name: str) -> AnyMacro | None:
        """Ours serve every engine, so `postgres__x` is `default__x`."""
        if (found := self.builtins.get(name)) or self._are_adapters:
            return found
        own = "|".join(self.prefixes)
        return self.builtins.get(re.sub(f"^(?:{own})(?=__)" if "__" in name else f"(?<=_)(?:{own})$", "default", name))

    def find(self, name: str, package: str) -> AnyMacro | None:
        """What a bare name means in a node of `package`: its own, the root project's, or the built-in."""
        return self.packages[package].get(name) or self.packages[self.root].get(name) or self.builtin(name)

    def find_in(self, namespace: str, name: str) -> AnyMacro | None:
        return self.builtin(name) if namespace == "dbt" else self.packages.get(namespace, {}).get(name)

    def _dispatch(self, name: str, namespace: str | None, package: str) -> AnyMacro:
        order = self.dispatch_orders.get(namespace or "")
        if not order and namespace and (namespace in self.packages or namespace == "dbt"):
            order = [self.root, namespace]
        names = [f"{prefix}__{name}" for prefix in self.prefixes]
        if order:
            candidates = [self.find_in(place, candidate) for place in order for candidate in names]
        else:
            places = self.packages.get(package, {}), self.packages[self.root], self.builtins
            candidates = [place.get(candidate) for candidate in names for place in places]
        if found := next(filter(None, candidates), None):
            return found
        where = f" in {' or '.join(order)}" if order else ""
        raise TemplateError(f"adapter.dispatch found neither {' nor '.join(names)}{where}.")

    def _is_overridden(self, name: str, package: str) -> bool:
        return self.override_of(name, package) is not None

    def override_of(self, name: str, package: str) -> UserMacro | None:
        """What of the user's stands in for a built-in of this engine."""
        found = self.find(name, package) if name in self.builtins else None
        if not isinstance(found, UserMacro) and f"default__{name}" in self.builtins:
            found = self.dispatch(name, "dbt", package)
        return found if isinstance(found, UserMacro) else None

    def materialization(self, name: str) -> AnyMacro | None:
        """The root project's, then a package's where there is no built-in or a flag allows it, then the built-in."""
        builtins = (self.builtins.get(f"materialization_{name}_{suffix}") for suffix in self.prefixes)
        builtin = next(filter(None, builtins), None)
        places = [self.root]
        if builtin is None or self._packages_override:
            places += [package for package in self.packages if package != self.root]
        for suffix in self.prefixes[:-1] if name in self._engines_own else self.prefixes:
            for place in places:
                if found := self.find_in(place, f"materialization_{name}_{suffix}"):
                    return found
            if self._are_adapters and f"materialization_{name}_{suffix}" in self.builtins:
                break
        return builtin

    def _reads_config(self, key: str) -> bool:
        """Whether some macro evidently gives a meaning of its own to a config."""
        reading = re.compile(rf"""config(?:['"]\])?(?:\.(?:get|require)\(\s*['"]|\[['"]|\.){re.escape(str(key))}\b""")
        return any(reading.search(macro.block.body) for macro in self.by_id.values())

    def _find_called(self, namespace: str, name: str, package: str) -> AnyMacro | None:
        found = self.find_in(namespace, name) if namespace else self.find(name, package)
        if found is not None and not isinstance(found, UserMacro) and f"default__{name}" in self.builtins:
            return self.dispatch(name, "dbt", package)
        return found

    def called_by(self, source: str, package: str) -> Iterator[UserMacro]:
        """The macros that a text names, whether or not a run reaches the call."""
        for name, namespace in dict.fromkeys(reversed(_CALLED_BACKWARDS.findall(source[::-1]))):
            if isinstance(found := self._called(namespace[::-1], name[::-1], package), UserMacro):
                yield found
        for name in dict.fromkeys(_DISPATCHED.findall(source)) if "dispatch(" in source else ():
            for place in dict.fromkeys([*self.dispatch_orders.get(package, []), self.root, package]):
                for prefix in self.prefixes:
                    if isinstance(found := self.find_in(place, f"{prefix}__{name}"), UserMacro):
                        yield found
