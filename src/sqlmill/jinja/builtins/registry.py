"""Decorators that register a function as a macro. It takes the scope before the macro's arguments."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from sqlmill.jinja.macros import BUILTINS, Builtin

if TYPE_CHECKING:
    from sqlmill.jinja.scope import Scope

F = TypeVar("F", bound=Builtin)


def macro(function: F) -> F:
    BUILTINS[function.__name__] = function
    return function


def dispatched(function: F) -> F:
    """A macro that a project can replace by defining `default__NAME` or `ENGINE__NAME`."""
    add_dispatched(function.__name__, function)
    return function


def add_dispatched(name: str, function: Builtin) -> None:
    def dispatch(scope: Scope, /, *args: Any, **kwargs: Any) -> Any:
        chosen = scope.invocation.macros.dispatch(name, "dbt", scope.package)
        return scope.bind(chosen)(*args, **kwargs)

    BUILTINS[name], BUILTINS[f"default__{name}"] = dispatch, function
