"""Keep a public site from leading a request or the browser to a private address.

A page could link or redirect to a machine inside the user's network. Such an address is fetched
only if the user listed it, or if it was reached from a private address.

Plain requests are checked by `GuardedResolver`. Chromium resolves names by itself, so public pages
are routed through `public_tunnel`, a SOCKS5 proxy on loopback that uses the same resolver. That
covers every connection of the page, including those of frames, workers and sockets.
"""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.resolver import ThreadedResolver

from extraction_pipeline.fetching.pages import PageError

NAT64 = ip_network("64:ff9b::/96")  # IPv6 addresses that stand for IPv4 ones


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
    """Resolve host names, and pin each host as public or private on its first lookup.

    Connections resolve through this too, so a name cannot pass the check and then switch to a
    private address (DNS rebinding).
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
        # On its first lookup, a host is pinned as private if it has no public address.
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


# Messages of the SOCKS5 protocol (RFC 1928).
NO_AUTHENTICATION = b"\x05\x00"
CONNECT_BY_NAME = b"\x05\x01\x00\x03"  # Chromium sends even an IP address as a name
CONNECTED = b"\x05\x00\x00\x01" + bytes(6)

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@asynccontextmanager
async def public_tunnel(resolver: GuardedResolver) -> AsyncIterator[int]:
    """Run the proxy while the context is open, and yield its port."""
    open_tunnels: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(_serve(resolver, reader, writer))
        open_tunnels.add(task)
        task.add_done_callback(open_tunnels.discard)

    server = await asyncio.start_server(accept, "127.0.0.1", 0)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for task in open_tunnels:
            task.cancel()


async def _serve(
    resolver: GuardedResolver, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        # The greeting is a version, a count, and that many ways to authenticate, which we ignore.
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(NO_AUTHENTICATION)
        # The request is four fixed bytes, the length of the host's name, the name and the port.
        request = await reader.readexactly(5)
        if request.startswith(CONNECT_BY_NAME):
            host = (await reader.readexactly(request[4])).decode("ascii").strip("[]")
            port = int.from_bytes(await reader.readexactly(2))
            far_reader, far_writer = await _connect(resolver, host, port)
            writer.write(CONNECTED)
            await asyncio.gather(_pump(reader, far_writer), _pump(far_reader, writer))
    except (OSError, EOFError, UnicodeError, PageError):
        pass  # the browser sees a failed connection
    finally:
        writer.close()


async def _connect(resolver: GuardedResolver, host: str, port: int) -> Streams:
    """Connect to a public host by its first address that works. All but the last get 5 seconds."""
    await resolver.check(host, may_be_private=False)
    *others, last = await resolver.resolve(host, port, socket.AF_UNSPEC)
    for result in others:
        with suppress(OSError):
            return await asyncio.wait_for(asyncio.open_connection(result["host"], port), 5)
    return await asyncio.open_connection(last["host"], port)


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Copy bytes from one stream to the other until either closes."""
    try:
        with suppress(OSError):
            while chunk := await reader.read(65_536):
                writer.write(chunk)
                await writer.drain()
    finally:
        writer.close()
