import asyncio

from hypothesis import given
from hypothesis import strategies as st

from omnispool.runtime.budgets import Budget


def order_served(budget, *requests):
    """Each request is the arguments of `take`, and holds its grant for a moment."""
    served = []

    async def use(request):
        with await budget.take(*request):
            served.append(request)
            await asyncio.sleep(0)

    async def run():
        await asyncio.gather(*map(use, requests))

    asyncio.run(run())
    return served


def test_owners_take_turns_even_at_a_budget_of_one():
    served = order_served(Budget(1), *[("a",)] * 5, *[("b",)] * 2, ("c",))
    assert "".join(owner for (owner,) in served) == "aabcabaa"


def test_an_owners_short_job_passes_its_long_one():
    served = order_served(Budget(2), *[("a", "long")] * 9, ("a", "short"))
    assert served.index(("a", "short")) == 2


def test_an_amount_above_the_budget_gets_all_of_it_in_its_turn():
    served = order_served(Budget(4), *[("a", None, 1)] * 20, ("b", None, 9))
    assert served.index(("b", None, 9)) < 9


def test_each_owner_leaves_room_for_the_next():
    budget = Budget(64, keep_room=True)
    held = [sum(budget.take_now(owner) is not None for _ in range(64)) for owner in "abcd"]
    assert held == [48, 12, 3, 1]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 7), st.integers(0, 6))), st.booleans())
def test_it_is_never_overdrawn_and_nothing_is_lost_to_cancelling(requests, keep_room):
    budget = Budget(5, keep_room=keep_room)

    async def use(owner, amount):
        with await budget.take(owner, amount=amount):
            assert budget.used <= 5
            await asyncio.sleep(0)

    async def cancel_after(task, turns):
        for _ in range(turns):
            await asyncio.sleep(0)
        if turns < 6:
            task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() or task.result() is None

    async def run():
        tasks = [(asyncio.create_task(use(*request)), turns) for *request, turns in requests]
        await asyncio.wait_for(asyncio.gather(*(cancel_after(*task) for task in tasks)), 10)

    asyncio.run(run())
    assert budget.take_now("anyone", amount=5)
