"""Room for real users: a connection that only waits or trickles gives way to a new one."""

import math
import socket
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

MAX_CONNECTIONS = 256
"""Far below the 1,024 open files that a process is usually allowed."""
MAX_UPLOADS_AT_ONCE = 64
_SLOW_BYTES_A_SECOND, _GRACE_SECONDS = 20_000, 1
_CROWDED_SECONDS = 60

Client = tuple[str, int]


@dataclass
class Transfer:
    """A request under way."""

    is_upload: bool
    is_whole: bool
    size: int = 0
    started: float = field(default_factory=time.monotonic)

    def pace(self) -> float:
        """Bytes a second, or infinity where there is nothing to hold against it."""
        age = time.monotonic() - self.started
        return math.inf if self.is_whole or age < _GRACE_SECONDS else self.size / age


class Connections:
    """Only the event loop's thread changes it."""

    def __init__(self) -> None:
        self._sockets: dict[Client, socket.socket] = {}
        self._transfers: dict[Client, Transfer] = {}
        self._crowded_until = 0.0

    @property
    def is_crowded(self) -> bool:
        """Whether an upload has lately been cut off or turned away for lack of room."""
        return time.monotonic() < self._crowded_until

    def add(self, client: Client, connection: socket.socket) -> None:
        if len(self._sockets) >= MAX_CONNECTIONS:
            self._sockets = {c: s for c, s in self._sockets.items() if s.fileno() >= 0}
        if len(self._sockets) >= MAX_CONNECTIONS:
            held = Counter(address for address, _ in self._sockets)
            # The idlest of the address that holds most, and of equals the oldest.
            self._drop(min(self._sockets, key=lambda c: (-held[c[0]], self._pace_of(c))))
        self._sockets[client] = connection

    def begin(self, client: Client, transfer: Transfer) -> bool:
        """Whether there is room for it."""
        uploads = (
            [c for c, t in self._transfers.items() if t.is_upload] if transfer.is_upload else []
        )
        if len(uploads) >= MAX_UPLOADS_AT_ONCE:
            self._crowded_until = time.monotonic() + _CROWDED_SECONDS
            if self._pace_of(slowest := min(uploads, key=self._pace_of)) > _SLOW_BYTES_A_SECOND:
                return False
            self._drop(slowest)
        self._transfers[client] = transfer
        return True

    def end(self, client: Client, transfer: Transfer) -> None:
        if self._transfers.get(client) is transfer:
            del self._transfers[client]

    def _pace_of(self, client: Client) -> float:
        return transfer.pace() if (transfer := self._transfers.get(client)) else -1

    def _drop(self, client: Client) -> None:
        self._transfers.pop(client, None)
        with suppress(KeyError, OSError):  # The loop then sees its end, and closes it.
            self._sockets.pop(client).shutdown(socket.SHUT_RDWR)


class Listener(socket.socket):
    """Counts connections from the moment that they are accepted, before any TLS handshake."""

    def __init__(self, listening: socket.socket) -> None:
        super().__init__(fileno=listening.detach())
        self.connections = Connections()

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        self.connections.add((address[0], address[1]), connection)
        return connection, address
