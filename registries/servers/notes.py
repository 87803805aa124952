"""A small MCP server for `registries/mcp.yaml`. It keeps notes in memory."""

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("notes")
notes = {"welcome": "Tools of this server go down the same pipeline as any other."}


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def search(word: str = "") -> list[dict[str, str]]:
    """Find the notes whose title or text holds a word."""
    found = {title: text for title, text in notes.items() if word.casefold() in f"{title} {text}".casefold()}
    return [{"title": title, "text": text} for title, text in found.items()]


@server.tool(annotations=ToolAnnotations(idempotent_hint=True, destructive_hint=False))
def save(title: str, text: str) -> str:
    """Save a note under a title."""
    notes[title] = text
    return "Saved."


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
def erase(title: str) -> str:
    """Erase a note for good."""
    return "Erased." if notes.pop(title, None) is not None else "There was no such note."


if __name__ == "__main__":
    server.run()
