"""Spreads chunks of items over threads, for the tools that release the GIL but do not do so themselves."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

CORES = len(os.sched_getaffinity(0))


def variants(workload, items):
    """One thread tends to spend the least CPU time, and one for each core the least wall time."""
    run = workload(items)
    return {"one thread": partial(run, map), "a thread a core": partial(run, ThreadPoolExecutor(CORES).map)}


def spans(items, size):
    return [range(lo, min(lo + size, items)) for lo in range(0, items, size)]


def rows(array, span):
    return array[span.start : span.stop]
