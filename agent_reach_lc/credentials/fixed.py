"""Credentials that are sent as they are: bearer tokens, API keys and basic authentication."""

import base64

from agent_reach_lc.caller import Principal
from agent_reach_lc.credentials.base import Credential
from agent_reach_lc.protocol import Grant
from agent_reach_lc.registry.credential_entries import ApiKeyEntry, BasicEntry, BearerEntry


class Bearer(Credential[BearerEntry]):
    async def grant(self, principal: Principal | None, scope: tuple[str, ...]) -> Grant:
        token = (await self.reveal(principal))["token"].removeprefix("Bearer ")
        return Grant((token,), token, headers={"Authorization": f"Bearer {token}"})


class ApiKey(Credential[ApiKeyEntry]):
    async def grant(self, principal: Principal | None, scope: tuple[str, ...]) -> Grant:
        key = (await self.reveal(principal))["value"]
        if self.entry.prefix.endswith(" "):  # A scheme, which people often save with the key.
            key = key.removeprefix(self.entry.prefix)
        pair, location = {self.entry.name: self.entry.prefix + key}, self.entry.location
        return Grant(
            (key,),
            key,
            headers=pair if location == "header" else {},
            query=pair if location == "query" else {},
            cookies=pair if location == "cookie" else {},
        )


class Basic(Credential[BasicEntry]):
    async def grant(self, principal: Principal | None, scope: tuple[str, ...]) -> Grant:
        values = await self.reveal(principal)
        username, password = values["username"], values["password"]
        if not password:  # One secret may hold both, as `user:password`.
            username, _, password = username.partition(":")
        pair = basic_pair(username, password)
        # Some services take the key as the user name, with no password or a token one.
        secret = password if len(password) > 1 else username
        return Grant((secret, pair), secret, headers={"Authorization": f"Basic {pair}"})


def basic_pair(username: str, password: str) -> str:
    return base64.b64encode(f"{username}:{password}".encode()).decode()
