"""OAuth2 tokens, kept in memory alone and renewed ahead of need."""

import asyncio
import contextlib
import logging
import re
import threading
import time
import weakref
from collections import OrderedDict
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote_plus, urlencode

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Principal
from agent_reach_lc.concurrency import bridge
from agent_reach_lc.concurrency.threads import call_user
from agent_reach_lc.credentials.base import Credential, CredentialServices
from agent_reach_lc.credentials.fixed import basic_pair
from agent_reach_lc.errors import CredentialError
from agent_reach_lc.protocol import Attempt, Grant
from agent_reach_lc.registry.credential_entries import OAuth2Entry
from agent_reach_lc.wire import WireError, WireRequest

_RENEW_AT = 0.8
_FAIL_FAST_S = 3.0
_DEFAULT_LIFE_S = 3600
_MAX_CLIENTS = 20_000
logger = logging.getLogger("agent_reach_lc")


@dataclass(repr=False)
class _Token:
    """The access token for one scope."""

    scope: tuple[str, ...]
    grant: Grant | None = None
    renew_at: float = 0.0
    expires_at: float = 0.0
    in_use: bool = False
    fetching: Future[Grant] | None = None
    retry_at: float = 0.0


@dataclass(repr=False)
class _Client:
    """One set of secrets. Its scopes take turns, since a refresh token may be good for one use only."""

    values: dict[str, str]
    principal: Principal | None
    tokens: dict[tuple[str, ...], _Token] = field(default_factory=dict)
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class OAuth2(Credential[OAuth2Entry]):
    def __init__(self, name: str, entry: OAuth2Entry, services: CredentialServices) -> None:
        super().__init__(name, entry, services)
        self._clients: OrderedDict[str, _Client] = OrderedDict()
        self._holders: weakref.WeakValueDictionary[str, _Token] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()
        self._closed = False

    def _is_personal(self, field: str) -> bool:
        # Users who each have a refresh token still share the application's client id and secret.
        return self.entry.per_principal and (field == "refresh_token" or self.entry.refresh_token is None)

    async def grant(self, principal: Principal | None, scope: tuple[str, ...]) -> Grant:
        client = self._client(await self.reveal(principal), principal)
        scope = scope or tuple(self.entry.scope)
        token = client.tokens.setdefault(scope, _Token(scope))
        token.in_use, grant, now = True, token.grant, time.time()
        if grant and now < token.expires_at:
            if now >= token.renew_at:
                self._fetching(client, token)
            return grant
        # Shielded, so that one waiter's timeout does not cancel the fetch for the others.
        waiting = asyncio.wrap_future(self._fetching(client, token))
        waiting.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(waiting)

    def discard(self, grant: Grant) -> bool:
        # Many calls may be refused the same token; only the first drops it, so it is renewed once.
        token = self._holders.pop(grant.token or "", None)
        if token and token.grant is grant:
            token.grant = None
        return True

    def close(self) -> None:
        self._closed = True

    def _client(
        self, values: dict[str, str], principal: Principal | None, known: _Client | None = None
    ) -> _Client:
        key = jsontext.digest(values)
        with self._lock:
            client = self._clients[key] = self._clients.get(key) or known or _Client(values, principal)
            self._clients.move_to_end(key)
            if len(self._clients) > _MAX_CLIENTS:
                self._clients.popitem(last=False)
        return client

    def _fetching(self, client: _Client, token: _Token) -> Future[Grant]:
        """The fetch under way, or the one that has just failed, or else a new one."""
        with self._lock:
            if token.fetching is None or (token.fetching.done() and time.time() >= token.retry_at):
                token.fetching = bridge.start(self._fetch(client, token))
            return token.fetching

    async def _fetch(self, client: _Client, token: _Token) -> Grant:
        try:
            async with client.turn:
                asked_at = time.time()
                reply, secrets = await self._ask_server(client, token.scope)
                await self._keep_refresh_token(client, reply.get("refresh_token"))
        except CredentialError as error:
            token.retry_at = time.time() + _FAIL_FAST_S
            logger.warning("credential %s: %s", self.name, error)
            raise
        life: float = _DEFAULT_LIFE_S
        with contextlib.suppress(KeyError, TypeError, ValueError):
            if float(reply["expires_in"]) > 0:  # Some servers write 0 or -1 for a token that does not expire.
                life = float(reply["expires_in"])
        access = reply["access_token"]
        hidden = (access, client.values.get("refresh_token", ""), *secrets)
        token.renew_at, token.expires_at = asked_at + life * _RENEW_AT, asked_at + life
        self._holders.pop((token.grant and token.grant.token) or "", None)
        self._holders[access] = token
        grant = token.grant = Grant(hidden, access, headers={"Authorization": f"Bearer {access}"})
        delay = max(token.renew_at - time.time(), 0)
        asyncio.get_running_loop().call_later(
            delay, _renew_if_in_use, weakref.ref(self), client, token, grant
        )
        return grant

    async def _ask_server(
        self, client: _Client, scope: tuple[str, ...]
    ) -> tuple[dict[str, Any], tuple[str, ...]]:
        values = client.values
        form = {"grant_type": "client_credentials", **self.entry.params}
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        secrets: tuple[str, ...] = (values.get("client_secret", ""), values.get("refresh_token", ""))
        if "refresh_token" in values:
            form.update(grant_type="refresh_token", refresh_token=values["refresh_token"])
        if scope:
            form["scope"] = " ".join(scope)
        if self.entry.client_auth == "basic" and "client_secret" in values:
            pair = basic_pair(quote_plus(values["client_id"]), quote_plus(values["client_secret"]))
            headers["Authorization"], secrets = f"Basic {pair}", (*secrets, pair)
        else:
            form.update({key: values[key] for key in ("client_id", "client_secret") if key in values})
        request = WireRequest("POST", self.entry.token_url, headers, urlencode(form).encode(), is_write=True)
        try:
            async with asyncio.timeout(self.entry.timeout_ms / 1000):
                reply = await self.services.wire().send(request, 1 << 20, Attempt(secrets=secrets))
        except (TimeoutError, WireError) as error:
            raise CredentialError(f"The token server did not answer ({str(error) or 'timeout'}).") from None
        body: Any = None
        with contextlib.suppress(ValueError):
            body = jsontext.loads((reply.body or b"").decode())
        body = body if isinstance(body, dict) else {}
        if reply.status != 200 or not isinstance(body.get("access_token"), str):
            # Only a standard error code is quoted: free text could echo a secret.
            code = re.fullmatch(
                r"(invalid|unauthorized|unsupported|access)_[a-z_]{1,20}", str(body.get("error"))
            )
            raise CredentialError(
                f"The token server gave no token (HTTP {reply.status}{f', {code[0]}' if code else ''})."
            )
        return body, secrets

    async def _keep_refresh_token(self, client: _Client, issued: Any) -> None:
        if not isinstance(issued, str) or client.values.get("refresh_token", issued) == issued:
            return
        client.values = {**client.values, "refresh_token": issued}
        # Once the user has saved the new token, their secrets must lead to this same client.
        self._client(client.values, client.principal, client)
        if save := self.services.on_refresh_token:
            try:
                await call_user(save, self.name, client.principal, issued)
            except Exception as error:
                logger.error("credential %s: on_refresh_token raised %s", self.name, type(error).__name__)


def _renew_if_in_use(owner: "weakref.ref[OAuth2]", client: _Client, token: _Token, grant: Grant) -> None:
    credential = owner()
    if credential and not credential._closed and token.in_use and token.grant is grant:
        token.in_use = False  # Unless a call wants the new token, it is the last.
        credential._fetching(client, token)
