from collections import Counter
from types import SimpleNamespace

from celery.worker import state

from omnispool.queue.consumer import _Room
from omnispool.queue.publisher import PRIORITY_STEPS


class Message:
    def __init__(self, name, when_read=lambda: None):
        self.id, self._when_read = name, when_read

    @property
    def delivery_info(self):
        self._when_read()
        return {"priority": PRIORITY_STEPS["low"]}


def test_a_job_may_end_while_the_messages_that_are_held_are_counted():
    def end_all():
        for message in messages:
            state.task_ready(message)

    messages, counted = [Message(name, end_all) for name in "abc"], []
    for message in messages:
        state.task_reserved(message)
    slots = SimpleNamespace(open_priorities=lambda taken: counted.append(taken) or [])
    _Room(lambda: True, slots).update()
    assert counted == [Counter(low=3)]
