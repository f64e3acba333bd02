"""The Jinja sandbox, and templates in it."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, TracebackType
from typing import Any, Protocol

import jinja2
from jinja2 import nodes
from jinja2.parser import Parser
from jinja2.runtime import Context, Macro
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import missing

from sqlmill.errors import SqlmillError, TemplateError
from sqlmill.jinja.assembly import Assembler, Irregular
from sqlmill.jinja.walker import Walk

_DICT_ATTRIBUTES = frozenset(dir(dict))
_ATOMS = frozenset({"string", "name", "integer"})
_ENDS_OF_ITEM = frozenset({"comma", "colon", "rparen", "rbracket", "rbrace"})
# agate's. They take any path, even that of the database.
_SAVING = frozenset({"to_csv", "to_json", "bar_chart", "column_chart", "line_chart", "scatterplot"})
_CURLY_QUOTES = re.compile("[‘’“”]")


class Names(Protocol):
    """Where a template finds the names that it does not set itself."""

    allows_undefined: bool
    writes_files: bool  # otherwise the methods that save a query's result do nothing

    def lookup(self, name: str) -> object:
        """The value, or Jinja's `missing`."""


class Return(BaseException):
    """`return(value)`. It is not an Exception, so that nothing on its way takes it for an error."""

    def __init__(self, value: object) -> None:
        self.value = value


class ParseUndefined(jinja2.Undefined):
    """While parsing, query results and the like do not exist yet, and using them is no error."""

    __slots__ = ()

    def __getattr__(self, name: str) -> object:
        if name.startswith("__") or name in ("unsafe_callable", "alters_data", "jinja_pass_arg"):
            raise AttributeError(name)
        return self

    def __getitem__(self, key: Any) -> Any:
        return self

    def __call__(self, *args: object, **kwargs: object) -> Any:
        return self


class Marked(str):
    """Text that `as_bool`, `as_number` or `as_native` marked, to convert if it is a whole YAML value."""

    wanted: tuple[type, ...] = ()

    def convert(self) -> object:
        try:
            value = ast.literal_eval(self.strip().capitalize() if self.wanted == (bool,) else self.strip())
        except (ValueError, SyntaxError, MemoryError, RecursionError):
            value = str(self)
        if self.wanted and type(value) not in self.wanted:
            raise TemplateError(f"'{self}' is not a {'boolean' if bool in self.wanted else 'number'}.")
        return value


def _marker(*wanted: type) -> Callable[[object], object]:
    def mark(value: object) -> object:
        if not isinstance(value, str):
            return value
        marked = Marked(value)
        marked.wanted = wanted
        return marked

    return mark


class _Context(Context):
    names: Names

    def resolve_or_missing(self, key: str) -> object:
        return self.vars[key] if key in self.vars else self.names.lookup(key)


@lru_cache(maxsize=256)
def _has_no_marks(kind: type) -> bool:
    """Most calls are to `ref`, `config` and methods of lists and texts, where Jinja need not look for its marks."""
    return kind is BuiltinFunctionType or (kind.__module__.startswith("sqlmill.") and kind is not ParseUndefined)


def _is_held_back(method: MethodType, context: Context) -> bool:
    writes_files = isinstance(context, _Context) and context.names.writes_files
    return method.__module__.startswith("agate.") and not writes_files


