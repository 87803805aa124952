from html.parser import HTMLParser

import pytest

TAGS = {"div", "span", "strong", "style", "pre", "del", "details", "summary", "dl", "dt", "dd", "svg", "path"}
TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}
ATTRIBUTES = {"class", "style", "title", "width", "height", "d"}


class View(HTMLParser):
    """A view as a browser reads it. Reading it checks that it is well formed, inert and self-contained."""

    def __init__(self, html):
        super().__init__()
        self.html, self.text, self.elements, self._open = html, "", [], []
        self.feed(html)
        self.close()
        assert not self._open
        html.encode()

    def handle_starttag(self, tag, attrs):
        element = {"tag": tag, "text": "", **dict(attrs)}
        assert tag in TAGS
        assert dict(attrs).keys() <= ATTRIBUTES
        assert "url(" not in element.get("style", "")
        self._open.append(element)
        self.elements.append(element)

    def handle_endtag(self, tag):
        assert self._open.pop()["tag"] == tag

    def handle_data(self, data):
        if self._open[-1]["tag"] == "style":
            assert "url(" not in data and "@import" not in data
            return
        self.text += data
        for element in self._open[1:]:
            element["text"] += data

    def all(self, *classes):
        wanted = {f"ar-{name}" for name in classes}
        return [element for element in self.elements if wanted <= set(element.get("class", "").split())]

    def texts(self, *classes):
        return [element["text"] for element in self.all(*classes)]


@pytest.fixture
def view():
    return lambda thing: View(thing._repr_html_())
