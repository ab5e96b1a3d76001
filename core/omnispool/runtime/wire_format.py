"""The messages to and from isolated processes, as MessagePack with a length in front.

An isolated process handles input from anyone, and may have been subverted by it. So its messages
are never unpickled: each must be of a listed type, and every field is checked against its
annotation.
"""

import socket
import struct
from asyncio import StreamReader
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

LENGTH = struct.Struct("<Q")
# Far above the largest message, which is a scene of video that fills a model's context.
_MAX_MESSAGE_BYTES = 2 * 1024**3


class MalformedMessage(Exception):
    """The bytes are not a message of one of the listed types."""


class WireFormat:
    """Writes and reads messages of the given types.

    `enc_hook` and `dec_hook` are passed to msgspec, to convert types that MessagePack lacks.
    """

    def __init__(
        self,
        types: Iterable[type],
        enc_hook: Callable[[Any], Any] | None = None,
        dec_hook: Callable[[Any, Any], Any] | None = None,
    ) -> None:
        self._types = {kind.__name__: kind for kind in types}
        self._enc_hook, self._dec_hook = enc_hook, dec_hook

    def encode(self, message: object) -> bytes:
        return msgspec.msgpack.encode([type(message).__name__, message], enc_hook=self._enc_hook)

    def decode(self, body: bytes) -> Any:
        try:
            name, fields = msgspec.msgpack.decode(body, type=tuple[str, msgspec.Raw])
            return msgspec.msgpack.decode(fields, type=self._types[name], dec_hook=self._dec_hook)
        except (msgspec.DecodeError, KeyError) as error:
            raise MalformedMessage(str(error)) from None

    def with_length(self, message: object) -> bytes:
        """Returns the message as it is sent over a socket."""
        body = self.encode(message)
        return LENGTH.pack(len(body)) + body

    def read(self, connection: socket.socket) -> Any:
        """Blocks until the next message has come. Raises EOFError if the other side hangs up."""
        length = _checked_length(_read_exactly(connection, LENGTH.size))
        return self.decode(_read_exactly(connection, length))

    async def read_async(self, reader: StreamReader) -> Any:
        """Waits for the next message. Raises EOFError if the other side hangs up."""
        length = _checked_length(await reader.readexactly(LENGTH.size))
        return self.decode(await reader.readexactly(length))


def _checked_length(header: bytes) -> int:
    length: int = LENGTH.unpack(header)[0]
    if length > _MAX_MESSAGE_BYTES:
        raise MalformedMessage(f"A message may not have {length} bytes.")
    return length


def _read_exactly(connection: socket.socket, length: int) -> bytes:
    data = b""
    while len(data) < length:  # a signal can cut even MSG_WAITALL short
        if not (more := connection.recv(length - len(data), socket.MSG_WAITALL)):
            raise EOFError
        data += more
    return data
