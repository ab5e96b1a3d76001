"""Decides which network addresses the service may connect to for a user, to prevent SSRF."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

import httpx

from omnispool.errors import Code, Refusal

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NOT_PUBLIC = (
    # Listed because `is_global` is wrongly true for most of this range in early Python 3.11 and
    # 3.12.
    IPv4Network("192.0.0.0/24"),
    IPv4Network("168.63.129.16/32"),  # Azure's host agent
    IPv6Network("2001::/23"),
)


def is_allowed(address: Address, allowed_networks: Sequence[Network]) -> bool:
    """Returns whether an address is public, or in a network that the operator allows."""
    if isinstance(address, IPv6Address):
        # IPv4-mapped, 6to4 and NAT64 addresses are judged by the IPv4 address that they lead to.
        inner = address.ipv4_mapped or address.sixtofour
        if address in _NAT64:
            inner = IPv4Address(int(address) & 0xFFFFFFFF)
        address = inner or address
    if any(address in network for network in allowed_networks):
        return True
    if isinstance(address, IPv6Address) and address not in _GLOBAL_UNICAST:
        return False
    special = address.is_multicast or any(address in network for network in _NOT_PUBLIC)
    return address.is_global and not special


def not_allowed_message(host: str) -> str:
    return (
        f"{host} is, or resolves to, a private, loopback or link-local address. The operator can "
        "allow its network in OMNISPOOL_ALLOWED_NETWORKS."
    )


def parse_url(text: str, param: str | None = None) -> httpx.URL:
    """Parses an http(s) URL, and raises a Refusal for anything else."""
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(text.strip())  # a pasted URL often has white space around it
        # Encoding raises a ValueError for a host name that the DNS resolver would reject.
        url.raw_host.decode().encode("idna")
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 65536:
            return url
    raise Refusal(Code.INVALID_URI, "This is not a valid http:// or https:// URL.", param=param)


def check_url(text: str, allowed_networks: Sequence[Network], param: str) -> None:
    """Refuses a URL that is invalid, or whose host is `localhost` or a forbidden IP address.

    This is only an early check, without DNS. `guarded_request` checks names when it resolves them.
    """
    host = parse_url(text, param).host
    address = _literal_address("127.0.0.1" if host.rstrip(".") == "localhost" else host)
    if address and not is_allowed(address, allowed_networks):
        raise Refusal(Code.ADDRESS_NOT_ALLOWED, not_allowed_message(host), param=param, status=403)


def _literal_address(host: str) -> Address | None:
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host))  # accepts forms like 0x7f.1 and 2130706433
    return None
