import pytest

from agent_reach_lc.shaping.media import interpret


def test_html_keeps_its_structure_and_links():
    page = """<!doctype html><html><head><title>Tides &amp; times</title><style>p{color:red}</style>
    <script>if (a<b) document.write("<p>no</p>")</script></head><body><!-- <p>hidden</p> -->
    <h2>Today</h2><p>High   water at <b>6</b>, if 1 < 2.
    See <a title="a>b" href="/t?a=1&copy=2&amp;b">the chart</a>.
    <ol><li><p>Moor<ul><li>bow<li>stern</ul><li>Pay</ol>
    <table><tr><th>Port<th>Metres<tr><td><p>Oban</p><td></table><pre>a\n  b</pre>"""
    assert interpret(page, "text/html") == (
        "Title: Tides & times\n\n## Today\n\n"
        "High water at 6, if 1 < 2. See [the chart](/t?a=1&copy=2&b).\n"
        "1. Moor\n  - bow\n  - stern\n2. Pay\n\n| Port | Metres |\n| Oban | |\n\na\n  b"
    )


@pytest.mark.parametrize("unit", ["<a ", "<!--", '<a b="', "<script>", "<ul><li>x", "<"])
def test_unclosed_html_gives_no_more_than_a_multiple_of_itself(unit):
    assert len(interpret(unit * 20_000, "text/html")) < 4 * len(unit) * 20_000


def test_xml_becomes_plain_values():
    feed = """<?xml version="1.0" encoding="GBK"?><feed xmlns:g="urn:g">
    <item id="007"><g:city>杭州</g:city></item>
    <item>Take <b>two</b> daily</item><item><![CDATA[a<b]]></item><end/></feed>"""
    items = [{"@id": "007", "g:city": "杭州"}, {"b": "two", "#text": "Take two daily"}, "a<b"]
    assert interpret(feed, "application/atom+xml") == {
        "feed": {"@xmlns:g": "urn:g", "item": items, "end": ""}
    }


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('\ufeffid,note\r\n007,"a,\r\nb"\r\n', [{"id": "007", "note": "a,\r\nb"}]),
        ('"a,b,c";price\nx;1,5\n', [{"a,b,c": "x", "price": "1,5"}]),
        ("a,b\n1\n\n1,2,3\n", [{"a": "1"}, {"a": "1", "b": "2", "column_3": "3"}]),
        ("a,a,a_2,\n1,2,3,4", [{"a": "1", "a_2_": "2", "a_2": "3", "column_4": "4"}]),
        ("a,b\n1", [{"a": "1", "b": ""}]),
    ],
)
def test_csv_loses_nothing(text, rows):
    assert interpret(text, "text/csv") == rows


def test_tsv_may_hold_bare_quotes():
    assert interpret('a\tb\n"x" y\t1,2', "text/tab-separated-values") == [{"a": '"x" y', "b": "1,2"}]


def test_ndjson_becomes_a_list():
    assert interpret('{"a":"x\u2028y"}\r\n\n2\n', "application/x-ndjson") == [{"a": "x\u2028y"}, 2]


@pytest.mark.parametrize(
    ("text", "media_type"),
    [
        ("a,b\n1,2", "text/plain"),
        ("a,b\n", "text/csv"),
        ('a,b\n"1,2\n3,4', "text/csv"),
        ('{"a":1}\n{"a"', "application/x-ndjson"),
        ("<a><b></a>", "text/xml"),
        ("<a>\ud83d</a>", "text/xml"),
        ("<a>" * 5000 + "</a>" * 5000, "text/xml"),
        ('<!DOCTYPE a [<!ENTITY x "xx"><!ENTITY y "&x;&x;">]><a>&y;</a>', "text/xml"),
        ('<!DOCTYPE a SYSTEM "absent.dtd"><a>&x;</a>', "text/xml"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_anything_else_stays_text(text, media_type):
    assert interpret(text, media_type) == text


def test_a_cell_that_holds_a_whole_page_keeps_its_lines():
    intro = "Word " * 100
    page = f"<table><tr><td><p>{intro}</p><h2>Fares</h2><ul><li>Day<li>Week</ul><tr><td><p>a</p><td>b</table>"
    text = interpret(page, "text/html")
    assert "\n## Fares\n\n- Day\n- Week" in text
    assert text.endswith("\n| a | b |")


@pytest.mark.parametrize("opening", ["<main>", '<div id="c" role="main">'])
def test_the_main_content_comes_before_long_menus(opening):
    menu = "".join(f'<li><a href="/stop/{n}">Stop {n}</a>' for n in range(200))
    text = interpret(f"<title>Fares</title><ul>{menu}</ul>{opening}Day tickets cost 4.", "text/html")
    assert text.startswith("Title: Fares\n\nDay tickets cost 4.\n")
    assert text.count("](/stop/") == 200
    short = f"<title>Fares</title><p>Closed today.</p>{opening}Day tickets cost 4."
    assert interpret(short, "text/html") == "Title: Fares\n\nClosed today.\n\nDay tickets cost 4."
