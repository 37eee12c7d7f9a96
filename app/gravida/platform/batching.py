"""Work done in groups: while one group is being handled, the next one gathers."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from gravida.platform.errors import Unavailable

T = TypeVar("T")
R = TypeVar("R")


class MicroBatcher(Generic[T, R]):
    def __init__(
        self, handle: Callable[[list[T]], Awaitable[Sequence[R | Exception]]], patience: float = 0
    ) -> None:
        """`handle` gives a result or an error for each item. If it raises, every item fails.

        Callers that each wait for an answer before they ask again fall into two groups that take
        turns. To keep them in one, a group waits up to `patience` seconds for as many items as
        there were when the last one ended. So a lone caller never waits.
        """
        self._handle, self._patience = handle, patience
        self._expected, self._gathered = 0, asyncio.Event()
        self._waiting: list[tuple[T, asyncio.Future[R]]] = []
        self._task: asyncio.Task[None] | None = None

    def submit(self, item: T) -> "asyncio.Future[R]":
        loop = asyncio.get_running_loop()
        future: asyncio.Future[R] = loop.create_future()
        self._waiting.append((item, future))
        if self._task is None:
            self._task = loop.create_task(self._drain())
        elif self._patience and len(self._waiting) >= self._expected:
            self._gathered.set()
        return future

    async def _drain(self) -> None:
        while self._waiting:
            if self._patience and len(self._waiting) < self._expected:
                await self._gather()
            group, self._waiting = self._waiting, []
            results: Sequence[R | Exception]
            try:
                results = await self._handle([item for item, _ in group])
            except Exception as error:
                if isinstance(error, Unavailable):
                    # Those that queued meanwhile would only wait as long again to fail too.
                    group, self._waiting = group + self._waiting, []
                results = [error] * len(group)
            self._expected = len(group) + len(self._waiting)
            for (_, future), result in zip(group, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
        self._task = None

    async def _gather(self) -> None:
        self._gathered.clear()
        timer = asyncio.get_running_loop().call_later(self._patience, self._gathered.set)
        await self._gathered.wait()
        timer.cancel()
