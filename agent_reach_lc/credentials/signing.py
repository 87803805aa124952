"""Credentials that sign each request with an HMAC or MD5."""

import base64
import hashlib
import hmac
import time

from agent_reach_lc.caller import Principal, new_id
from agent_reach_lc.credentials.base import Credential, CredentialServices
from agent_reach_lc.protocol import Grant, Outgoing
from agent_reach_lc.registry.credential_entries import SignatureEntry
from agent_reach_lc.templates import compile_text, placeholders

_HMAC_MESSAGE = "{method}\n{path}\n{query}\n{timestamp}\n{body}"
_HMAC_HEADERS = {"X-Timestamp": "{timestamp}", "X-Signature": "{signature}"}
_MD5_MESSAGE = "{params}&key={secret}"
_MD5_QUERY = {"sign": "{signature}"}


class Signer(Credential[SignatureEntry]):
    def __init__(self, name: str, entry: SignatureEntry, services: CredentialServices) -> None:
        super().__init__(name, entry, services)
        is_hmac = entry.type == "hmac"
        headers, query = entry.headers, entry.query
        if not headers and not query:
            headers, query = (_HMAC_HEADERS, {}) if is_hmac else ({}, _MD5_QUERY)
        self._message = compile_text(entry.message or (_HMAC_MESSAGE if is_hmac else _MD5_MESSAGE))
        self._headers = {key: compile_text(template) for key, template in headers.items()}
        self._query = {key: compile_text(template) for key, template in query.items()}
        self._signature_keys = {
            key for key, template in query.items() if "signature" in placeholders(template)
        }

    async def grant(self, principal: Principal | None, scope: tuple[str, ...]) -> Grant:
        values = await self.reveal(principal)
        now = time.time()
        values.update(timestamp=str(int(now)), timestamp_ms=str(int(now * 1000)), nonce=new_id())

        def sign(outgoing: Outgoing) -> Grant:
            signed = {**values, "signature": self._signature(outgoing, values)}
            return Grant(
                (signed["signature"],),
                headers={key: fill(signed) for key, fill in self._headers.items()},
                query={key: self._query[key](signed) for key in self._signature_keys},
            )

        # A timestamp or key id in the query goes in first, so that the signature covers it.
        query = {key: fill(values) for key, fill in self._query.items() if key not in self._signature_keys}
        return Grant((values["secret"],), values["secret"], query=query, sign=sign)

    def _signature(self, outgoing: Outgoing, values: dict[str, str]) -> str:
        parts = {
            "method": outgoing.method,
            "path": outgoing.path,
            "query": outgoing.query,
            "params": "&".join(f"{key}={value}" for key, value in sorted(outgoing.params)),
            "body": outgoing.body.decode(errors="surrogateescape"),  # A file need not be text.
            "body_sha256": hashlib.sha256(outgoing.body).hexdigest(),
        }
        message = self._message({**values, **parts}).encode(errors="surrogateescape")
        if self.entry.type == "md5":
            digest = hashlib.md5(message).digest()
        else:
            digest = hmac.digest(values["secret"].encode(), message, self.entry.algorithm)
        if self.entry.encoding == "base64":
            return base64.b64encode(digest).decode()
        return digest.hex().upper() if self.entry.encoding == "upper_hex" else digest.hex()
