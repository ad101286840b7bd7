"""Who may talk to the server. A web page in the user's browser may not."""

import hmac
import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send


def is_loopback(host: str) -> bool:
    """Tell whether a host is `localhost` or a loopback address, with no look-up."""
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


class RequestGuard:
    """Middleware that refuses a request unless its token, host and origin are allowed."""

    def __init__(self, app: ASGIApp, token: str | None, hosts: Collection[str]) -> None:
        self._app, self._token = app, token
        self._hosts = {host.lower() for host in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer with a refusal, or pass the request on to the app."""
        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> JSONResponse | None:
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            return JSONResponse({"error": "unknown Host. Add it with --allow-host."}, 403)
        if headers.get("origin", "").lower() not in ("", f"http://{host}", f"https://{host}"):
            return JSONResponse({"error": "requests from other origins are refused."}, 403)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self._token and not (
            scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self._token.encode())
        ):
            problem = {"error": "send the server's token as Authorization: Bearer TOKEN."}
            return JSONResponse(problem, 401, {"www-authenticate": "Bearer"})
        return None

    def _is_ours(self, host: str) -> bool:
        try:
            name = "" if "@" in host else urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        # Behind a token, any of the machine's addresses will do: only a name can be rebound.
        return is_loopback(name) or name in self._hosts or bool(self._token and _address(name))
