from datetime import datetime
from itertools import count, islice

from omnispool.store.jobs.leases import Claim, Lease
from omnispool.store.jobs.turns import WaitingLine
from omnispool_worker.slots import JobSlots

STEP_IDS = count()


def line(owner, priority="normal", needs_download=False, kind="whole"):
    return WaitingLine("m", priority, owner, needs_download, kind, datetime.min)


def fill(slots, lengths, batches=None):
    """Returns the claims that the worker makes when each line has so many steps."""

    def first_of(line, wanted):
        taken = min(wanted, lengths[line])
        lengths[line] -= taken
        if batches is not None:
            batches.append((line.owner, wanted))
        leases = [Lease("job", 1, next(STEP_IDS)) for _ in range(taken)]
        return [Claim(lease, None, line.owner, line.kind) for lease in leases]

    return list(slots.fill(list(lengths), first_of))


def owners(claims):
    return "".join(sorted(claim.owner for claim in claims))


def test_owners_are_evened_out_with_one_claim_for_each():
    slots, batches = JobSlots(8, None), []
    fill(slots, {line("a"): 2})
    assert owners(fill(slots, {line("a"): 99, line("b"): 99}, batches)) == "aabbbb"
    assert sorted(batches) == [("a", 2), ("b", 4)]


def test_slots_that_a_short_line_leaves_go_to_the_others():
    assert owners(fill(JobSlots(40, None), {line("a"): 99, line("b"): 1})) == "a" * 39 + "b"


def test_with_one_slot_owners_go_round():
    slots, order = JobSlots(1, None), ""
    for _ in range(6):
        (taken,) = fill(slots, {line(owner): 9 for owner in "cab"})
        order += taken.owner
        slots.release(taken.lease)
    assert order == "abcabc"


def test_priorities_are_strict():
    lengths = {line("l", "low"): 9, line("n"): 2, line("h", "high"): 3}
    assert "".join(claim.owner for claim in fill(JobSlots(6, None), lengths)) == "hhhnnl"


def test_bulk_jobs_whose_downloads_end_still_leave_slots_for_others():
    slots = JobSlots(32, None)
    claims = fill(slots, {line("a", "low", needs_download=True): 99})
    for taken in claims:
        slots.end_download(taken.lease)
    assert (len(claims), slots.in_use) == (48, 24)
    assert owners(fill(slots, {line("b", "low"): 99, line("c"): 1})) == "c"


def test_one_owner_cannot_take_every_download_by_using_each_priority():
    slots = JobSlots(4, None)
    fill(slots, {line("a", priority, True): 99 for priority in ("low", "normal", "high")})
    assert fill(slots, {line("b", needs_download=True): 1})


def test_a_job_that_has_begun_goes_before_its_owners_others():
    (taken,) = fill(JobSlots(1, None), {line("a"): 9, line("a", kind="question"): 9})
    assert taken.kind == "question"


def test_an_owners_next_stretch_waits_until_one_has_been_decoded_and_holds_up_nothing_else():
    slots, stretches = JobSlots(8, None), line("a", kind="stretch")
    (first,) = fill(slots, {stretches: 9})
    assert owners(fill(slots, {stretches: 9, line("b", kind="stretch"): 9})) == "b"
    assert [claim.kind for claim in fill(slots, {stretches: 9, line("a"): 1})] == ["whole"]
    slots.end_decoding(first.lease)
    assert len(fill(slots, {stretches: 9})) == 1


def test_slots_that_are_freed_during_a_claim_wait_for_a_fresh_look_at_the_lines():
    slots, claimed = JobSlots(4, None), 0

    def first_of(line, wanted):
        return [Claim(Lease("job", 1, next(STEP_IDS)), None, line.owner) for _ in range(wanted)]

    for taken in islice(slots.fill([line("a")], first_of), 100):
        slots.release(taken.lease)
        claimed += 1
    assert claimed == 4
