"""Makes HTTP requests to URLs that users supply, connecting only to allowed addresses."""

import asyncio
import re
import socket
import ssl
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import cache
from ipaddress import ip_address

import httpx

from omnispool import __version__
from omnispool.errors import Code, PermanentFault, Refusal, TransientFault
from omnispool.net.addresses import Network, is_allowed, not_allowed_message, parse_url

MAX_REDIRECTS = 10
_TIMEOUT = httpx.Timeout(None, connect=10)
# Matches the raw bytes that httpx quotes in an error about a malformed reply. They are removed
# because they may echo the URL's path, which can be a secret.
_QUOTED_BYTES = re.compile(r""":? *(?:bytearray\()?\bb['"].*""", re.DOTALL)
# DNS lookups cannot be cancelled. They get a pool of their own, so that slow ones do not use up the
# event loop's default threads.
_resolvers = ThreadPoolExecutor(256, "dns")


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


async def resolve(host: str) -> list[str]:
    lookup = _resolvers.submit(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
    found = await asyncio.wrap_future(lookup)
    return list(dict.fromkeys(str(info[4][0]) for info in found))


@asynccontextmanager
async def guarded_request(
    method: str,
    target: str,
    allowed_networks: Sequence[Network],
    headers: dict[str, str] | None = None,
    content: bytes | None = None,
    header_seconds: float = 60,
    *,
    follow_redirects: bool = True,
) -> AsyncIterator[httpx.Response]:
    """Sends a request, and yields the response with its body unread.

    The host of each redirect is resolved and checked, and the connection goes to the checked
    address, so DNS rebinding cannot bypass the check. Each server has `header_seconds` to send its
    headers. The caller must limit the time for reading the body.
    """
    url = parse_url(target)
    headers = {"User-Agent": f"omnispool/{__version__}", **(headers or {})}
    # Other methods follow only the redirects that preserve the method.
    followed = {301, 302, 303, 307, 308} if method == "GET" else {307, 308}
    try:
        for _ in range(MAX_REDIRECTS + 1):
            addresses = await _checked_addresses(url, allowed_networks)
            # Use a bare transport, which has no proxies, cookies, redirects or shared connections.
            async with httpx.AsyncHTTPTransport(verify=_tls()) as transport:
                request = httpx.Request(method, url, headers=headers, content=content)
                response = await _send(transport, request, addresses, header_seconds)
                is_redirect = response.status_code in followed and "Location" in response.headers
                if not (is_redirect and follow_redirects):
                    yield response
                    return
            url = _redirect_target(url, response.headers["Location"])
    except (httpx.HTTPError, socket.gaierror, ssl.SSLError) as error:
        cause = _QUOTED_BYTES.sub("", str(error)) or type(error).__name__
        raise TransientFault(
            Code.FETCH_FAILED, f"The request to {url.host} failed: {cause}."
        ) from None
    raise PermanentFault(Code.FETCH_FAILED, f"More than {MAX_REDIRECTS} redirects in a row.")


async def _checked_addresses(url: httpx.URL, allowed_networks: Sequence[Network]) -> list[str]:
    resolved = await resolve(url.raw_host.decode())
    addresses = [found for found in resolved if is_allowed(ip_address(found), allowed_networks)]
    if not addresses:
        raise PermanentFault(Code.ADDRESS_NOT_ALLOWED, not_allowed_message(url.host))
    return addresses


async def _send(
    transport: httpx.AsyncHTTPTransport,
    request: httpx.Request,
    addresses: list[str],
    header_seconds: float,
) -> httpx.Response:
    url = request.url
    if url.userinfo:
        next(httpx.BasicAuth(url.username, url.password).auth_flow(request))
    # Connect to the IP address, but keep the name in the Host header and the certificate check.
    request.extensions = {"sni_hostname": url.raw_host.decode(), "timeout": _TIMEOUT.as_dict()}
    for address in addresses:
        request.url = url.copy_with(host=address)
        try:
            # Time the headers as a whole, since a server could send them one byte at a time.
            async with asyncio.timeout(header_seconds):
                return await transport.handle_async_request(request)
        except TimeoutError:
            raise httpx.ReadTimeout(f"no reply within {header_seconds:g} s") from None
        except (httpx.ConnectError, httpx.ConnectTimeout):
            if address == addresses[-1]:
                raise
    raise AssertionError("there is always an address")


def _redirect_target(url: httpx.URL, location: str) -> httpx.URL:
    try:
        return parse_url(str(url.join(location)))
    except (Refusal, httpx.InvalidURL, ValueError):
        message = f"{url.host} redirected to something that is not an http(s) URL."
        raise PermanentFault(Code.FETCH_FAILED, message) from None
