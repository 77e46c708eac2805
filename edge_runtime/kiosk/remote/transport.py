"""One HTTP exchange, bounded in time and size. It follows no redirect."""

import asyncio
from typing import NamedTuple

import httpx2

_SLOWEST_BYTES_A_SECOND = 4000
_MAX_REPLY_BYTES = 60_000_000


class LinkError(Exception):
    """Its text is a key under `link` in the wording, or an HTTP status."""

    def __init__(
        self, problem: str, is_down: bool = False, is_refusal: bool = False, reason: str = ""
    ) -> None:
        super().__init__(problem)
        self.is_down = is_down
        """Whether other cases would meet the same fault."""
        self.is_refusal = is_refusal
        """Whether the same request would only fail again."""
        self.reason = reason
        """The server's own words. They may quote the patient, so they are never logged."""


class Reply(NamedTuple):
    status: int
    media_type: str
    content: bytes


def exchange(url: httpx2.URL, headers: dict[str, str], body: bytes | None, stall: float) -> Reply:
    """A POST if there is a body. `stall` is how many seconds of silence to bear."""
    seconds = 2 * stall + len(body or b"") / _SLOWEST_BYTES_A_SECOND
    try:
        return asyncio.run(asyncio.wait_for(_exchange(url, headers, body, stall), seconds))
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        problem = "untrusted" if "CERTIFICATE" in str(error) else "unreachable"
        raise LinkError(problem, is_down=True) from error
    except (asyncio.TimeoutError, httpx2.TimeoutException) as error:
        raise LinkError("stalled") from error
    except httpx2.HTTPError as error:
        raise LinkError("broken") from error


async def _exchange(
    url: httpx2.URL, headers: dict[str, str], body: bytes | None, stall: float
) -> Reply:
    is_local = url.scheme == "http"  # Such a request must not reach a proxy in clear.
    async with (
        httpx2.AsyncClient(timeout=stall, trust_env=not is_local) as client,
        client.stream("POST" if body else "GET", url, content=body, headers=headers) as reply,
    ):
        content = bytearray()
        async for chunk in reply.aiter_bytes():
            content += chunk
            if len(content) > _MAX_REPLY_BYTES:
                raise LinkError("too_large")
        return Reply(reply.status_code, reply.headers.get("content-type", ""), bytes(content))
