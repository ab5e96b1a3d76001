"""The client's HTTP: retries, streams, and error replies as exceptions."""

import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import IO, Any

import httpx

from omnispool.errors import Code, Outage, Refusal

_RETRIED_STATUSES = {429, 502, 503, 504}
_LONGEST_PAUSE_SECONDS = 60
_LONGEST_OUTAGE_SECONDS = 120
_LONGEST_BACKOFF_SECONDS = 5


class Transport:
    """Sends the client's requests with its API key, and retries them."""

    def __init__(
        self, url: str, api_key: str, retries: int, sender: httpx.BaseTransport | None = None
    ) -> None:
        self.retries = retries
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {api_key.strip()}"},
            timeout=httpx.Timeout(120, connect=10),
            transport=sender,
        )

    def sleep(self, seconds: float) -> None:
        """Pauses between two requests. The asyncio client overrides this method."""
        time.sleep(seconds)

    def put_signed(self, url: str, content: bytes) -> None:
        """Sends one part of an upload to a presigned S3 URL, without the API key."""
        self.request("PUT", url, content=content, auth=_without_key)

    def close(self) -> None:
        self._http.close()

    def request(
        self,
        method: str,
        path: str,
        *,
        repeatable: bool = True,
        stream: bool = False,
        auth: Any = httpx.USE_CLIENT_DEFAULT,
        **options: Any,
    ) -> httpx.Response:
        """Returns a successful reply or raises. A lost connection or a busy service is retried.

        A request that is not `repeatable` is sent again only if it cannot have had an effect.
        With `stream`, a successful reply's body is left unread.
        """
        retries, reply_was_lost = self.retries, False
        retried_statuses = _RETRIED_STATUSES if repeatable else (429,)
        for attempt in range(retries + 1):
            pause = 0.25 * 2**attempt
            try:
                request = self._http.build_request(method, path, **options)
                reply = self._http.send(request, stream=stream, auth=auth)
                if not reply.is_success:
                    reply.read()
            except httpx.TransportError as error:
                reply_was_lost |= not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
                if attempt == retries or (reply_was_lost and not repeatable):
                    raise Outage(f"Cannot reach {_origin(error.request)}: {error}") from error
            else:
                # A 404 for a retried DELETE means that the try whose reply was lost succeeded.
                is_gone = reply_was_lost and (method, reply.status_code) == ("DELETE", 404)
                if reply.is_success or is_gone:
                    return reply
                reply_was_lost |= reply.status_code in (502, 504)
                if reply.status_code not in retried_statuses or attempt == retries:
                    break
                pause = _retry_after(reply) or pause
            self.sleep(min(pause, _LONGEST_PAUSE_SECONDS))
        raise _refusal(reply)

    @contextmanager
    def stream(
        self, path: str, headers: dict[str, str] | None = None, **params: str
    ) -> Iterator[httpx.Response]:
        """Sends a GET, and yields the reply with its body unread. Once begun, it is not retried."""
        reply = self.request("GET", path, stream=True, params=params, headers=headers)
        try:
            with closing(reply):
                yield reply
        except httpx.TransportError as error:
            raise Outage(f"The download from {self._http.base_url} broke off: {error}") from error


class OutageBackoff:
    """Paces the retries of a long wait or a stream while the API is unavailable.

    `Transport.request` gives up after a few tries. A caller who waits for a job should outlast a
    restart of the API, so this goes on for two minutes, unless the client has `retries=0`.
    """

    def __init__(self, http: Transport) -> None:
        self._http = http
        self._failures, self._failing_since = 0, 0.0

    def reset(self) -> None:
        """Records that the API has answered, so that the next failure begins a new outage."""
        self._failures = 0

    def pause_or_raise(self, error: Outage | Refusal, seconds_left: float = math.inf) -> None:
        """Sleeps before the next try. Raises the error if it is permanent or time has run out."""
        if not self._failures:
            self._failing_since = time.monotonic()
        is_transient = isinstance(error, Outage) or error.status in _RETRIED_STATUSES
        is_overdue = time.monotonic() - self._failing_since > _LONGEST_OUTAGE_SECONDS
        if not is_transient or is_overdue or seconds_left <= 0 or not self._http.retries:
            raise error
        asked = error.retry_after if isinstance(error, Refusal) else None
        pause = asked or min(0.25 * 2**self._failures, _LONGEST_BACKOFF_SECONDS)
        self._http.sleep(min(pause, seconds_left, _LONGEST_PAUSE_SECONDS))
        self._failures += 1


class FileBody:
    """A request body that rewinds its file each time it is sent, so that a retry sends it all."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        yield from iter(lambda: self._file.read(1 << 20), b"")


def lines(reply: httpx.Response) -> Iterator[bytes]:
    """Yields a reply's lines.

    httpx's `iter_lines` also splits at characters such as U+2028, which a JSON string may hold.
    """
    rest = b""
    for chunk in reply.iter_bytes():
        *complete, rest = (rest + chunk).split(b"\n")
        yield from complete


def _without_key(request: httpx.Request) -> httpx.Request:
    del request.headers["Authorization"]
    return request


def _origin(request: httpx.Request) -> str:
    return f"{request.url.scheme}://{request.url.netloc.decode()}"


def _retry_after(reply: httpx.Response) -> int | None:
    value = reply.headers.get("Retry-After", "")
    return int(value) if value.isdecimal() else None


def _refusal(reply: httpx.Response) -> Refusal:
    try:
        error = reply.json()["error"]
        code, message, param = error["code"], error["message"], error["param"]
    except (ValueError, KeyError, TypeError):  # a proxy answered, not the API
        code, message, param = Code.UNAVAILABLE, f"The server answered {reply.status_code}.", None
        if reply.status_code == 413:
            code = Code.REQUEST_TOO_LARGE
            message += " A proxy limits a request's size, as nginx does by `client_max_body_size`."
    return Refusal(
        code, message, param=param, status=reply.status_code, retry_after=_retry_after(reply)
    )
