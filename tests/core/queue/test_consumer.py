from collections import Counter
from types import SimpleNamespace

from celery.worker import state

from omnispool.queue.consumer import _counting, _pool, _Room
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


def test_a_jobs_end_wakes_the_consumer_once_celery_has_let_its_message_go():
    events = []
    hub = SimpleNamespace(call_soon=lambda _callback: events.append("woken"))
    pool = _pool(_Room(lambda: True, SimpleNamespace(), hub=hub))(limit=1)
    pool.on_apply(lambda: events.append("ran"), (), {}, lambda _result: events.append("let go"))
    pool.executor.shutdown()
    assert events == ["ran", "let go", "woken"]


def test_one_alarm_at_a_time_looks_for_room_until_there_is_some():
    before_sleep, alarms, priorities = [], [], []
    hub = SimpleNamespace(
        call_soon=before_sleep.append, call_later=lambda _seconds, alarm: alarms.append(alarm)
    )
    room = _Room(lambda: True, SimpleNamespace(open_priorities=lambda _taken: priorities))
    _counting(room)(None).start(SimpleNamespace(hub=hub))
    before_sleep.pop()()
    assert len(alarms) == 1
    alarms.pop()()
    assert len(alarms) == 1
    priorities.append("high")
    alarms.pop()()
    assert room.open_steps == [PRIORITY_STEPS["high"]]
    assert alarms == []
