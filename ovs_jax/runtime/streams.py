"""Streams of items, and threads for them. Codecs, OpenCV and XLA release the interpreter's lock."""

import collections
import contextlib
import itertools
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import cv2

from ovs_jax.runtime.spool import Backlog

T = TypeVar("T")
U = TypeVar("U")
_WORKERS = min(cv2.getNumberOfCPUs(), 8)
_END: Any = object()  # Marks the end of a stream.
_DROPPED: Any = object()  # Stands for an item that is no longer held.


def parallel_map(
    function: Callable[[T], U], items: Iterable[T], workers: int = _WORKERS, ahead: int = _WORKERS
) -> Generator[U, None, None]:
    """Maps a function over items on threads, in order, reading at most `ahead` items early."""
    pending: collections.deque[Future[U]] = collections.deque()
    with _thread_pool(workers) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def prefetch(items: Iterable[T], ahead: int = 2) -> Generator[T, None, None]:
    """Produces items up to `ahead` early on another thread. It starts at once; closing stops it."""
    iterator = iter(items)

    def fetch() -> Generator[Any, None, None]:
        with _thread_pool(1) as pool:
            pending = collections.deque(pool.submit(next, iterator, _END) for _ in range(ahead))
            yield
            while (item := pending.popleft().result()) is not _END:
                pending.append(pool.submit(next, iterator, _END))
                yield item

    results = fetch()
    next(results)  # This starts the thread.
    return results


@contextlib.contextmanager
def _thread_pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    """Gives a pool that, when the block ends, drops the calls that have not begun."""
    pool = ThreadPoolExecutor(workers)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def zip_results(
    stage: Callable[[Iterator[T]], Iterable[U]],
    items: Iterable[T],
    keep: Callable[[T], T] = lambda item: item,
) -> Iterator[tuple[T, U]]:
    """Runs a stage on a stream, and pairs each of its results with the item that it is for.

    Args:
        stage: Gives one result for each item, in order. It may read any number of items ahead.
        items: The stream.
        keep: Strips an item of what need not wait in memory for its result.
    """
    with contextlib.closing(Backlog[T]()) as waiting:

        def feed() -> Iterator[T]:
            for item in items:
                waiting.append(keep(item))
                yield item

        stream = feed()
        for result in stage(stream):
            if not waiting:
                raise ValueError("a stage gave a result before it had read the frame for it")
            yield waiting.pop(), result
        if waiting or next(stream, _END) is not _END:
            raise ValueError("a stage gave fewer results than there are frames")


def peek(items: Iterable[T]) -> tuple[T, Iterator[T]]:
    """Returns the first item of a stream, and the whole stream."""
    iterator = iter(items)
    first = next(iterator)
    return first, itertools.chain([first], iterator)


def with_neighbors(items: Iterable[T]) -> Iterator[tuple[T | None, T, T | None]]:
    """Yields each item between the one before and the one after, which are None at the ends."""
    before = None
    for item, after in itertools.pairwise(itertools.chain(items, [None])):
        assert item is not None
        yield before, item, after
        before = item


def read_once(read: Callable[[], Iterator[T]], kept: int) -> Callable[[], Iterator[T]]:
    """Lets readers on any threads share one reading of a stream.

    Args:
        read: Starts a reading.
        kept: How many of the latest items are held. A reader who falls further behind starts a
            reading of its own.

    Returns:
        A function to call in place of `read`.
    """
    shared_reading = read()
    lock = threading.Lock()
    latest: dict[int, Any] = {}
    count = 0

    def advance(index: int) -> None:
        nonlocal count
        with lock:
            if index == count:  # Another reader may have been quicker.
                latest.pop(index - kept, None)
                latest[index] = next(shared_reading, _END)
                count += 1

    def reading() -> Iterator[T]:
        for index in itertools.count():
            if index == count:
                advance(index)
            item = latest.get(index, _DROPPED)
            if item is _DROPPED:  # This reader has fallen too far behind.
                yield from itertools.islice(read(), index, None)
                return
            if item is _END:
                return
            yield item

    return reading
