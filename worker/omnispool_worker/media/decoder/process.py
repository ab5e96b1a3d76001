"""The decoder processes. Run as a module, this loads the libraries once and forks decoders."""

import time

from omnispool.errors import Code, PermanentFault
from omnispool.runtime.isolated_process import Connection, serve_by_forking
from omnispool.runtime.log_privacy import print_traceback
from omnispool.text import storable
from omnispool_worker.media.audio import silero
from omnispool_worker.media.decoder.block_file import BlockFile
from omnispool_worker.media.decoder.messages import (
    CommandDone,
    DecoderCommand,
    Failure,
    ReadRequest,
)
from omnispool_worker.media.decoder.wire_format import DECODER_MESSAGES

# A decoder with nothing to report sends None at most this often, to show that it has not hung. This
# is CPU time, so that the number of messages depends on the file, not on the machine's load.
_SIGN_OF_LIFE_SECONDS = 0.5
# Decoders run at a lower priority than the engine, since decoding ahead of it gains nothing. The
# difference is small, so that a busy engine doesn't starve them.
_NICENESS = 5


def _decode(command: DecoderCommand, connection: Connection) -> None:
    def fetch(offset: int, length: int) -> bytes:
        connection.send(ReadRequest(offset, length))
        data: bytes = connection.receive()
        return data

    file = BlockFile(connection.receive(), fetch)  # the message received is the file's size
    last_sent = time.process_time()
    try:
        for message in command.run(file):
            if message is not None or time.process_time() - last_sent > _SIGN_OF_LIFE_SECONDS:
                connection.send(message)
                last_sent = time.process_time()
        connection.send(CommandDone())
    except PermanentFault as fault:
        connection.send(Failure(Code(fault.code), fault.message))
    except ConnectionError:
        raise  # the job was stopped
    except Exception as error:
        print_traceback(error)
        message = f"{command.name} could not be decoded ({type(error).__name__}: {error})."
        connection.send(Failure(Code.UNREADABLE_MEDIA, storable(message)))


if __name__ == "__main__":
    silero.load_model()
    serve_by_forking(_decode, DECODER_MESSAGES, _NICENESS)
