"""Calling a generic test's macro with the arguments that YAML gave it."""

from __future__ import annotations

import re

from sqlmill.context.scope import Scope
from sqlmill.graph.nodes import GenericTest, Json

KWARGS_NAME = "_dbt_generic_test_kwargs"
_BARE_CALL = re.compile(r"\s*(env_var|ref|var|source|doc)\s*\(.+\)\s*")
_TESTED = re.compile(r"\{\{ get_where_subquery\((ref|source)\('([^'\\]+)'(?:, '([^'\\]+)')?\)\) \}\}")
_PLAIN_REF = re.compile(r"""\s*ref\(\s*['"]([^'"\\]+)['"]\s*\)\s*""")


def plain_ref(text: object) -> str | None:
    """The name in a text that is exactly `ref('name')`."""
    found = _PLAIN_REF.fullmatch(text) if isinstance(text, str) else None
    return found[1] if found else None


def test_arguments(scope: Scope, test: GenericTest) -> Json:
    def render(text: str) -> object:
        # Every test has one of these, and nearly every one is different, so they skip Jinja's parser.
        if tested := _TESTED.fullmatch(text):
            return scope.call("get_where_subquery", scope.call(*filter(None, tested.groups())))
        return scope.render_value(f"{{{{ {text} }}}}" if _BARE_CALL.fullmatch(text) else text)

    kwargs = test.test_metadata["kwargs"]
    return {key: value if key == "column_name" else scope.render_all(value, render) for key, value in kwargs.items()}


def render_test(scope: Scope, test: GenericTest, arguments: Json) -> str:
    scope.values[KWARGS_NAME] = arguments
    return scope.render(test.raw_code)
