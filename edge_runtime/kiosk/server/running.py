"""Open the port, and serve."""

import logging
import socket
import ssl

import uvicorn

from edge_runtime.errors import EdgeDermError
from edge_runtime.kiosk.server.app import create_app
from edge_runtime.kiosk.server.connections import Listener
from edge_runtime.kiosk.settings import Settings
from edge_runtime.kiosk.station import Station

_BACKLOG = 128
"""As many may be accepted at once, before any that gave way to them are closed."""


class Server(uvicorn.Server):
    """Ready to accept connections at `url` once it is made; `serve_forever` answers them."""

    def __init__(self, settings: Settings) -> None:
        _check_tls(settings)
        self._socket = _listen(settings)
        try:
            self.station = Station(settings)
        except BaseException:
            self._socket.close()
            raise
        host = socket.gethostname() if settings.host in ("0.0.0.0", "::") else settings.host
        host = f"[{host}]" if ":" in host else host
        scheme = "https" if settings.tls_cert else "http"
        self.url = f"{scheme}://{host}:{self._socket.getsockname()[1]}"
        logging.getLogger("python_multipart").disabled = True  # It quotes what it cannot parse.
        logging.getLogger("python_multipart.multipart").disabled = True
        config = uvicorn.Config(
            create_app(self.station, self._socket.connections),
            loop="asyncio",  # Its selector calls the listener's own `accept`.
            log_config=None,
            access_log=False,  # A search is part of the address, and names a patient.
            proxy_headers=False,
            server_header=False,
            ws="none",
            backlog=_BACKLOG,
            timeout_graceful_shutdown=10,
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
        )
        super().__init__(config)

    def serve_forever(self) -> None:
        self.run([self._socket])


def _check_tls(settings: Settings) -> None:
    if settings.tls_cert is None or settings.tls_key is None:
        return
    for path in (settings.tls_cert, settings.tls_key):
        path.open("rb").close()
    try:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except ssl.SSLError as error:
        raise EdgeDermError(
            f"{settings.tls_cert}, {settings.tls_key}: "
            "not a certificate and its unencrypted key, in PEM form"
        ) from error


def _listen(settings: Settings) -> Listener:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server(
            (settings.host, settings.port), family=family, backlog=_BACKLOG
        )
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise EdgeDermError(f"cannot listen on {settings.host}:{settings.port}: {cause}") from error
    # asyncio sets this only on sockets of its own making. Without it each reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return Listener(listener)
