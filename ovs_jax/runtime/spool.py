"""Streams that wait in temporary files, so that memory does not grow with a clip's length."""

import collections
import contextlib
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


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
        position = 0
        while position < self._size:
            self._file.seek(position)
            item = pickle.load(self._file)
            position = self._file.tell()
            yield item

    def close(self) -> None:
        """Frees the disk."""
        self._file.close()


class Backlog(Generic[T]):
    """A queue that keeps its two ends in memory, and any long middle in temporary files."""

    _CHUNK = 256  # Items in one file.

    def __init__(self) -> None:
        self._oldest: collections.deque[T] = collections.deque()
        self._middle: collections.deque[Spool[T]] = collections.deque()
        self._newest: collections.deque[T] = collections.deque()

    def __bool__(self) -> bool:
        return bool(self._oldest or self._middle or self._newest)

    def append(self, item: T) -> None:
        """Adds the newest item."""
        self._newest.append(item)
        if len(self._newest) > 2 * self._CHUNK:
            self._middle.append(Spool(self._newest.popleft() for _ in range(self._CHUNK)))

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
