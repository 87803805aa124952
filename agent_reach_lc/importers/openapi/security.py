"""Sends the user's secret as a document's security schemes ask. A document never chooses which secret."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.importers.openapi.document import Document, listing, mapping
from agent_reach_lc.importers.openapi.operations import Operation
from agent_reach_lc.importers.schema_repairs import names_in
from agent_reach_lc.importers.schemas import Unimportable
from agent_reach_lc.registry.credential_entries import SECRET_PREFIX
from agent_reach_lc.registry.endpoints.placements import check_name
from agent_reach_lc.registry.imports import ImportFailed
from agent_reach_lc.registry.openapi_import import OpenApiImport

# The first is preferred: a query is logged, and a cookie is usually meant for a browser.
_WAYS = ("bearer", "header", "basic", "query", "cookie", "other")
_KEY_NAME = re.compile(r"[\w.\[\]$-]+")
_CLEAR_NAME = re.compile(
    r"(x|ocpapim)?((api|access|auth|private|subscription|bearer)(key|token))", re.IGNORECASE
)
_POSSIBLE_NAME = re.compile(r"x?(token|key|auth|appid)", re.IGNORECASE)
_AUTHENTICATES = re.compile(
    r"\b(auth(entication|orization)?|api|access|bearer)[ _-]?(token|key)\b", re.IGNORECASE
)
_IS_DATA = re.compile(
    r"\b(pag(e|ing|ination)|cursor|next|continu|verif|reset|invit|confirm|to (revoke|inspect|check))",
    re.IGNORECASE,
)
_PREFIXES = "bearer|token|jwt|api-?key"
# As in `the prefix "Token"`, `prepended with 'token'` and `Bearer <your key>`.
_STATES_A_PREFIX = re.compile(
    rf"""\b(?:prefix|prepend|preced)\w*(?: \w+){{0,3}}:? ["'`]({_PREFIXES}) ?["'`]"""
    rf"""|["'`]({_PREFIXES}) ?["'`] prefix"""
    rf"""|(?:^|["'`]|: )({_PREFIXES}) [<{{\[$]""",
    re.IGNORECASE,
)
_DENIES = re.compile(r"\b(no|not|never|without|omit)\b|n't", re.IGNORECASE)


