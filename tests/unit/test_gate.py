import asyncio

from omnispool_worker.engine.gate import Gate, Share


def admissions(capacity, *shares):
    """For each request in the order admitted: its job, and the jobs inside with it."""
    seen = []

    async def request(gate, share):
        async with gate.enter(share):
            seen.append((share.name, {other.name for other in gate.inside}))
            await asyncio.sleep(0)

    async def run():
        gate = Gate(capacity)
        await asyncio.gather(*(request(gate, share) for share in shares))
        assert gate.inside == []

    asyncio.run(run())
    return seen


def test_a_short_job_does_not_wait_behind_a_long_ones_windows():
    order = [name for name, _ in admissions(2, *[Share("long")] * 20, Share("short"))]
    assert order.index("short") == 2


def test_priority_decides_between_equals():
    shares = Share("first"), Share("low", "low"), Share("normal"), Share("high", "high")
    assert [name for name, _ in admissions(1, *shares)] == ["first", "high", "normal", "low"]


def test_a_suspect_is_never_in_company():
    suspects = [Share("a", alone=True)] * 3 + [Share("b", alone=True)]
    seen = admissions(8, Share("x"), Share("y"), *suspects, Share("z"))
    assert all(inside == {name} for name, inside in seen if inside & {"a", "b"})
    assert ("x", {"x"}) in seen
    assert ("y", {"x", "y"}) in seen