class _Sandbox(SandboxedEnvironment):
    def __init__(self, undefined: type[jinja2.Undefined]) -> None:
        # Constant folding costs more than it saves in templates that run once or twice.
        extensions = ["jinja2.ext.do", "jinja2.ext.loopcontrols"]
        super().__init__(extensions=extensions, undefined=undefined, optimized=False)
        self.filters |= {"as_bool": _marker(bool), "as_number": _marker(int, float), "as_native": _marker()}
        self.filters |= {"as_text": lambda value: value, "is_list": lambda value: isinstance(value, list)}
        self._safe: dict[tuple[type, str], bool] = {}

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        kind: type = type(function)
        if kind is MethodType and function.__name__ in _SAVING and _is_held_back(function, context):
            return None
        if _has_no_marks(kind) or (kind in (FunctionType, MethodType) and not function.__dict__):
            kwargs.pop("_loop_vars", None)
            return function(*args, **kwargs)
        return super().call(context, function, *args, **kwargs)

    def getattr(self, obj: Any, attribute: str) -> Any:
        kind = type(obj)
        if kind is dict and attribute in obj and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute]  # as Jinja would, once it had failed to find an attribute
        if kind in (dict, list, str) and self._safe.get((kind, attribute)):  # never `format`, which Jinja wraps first
            return getattr(obj, attribute)
        value = super().getattr(obj, attribute)
        if isinstance(value, jinja2.Undefined) and value._undefined_obj is obj and value._undefined_hint is None:
            if pattern := getattr(type(obj), "missing_member", None):
                return self.undefined(pattern.format(obj, attribute))
            if type(obj).__name__ in ("MappedSequence", "Row") and obj.keys():
                return self.undefined(
                    f"The query's result has no column '{attribute}'. It has: {', '.join(obj.keys())}."
                )
        return value

    def is_safe_attribute(self, obj: object, attr: str, value: object) -> bool:
        # Jinja's answer depends only on the type and the name, and takes seven isinstance calls.
        key = type(obj), attr
        if isinstance(obj, type):
            return super().is_safe_attribute(obj, attr, value)
        if key not in self._safe:
            self._safe[key] = super().is_safe_attribute(obj, attr, value)
        return self._safe[key]


_ENVIRONMENTS = {False: _Sandbox(jinja2.Undefined), True: _Sandbox(ParseUndefined)}
JINJA_GLOBALS = _ENVIRONMENTS[False].globals


def has_jinja(text: str) -> bool:
    return "{" in text and ("{{" in text or "{%" in text or "{#" in text)


def new_context(names: Names) -> Context:
    context = _Context(_ENVIRONMENTS[names.allows_undefined], {}, None, {})
    context.names = names
    return context


class _TagParser(Parser):
    def parse_expression(self, with_condexpr: bool = True) -> nodes.Expr:
        # Most arguments and items are one token, which Jinja reaches through a dozen levels of precedence.
        token = self.stream.current
        if token.type in _ATOMS and token.value != "not" and self.stream.look().type in _ENDS_OF_ITEM:
            return self.parse_primary()
        return super().parse_expression(with_condexpr)


_ASSEMBLER = Assembler(lambda tag: _TagParser(_ENVIRONMENTS[False], tag).subparse())


@lru_cache(maxsize=65_536)
def parse(source: str) -> list[Any] | None:
    """Texts and Jinja's nodes, to be walked. None for a template that Jinja must compile."""
    try:
        return _ASSEMBLER.tree(source)
    except Irregular:
        return None


def _syntax_error(error: jinja2.TemplateSyntaxError, source: str) -> TemplateError:
    message = str(error.message)
    if message.startswith("unexpected char") and _CURLY_QUOTES.search(message):
        message = "Jinja needs straight quotes (' or \"), and this line has a curly quote."
    elif found := re.match(r"Encountered unknown tag '(test|snapshot|docs|materialization)'", message):
        homes = {"test": "macros/ or tests/generic/", "snapshot": "snapshots/", "docs": "a .md file"}
        message = f"A {found[1]} block belongs in {homes.get(found[1], 'macros/')}, not here."
    elif "\xa0" in message or "\\xa0" in message:
        message = "This line has a no-break space. Type an ordinary one."
    return TemplateError(message, line=error.lineno)


def compile_source(source: str) -> CodeType:
    try:
        return _ENVIRONMENTS[False].compile(source)
    except jinja2.TemplateSyntaxError as error:
        raise _syntax_error(error, source) from None
    except (RecursionError, SyntaxError) as error:
        raise TemplateError(f"The Jinja cannot be compiled: {error}") from None


@lru_cache(maxsize=4096)
def syntax_error_in(source: str) -> tuple[str, int] | None:
    """Its message and line."""
    try:
        _ENVIRONMENTS[False].parse(source)
    except jinja2.TemplateSyntaxError as error:
        return _syntax_error(error, source).message, error.lineno
    return None


@lru_cache(maxsize=256)
def names_in(source: str) -> set[str]:
    """The names that a template uses and does not set."""
    from jinja2.meta import find_undeclared_variables

    try:
        return find_undeclared_variables(_ENVIRONMENTS[False].parse(source))
    except jinja2.TemplateSyntaxError as error:
        raise _syntax_error(error, source) from None


