"""A SOCKS5 proxy on loopback that connects to public addresses only.

Chromium resolves names by itself. Sending it through here holds every connection that a public
page makes, from frames, workers and sockets too, to the address that was checked.
"""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from extraction_pipeline.fetching.http.address_guard import GuardedResolver
from extraction_pipeline.fetching.pages import PageError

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
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(NO_AUTHENTICATION)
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
