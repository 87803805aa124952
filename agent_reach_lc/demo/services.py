"""Made-up weather, order and expense services on loopback, each with a fault to recover from."""

import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

Reply = tuple[int, Any] | None
"""A status and a body; None drops the connection."""

_WEATHER = {
    "london": ("London", 11, "light rain"),
    "paris": ("Paris", 15, "sunny"),
    "hangzhou": ("Hangzhou", 22, "cloudy"),
    "杭州": ("杭州", 22, "多云"),
    "北京": ("北京", 17, "晴"),
}
_PRODUCTS = ("desk lamp", "green tea", "notebook", "USB cable", "rain coat", "kettle", "backpack")


def _order(number: int) -> dict[str, Any]:
    return {
        "id": f"A-{1000 + number}",
        "state": "delayed" if number % 97 == 0 else ("shipped", "paid", "delivered")[number % 3],
        "product": _PRODUCTS[number % len(_PRODUCTS)],
        "total": round(4.5 + number * 37 % 900 / 10, 2),
        "currency": "EUR",
        "links": {"self": f"https://shop.example/orders/A-{1000 + number}"},
        "internal": {"shard": number % 16},
    }


_ORDERS = {order["id"]: order for order in map(_order, range(1, 601))}


class SampleServices(ThreadingHTTPServer):
    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.claims: dict[str, dict[str, Any]] = {}
        self._visits: Counter[str] = Counter()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, method: str, path: str, fields: dict[str, Any], key: str) -> Reply:
        match method, path.strip("/").split("/"):
            case "GET", ["weather"]:
                return self._weather(fields.get("city", ""))
            case "GET", ["orders"]:
                return 200, {"orders": list(_ORDERS.values())}
            case "GET", ["orders", order_id]:
                return self._one_order(order_id)
            case "POST", ["expenses", "status"]:
                return 503, {"error": "The approval system is being upgraded."}
            case "POST", ["archive", "expenses", "status"]:
                return 200, {
                    "orderNo": fields.get("orderNo"),
                    "status": "已通过",
                    "approver": "财务部",
                    "debug": "replica-2",
                }
            case "POST", ["expenses"]:
                return self._claim(fields, key)
        return 404, {"error": "No such path."}

    def _weather(self, city: str) -> Reply:
        if city.lower() not in _WEATHER:
            return 404, {"error": f"Known cities: {', '.join(name for name, _, _ in _WEATHER.values())}."}
        name, degrees, condition = _WEATHER[city.lower()]
        hourly = [
            {"hour": hour, "celsius": degrees + hour % 5 - 2, "wind_kmh": 5 + hour % 7} for hour in range(72)
        ]
        return 200, {
            "city": name,
            "celsius": degrees,
            "condition": condition,
            "hourly": hourly,
            "station": "S-204",
        }

    def _one_order(self, order_id: str) -> Reply:
        self._visits[order_id] += 1
        if self._visits[order_id] % 2:
            return 503, {"error": "Busy; try again."}
        return (200, _ORDERS[order_id]) if order_id in _ORDERS else (404, {"error": "No such order."})

    def _claim(self, fields: dict[str, Any], key: str) -> Reply:
        """Commits, and loses its first reply. It honours the idempotency key."""
        if key in self.claims:
            return 201, self.claims[key]
        self.claims[key] = {**fields, "number": f"EX-{2001 + len(self.claims)}", "status": "submitted"}
        return None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: SampleServices

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        fields = json.loads(content) if content else dict(parse_qsl(url.query))
        reply = self.server.answer(
            self.command, unquote(url.path), fields, self.headers.get("idempotency-key", "")
        )
        if reply is None:
            self.close_connection = True
            return
        body = json.dumps(reply[1], ensure_ascii=False).encode()
        self.send_response(reply[0])
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Quiet: the demo prints its own account."""
