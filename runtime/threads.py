"""Run one function over shards."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Threads are kept, as a new one shares its parent's core for longer than a short pass. A fork gets its own."""
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="stratalik")


def run_all(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """The results in the order of the items. The calling thread is one of the workers."""
    waiting = deque(enumerate(items))
    results: dict[int, Result] = {}

    def work() -> None:
        try:
            while True:
                try:
                    number, item = waiting.popleft()
                except IndexError:
                    return
                results[number] = function(item)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the others stop too

    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(threads, len(items)) - 1)]
    work()
    for helper in helpers:
        helper.result()
    return [results[number] for number in range(len(items))]
