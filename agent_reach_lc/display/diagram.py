"""Lays out rows of cards, and arrows that run down from one card to another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from agent_reach_lc.display.markup import Content, Html, tag

_WIDTH, _LINE, _PADDING = 264, 20, 16
_BESIDE, _BELOW, _LANE = 20, 48, 12


@dataclass(frozen=True)
class Card:
    key: str
    lines: Sequence[Content]
    tone: str
    tooltip: str | None = None


class _Box(NamedTuple):
    row: int
    left: float
    top: int
    height: int

    @property
    def middle(self) -> float:
        return self.left + _WIDTH / 2

    @property
    def bottom(self) -> int:
        return self.top + self.height


def diagram(rows: Sequence[Sequence[Card]], arrows: Mapping[tuple[str, str], str]) -> Html:
    """`arrows` holds a label by the keys of its two ends. One that passes a row goes round, in a lane on the left."""
    row_of = {card.key: number for number, row in enumerate(rows) for card in row}
    passing = dict.fromkeys(source for source, target in arrows if row_of[target] > row_of[source] + 1)
    margin = _LANE * (len(passing) + 1) if passing else 0
    lanes = {
        source: _LANE * number + 2 for number, source in enumerate(sorted(passing, key=row_of.__getitem__))
    }
    boxes, width, height = _placed(rows, margin)
    paths, labels = [], []
    for target, box in boxes.items():
        sources = [source for source, end in arrows if end == target]
        far = {source for source in sources if box.row > row_of[source] + 1}
        # From left to right as they come, so that arrows do not cross.
        sources.sort(key=lambda source: lanes[source] - margin if source in far else boxes[source].left)
        step = min(28, _WIDTH / (len(sources) + 1))
        for number, source in enumerate(sources):
            end = box.middle + (number - (len(sources) - 1) / 2) * step
            detour = (lanes[source], box.top - 14 - 6 * min(number, 3)) if source in far else None
            paths.append(_arrow(boxes[source], box, end, detour))
            if len(sources) == 1 and (label := arrows[source, target]):
                place = f"left:{end + 10:g}px;top:{box.top - 20}px;max-width:{_WIDTH // 2 - 10}px"
                labels.append(tag("span", "flow line muted", label, style=place, title=label))
    cards = (_card(card, boxes[card.key]) for row in rows for card in row)
    lines = tag("svg", "", paths, width=width, height=height)
    return tag(
        "div", "wide", tag("div", "canvas", lines, cards, labels, style=f"width:{width}px;height:{height}px")
    )


def _placed(rows: Sequence[Sequence[Card]], margin: int) -> tuple[dict[str, _Box], int, int]:
    widest, boxes, top = max(map(len, rows)), {}, 0
    for number, row in enumerate(rows):
        height = max(len(card.lines) for card in row) * _LINE + _PADDING
        for column, card in enumerate(row):
            left = margin + (column + (widest - len(row)) / 2) * (_WIDTH + _BESIDE)
            boxes[card.key] = _Box(number, left, top, height)
        top += height + _BELOW
    return boxes, margin + widest * (_WIDTH + _BESIDE) - _BESIDE, top - _BELOW


def _card(card: Card, box: _Box) -> Html:
    place = f"left:{box.left:g}px;top:{box.top}px;width:{_WIDTH}px;height:{box.height}px"
    lines = (tag("div", "line", line) for line in card.lines)
    return tag("div", f"card {card.tone}", lines, style=place, title=card.tooltip)


def _arrow(source: _Box, target: _Box, end: float, detour: tuple[int, int] | None) -> Html:
    """`detour` is the lane, and the height at which the arrow leaves it."""
    tip = target.top - 1
    if detour is None:
        start, bend = source.middle, source.bottom + _BELOW // 3
        course = f"M{start:g} {source.bottom}C{start:g} {bend + 10} {end:g} {bend - 6} {end:g} {tip - 8}"
    else:
        course = f"M{source.left + 24:g} {source.bottom}v10H{detour[0]}V{detour[1]}H{end:g}"
    return tag("path", "edge", d=f"{course}V{tip}m-4 -6l4 6l4 -6")
