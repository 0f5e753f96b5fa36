"""Streams: threads for them, and forks of them. Decoding, OpenCV and XLA release the interpreter's lock."""

import collections
import contextlib
import itertools
import pickle
import tempfile
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

import cv2
import jax

T = TypeVar("T")
U = TypeVar("U")
_WORKERS = min(cv2.getNumberOfCPUs(), 8)


def parallel_map(
    function: Callable[[T], U], items: Iterable[T], workers: int = _WORKERS, ahead: int = _WORKERS
) -> Generator[U, None, None]:
    """`map` on threads, in order, reading at most `ahead` items early."""
    pending: collections.deque[Future[U]] = collections.deque()
    with _threads(function, workers) as submit:
        for item in items:
            pending.append(submit(item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def prefetch(items: Iterable[T], ahead: int = 2) -> Generator[T, None, None]:
    """The same items, produced up to `ahead` early on another thread, which starts at once. Close it to stop that."""
    iterator, end = iter(items), object()

    def fetch() -> Generator[Any, None, None]:
        with _threads(lambda _: next(iterator, end), 1) as submit:
            pending = collections.deque(map(submit, range(ahead)))
            yield
            while (item := pending.popleft().result()) is not end:
                pending.append(submit(0))
                yield item

    next(results := fetch())
    return results


@contextlib.contextmanager
def _threads(function: Callable[[T], U], workers: int) -> Iterator[Callable[[T], Future[U]]]:
    """A way to start calls of `function`, with the caller's JAX device. Those not begun by the end are dropped."""
    pool, device = ThreadPoolExecutor(workers), jax.default_device.value

    def call(item: T) -> U:
        with jax.default_device(device):
            return function(item)

    try:
        yield lambda item: pool.submit(call, item)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def read_once(read: Callable[[], Iterator[T]], kept: int) -> Callable[[], Iterator[T]]:
    """`read`, for readers on any threads who share one reading. One who falls `kept` items behind starts its own."""
    source, lock, end = read(), threading.Lock(), object()
    latest: dict[int, Any] = {}
    count = 0

    def reading() -> Iterator[T]:
        nonlocal count
        for index in itertools.count():
            if index == count:
                with lock:
                    if index == count:
                        latest.pop(index - kept, None)
                        latest[index] = next(source, end)
                        count += 1
            if (item := latest.get(index)) is None:
                yield from itertools.islice(read(), index, None)
            if item is None or item is end:
                return
            yield item

    return reading


class Spool(Generic[T]):
    """A whole stream in a temporary file, to be read as often as needed."""

    def __init__(self, items: Iterable[T]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            for item in items:
                pickle.dump(item, self._file)
        except BaseException:
            self.close()
            raise
        self._size = self._file.tell()

    def __iter__(self) -> Iterator[T]:
        place = 0
        while place < self._size:
            self._file.seek(place)
            item, place = pickle.load(self._file), self._file.tell()
            yield item

    def close(self) -> None:
        """Free the disk."""
        self._file.close()


class Backlog(Generic[T]):
    """A queue that keeps its two ends in memory, and any long middle in temporary files."""

    _CHUNK = 256  # Items.

    def __init__(self) -> None:
        self._oldest: collections.deque[T] = collections.deque()
        self._middle: collections.deque[Spool[T]] = collections.deque()
        self._newest: collections.deque[T] = collections.deque()

    def passing(self, items: Iterable[T]) -> Iterator[T]:
        """Yields the items, and queues each one as it goes by."""
        for item in items:
            self._newest.append(item)
            if len(self._newest) > 2 * self._CHUNK:
                self._middle.append(Spool(self._newest.popleft() for _ in range(self._CHUNK)))
            yield item

    def pop(self) -> T:
        """Removes and returns the oldest item."""
        if not self._oldest and self._middle:
            with contextlib.closing(self._middle.popleft()) as chunk:
                self._oldest.extend(chunk)
        return (self._oldest or self._newest).popleft()

    def close(self) -> None:
        """Frees the disk."""
        for chunk in self._middle:
            chunk.close()


def with_neighbors(items: Iterable[T]) -> Iterator[tuple[T | None, T, T | None]]:
    """Each item between the one before it and the one after it."""
    padded = itertools.pairwise(itertools.pairwise(itertools.chain([None], items, [None])))
    return ((before, item, after) for (before, item), (_, after) in padded if item is not None)


def noting(items: Iterable[T], note: Callable[[T], U]) -> tuple[Iterator[T], Iterator[U]]:
    """The items, and a second stream with a note on each, which must be read behind the first.

    Unlike `itertools.tee`, which frees in blocks of 57, this holds nothing but the unread notes.
    """
    notes: collections.deque[U] = collections.deque()

    def noted() -> Iterator[T]:
        for item in items:
            notes.append(note(item))
            yield item

    return noted(), (notes.popleft() for _ in itertools.repeat(0))
