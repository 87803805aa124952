"""Keeps secrets out of text: finds known ones, even escaped or encoded, and outlines exceptions for logs."""

import base64
import re
import traceback
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from agent_reach_lc.protocol import Upstream

MASK = "[redacted]"
SENSITIVE_NAME = re.compile(
    r"authorization|(api|access|private|subscription).?key|token(?!s|.?url)|secret|passw|cookie|webhook|^key$",
    re.IGNORECASE,
)
# Below this length a secret could be part of an ordinary word, so only whole words match.
_DISTINCTIVE = 8
_PACKAGE = Path(__file__).parent
_HTML_NAMES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {form for secret in secrets if secret for form in (secret, *_base64_forms(secret))}
        # Longest first, so that a secret which holds another is hidden whole.
        self._forms = [(_anchor(form), form) for form in sorted(forms, key=len, reverse=True)]

    def finds(self, text: str) -> bool:
        return any(anchor in text and _pattern(form).search(text) for anchor, form in self._forms)

    def text(self, text: str) -> str:
        for anchor, form in self._forms:
            if anchor in text:
                text = _pattern(form).sub(MASK, text)
        return text

    def value(self, value: Any) -> Any:
        """A copy of a JSON value with every secret masked."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(key): self.value(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return MASK if type(value) is int and self.finds(str(value)) else value

    def upstream(self, record: Upstream) -> None:
        """Mask secrets in the record of a request and its reply."""
        head = [record.url, *record.request_headers.values(), *record.headers.values()]
        if self.finds("\n".join(head)):
            record.url = self.text(record.url)
            record.request_headers = self.value(record.request_headers)
            record.headers = self.value(record.headers)
        if record.request_body:
            record.request_body = self.value(record.request_body)


@lru_cache(maxsize=1024)
def redactor_for(secrets: tuple[str, ...]) -> Redactor:
    return Redactor(secrets)


def outline_of(error: BaseException) -> str:
    """For a log, in place of a traceback: the types of an exception and its causes, and where each was raised.

    Their messages and other people's source lines are left out, as they may hold a secret that is not known here.
    """
    lines, errors = [], [error]
    for each in errors:
        lines.append(type(each).__name__)
        for frame in traceback.extract_tb(each.__traceback__):
            source = f": {frame.line}" if Path(frame.filename).is_relative_to(_PACKAGE) else ""
            lines.append(f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}{source}')
        cause = each.__cause__ if each.__suppress_context__ else each.__context__
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        errors += [inner for inner in (cause, *members) if inner is not None and inner not in errors]
    return "\n".join(lines)


def _anchor(form: str) -> str:
    """The longest run that no escaping changes. Looking for it is far cheaper than the pattern."""
    return max(re.split(r"[^A-Za-z0-9]", form), key=len)


@lru_cache(maxsize=1024)
def _pattern(form: str) -> re.Pattern[str]:
    spelled = "".join(map(_spellings, form))
    return re.compile(spelled if len(form) >= _DISTINCTIVE else rf"(?<![A-Za-z0-9]){spelled}(?![A-Za-z0-9])")


def _spellings(char: str) -> str:
    """A pattern for one character as written plainly, in a URL, in JSON and in HTML."""
    if char.isascii() and char.isalnum():
        return char
    percent = "".join(f"%(?:25)?{byte:02x}" for byte in char.encode("utf-8", "replace"))
    units = char.encode("utf-16-be", "replace").hex(" ", 2).split()
    escapes = [
        percent,
        "".join(rf"\\+u{unit}" for unit in units),
        f"&#0*{ord(char)};",
        f"&#x0*{ord(char):x};",
    ]
    escapes += [_HTML_NAMES[char]] if char in _HTML_NAMES else []
    escapes += [r"\+"] if char == " " else []
    return rf"(?i:{'|'.join(escapes)}|\\{{0,3}}{re.escape(char)})"


def _base64_forms(secret: str) -> set[str]:
    """The characters that depend on the secret alone, wherever it starts in encoded bytes."""
    raw = secret.encode("utf-8", "replace")
    if len(raw) < _DISTINCTIVE:
        return set()
    forms = set()
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        forms.add(encode(raw).decode())
        for shift in range(3):
            encoded = encode(bytes(shift) + raw).decode()
            forms.add(encoded[(0, 2, 3)[shift] : (shift + len(raw)) * 4 // 3])
    return forms
