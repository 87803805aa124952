"""Turns a registry's credentials into what each attempt sends."""

from typing import Any

from agent_reach_lc.credentials.base import Credential
from agent_reach_lc.credentials.fixed import ApiKey, Basic, Bearer
from agent_reach_lc.credentials.oauth2 import OAuth2
from agent_reach_lc.credentials.signing import Signer

KINDS: dict[str, type[Credential[Any]]] = {
    "bearer": Bearer,
    "api_key": ApiKey,
    "basic": Basic,
    "oauth2": OAuth2,
    "hmac": Signer,
    "md5": Signer,
}
