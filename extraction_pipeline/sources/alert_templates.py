"""Render the user's alert template in a subset of Jinja that is safe and cannot run long.

It has no calls, loops, assignments or includes, and no operation that multiplies text.
"""

from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from extraction_pipeline.sources.yaml_file import suggestion

MAX_TEMPLATE_LENGTH = 2000
# Variables that a template may use besides the record's fields. A field with the same name takes
# precedence.
VARIABLES = (
    *("name", "link", "summary", "record", "source", "key", "rule"),
    *("field", "old", "new", "percent", "rival", "rival_price", "rival_link"),
)
_ALLOWED = (
    *(nodes.Output, nodes.If, nodes.CondExpr, nodes.Name, nodes.Getattr, nodes.Getitem),
    *(nodes.Literal, nodes.Filter, nodes.Test, nodes.Keyword, nodes.Compare, nodes.Operand),
    *(nodes.And, nodes.Or, nodes.Not, nodes.Neg, nodes.Concat, nodes.Slice),
    *(nodes.Add, nodes.Sub, nodes.Mul, nodes.Div),
)
_KEPT_FILTERS = "abs capitalize first last length lower title trim truncate upper".split()


class _Sandbox(ImmutableSandboxedEnvironment):
    """Restrict Jinja to the given data, a few filters, and arithmetic on numbers."""

    intercepted_binops = frozenset("+-*/")

    def __init__(self) -> None:
        super().__init__(finalize=_for_display)
        self.globals.clear()
        self.filters = {name: self.filters[name] for name in _KEPT_FILTERS}
        self.filters |= {"default": _default, "join": _join, "round": _round}
        self.tests = {name: self.tests[name] for name in ("none", "defined", "true", "false")}

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        """Do arithmetic only on numbers, so that `*` cannot build a huge text."""
        return self.binop_table[operator](_number(left), _number(right))

    def getitem(self, obj: Any, argument: Any) -> Any:
        """Look up an item of the data, never a method. Return None if it is missing."""
        try:
            return obj[argument]
        except (TypeError, LookupError):
            return None

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)


class MessageTemplate:
    """Check, compile and render the `message` template of a source's alerts."""

    def __init__(self, text: str, fields: Collection[str]) -> None:
        """Compile the template, or raise ValueError if it is invalid or not allowed."""
        if len(text) > MAX_TEMPLATE_LENGTH:
            raise ValueError(f"has over {MAX_TEMPLATE_LENGTH:,} characters. Shorten it.")
        sandbox = _Sandbox()
        try:
            tree = sandbox.parse(text)
            for node in tree.find_all(nodes.Node):
                _check(node, sandbox, fields)
            self._template = sandbox.from_string(tree)
        except jinja2.TemplateSyntaxError as error:
            raise ValueError(
                f"cannot be read at its line {error.lineno}: {str(error.message).rstrip('.')}. "
                'Write a field as {{ price }}, or {{ record["unit price"] }} if it has a space.'
            ) from None
        except (RecursionError, SyntaxError):
            raise ValueError("is nested too deeply. Simplify it.") from None
        if not tree.find(nodes.Name) and "{" in text:
            raise ValueError("names no field. Use two braces, as in {{ price }}.")

    def render(self, variables: Mapping[str, Any]) -> str:
        """Fill in the template.

        Raise ValueError if that fails, as in a sum with an absent price.
        """
        try:
            return self._template.render(dict.fromkeys(VARIABLES) | dict(variables))
        except Exception as error:  # each filter fails in its own way
            raise ValueError(str(error) or type(error).__name__) from None


def _check(node: nodes.Node, sandbox: _Sandbox, fields: Collection[str]) -> None:
    """Raise ValueError if a node is not allowed or uses an unknown name."""
    if not isinstance(node, _ALLOWED) or (isinstance(node, nodes.Getattr) and node.attr[0] == "_"):
        raise ValueError(
            f"may use only fields, filters, + - * / and `if`, but its line {node.lineno} has more. "
            "Remove any call, loop, `set` or `include`."
        )
    name, known = None, list[str]()
    match node:
        case nodes.Name():
            name = node.name
            known = list(dict.fromkeys([*fields, *VARIABLES]))
        case nodes.Filter():
            name, known = node.name, sorted(sandbox.filters)
        case nodes.Test():
            name, known = node.name, sorted(sandbox.tests)
        case nodes.Getattr(node=nodes.Name(name="record")):
            name, known = node.attr, list(fields)
        case nodes.Getitem(node=nodes.Name(name="record"), arg=nodes.Const(value=value)):
            name, known = str(value), list(fields)
    if name is not None and name not in known:
        raise ValueError(f"uses `{name}`, which is unknown. {suggestion(name, known)}")


def _number(value: Any) -> Decimal:
    if not isinstance(value, int | float | Decimal):
        raise TypeError("a value in a calculation is absent or not a number")
    return Decimal(str(value))


def _for_display(value: Any) -> Any:
    """Convert a value to what a message shows for it."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return _join(value)
    return "" if value is None else value


def _default(value: Any, otherwise: Any = "") -> Any:
    return otherwise if value in (None, "", []) else value


def _join(items: Any, separator: str = ", ") -> str:
    texts = [str(_for_display(item)) for item in (items if isinstance(items, list) else [items])]
    # The separator is cut, since a long one would multiply the text by the number of items.
    return str(separator)[:20].join(texts)


def _round(value: Any, places: int = 0) -> Decimal | None:
    return None if value is None else round(_number(value), places)
