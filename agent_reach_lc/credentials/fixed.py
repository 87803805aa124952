"""Credentials that are sent as they are: bearer tokens, API keys and basic authentication."""

import base64

from agent_reach_lc.caller import Principal
from agent_reach_lc.credentials.base import Credential
from agent_reach_lc.protocol import Grant
from agent_reach_lc.registry.credential_entries import ApiKeyEntry, BasicEntry, BearerEntry


class Bearer(Credential[BearerEntry]):
    async def grant(self, principal: Principal | None, scope: tuple[str, ...]) -> Grant:
        token = (await self.reveal(principal))["token"]
        return Grant((token,), token, headers={"Authorization": f"Bearer {token}"})


class ApiKey(Credential[ApiKeyEntry]):
    async def grant(self, principal: Principal | None, scope: tuple[str, ...]) -> Grant:
        key = (await self.reveal(principal))["value"]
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
        pair = basic_pair(values["username"], values["password"])
        # Some services take the key as the user name, with no password or a token one.
        secret = values["password"] if len(values["password"]) > 1 else values["username"]
        return Grant((secret, pair), secret, headers={"Authorization": f"Basic {pair}"})


def basic_pair(username: str, password: str) -> str:
    return base64.b64encode(f"{username}:{password}".encode()).decode()
