"""A trace as lines of text."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from agent_reach_lc import jsontext
from agent_reach_lc.tracing.data import Span, Trace

_ARGUMENTS_SHOWN = 80
_MARKS = {"input": ">", "url": ">", "output": "<", "error": "!"}


class Line(NamedTuple):
    text: str
    status: str = ""


def duration(ms: float) -> str:
    return f"{ms / 1000:,.2f} s" if ms >= 1000 else f"{ms:.0f} ms" if ms >= 10 else f"{ms:.1f} ms"


def percent(share: float | None) -> str:
    """Rounded down, so that 100% means that none failed."""
    return "-" if share is None else f"{int(share * 1000 + 1e-9) / 10:g}%"


def tree_of(trace: Trace, *, with_content: bool = False) -> Iterator[Line]:
    """Each span with when it started, how long it took, and what matters of it."""
    pending = [(root, "", "") for root in reversed(trace.roots)]
    while pending:
        span, lead, indent = pending.pop()
        offset = "+" + duration((span.started - trace.summary.started) * 1000)
        about = " ".join("  ·  ".join([f"{span.kind} {span.name}", *details_of(span)]).split())
        yield Line(f"{offset:>10} {duration(span.duration_ms):>9}  {lead}{about}", span.status)
        attempts = [child for child in span.children if child.kind == "attempt"]
        children = [child for child in span.children if len(attempts) > 1 or child.kind != "attempt"]
        for text in _content_lines(span) if with_content else ():
            yield Line(f"{'':22}{indent}{'│' if children else ' '}   {text}")
        for number, child in enumerate(reversed(children)):
            pending.append(
                (child, indent + ("├─ " if number else "└─ "), indent + ("│  " if number else "   "))
            )


def details_of(span: Span) -> list[str]:
    """A few words on each fact that is worth seeing at a glance."""
    facts, details = span.facts, []
    if span.kind in ("call", "tool") and span.content.get("input"):
        details.append(jsontext.shorten(_text(span.content["input"]), _ARGUMENTS_SHOWN))
    if span.status != "success":
        details.append(span.status + (f" ({facts['error']})" if "error" in facts else ""))
    if "target" in facts or "upstream_status" in facts:
        status = f"→ {facts['upstream_status']}" if "upstream_status" in facts else ""
        details.append(f"{facts.get('target', '')} {status}".strip())
    if "credential" in facts:
        details.append(f"as {facts['credential']}" + "".join(f" +{name}" for name in facts.get("scope", ())))
    if facts.get("input_tokens"):
        details.append(f"{facts['input_tokens']:,} → {facts.get('output_tokens', 0):,} tokens")
    if "score" in facts:
        details.append(f"score {facts['score']:.2f}")
    if isinstance(candidates := facts.get("candidates"), dict):
        others = [f"{name} {score:.2f}" for name, score in candidates.items() if name != span.name]
        details.append(("over " if span.kind == "route" else "") + ", ".join(others[:3]) if others else "")
    if "source" in facts and "entry" not in facts:
        details.append(f"from {facts['source']}")
    for name, form in (
        ("by", "by {}"),
        ("reason", "{}"),
        ("fallback_for", "in place of {}"),
        ("fallback_agent", "names the agent {}"),
        ("tokens", "{:,} tokens"),
        ("tokens_saved", "{:,} tokens saved"),
    ):
        details += [form.format(facts[name])] if name in facts else []
    return [detail for detail in (*details, *facts.get("warnings", ())) if detail]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else jsontext.dumps(value)


def message_text(message: Any) -> str:
    if not isinstance(message, dict):
        return _text(message)
    calls = [
        f"{call.get('name')}({_text(call.get('args'))})" if isinstance(call, dict) else _text(call)
        for call in message.get("tool_calls", ())
    ]
    return f"{message.get('role')}: " + " ".join(filter(None, [_text(message.get("content") or ""), *calls]))


def content_of(span: Span) -> Iterator[tuple[str, str]]:
    """Each of `input`, `url`, `output` and `error` that it has, as text."""
    for side in _MARKS:
        if (value := span.content.get(side)) in (None, "", {}):
            continue
        if span.kind == "model" and side != "error":
            value = "\n".join(map(message_text, value if isinstance(value, list) else [value]))
        yield side, _text(value)


def _content_lines(span: Span) -> list[str]:
    return [f"{_MARKS[side]} {line}" for side, text in content_of(span) for line in text.splitlines()]
