"""Templates such as `{order_no}` or `{arguments.order.no}`, in text and in JSON values.

A text that is one placeholder keeps the argument's type. A value that needs an absent argument is absent.
`{{name}}` is the literal text `{name}`.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from agent_reach_lc import jsontext

ABSENT: Any = object()
_NAME = r"""[^\s{}"',:]+"""
_PLACEHOLDER = re.compile(rf"\{{\{{({_NAME})\}}\}}|\{{({_NAME})\}}")

Filler = Callable[[Mapping[str, Any]], Any]


def as_text(value: Any) -> str:
    """An argument as it is written in a URL, a header or a form."""
    if isinstance(value, str):
        return value
    return "" if value is None else jsontext.dumps(value)


def placeholders(template: Any, *, escaped: bool = False) -> Iterator[str]:
    """The argument paths in a template; or, with `escaped`, the names in doubled braces."""
    if isinstance(template, str):
        for match in _PLACEHOLDER.finditer(template):
            if name := match[1 if escaped else 2]:
                yield name.removeprefix("arguments.")
    elif isinstance(template, dict | list):
        for inner in template.values() if isinstance(template, dict) else template:
            yield from placeholders(inner, escaped=escaped)


def argument_of(path: str, declared: Mapping[str, Any]) -> str:
    """The top-level argument that a path reads. An argument's own name may hold dots."""
    return path if path in declared else path.partition(".")[0]


def lookup(arguments: Mapping[str, Any], path: str) -> Any:
    if path in arguments:
        return arguments[path]
    value: Any = arguments
    for key in path.split("."):
        if not isinstance(value, Mapping) or key not in value:
            return ABSENT
        value = value[key]
    return value


def compile_text(template: str, escape: Callable[[str], str] = str) -> Filler:
    """A filler that gives text. `escape` is applied to each argument, never to the template's own text."""
    pieces = _PLACEHOLDER.split(template)
    literals, paths = [pieces[0]], []
    for escaped, path, following in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        if escaped:
            literals[-1] += f"{{{escaped}}}{following}"
        else:
            paths.append(path.removeprefix("arguments."))
            literals.append(following)
    steps = list(zip(paths, literals[1:], strict=True))

    def fill(arguments: Mapping[str, Any]) -> Any:
        text = literals[0]
        for path, following in steps:
            value = lookup(arguments, path)
            if value is ABSENT:
                return ABSENT
            text += escape(as_text(value)) + following
        return text

    return fill


def compile_value(template: Any) -> Filler:
    """A filler that gives a JSON value, or `ABSENT`."""
    if isinstance(template, str):
        whole = _PLACEHOLDER.fullmatch(template)
        if whole and whole[2]:
            path = whole[2].removeprefix("arguments.")
            return lambda arguments: lookup(arguments, path)
        return compile_text(template)
    if not template or not isinstance(template, dict | list):
        return lambda arguments: template
    # A container emptied by absent arguments goes too: in an update, `{}` or `[]` could wipe a field.
    if isinstance(template, list):
        items = [compile_value(item) for item in template]
        return lambda arguments: [v for fill in items if (v := fill(arguments)) is not ABSENT] or ABSENT
    fields = [(key, compile_value(inner)) for key, inner in template.items()]
    return lambda arguments: {k: v for k, fill in fields if (v := fill(arguments)) is not ABSENT} or ABSENT