class Security:
    def __init__(
        self, document: Document, entry: OpenApiImport, doubtful_names: Callable[[], Iterable[set[str]]]
    ) -> None:
        """`doubtful_names` gives, for each operation, the parameters that are named like a credential."""
        self._document, self._entry, self._doubtful_names = document, entry, doubtful_names
        root = document.root
        written = root.get("securityDefinitions") or mapping(root.get("components")).get("securitySchemes")
        self._schemes: dict[Any, Any] = mapping(written)
        for name in entry.security:
            if name not in self._schemes:
                known = [str(scheme) for scheme in self._schemes]
                hint = did_you_mean(name, known) or f" It has: {', '.join(known) or 'none'}."
                raise ImportFailed(f"The document has no security scheme {name!r}.{hint}", key="security")
        self.credentials: dict[str, dict[str, Any]] = {}

    def keys_for(self, operation: Operation, *, takes_token: bool) -> dict[str, Any]:
        """An entry's `auth_ref` and `auth`, where they differ from the import's own. Raises `Unimportable`."""
        options = self._options(operation)
        if not options and not takes_token and self._is_unstated(operation):
            options = [{name: []} for name in self._schemes]
        if not options:
            is_public = operation.written.get("security") in ([], [{}]) and not takes_token
            return {"auth_ref": False} if is_public else {}
        named = self._entry.security
        choices = [(name, option) for option in options for name in option]
        name, option = min(
            choices,
            key=lambda pick: (pick[0] not in named, len(pick[1]), _WAYS.index(_way(self._scheme(pick[0])))),
        )
        if len(together := [key for key in option if key in named]) > 1:
            raise Unimportable(
                f"it needs {' and '.join(together)} together, but a tool has one credential. "
                "Name one here, and send the other in the headers or query of defaults."
            )
        reference, scheme = named.get(name) or self._entry.auth_ref, self._scheme(name)
        if not reference:
            return {}
        if reference.startswith(SECRET_PREFIX):
            reference = self._credential_for(reference, scheme)
        elif (scope := names_in(option[name])) and _has_client_flow(scheme):
            return {"auth_ref": reference, "auth": {"scope": scope}}
        return {"auth_ref": reference} if reference != self._entry.auth_ref else {}

    def scheme_keys(self, operation: Operation) -> set[tuple[str, str]]:
        """The locations and names, in lower case, that its security schemes fill."""
        schemes = (self._scheme(name) for option in self._options(operation) for name in option)
        return {(_way(scheme), str(scheme.get("name")).lower()) for scheme in schemes}

    @cached_property
    def _common(self) -> set[str]:
        """A parameter that most operations take is about the caller, and not about the call."""
        groups = list(self._doubtful_names())
        uses = Counter(name for group in groups for name in group)
        return {name for name, count in uses.items() if count * 2 >= len(groups)}

    def is_credential(self, location: str, name: str, description: Any, operation: Operation) -> bool:
        """Whether an ordinary parameter or form field is meant for the caller's own token."""
        if self._entry.credential_parameters is not None:
            return name.lower() in map(str.lower, self._entry.credential_parameters)
        if not may_be_credential(name) or _IS_DATA.search(
            told := str(description or "")[:500].partition(". ")[0]
        ):
            return False
        is_clear = _CLEAR_NAME.fullmatch(_letters(name)) is not None
        if location in ("header", "cookie") and (is_clear or "token" in name.lower()):
            return True
        if not is_clear and not _AUTHENTICATES.search(told):
            return name.lower() == "token" and name in self._common
        # In a body, or beside a security scheme, it may well be a token for somebody else.
        return name in self._common or (location != "body" and not self._options(operation))

    def _options(self, operation: Operation) -> list[dict[Any, Any]]:
        written = operation.written.get("security", self._document.root.get("security"))
        return [option for option in map(mapping, listing(written)) if option]

    def _is_unstated(self, operation: Operation) -> bool:
        """Many documents declare a scheme and never say where it applies."""
        return "security" not in operation.written and "security" not in self._document.root

    def _scheme(self, name: Any) -> dict[str, Any]:
        return self._document.follow(self._schemes.get(name))

    def _credential_for(self, reference: str, scheme: dict[str, Any]) -> str:
        """Its name starts with the secret's, so that it cannot be that of another credential."""
        way, secret = _way(scheme), reference.removeprefix(SECRET_PREFIX)
        if way in ("bearer", "other"):
            return reference
        if way == "basic":
            name, credential = f"{secret} as basic", {"type": "basic", "username": reference}
        else:
            key = str(scheme.get("name") or "")
            try:
                check_name(way, key)
                if not _KEY_NAME.fullmatch(key):
                    raise ValueError
            except ValueError:
                raise Unimportable("its security scheme names no usable place for the key.") from None
            name = f"{secret} in {way} {key}"
            credential = {"type": "api_key", "in": way, "name": key, "value": reference}
            if way == "header" and key.lower() == "authorization" and (word := _prefix_of(scheme)):
                name, credential["prefix"] = f"{name} after {word}", f"{word} "
        self.credentials[name] = credential
        return name


def may_be_credential(name: str) -> bool:
    if not name.lower().endswith(("key", "token", "auth", "id")):
        return False
    return bool(_CLEAR_NAME.fullmatch(letters := _letters(name)) or _POSSIBLE_NAME.fullmatch(letters))


def _letters(name: str) -> str:
    return name.replace("-", "").replace("_", "")


def _way(scheme: dict[str, Any]) -> str:
    kind = str(scheme.get("type")).lower()
    if kind == "apikey":
        way = str(scheme.get("in")).lower()
    else:
        way = str(scheme.get("scheme")).lower() if kind == "http" else kind
    return "bearer" if way in ("oauth2", "openidconnect") else way if way in _WAYS else "other"


def _prefix_of(scheme: dict[str, Any]) -> str | None:
    """An `apiKey` scheme has no key for the word before the token, so documents say it in prose."""
    for sentence in str(scheme.get("description") or "")[:1000].split(". "):
        if (found := _STATES_A_PREFIX.search(sentence)) and not _DENIES.search(sentence):
            return str(next(filter(None, found.groups())))
    return None


def _has_client_flow(scheme: dict[str, Any]) -> bool:
    """Only there does the client choose a token's scope. Elsewhere the user's consent has fixed it."""
    return scheme.get("flow") == "application" or "clientCredentials" in mapping(scheme.get("flows"))
