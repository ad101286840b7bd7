"""Posts to a provider over plain HTTP, which needs no SDK and takes the least CPU."""

import os
import socket
import ssl
from functools import cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from evalgate.base.exit_codes import BAD_USAGE
from evalgate.base.values import to_json
from evalgate.models.bodies.shared import Json
from evalgate.models.client import Response, extra_headers
from evalgate.models.faults import RetryableError, RunStopped, damaged, quoted
from evalgate.models.model import Model
from evalgate.trials.record import Fault

ANTHROPIC_VERSION = "2026-10-21"
# Probes keep a connection open through routers while a model thinks for minutes in silence.
_PROBES = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 60, "TCP_KEEPCNT": 5}


class HttpTransport:
    """One server's connections. Redirects are not followed, so a key goes nowhere else."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._base = base = urlsplit(model.base_url)
        headers = {"content-type": "application/json"} | _protocol_headers(model)
        if base.username:  # the address's own password takes this header
            headers.pop("authorization", None)
        headers |= extra_headers(model)
        self._proxy = _proxy_for(base.scheme, base.netloc.rpartition("@")[2])
        self._session = aiohttp.ClientSession(
            headers=headers,
            connector=aiohttp.TCPConnector(
                limit=0,
                keepalive_timeout=4,
                socket_factory=_probing_socket,
                ssl=_tls(os.environ.get("SSL_CERT_FILE")) if base.scheme == "https" else True,
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=10),
        )

    async def post(self, path: str, body: Json) -> Response:
        """Return the whole response. Raises `RetryableError` if none came."""
        if self._proxy and not self._proxy.startswith(("http://", "https://")):
            problem = f"cannot reach {self._model.address} through a SOCKS proxy."
            raise RunStopped(
                Fault("provider", f"{problem} Set HTTPS_PROXY to an HTTP one."), BAD_USAGE
            )
        url = self._base._replace(path=self._base.path + path).geturl()
        try:
            async with self._session.post(
                url, data=to_json(body), allow_redirects=False, proxy=self._proxy
            ) as response:
                return Response(response.status, response.raw_headers, await response.read())
        except aiohttp.ClientConnectorCertificateError as error:
            why = quoted(self._model, str(error.certificate_error))
            problem = f"the certificate of {self._model.address} is not trusted ({why})."
            advice = "If your organisation signs it, set SSL_CERT_FILE to that authority's file."
            raise RunStopped(Fault("provider", f"{problem} {advice}")) from None
        except (
            aiohttp.ClientConnectorError,
            aiohttp.ClientHttpProxyError,
            aiohttp.ConnectionTimeoutError,
            ValueError,
        ) as error:
            said = error.message if isinstance(error, aiohttp.ClientHttpProxyError) else str(error)
            raise RetryableError("unreachable", quoted(self._model, said)) from None
        except aiohttp.ClientError as error:
            raise damaged(self._model, str(error)) from None

    async def close(self) -> None:
        """Close every connection."""
        await self._session.close()


def _protocol_headers(model: Model) -> dict[str, str]:
    key = model.api_key
    if model.family == "claude":  # some local servers want a key, and take any
        return {"anthropic-version": ANTHROPIC_VERSION, "authorization": f"Bearer {key or 'none'}"}
    if not key:
        return {}
    if model.backend == "gemini":
        return {"x-goog-api-key": key}
    if model.backend == "azure" and model.key_env != "AZURE_OPENAI_AD_TOKEN":
        return {"api-key": key}
    return {"authorization": f"Bearer {key}"}


def _proxy_for(scheme: str, host: str) -> str | None:
    """Looked up once: aiohttp's `trust_env` would do it in a thread for every call."""
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or proxy_bypass(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _probing_socket(address: tuple[Any, ...]) -> socket.socket:
    opened = socket.socket(*address[:3])
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    for name, value in _PROBES.items():
        if hasattr(socket, name):
            opened.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return opened


@cache
def _tls(certificates: str | None) -> ssl.SSLContext:
    """Trust what the providers' SDKs trust. Reading that costs more than a small run."""
    import httpx2

    return httpx2.create_ssl_context()
