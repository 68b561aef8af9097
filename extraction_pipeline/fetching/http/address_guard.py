"""Keeps a public site from leading a request to a private address."""

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.resolver import ThreadedResolver

from extraction_pipeline.fetching.pages import PageError

NAT64 = ip_network("64:ff9b::/96")


def is_public(address: str) -> bool:
    """Return True for a public IP address, judging an IPv4 address inside an IPv6 one by itself."""
    parsed = ip_address(address)
    if isinstance(parsed, IPv6Address):
        translated = IPv4Address(parsed.packed[-4:]) if parsed in NAT64 else None
        parsed = parsed.ipv4_mapped or parsed.sixtofour or translated or parsed
    return parsed.is_global and not parsed.is_multicast


def is_loopback(host: str) -> bool:
    """Return True if a host is a loopback address or a `localhost` name."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"


class GuardedResolver(AbstractResolver):
    """Resolve host names, and hold each host to what it first was: public or private.

    Connections resolve through it, so a name cannot pass the check and then turn private.
    """

    def __init__(self) -> None:
        self._system = ThreadedResolver()
        self._private: dict[str, bool] = {}

    async def check(self, host: str, *, may_be_private: bool) -> bool:
        """Return True if the host is private. Raise PageError if it is and may not be."""
        if host not in self._private:
            self._private.setdefault(host, await self._looks_private(host))
        if self._private[host] and not may_be_private:
            raise _refusal(host)
        return self._private[host]

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        """Resolve a host, leaving out the private addresses of one that was public."""
        found = await self._system.resolve(host, port, family)
        public = [result for result in found if is_public(result["host"])]
        if self._private.setdefault(host, not public):
            return found
        if not public:
            raise _refusal(host)
        return public

    async def close(self) -> None:
        """Close the system resolver."""
        await self._system.close()

    async def _looks_private(self, host: str) -> bool:
        try:
            return not is_public(host)
        except ValueError:
            pass  # a name, not an address
        try:
            found = await self._system.resolve(host, 0, socket.AF_UNSPEC)
        except (OSError, UnicodeError):
            # Behind a proxy, only the proxy may know the name.
            return is_loopback(host)
        return not any(is_public(result["host"]) for result in found)


def _refusal(host: str) -> PageError:
    return PageError(
        "refused", f"a public site leads to the private address {host}; list it to allow it"
    )
