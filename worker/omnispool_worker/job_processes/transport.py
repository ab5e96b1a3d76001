"""Pickled messages between two of a worker's own processes, with large arrays in shared memory.

Pickle is safe here, since neither side parses users' media. Decoders have a format of their own.
"""

import asyncio
import os
import pickle
import socket
from collections import deque
from collections.abc import Callable
from typing import Any

from omnispool.runtime.memory_files import read_parts, write_parts

_MAX_PACKET_BYTES = 64 * 1024


def connected_pair() -> tuple[socket.socket, socket.socket]:
    """Returns a pair of sockets that preserve message boundaries."""
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def _pack(message: object) -> tuple[bytes, list[int]]:
    """Returns a packet, plus a shared-memory descriptor if the message is large or has arrays."""
    buffers: list[pickle.PickleBuffer] = []
    body = pickle.dumps(message, protocol=5, buffer_callback=buffers.append)
    if not buffers and len(body) < _MAX_PACKET_BYTES:
        return body, []
    descriptor, places = write_parts("omnispool", [memoryview(body), *(b.raw() for b in buffers)])
    return pickle.dumps(places), [descriptor]


def _unpack(packet: bytes, descriptors: list[int]) -> Any:
    if not descriptors:
        return pickle.loads(packet)
    body, *buffers = read_parts(descriptors[0], pickle.loads(packet))
    return pickle.loads(body, buffers=buffers)  # the arrays are views of the shared memory


class Transport:
    """Sends and receives messages on the running event loop, without blocking it."""

    def __init__(
        self,
        connection: socket.socket,
        on_message: Callable[[Any], None],
        on_close: Callable[[], None],
    ) -> None:
        self.is_open = True
        self._connection, self._on_message, self._on_close = connection, on_message, on_close
        self._unsent: deque[tuple[bytes, list[int]]] = deque()
        self._loop = asyncio.get_running_loop()
        connection.setblocking(False)
        self._loop.add_reader(connection, self._receive)

    def send(self, message: object) -> None:
        """Queues the message. It is dropped if the other side has gone."""
        if self.is_open:
            self._unsent.append(_pack(message))
            if len(self._unsent) == 1 and not self._flush():
                self._loop.add_writer(self._connection, self._flush_later)

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._loop.remove_reader(self._connection)
            self._loop.remove_writer(self._connection)
            self._connection.close()
            while self._unsent:
                self._drop_first()
            self._on_close()

    def _flush(self) -> bool:
        while self._unsent:
            packet, descriptors = self._unsent[0]
            try:
                socket.send_fds(self._connection, [packet], descriptors)
            except BlockingIOError:
                return False
            except OSError:
                self._loop.call_soon(self.close)
            self._drop_first()
        return True

    def _flush_later(self) -> None:
        if self._flush():
            self._loop.remove_writer(self._connection)

    def _drop_first(self) -> None:
        for descriptor in self._unsent.popleft()[1]:
            os.close(descriptor)

    def _receive(self) -> None:
        while self.is_open:
            try:
                packet, descriptors, _, _ = socket.recv_fds(self._connection, _MAX_PACKET_BYTES, 1)
                if not packet:
                    raise EOFError
                self._on_message(_unpack(packet, descriptors))
            except BlockingIOError:
                return
            except (EOFError, ConnectionError):
                self.close()
            except Exception:
                self.close()  # a lost message would leave its sender waiting for ever
                raise
