"""The helper processes. Run as a module, this loads the libraries once and forks decoders.

A decoder has one file at a time, so it can be killed at any moment and harms no other job.
"""

import gc
import os
import signal
import socket
import sys
import time
from typing import Any

from omnispool.errors import Code, PermanentFault
from omnispool.runtime.log_privacy import keep_helper_private, print_traceback
from omnispool.runtime.processes import collect_children, die_with_parent
from omnispool.text import storable
from omnispool_worker.media.audio import silero
from omnispool_worker.media.decoder.block_file import BlockFile
from omnispool_worker.media.decoder.messages import (
    CommandDone,
    DecoderCommand,
    Failure,
    ReadRequest,
)
from omnispool_worker.media.decoder.wire_format import LENGTH, decode, encode

_SIGN_OF_LIFE_SECONDS = 0.5  # of CPU time, so that their number is a measure of the file
# Below the engine, which they would only outrun, but not so low that a busy engine starves them.
_NICENESS = 5


def _decode(connection: socket.socket) -> None:
    incoming = connection.makefile("rb")

    def receive() -> Any:
        (length,) = LENGTH.unpack(incoming.read(LENGTH.size))
        return decode(incoming.read(length))

    def fetch(offset: int, length: int) -> bytes:
        connection.sendall(encode(ReadRequest(offset, length)))
        data: bytes = receive()
        return data

    connection.sendall(encode(os.getpid()))
    while True:  # until the worker hangs up, which it does after any error
        command, size = receive(), receive()
        _run(command, BlockFile(size, fetch), connection)


def _run(command: DecoderCommand, file: BlockFile, connection: socket.socket) -> None:
    last_sent = time.process_time()
    try:
        for message in command.run(file):
            if message is not None or time.process_time() - last_sent > _SIGN_OF_LIFE_SECONDS:
                connection.sendall(encode(message))
                last_sent = time.process_time()
        connection.sendall(encode(CommandDone()))
    except PermanentFault as fault:
        connection.sendall(encode(Failure(Code(fault.code), fault.message)))
    except ConnectionError:
        raise  # the job was stopped
    except Exception as error:
        print_traceback(error)
        message = f"{command.name} could not be decoded ({type(error).__name__}: {error})."
        connection.sendall(encode(Failure(Code.UNREADABLE_MEDIA, storable(message))))


def _serve(control: socket.socket) -> None:
    silero.load_model()
    keep_helper_private()
    os.nice(_NICENESS)
    signal.signal(signal.SIGCHLD, collect_children)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a draining worker still needs its decoders
    gc.freeze()  # so that children do not copy pages just to scan them
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        if os.fork() == 0:
            try:
                control.close()
                die_with_parent()
                _decode(socket.socket(fileno=descriptors[0]))
            finally:
                os._exit(0)
        os.close(descriptors[0])


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
