"""Names that providers accept, for tools and arguments that have other ones."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable

from agent_reach_lc import jsontext

_MAX_LENGTH = 64
# What OpenAI, Anthropic and Gemini all allow.
_TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_ARGUMENT_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_SIGNS = str.maketrans({"<": "_lt_", ">": "_gt_", "=": "_eq_", "!": "_not_", "~": "_like_"})
# LangChain's and CrewAI's schema rewriters take fields of these names for keywords, or for their own.
_RESERVED_ARGUMENTS = frozenset({"anyOf", "oneOf", "allOf", "properties", "discriminator", "run_manager"})


def tool_names(
    tool_ids: Iterable[str], *, snake_case: bool = False, reserved: Collection[str] = ()
) -> dict[str, str]:
    """Map ids to names. `snake_case` gives names that CrewAI leaves as they are."""

    def legal(tool_id: str) -> str:
        if snake_case:
            return _ascii_words(_WORD_BREAK.sub("_", tool_id).lower(), "tool", tool_id)
        return tool_id if _TOOL_NAME.fullmatch(tool_id) else _ascii_words(tool_id, "tool", tool_id)

    return _distinct(tool_ids, legal, reserved)


def argument_names(names: Collection[str]) -> dict[str, str]:
    if all(map(_ARGUMENT_NAME.fullmatch, names)) and _RESERVED_ARGUMENTS.isdisjoint(names):
        return {name: name for name in names}

    def legal(name: str) -> str:
        if name in _RESERVED_ARGUMENTS:
            return f"{name}_"
        return name if _ARGUMENT_NAME.fullmatch(name) else _ascii_words(name.translate(_SIGNS), "arg", name)

    return _distinct(names, legal)


def _ascii_words(text: str, prefix: str, original: str) -> str:
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    name = "_".join(re.findall(r"[A-Za-z0-9]+", unaccented))
    if not name[:1].isalpha():
        name = f"{prefix}_{name}".rstrip("_")
    lost_words = not unaccented.isascii() or len(name) > _MAX_LENGTH
    return _with_fingerprint(name, original) if lost_words else name


def _with_fingerprint(name: str, original: str) -> str:
    return f"{name[: _MAX_LENGTH - 9].rstrip('_')}_{jsontext.digest(original)[:8]}"


def _distinct(
    originals: Iterable[str], legal: Callable[[str], str], reserved: Collection[str] = ()
) -> dict[str, str]:
    """A name that is legal as it stands keeps it; others that clash get a fingerprint, whatever the order."""
    names = {original: legal(original) for original in originals}
    uses = Counter(names.values())
    return {
        original: name
        if (uses[name] == 1 or name == original) and name not in reserved
        else _with_fingerprint(name, original)
        for original, name in names.items()
    }
