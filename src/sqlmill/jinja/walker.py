"""Runs a Jinja syntax tree directly.

Turning a template into Python costs about four times as much as parsing it, and a model runs only
once or twice. So templates are walked, and only macros that run often are compiled. Attributes, calls,
filters and tests still go through Jinja's sandbox. A test holds the two ways to the same output.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

from jinja2 import nodes
from jinja2.exceptions import TemplateRuntimeError
from jinja2.runtime import Context, LoopContext
from jinja2.utils import Namespace, missing

Variables = dict[str, object]

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "eq": operator.eq,
    "ne": operator.ne,
    "gt": operator.gt,
    "gteq": operator.ge,
    "lt": operator.lt,
    "lteq": operator.le,
    "in": lambda item, holder: item in holder,
    "notin": lambda item, holder: item not in holder,
}


class Walk:
    def __init__(self, context: Context, native: bool, is_needless: Callable[[nodes.Node], bool] | None = None) -> None:
        """`is_needless` picks the expressions to skip where their values would only be printed."""
        self.context, self.sandbox = context, context.environment
        self.native = native  # keep each printed value as it is, instead of as text
        self.is_needless = is_needless
        self.printed: list[object] = []
        self.line = 1

    def run(self, body: list[Any], variables: Variables) -> list[Any]:
        if self.block(body, variables, self.printed):
            raise TemplateRuntimeError("'break' and 'continue' belong inside a loop")
        return self.printed

    def block(self, body: Iterable[Any], variables: Variables, output: list[object]) -> type | None:
        """Returns nodes.Break or nodes.Continue when one ends the block early."""
        for node in body:
            kind = type(node)
            if kind is str:
                output.append(node)
                continue
            self.line = node.lineno
            if kind is nodes.Output:
                self.print(node.nodes[0], variables, output)
            elif kind is nodes.If:
                chosen = (branch.body for branch in (node, *node.elif_) if self.value(branch.test, variables))
                if jump := self.block(next(chosen, node.else_), variables, output):
                    return jump
            elif kind is nodes.Assign:
                self.assign(node.target, self.value(node.node, variables), variables)
            elif kind is nodes.ExprStmt:
                self.value(node.node, variables)
            elif kind is nodes.For:
                if jump := self.loop(node, variables, output):
                    return jump
            elif kind is nodes.AssignBlock:
                captured: list[object] = []
                if jump := self.block(node.body, dict(variables), captured):
                    return jump
                self.assign(node.target, "".join(map(str, captured)), variables)
            else:
                return kind
        return None

    def print(self, expression: nodes.Node, variables: Variables, output: list[object]) -> None:
        if self.is_needless and output is self.printed and "var" not in variables and self.is_needless(expression):
            return
        value = self.value(expression, variables)
        keeps_type = self.native and not (type(expression) is nodes.Filter and expression.name == "as_text")
        output.append(value if keeps_type else str(value))

    def loop(self, node: nodes.For, variables: Variables, output: list[object]) -> type | None:
        def with_item(item: object) -> Variables:
            inner = dict(variables)  # what a pass sets is seen neither by the next nor after the loop
            self.assign(node.target, item, inner)
            return inner

        items = self.value(node.iter, variables)
        if node.test:
            items = (item for item in items if self.value(node.test, with_item(item)))
        finished_a_pass = False
        for item, loop in LoopContext(items, self.sandbox.undefined):
            inner = with_item(item)
            inner["loop"] = loop
            jump = self.block(node.body, inner, output)
            if jump is nodes.Break:
                break
            finished_a_pass |= jump is None
        return None if finished_a_pass else self.block(node.else_, dict(variables), output)

    def assign(self, target: Any, value: Any, variables: Variables) -> None:
        if type(target) is nodes.Name:
            variables[target.name] = value
        elif type(target) is nodes.NSRef:
            holder = self.name(target, variables)
            if not isinstance(holder, Namespace):
                raise TemplateRuntimeError("cannot assign attribute on non-namespace object")
            holder[target.attr] = value
        else:
            values = tuple(value)
            if len(values) != len(target.items):
                raise ValueError(f"{len(values)} values cannot be unpacked into {len(target.items)} names")
            for item, part in zip(target.items, values, strict=True):
                self.assign(item, part, variables)

    def value(self, node: nodes.Node | None, variables: Variables) -> Any:
        return _EVALUATORS[type(node)](self, node, variables)

    def name(self, node: nodes.Name | nodes.NSRef, variables: Variables) -> object:
        if node.name in variables:
            return variables[node.name]
        found = self.context.resolve_or_missing(node.name)
        return self.sandbox.undefined(name=node.name) if found is missing else found

    def arguments(
        self, node: nodes.Call | nodes.Filter | nodes.Test, variables: Variables
    ) -> tuple[list[object], dict[str, object]]:
        args = [self.value(arg, variables) for arg in node.args]
        kwargs = {str(keyword.key): self.value(keyword.value, variables) for keyword in node.kwargs}
        if node.dyn_args:
            args.extend(self.value(node.dyn_args, variables))
        if node.dyn_kwargs:
            kwargs = dict(**kwargs, **self.value(node.dyn_kwargs, variables))
        return args, kwargs

    def call(self, node: nodes.Call, variables: Variables) -> object:
        function = self.value(node.node, variables)
        args, kwargs = self.arguments(node, variables)
        return self.sandbox.call(self.context, function, *args, **kwargs)  # type: ignore[attr-defined]

    def filter_or_test(self, node: nodes.Filter | nodes.Test, variables: Variables) -> object:
        apply = self.sandbox.call_filter if type(node) is nodes.Filter else self.sandbox.call_test
        subject = self.value(node.node, variables)
        if self.native and node.name in ("as_bool", "as_number", "as_native"):
            subject = str(subject)  # as in dbt, they mark text, so `false | as_bool` is true until it is printed
        return apply(node.name, subject, *self.arguments(node, variables), self.context, self.context.eval_ctx)

    def item(self, node: nodes.Getitem, variables: Variables) -> object:
        holder = self.value(node.node, variables)
        if type(node.arg) is not nodes.Slice:
            return self.sandbox.getitem(holder, self.value(node.arg, variables))
        bounds = node.arg.start, node.arg.stop, node.arg.step
        return holder[slice(*(bound and self.value(bound, variables) for bound in bounds))]

    def compare(self, node: nodes.Compare, variables: Variables) -> object:
        left, holds = self.value(node.expr, variables), True
        for operand in node.ops:
            right = self.value(operand.expr, variables)
            if not (holds := _OPERATORS[operand.op](left, right)):
                break
            left = right
        return holds

    def choice(self, node: nodes.CondExpr, variables: Variables) -> object:
        if self.value(node.test, variables):
            return self.value(node.expr1, variables)
        if node.expr2:
            return self.value(node.expr2, variables)
        return self.sandbox.undefined("an inline if-expression was false and has no else")

    def arithmetic(self, node: nodes.BinExpr, variables: Variables) -> object:
        return _OPERATORS[node.operator](self.value(node.left, variables), self.value(node.right, variables))


_EVALUATORS: dict[type, Callable[[Walk, Any, Variables], Any]] = {
    nodes.Name: Walk.name,
    nodes.Call: Walk.call,
    nodes.Filter: Walk.filter_or_test,
    nodes.Test: Walk.filter_or_test,
    nodes.Getitem: Walk.item,
    nodes.Compare: Walk.compare,
    nodes.CondExpr: Walk.choice,
    nodes.Const: lambda walk, node, names: node.value,
    nodes.Getattr: lambda walk, node, names: walk.sandbox.getattr(walk.value(node.node, names), node.attr),
    nodes.List: lambda walk, node, names: [walk.value(item, names) for item in node.items],
    nodes.Tuple: lambda walk, node, names: tuple([walk.value(item, names) for item in node.items]),
    nodes.Dict: lambda walk, node, names: {
        walk.value(pair.key, names): walk.value(pair.value, names) for pair in node.items
    },
    nodes.Concat: lambda walk, node, names: "".join([str(walk.value(part, names)) for part in node.nodes]),
    nodes.And: lambda walk, node, names: walk.value(node.left, names) and walk.value(node.right, names),
    nodes.Or: lambda walk, node, names: walk.value(node.left, names) or walk.value(node.right, names),
    nodes.Not: lambda walk, node, names: not walk.value(node.node, names),
    nodes.Neg: lambda walk, node, names: -walk.value(node.node, names),
    nodes.Pos: lambda walk, node, names: +walk.value(node.node, names),
    **dict.fromkeys(
        (nodes.Add, nodes.Sub, nodes.Mul, nodes.Div, nodes.FloorDiv, nodes.Mod, nodes.Pow), Walk.arithmetic
    ),
}
