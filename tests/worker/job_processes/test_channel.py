import asyncio

import numpy as np
import psutil
import pytest

from omnispool.errors import Code, PermanentFault, TransientFault
from omnispool_worker.job_processes.channel import Channel, ChannelClosed
from omnispool_worker.job_processes.transport import connected_pair


class Service:
    def __init__(self):
        self.notes, self.began, self.ended = [], asyncio.Event(), asyncio.Event()

    def note(self, value):
        self.notes.append(value)

    async def echo(self, value):
        return value

    async def fail(self, error):
        raise error

    async def wait(self):
        self.began.set()
        try:
            await asyncio.Future()
        finally:
            self.ended.set()


def with_channel(test):
    async def run():
        service = Service()
        near, far = connected_pair()
        ours, theirs = Channel(near, None), Channel(far, service)
        try:
            await asyncio.wait_for(test(ours, theirs, service), 30)
        finally:
            ours.close()
            theirs.close()

    asyncio.run(run())


def test_values_of_any_size_arrive_whole_and_leave_no_file_open():
    async def test(ours, _theirs, _service):
        files = psutil.Process().num_fds()
        for size in (0, 1, 65_400, 65_536, 3_000_000):
            assert await ours.call("echo", "é" * (size // 2)) == "é" * (size // 2)
        arrays = [np.arange(count, dtype=np.float32) for count in (0, 3, 480_001, 0)]
        echoed = await ours.call("echo", arrays)
        assert all(map(np.array_equal, echoed, arrays))
        assert not echoed[2].flags.owndata, "it is a view of shared memory"
        del echoed
        await ours.call("echo", None)
        assert psutil.Process().num_fds() == files

    with_channel(test)


def test_more_messages_than_the_socket_holds_arrive_in_order():
    async def test(ours, _theirs, service):
        sent = [f"{number:10000}" for number in range(500)]
        for text in sent:
            ours.tell("note", text)
        await ours.call("echo", None)
        assert service.notes == sent

    with_channel(test)


def test_our_errors_cross_as_they_are_and_others_without_their_text():
    async def test(ours, _theirs, _service):
        with pytest.raises(PermanentFault) as ours_caught:
            await ours.call("fail", PermanentFault(Code.NO_AUDIO, "It is silent."))
        assert (ours_caught.value.code, ours_caught.value.message) == ("no_audio", "It is silent.")
        with pytest.raises(TransientFault) as other_caught:
            await ours.call("fail", KeyError("secret"))
        assert other_caught.value.code == "internal_error"
        assert "secret" not in other_caught.value.message

    with_channel(test)


def test_cancelling_a_call_cancels_it_on_the_other_side():
    async def test(ours, _theirs, service):
        call = asyncio.create_task(ours.call("wait"))
        await service.began.wait()
        call.cancel()
        await service.ended.wait()
        assert await ours.call("echo", 1) == 1

    with_channel(test)


def test_hanging_up_ends_the_calls_on_both_sides():
    async def test(ours, theirs, service):
        call = asyncio.create_task(ours.call("wait"))
        await service.began.wait()
        theirs.close()
        for waiting in (call, ours.call("echo", 1)):
            with pytest.raises(ChannelClosed):
                await waiting
        assert service.ended.is_set()

    with_channel(test)
