import asyncio
import os
import pickle
import signal
import socket
import struct
from contextlib import aclosing
from types import SimpleNamespace

import msgspec
import psutil
import pytest

from omnispool.errors import TransientFault
from omnispool.runtime.process_pool import _Member
from omnispool_worker.media.audio.speech import DecodeSpeech
from omnispool_worker.media.container import MediaName
from omnispool_worker.media.decoder import pool
from omnispool_worker.media.decoder.pool import Decoders
from tests.support.cluster import eventually
from tests.support.decoding import LIMITS, BytesSource
from tests.support.media import tone, wav

COMMAND = DecodeSpeech(MediaName("it"), LIMITS, voice_detection=False)
LONG = wav(tone(900))


@pytest.fixture
def decoders():
    decoders = Decoders(stall_seconds=2)
    yield decoders
    decoders.close()


def fork_server(decoders):
    return decoders._pool._fork_server.process


def processes(decoders):
    return fork_server(decoders).children()


def decode(decoders, source, after_first=lambda: None):
    async def run():
        async with aclosing(decoders.run(COMMAND, source)) as messages:
            while await anext(messages) is None:
                pass
            if await asyncio.to_thread(after_first) != "stop":
                return [message async for message in messages][-1].summary.duration
        return None

    return asyncio.run(run())


def test_a_decoder_reads_only_as_far_as_it_is_heard_and_dies_when_dropped(decoders):
    class Counting(BytesSource):
        furthest = 0

        async def read(self, offset, length):
            self.furthest = max(self.furthest, offset + length)
            return await super().read(offset, length)

    decode(decoders, source := Counting(LONG), lambda: "stop")
    assert source.furthest < len(LONG) / 3
    eventually(lambda: not processes(decoders))


@pytest.mark.parametrize(
    ("number", "cause"), [(signal.SIGKILL, "crashed"), (signal.SIGSTOP, "no progress")]
)
@pytest.mark.lengthy
def test_a_crash_or_a_hang_fails_that_file_only(decoders, number, cause):
    with pytest.raises(TransientFault, match=cause):
        decode(decoders, BytesSource(LONG), lambda: os.kill(processes(decoders)[0].pid, number))
    eventually(lambda: not processes(decoders))
    assert decode(decoders, BytesSource(LONG)) == 900


def test_a_decoder_is_reused_and_decoding_goes_on_after_their_parent_is_killed(decoders):
    assert [decode(decoders, BytesSource(wav(tone(seconds)))) for seconds in (2, 3)] == [2, 3]
    assert len(processes(decoders)) == 1
    fork_server(decoders).kill()
    fork_server(decoders).wait()
    assert decode(decoders, BytesSource(wav(tone(1)))) == 1


def test_decoders_yield_the_cpu_to_the_engine(decoders):
    decode(decoders, BytesSource(wav(tone(1))))
    (decoder,) = processes(decoders)
    assert decoder.nice() > psutil.Process().nice()
    # Where Linux groups processes by session, niceness only counts within one.
    assert os.getsid(decoder.pid) == os.getsid(0)


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def framed(body):
    return struct.pack("<Q", len(body)) + body


def packed(*message):
    return framed(msgspec.msgpack.encode(message))


@pytest.mark.parametrize(
    "sent",
    [
        lambda path: framed(pickle.dumps(MakesAFolder(path))),
        lambda path: packed("os.mkdir", [str(path)]),
        lambda _: packed(
            "Scene", {"kind": "audio", "start": 0, "end": 1, "audio": ["O", [1], bytes(8)]}
        ),
        lambda _: packed("Failure", {"code": "no such code", "message": ""}),
        lambda _: packed("ReadRequest", {"offset": 0, "length": 10**12}),
        lambda _: struct.pack("<Q", 2**60),
    ],
    ids=["pickle", "unlisted type", "array of objects", "wrong field", "huge read", "huge message"],
)
def test_what_a_decoder_sends_is_only_ever_data(decoders, tmp_path, monkeypatch, sent):
    ours, theirs = socket.socketpair()
    stand_in = SimpleNamespace(kill=lambda: None)
    monkeypatch.setattr(decoders._pool, "_start", lambda: _Member(ours, stand_in))
    with theirs:
        theirs.sendall(sent(tmp_path / "made"))
        with pytest.raises(TransientFault, match="crashed"):
            decode(decoders, BytesSource(wav(tone(1))))
    assert list(tmp_path.iterdir()) == []


def decode_together(decoders, sources):
    async def duration(source):
        return [message async for message in decoders.run(COMMAND, source)][-1].summary.duration

    async def run():
        return await asyncio.gather(*map(duration, sources))

    return asyncio.run(run())


def test_a_burst_of_clips_shares_a_decoder_for_each_core(decoders, monkeypatch):
    monkeypatch.setattr(pool, "_WAIT_FOR_IDLE_SECONDS", 60)
    decoders._cores = 2
    assert decode_together(decoders, [BytesSource(wav(tone(1)))] * 12) == [1] * 12
    assert len(processes(decoders)) <= 4


def test_files_that_stall_on_every_core_do_not_keep_a_clip_from_a_decoder(decoders):
    clip_was_read = asyncio.Event()

    class Stalling(BytesSource):
        async def read(self, offset, length):
            await asyncio.wait_for(clip_was_read.wait(), 20)
            return await super().read(offset, length)

    class Clip(BytesSource):
        async def read(self, offset, length):
            clip_was_read.set()
            return await super().read(offset, length)

    decoders._cores, sound = 2, wav(tone(1))
    assert decode_together(decoders, [Stalling(sound), Stalling(sound), Clip(sound)]) == [1] * 3


def test_decoding_starts_no_threads(decoders):
    for _ in range(3):
        decode(decoders, BytesSource(wav(tone(1))))
    assert [decoder.num_threads() for decoder in processes(decoders)] == [1]


def test_a_clip_that_waits_to_be_taken_keeps_no_decoder(decoders):
    async def run():
        waiting = [decoders.run(COMMAND, BytesSource(wav(tone(seconds)))) for seconds in (1, 2, 3)]
        for messages in waiting:
            await anext(messages)
        return [[each async for each in messages][-1].summary.duration for messages in waiting]

    assert asyncio.run(run()) == [1, 2, 3]
    assert len(processes(decoders)) == 1
