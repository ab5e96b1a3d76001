import asyncio
from collections import Counter

from omnispool_worker.engine.request_scheduler import RequestScheduler, RunningJob, current_window


def suspect(name):
    return RunningJob(name, engine_deaths=Counter(whole=1))


def admissions(capacity, *jobs):
    """For each request in the order admitted: its job, and the jobs inside with it."""
    seen = []

    async def request(scheduler, job):
        async with scheduler.enter(job):
            seen.append((job.name, {other.name for other in scheduler.inside}))
            await asyncio.sleep(0)

    async def run():
        scheduler = RequestScheduler(capacity)
        await asyncio.gather(*(request(scheduler, job) for job in jobs))
        assert scheduler.inside == []

    asyncio.run(run())
    return seen


def test_a_short_job_does_not_wait_behind_a_long_ones_windows():
    order = [name for name, _ in admissions(2, *[RunningJob("long")] * 20, RunningJob("short"))]
    assert order.index("short") == 2


def test_priority_decides_between_equals():
    jobs = (
        RunningJob("first"),
        RunningJob("low", "low"),
        RunningJob("normal"),
        RunningJob("high", "high"),
    )
    assert [name for name, _ in admissions(1, *jobs)] == ["first", "high", "normal", "low"]


def test_a_suspect_is_never_in_company():
    suspects = [suspect("a")] * 3 + [suspect("b")]
    seen = admissions(8, RunningJob("x"), RunningJob("y"), *suspects, RunningJob("z"))
    assert all(inside == {name} for name, inside in seen if inside & {"a", "b"})
    assert ("x", {"x"}) in seen
    assert ("y", {"x", "y"}) in seen


def test_an_owner_with_many_jobs_gets_no_more_of_the_engine_than_one_with_one():
    many = [RunningJob(f"many {number}", owner="many") for number in range(20)]
    order = [name for name, _ in admissions(4, *many, *[RunningJob("one", owner="one")] * 4)]
    assert order[4:12].count("one") == 4


def test_other_work_runs_between_any_two_suspects():
    suspects = [suspect(f"suspect {number}") for number in range(10)]
    order = [name for name, _ in admissions(4, *suspects, *[RunningJob("bystander")] * 8)]
    assert order[:11] == [
        "suspect 0",
        *["bystander"] * 4,
        "suspect 1",
        *["bystander"] * 4,
        "suspect 2",
    ]


def test_a_death_makes_suspects_of_the_windows_inside_and_of_no_others():
    job, scheduler = RunningJob("long"), RequestScheduler(2)

    async def request(window):
        current_window.set(window)
        async with scheduler.enter(job):
            await asyncio.sleep(0)
            if window == "0":
                scheduler.suspect_those_inside()

    async def run():
        await asyncio.gather(*map(request, "0123"))

    asyncio.run(run())
    assert job.engine_deaths == {"0": 1, "1": 1}


def test_a_jobs_other_windows_wait_until_its_suspected_ones_have_passed():
    first, second = (
        RunningJob(name, engine_deaths=Counter(inside=1)) for name in ("first", "second")
    )
    scheduler, order = RequestScheduler(4), []

    async def request(job, window):
        current_window.set(window)
        async with scheduler.enter(job):
            order.append(f"{job.name} {window}")
            await asyncio.sleep(0)

    async def run():
        await asyncio.gather(*(request(s, w) for s in (first, second) for w in ("inside", "later")))

    asyncio.run(run())
    assert order == ["first inside", "first later", "second inside", "second later"]
