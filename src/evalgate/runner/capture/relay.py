"""Loopback base URLs through which a command's model calls go, with a token for each try."""

import asyncio
import secrets
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from evalgate.base.redaction import redact
from evalgate.models.providers import PROVIDERS
from evalgate.project.code.watcher import LocalLink, Watcher
from evalgate.worker.capture import Watch
from evalgate.worker.capture.aiohttp_client import send_watched
from evalgate.worker.capture.children import Listener
from evalgate.worker.capture.paid import host_of, is_paid
from evalgate.worker.capture.programs import watching_variables
from evalgate.worker.capture.watched_call import MODEL_PATH

if TYPE_CHECKING:
    import aiohttp
    from aiohttp import web

# The variables from which SDKs take a base URL, with the address that they use otherwise.
BASE_URLS = {
    PROVIDERS[name].url_variable: PROVIDERS[name].url for name in ("anthropic", "openai", "gemini")
}
OTHER_SPELLINGS = {"OPENAI_BASE_URL": "OPENAI_API_BASE", "ANTHROPIC_BASE_URL": "ANTHROPIC_API_BASE"}
# These describe one connection.
_NOT_PASSED_ON = frozenset(
    {"host", "connection", "keep-alive", "transfer-encoding", "content-length", "te", "upgrade"}
    | {"expect", "proxy-authorization", "proxy-connection"}
)


class _Route(NamedTuple):
    watch: Watch
    base_urls: Mapping[str, str]  # where the command would have sent its calls, by variable
    environment: Mapping[str, str]


class Relay:
    """Sends each request on to where the command would have sent it, and streams the reply back."""

    def __init__(self) -> None:
        self._link = LocalLink()
        self._routes: dict[str, _Route] = {}
        self._listener: asyncio.Future[asyncio.Server] | None = None
        self._children = Listener(self._link.link)  # for their calls to any other address
        self._server: web.Server | None = None
        self._session: aiohttp.ClientSession | None = None

    @asynccontextmanager
    async def route(
        self, watcher: Watcher, base_urls: Mapping[str, str], environment: Mapping[str, str]
    ) -> AsyncIterator[dict[str, str]]:
        """Yield the variables that bring one run of a command here."""
        self._listener = self._listener or asyncio.ensure_future(
            asyncio.get_running_loop().create_server(self._accept, "127.0.0.1", 0, backlog=1024)
        )
        port = (await asyncio.shield(self._listener)).sockets[0].getsockname()[1]
        token = secrets.token_hex(12)
        variables = {name: f"http://127.0.0.1:{port}/{token}/{name}" for name in base_urls}
        proxies = _proxies(environment)
        if base_urls and proxies.keys() - {"no"} and proxies.get("no") != "*":
            direct = ",".join(filter(None, [proxies.get("no"), "127.0.0.1"]))
            variables |= {"NO_PROXY": direct, "no_proxy": direct}
        with self._link.watching(watcher) as watch:
            self._routes[token] = _Route(watch, base_urls, environment)
            address = self._children.admit(watch)
            try:
                yield variables | watching_variables(address, environment)
            finally:
                self._children.dismiss(address)
                del self._routes[token]

    async def close(self) -> None:
        """Stop listening, and close every connection."""
        self._children.close()
        if self._listener:
            (await self._listener).close()
        if self._server and self._session:
            self._server.pre_shutdown()
            await self._session.close()
            await self._server.shutdown(0.1)

    def _accept(self) -> asyncio.Protocol:
        """aiohttp is slow to load, and many commands call no model."""
        if not self._server:
            import aiohttp
            from aiohttp import web

            self._server = web.Server(
                self._handle, handler_cancellation=True, access_log=None, auto_decompress=False
            )
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(sock_connect=10),
                skip_auto_headers=("accept", "user-agent", "content-type"),
            )
        return self._server()

    async def _handle(self, request: "web.BaseRequest") -> "web.StreamResponse":
        import aiohttp
        from aiohttp import web

        token, _, rest = request.raw_path[1:].partition("/")
        name, slash, path = rest.partition("/")
        route = self._routes.get(token)
        if not route or name not in route.base_urls:
            return web.Response(status=404, text="evalgate: no trial has this address.")
        address = _joined(route.base_urls[name], slash + path)
        try:
            reply = await self._send_on(request, route, address)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return web.Response(status=502, text=redact(f"evalgate: {error}"))
        headers = _passed_on(reply.headers, "content-encoding")  # which has been undone
        answer = web.StreamResponse(status=reply.status, headers=headers)
        try:
            await answer.prepare(request)
            if reply.status >= 400:
                await answer.write(await reply.read())
            async for piece in reply.content.iter_any():
                await answer.write(piece)
        except (aiohttp.ClientError, OSError):
            if request.transport:  # so that the command sees a reply that broke off
                request.transport.abort()
        finally:
            reply.release()
        return answer

    async def _send_on(self, request: "web.BaseRequest", route: _Route, address: str) -> Any:
        from yarl import URL

        assert self._session
        url, environment = URL(address, encoded=True), route.environment
        body = await request.content.read()
        certificates = (environment.get(n) for n in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"))
        options: dict[str, Any] = {
            "headers": _passed_on(request.headers, "accept-encoding"),
            "data": body or None,
            "allow_redirects": False,
            "proxy": _proxy_for(address, environment),
            "ssl": _tls(*filter(None, certificates)) if url.scheme == "https" else True,
        }
        send = partial(self._session.request, request.method)
        if request.method == "POST" and MODEL_PATH.search(address):
            return await send_watched(route.watch, self._session, send, url, body, options)
        route.watch.note_unseen(host_of(address))
        if request.method == "POST" and is_paid(address, request.headers.get("user-agent", "")):
            route.watch.note_unwatched(host_of(address), "paid")
        return await send(url, **options)


def _passed_on(headers: Mapping[str, str], *others: str) -> list[tuple[str, str]]:
    dropped = _NOT_PASSED_ON.union(others)
    return [(name, value) for name, value in headers.items() if name.lower() not in dropped]


def _joined(base_url: str, path: str) -> str:
    """Some libraries expect a base URL to hold the version that Anthropic's own SDKs add."""
    lacks_version = base_url == BASE_URLS["ANTHROPIC_BASE_URL"] and not path.startswith("/v1")
    base, mark, query = base_url.partition("?")
    joined = base.rstrip("/") + "/v1" * lacks_version + path
    return f"{joined}{'&' if '?' in path else '?'}{query}" if mark else joined


def _proxies(environment: Mapping[str, str]) -> dict[str, str]:
    named = sorted(item for item in environment.items() if item[0].lower().endswith("_proxy"))
    return {name.lower().removesuffix("_proxy"): value for name, value in named if value}


def _proxy_for(url: str, environment: Mapping[str, str]) -> str | None:
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    proxies = _proxies(environment)
    proxy = proxies.get(urlsplit(url).scheme) or proxies.get("all")
    if not proxy or proxy_bypass_environment(host_of(url), proxies):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@cache
def _tls(*certificates: str) -> ssl.SSLContext:
    import httpx2

    context = httpx2.create_ssl_context()
    for file in certificates:
        context.load_verify_locations(file)
    return context
