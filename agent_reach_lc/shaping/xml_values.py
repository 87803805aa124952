"""Reads XML as plain JSON values.

An element is its text, or an object of `@attributes`, children (a list where a name repeats) and `#text`.
Names keep their prefixes, and values stay text.
"""

from dataclasses import dataclass
from typing import Any
from xml.parsers import expat

_MAX_DEPTH = 100


@dataclass(slots=True)
class _Element:
    fields: dict[str, Any]
    first_piece: int = 0
    has_children: bool = False
    has_own_text: bool = False


def xml_to_value(text: str) -> Any:
    """Raises `ValueError` for malformed or very deep XML, and for any that declares entities."""
    open_elements = [_Element({})]
    # One list for the whole document, so that text inside mixed content is not copied at every level.
    pieces: list[str] = []

    def start(_name: str, attributes: dict[str, str]) -> None:
        if len(open_elements) > _MAX_DEPTH:
            raise ValueError("the XML is nested too deeply")
        open_elements.append(_Element({f"@{key}": value for key, value in attributes.items()}, len(pieces)))

    def characters(piece: str) -> None:
        pieces.append(piece)
        if not piece.isspace():
            open_elements[-1].has_own_text = True

    def end(name: str) -> None:
        element = open_elements.pop()
        value: Any = element.fields or ""
        if element.has_own_text:
            # Children's text stays in the sentence, and is then spent, which keeps the output linear.
            own = "".join(pieces[element.first_piece :]).strip()
            if element.has_children:
                del pieces[element.first_piece :]
            value = {**element.fields, "#text": own} if element.fields else own
        parent = open_elements[-1]
        parent.has_children = True
        if name not in parent.fields:
            parent.fields[name] = value
        elif isinstance(parent.fields[name], list):
            parent.fields[name].append(value)
        else:
            parent.fields[name] = [parent.fields[name], value]

    def refuse(*_declaration: Any) -> None:
        raise ValueError("the XML relies on a DTD")

    parser = expat.ParserCreate()
    parser.buffer_text = True
    # Defaults from a DTD would be copied into every element.
    parser.specified_attributes = True
    parser.StartElementHandler = start
    parser.EndElementHandler = end
    parser.CharacterDataHandler = characters
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    try:
        parser.Parse(text.lstrip(), True)
    except expat.ExpatError as error:
        raise ValueError(str(error)) from None
    return open_elements[0].fields
