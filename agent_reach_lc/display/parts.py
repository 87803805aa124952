"""The pieces that the views share. Each bounds the text that it is given."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from importlib.resources import files
from itertools import islice

from agent_reach_lc.display.markup import Content, Html, source_of, tag
from agent_reach_lc.jsontext import dumps, shorten

NAME_LENGTH = 80
_TONES = {
    "success": "good",
    "partial": "warn",
    "pending": "warn",
    "running": "info",
    "failed": "bad",
    "unknown": "bad",
}


@cache
def _style() -> str:
    return " ".join(files(__package__).joinpath("style.css").read_text("utf-8").split())


def framed(content: Content) -> str:
    """A whole view. Its last two classes stop notebooks from reading `$5 to $9` as a formula."""
    return f'<div class="ar-view tex2jax_ignore mathjax_ignore"><style>{_style()}</style>{source_of(content)}</div>'


def heading(title: Content, *facts: str | None) -> Html:
    about = " · ".join(shorten(fact, NAME_LENGTH) for fact in facts if fact)
    return tag("div", "head", tag("strong", "title", title), " ", tag("span", "muted", about))


def name(text: str) -> Html:
    return tag("span", "name", shorten(text, NAME_LENGTH))


def muted(text: str, limit: int = 200) -> Html:
    return tag("div", "muted", shorten(text, limit))


def badge(text: str, tone: str = "") -> Content:
    return [" ", tag("span", f"badge {tone}", shorten(text, NAME_LENGTH))]


def tone_of(status: str) -> str:
    return _TONES.get(status, "")


def status_badge(status: str) -> Content:
    return badge(status, tone_of(status))


def notice(text: str, tone: str = "warn") -> Html:
    return tag("div", f"notice {tone}", shorten(text, 500))


def notices(texts: Sequence[str]) -> Content:
    return [map(notice, texts[:10]), more(len(texts) - 10, "warning")]


def block(text: str, limit: int) -> Content:
    """Text with its line breaks."""
    return [tag("pre", "block", text[:limit]), more(len(text) - limit, "character")]


def more(left_out: int, noun: str, advice: str = "") -> Html | None:
    if left_out <= 0:
        return None
    return tag("div", "more muted", f"… and {count(left_out, f'more {noun}')}. {advice}".strip())


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"


def as_text(value: object) -> str:
    return value if isinstance(value, str) else dumps(value)


def retries(number: int) -> str:
    return "1 retry" if number == 1 else f"{number:,} retries"


def listed(names: Collection[str], limit: int = 8) -> str:
    shown = ", ".join(shorten(one, 40) for one in islice(names, limit))
    return shown + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def table(titles: Sequence[str], rows: Iterable[Sequence[Content]], *, numbers: Collection[str] = ()) -> Html:
    """The columns that `numbers` names are aligned to the right."""
    classes = ["number" if title in numbers else "" for title in titles]

    def row(kind: str, cells: Sequence[Content]) -> Html:
        return tag("tr", "", (tag(kind, style, cell) for style, cell in zip(classes, cells, strict=True)))

    body = tag("tbody", "", (row("td", cells) for cells in rows))
    return tag("div", "scroll", tag("table", "", tag("thead", "", row("th", titles)), body))


def pairs(named: Iterable[tuple[str, Content]]) -> Html:
    """Those with no value are left out."""
    rows = ([tag("dt", "muted", shorten(key, 40)), tag("dd", "", value)] for key, value in named if value)
    return tag("dl", "pairs", rows)


def fold(summary: Content, *content: Content) -> Html:
    return tag("details", "fold", tag("summary", "", summary), content)


def bar(share: float, tone: str = "info", *, start: float = 0.0) -> Html:
    """A part of a `track`."""
    start = min(max(start, 0.0), 1.0)
    width = min(max(share, 0.0), 1 - start)
    return tag("span", f"bar {tone}", style=f"left:min({start:.2%},100% - 2px);width:{width:.2%}")


def track(*bars: Html | None, title: str | None = None) -> Html:
    """Its space keeps its neighbours apart in an untrusted notebook, which drops the styles."""
    return tag("span", "track", bars, " ", title=title)


def gauge(label: str, *bars: Html | None, title: str | None = None) -> Html:
    return tag("span", "gauge", track(*bars, title=title), tag("span", "number", label))


def legend(**tones: str) -> Html:
    return tag(
        "div",
        "legend muted",
        (tag("span", "", tag("span", f"key {tone}"), f"{text} ") for tone, text in tones.items()),
    )
