import asyncio

from gravida.platform.batching import MicroBatcher


def groups_of(callers, patience):
    """Each caller has its number of requests, and the steps that it takes between two of them."""
    groups = []

    async def handle(items):
        groups.append("".join(sorted(items)))
        await asyncio.sleep(0)
        return items

    async def ask(batcher, name, requests, steps):
        for _ in range(requests):
            assert await batcher.submit(name) == name
            for _ in range(steps):
                await asyncio.sleep(0)

    async def run():
        batcher = MicroBatcher(handle, patience)
        async with asyncio.timeout(10):
            await asyncio.gather(*(ask(batcher, name, *how) for name, how in callers.items()))

    asyncio.run(run())
    return groups


def test_a_patient_group_waits_for_the_callers_of_the_last():
    callers = {"a": (3, 0), "b": (3, 20)}
    assert groups_of(callers, patience=60) == ["ab"] * 3
    assert groups_of(callers, patience=0) == ["ab", "a", "a", "b", "b"]


def test_a_caller_that_never_returns_holds_no_one_back():
    assert groups_of({"a": (3, 0), "b": (1, 0)}, patience=0.01) == ["ab", "a", "a"]


def test_a_lone_caller_never_waits():
    assert groups_of({"a": (3, 0)}, patience=60) == ["a"] * 3
