"""Applies `strip_fields`. A path that misses by a letter or a level must not let its field through."""

from collections.abc import Sequence
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.shaping.fields import FieldPaths
from agent_reach_lc.shaping.misspellings import MISTYPED, Misspellings, dead_end, found_deeper, mismatch


class Stripper:
    def __init__(self, paths: Sequence[str], kept: Sequence[str] | None = None) -> None:
        """What `kept` names is wanted, and so is taken for no near miss."""
        self.strip = FieldPaths(paths).strip
        self._kept = tuple(kept or ())
        self._misspellings = Misspellings(paths, self._kept)
        self._loose = {path: FieldPaths([path]) for path in paths if not path.startswith(("$", "*"))}

    def strip_all(self, reply: Any) -> Any:
        return self._strip_near_misses(reply, self.strip(reply))[0]

    def finish(self, response: ReachResponse, reply: Any) -> None:
        """Take the near misses out of a result. The owner is told which, and the model only that it happened."""
        response.data, slips = self._strip_near_misses(reply, response.data)
        removed = (f"{slip} It was removed." for slip in slips)
        for message in [*removed] or self._misspellings.found_in(reply, response.data):
            response.warn(MISTYPED, message)
        if slips:
            response.warn("field_hidden", "A field like one that this tool hides was removed.")

    def _strip_near_misses(self, reply: Any, shown: Any) -> tuple[Any, list[str]]:
        """Remove from `shown` what the paths that match nothing in `reply` seem to mean, and say what."""
        slips, text = [], ""
        for path, fields in self._loose.items():
            keys = path.split(".")
            if not dead_end(reply, keys):
                continue
            meant = self._misspellings.corrected(keys, shown)
            text = text or _squeezed(jsontext.dumps_sharing_gil(shown))  # It spares most replies the walk.
            may_be_deeper = f'"{_squeezed(keys[-1])}":' in text and not self._is_kept_deeper(path)
            # So far a list has stood for its first item. Only a suspect is worth a look at all of them.
            if not (meant or may_be_deeper) or fields.keep(reply)[1]:
                continue
            if meant and (rest := FieldPaths([meant]).strip(shown)) != shown:
                shown = rest
                slips.append(mismatch(path, meant))
            if may_be_deeper and (rest := fields.strip_at_any_depth(shown)) != shown:
                slips.append(mismatch(path, found_deeper(keys, shown) or f"….{path}"))
                shown = rest
        return shown, slips

    def _is_kept_deeper(self, path: str) -> bool:
        return any(f".{path}." in f"{kept}." for kept in self._kept)


def _squeezed(text: str) -> str:
    return text.casefold().replace("_", "").replace("-", "").replace(" ", "")
