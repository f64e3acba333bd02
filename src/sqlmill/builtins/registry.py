"""Decorators that register a function as a macro. It takes the scope before the macro's arguments."""

from __future__ import annotations

from functools import cache
from inspect import signature
from typing import TYPE_CHECKING, Any, TypeVar

from sqlmill.workspace.macros import BUILTINS, Builtin, UserMacro

if TYPE_CHECKING:
    from sqlmill.context.scope import Scope

F = TypeVar("F", bound=Builtin)
_signature = cache(signature)


def macro(function: F) -> F:
    BUILTINS[function.__name__] = function
    return function


def dispatched(function: F) -> F:
    """A macro that a project can replace by defining `default__NAME` or `ENGINE__NAME`."""
    add_dispatched(function.__name__, function)
    return function


def add_dispatched(name: str, function: Builtin, declared_as: Builtin | None = None) -> None:
    """`declared_as` has the macro's parameters, after one of its own, if `function` does not."""

    def dispatch(scope: Scope, /, *args: Any, **kwargs: Any) -> Any:
        chosen = scope.workspace.macros.dispatch(name, "dbt", scope.package)
        if not isinstance(chosen, UserMacro):
            return chosen(scope, *args, **kwargs)
        # As in dbt, an override gets its arguments by position, with the built-in's defaults.
        bound = _signature(declared_as or function).bind(scope, *args, **kwargs)
        given = len(bound.args)
        bound.apply_defaults()
        return scope.bind(chosen)(*bound.args[1 : max(given, 1 + len(scope.entry_of(chosen).arguments))])

    BUILTINS[name], BUILTINS[f"default__{name}"] = dispatch, function
