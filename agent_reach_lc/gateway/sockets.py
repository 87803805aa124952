"""Listening sockets, and their URLs."""

import socket
from ipaddress import ip_address


def listen(host: str, port: int) -> socket.socket:
    """Raises `OSError`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=2048)


def is_loopback(listener: socket.socket) -> bool:
    return ip_address(listener.getsockname()[0]).is_loopback


def url_of(listener: socket.socket, *, is_secure: bool = False) -> str:
    host, port, *_ = listener.getsockname()
    host = socket.gethostname() if ip_address(host).is_unspecified else f"[{host}]" if ":" in host else host
    return f"{'https' if is_secure else 'http'}://{host}:{port}"
