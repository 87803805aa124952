"""The addresses that a connection may go to."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

_RULE = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<v4>[^:]+))(?::(?P<low>[0-9]{1,5})(?:-(?P<high>[0-9]{1,5}))?)?")
_LAST_PORT = 65_535


class Allowlist:
    """Rules such as `192.0.2.0/24`, `127.0.0.1:9000-9100` and `[2001:db8::/32]:443`. Raises `ValueError`."""

    def __init__(self, rules: Iterable[str]) -> None:
        self._rules = [_parsed(rule.strip()) for rule in rules]

    def admits(self, address: str, port: int) -> bool:
        try:
            host = ip_address(address)
        except ValueError:
            return False
        if isinstance(host, IPv6Address):
            host = host.ipv4_mapped or host
        # The unspecified address leads to this machine. Clouds serve their credentials on a link-local one.
        return not host.is_unspecified and any(
            host in network and port in ports and (network.is_link_local or not host.is_link_local)
            for network, ports in self._rules
        )


def _parsed(rule: str) -> tuple[IPv4Network | IPv6Network, range]:
    found = _RULE.fullmatch(rule)
    low, high = (found["low"], found["high"] or found["low"]) if found else (None, None)
    ports = range(int(low or 0), int(high or _LAST_PORT) + 1)
    try:
        network = ip_network(found["v6"] or found["v4"] if found else rule)
    except ValueError:
        raise ValueError(
            f"{rule!r} is not an address or a network, such as 127.0.0.1 or 192.0.2.0/24:8000-8100. "
            "A host name will not do, as it can be pointed anywhere."
        ) from None
    if not ports or ports[-1] > _LAST_PORT:
        raise ValueError(f"The ports in {rule!r} must rise, and lie between 0 and {_LAST_PORT}.")
    return network, ports
