"""Notices WebSockets and gRPC calls that reach a model. What they carry is not read."""

import weakref
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

from evalgate.worker.capture.paid import note_if_paid


def patch(module: ModuleType) -> None:
    """Hook a module of websockets, websocket-client or grpcio."""
    if module.__name__ == "websockets.client":
        _before(module.ClientProtocol, "send_request", _websockets_opens)
    elif module.__name__ == "websockets.legacy.client":
        _before(module.WebSocketClientProtocol, "write_http_request", _legacy_opens)
    elif module.__name__ == "websocket":
        _before(module.WebSocket, "connect", _websocket_client_opens)
    else:
        for name, kind in vars(module).items():
            if name.endswith("MultiCallable"):
                for method in vars(kind).keys() & {"__call__", "with_call", "future"}:
                    _before(kind, method, _grpc_calls)


def note_socket(url: str, socket: Any, is_open: Callable[[Any], bool]) -> None:
    """Report a WebSocket to a model, without keeping it alive."""
    held = weakref.ref(socket)
    note_if_paid(url, is_open=lambda: (found := held()) is not None and is_open(found))


def _before(kind: type, method: str, note: Callable[..., None]) -> None:
    original = getattr(kind, method)

    @wraps(original)
    def noted(*arguments: Any, **options: Any) -> Any:
        note(*arguments, **options)
        return original(*arguments, **options)

    setattr(kind, method, noted)


def _websockets_opens(protocol: Any, request: Any) -> None:
    _legacy_opens(protocol, request.path, request.headers)


def _legacy_opens(protocol: Any, path: str, headers: Any) -> None:
    url = f"ws://{headers.get_all('Host')[0]}{path}"
    note_socket(url, protocol, lambda found: found.state.name in ("CONNECTING", "OPEN"))


def _websocket_client_opens(socket: Any, url: str, **options: Any) -> None:
    note_socket(url, socket, lambda found: found.sock is not None)


def _grpc_calls(stub: Any, *arguments: Any, **options: Any) -> None:
    """A call's name, such as `/package.Service/Method`, tells its service at any address."""
    name = getattr(stub, "_method", b"").decode()
    note_if_paid(f"grpc://{name[1:].partition('/')[0]}{name}")
