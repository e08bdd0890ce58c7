"""Passes: one picklable function over many blocks, with the results handed on in order."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from geotobacco.core.progress import track

Settings = TypeVar("Settings")
Block = TypeVar("Block")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: int

    def run(
        self,
        function: Callable[[Settings, Block], Result],
        settings: Settings,
        blocks: Sequence[Block],
        stage: str,
    ) -> Iterator[Result]:
        """Yield ``function(settings, block)`` for each block. The caller is the reducer.

        Only a few blocks run ahead of the reducer, so memory does not grow with their number.
        """
        waiting: deque[Future[Result]] = deque()
        submitted = 0
        try:
            for _ in track(blocks, stage, len(blocks)):
                while submitted < len(blocks) and len(waiting) < 2 * self.count + 2:
                    waiting.append(self.executor.submit(function, settings, blocks[submitted]))
                    submitted += 1
                yield waiting.popleft().result()
        finally:
            for future in waiting:
                future.cancel()


@contextmanager
def local_workers(count: int | None = None) -> Iterator[Workers]:
    """Workers on this machine: by default, one for each core that the process may use."""
    usable = getattr(os, "sched_getaffinity", None)
    count = count or (len(usable(0)) if usable else os.cpu_count() or 1)
    executor = ThreadPoolExecutor(count)
    try:
        yield Workers(executor, count)
    finally:
        executor.shutdown(cancel_futures=True)