def load_code(code: CodeType, allows_undefined: bool) -> jinja2.Template:
    return jinja2.Template.from_code(_ENVIRONMENTS[allows_undefined], code, {})


@lru_cache(maxsize=1024)
def _compiled(source: str, allows_undefined: bool) -> jinja2.Template:
    return load_code(compile_source(source), allows_undefined)


def _pieces(
    source: str, names: Names, native: bool, is_needless: Callable[[nodes.Node], bool] | None = None
) -> list[Any]:
    context = new_context(names)
    if (tree := parse(source)) is not None:
        walk = Walk(context, native, is_needless)
        try:
            return walk.run(tree, {})
        except Exception as error:
            raise as_user_error(error, walk.line) from error
    template = _compiled(source, names.allows_undefined)
    try:
        return list(template.root_render_func(context))
    except Exception as error:
        raise as_user_error(error, line_in(template, error.__traceback__)) from error


def render(source: str, names: Names) -> str:
    if not has_jinja(source):
        return source.removesuffix("\n")
    try:
        return "".join(_pieces(source, names, native=False))
    except Return as returned:
        return str(returned.value)


def render_for_calls(source: str, names: Names, is_needless: Callable[[nodes.Node], bool]) -> None:
    """Render only to learn what the template calls."""
    with suppress(Return):
        _pieces(source, names, False, is_needless)


def render_value(source: str, names: Names) -> Any:
    """Render a YAML value. One that is a single expression keeps that expression's type."""
    if not has_jinja(source):
        return source.removesuffix("\n")  # as Jinja would
    try:
        pieces = _pieces(source, names, native=True)
    except Return as returned:
        return returned.value
    if len(pieces) != 1 or isinstance(pieces[0], jinja2.Undefined):
        return "".join(map(str, pieces))
    return pieces[0].convert() if isinstance(pieces[0], Marked) else pieces[0]


@lru_cache(maxsize=4096)
def _signature(header: str) -> Any:
    try:
        return _TagParser(_ENVIRONMENTS[False], f"{{% macro m{header}%}}{{% endmacro %}}").subparse()[0]
    except jinja2.TemplateSyntaxError:
        return None


def walked_macro(header: str, body: str) -> Callable[[Names], Macro] | None:
    """Makes a macro that runs without being compiled, if the walker can take it. `header` is what follows its name."""
    tree, signature = parse(body), _signature(header)
    if tree is None or signature is None or any(name in body for name in ("kwargs", "varargs", "caller")):
        return None
    parameters = [parameter.name for parameter in signature.args]
    defaults = dict(zip(reversed(parameters), reversed(signature.defaults), strict=False))

    def call(context: Context, *values: object) -> str:
        walk, variables = Walk(context, native=False), dict(zip(parameters, values, strict=True))
        absent = [name for name, value in variables.items() if value is missing]
        for name in absent:
            variables[name] = context.environment.undefined(f"parameter {name!r} was not provided")
        try:
            for name in absent:
                if name in defaults:
                    variables[name] = walk.value(defaults[name], variables)
            return "".join(walk.run(tree, variables))
        except Exception as error:
            raise as_user_error(error, walk.line) from error.__cause__ or error

    def bind(names: Names) -> Macro:
        context = new_context(names)
        return Macro(context.environment, partial(call, context), "", parameters, False, False, False, False)

    return bind


def line_in(template: jinja2.Template, traceback: TracebackType | None) -> int | None:
    """The template's line at which an exception passed through it last."""
    line = None
    while traceback:
        if traceback.tb_frame.f_globals.get("__jinja_template__") is template:
            line = template.get_corresponding_lineno(traceback.tb_lineno)
        traceback = traceback.tb_next
    return line


def as_user_error(error: Exception, line: int | None) -> SqlmillError:
    """Templates call Python, so any exception in one is the template's mistake."""
    if not isinstance(error, SqlmillError):
        plain = isinstance(error, jinja2.TemplateError)
        error = TemplateError(str(error) if plain else f"{type(error).__name__}: {error}")
    if error.path is None:
        error.line = line
    else:
        error.called_at = line
    return error
