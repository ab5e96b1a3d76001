from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from itertools import count

from omnispool.queue.publisher import Lane
from omnispool.store.jobs.leases import Claim, Lease
from omnispool.store.jobs.turns import WaitingLine
from omnispool_worker.slots import JobSlots, NoJobCanStart
from tests.support.cluster import eventually

NUMBERS = count()


def first_of(line, count):
    return [Claim(Lease("job", next(NUMBERS)), None, line.owner, 1, {}, 0) for _ in range(count)]


def claim(slots, *owners, priority="normal", has_urls=False):
    """The next claim, when each of these owners has jobs waiting; None if there is no room."""
    lines = [
        WaitingLine(Lane("m", priority), owner, has_urls, False, datetime.min) for owner in owners
    ]

    with suppress(NoJobCanStart):
        return slots.claim_next(priority, lambda: lines, first_of)
    return None


def test_the_owner_who_holds_the_fewest_goes_next():
    slots = JobSlots(8, None)
    for _ in range(3):
        claim(slots, "a")
    assert "".join(claim(slots, "a", "b").owner for _ in range(5)) == "bbbab"


def test_with_one_slot_owners_go_round():
    slots, order = JobSlots(1, None), ""
    for _ in range(6):
        taken = claim(slots, "c", "a", "b")
        order += taken.owner
        slots.release(taken.lease)
    assert order == "abcabc"


def test_bulk_jobs_whose_downloads_end_still_leave_slots_for_others():
    slots = JobSlots(32, None)
    claims = list(iter(lambda: claim(slots, "a", priority="low", has_urls=True), None))
    for taken in claims:
        slots.end_download(taken.lease)
    assert len(claims) == 48
    assert slots.in_use == 24
    assert slots.open_priorities(Counter(low=48)) == ["high", "normal"]


def test_one_owner_cannot_take_every_download_by_using_each_priority():
    slots = JobSlots(4, None)
    for priority in ("low", "normal", "high"):
        while claim(slots, "a", priority=priority, has_urls=True):
            pass
    assert claim(slots, "b", has_urls=True)


def test_threads_that_wait_together_claim_in_one_batch_and_as_fairly():
    slots, batches = JobSlots(16, None), []
    lines = [WaitingLine(Lane("m", "normal"), owner, False, False, datetime.min) for owner in "ab"]
    for _ in range(2):
        claim(slots, "a")

    def counting(line, count):
        batches.append((line.owner, count))
        return first_of(line, count)

    with ThreadPoolExecutor(6) as pool:
        with slots._claiming:
            calls = [
                pool.submit(slots.claim_next, "normal", lines.copy, counting) for _ in range(6)
            ]
            eventually(lambda: len(slots._callers["normal"]) == 6)
        assert len({call.result().lease for call in calls}) == 6
    assert sorted(batches) == [("a", 2), ("b", 4)]


def test_an_owners_next_step_waits_until_one_has_been_decoded_and_holds_up_nothing_else():
    slots = JobSlots(8, None)

    def next_of(*lines):
        lane = Lane("m", "normal")
        waiting = [WaitingLine(lane, owner, False, steps, datetime.min) for owner, steps in lines]
        with suppress(NoJobCanStart):
            return slots.claim_next("normal", lambda: waiting, first_of)
        return None

    first = next_of(("a", False), ("a", True))
    assert next_of(("a", True)) is None
    assert next_of(("a", True), ("b", True)).owner == "b"
    assert next_of(("a", True), ("a", False))
    slots.end_decoding(first.lease)
    assert next_of(("a", True))
