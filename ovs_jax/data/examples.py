"""Reads the examples of a prepared data set by index."""

import bisect
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordReader

_RANDOM_ACCESS = "readahead_buffer_size:0,max_parallelism:0"


class Examples(Sequence[Any]):
    """The examples in some ArrayRecord files, in order. It can be pickled for a worker process.

    Each clip has a file. TFDS's own sources would keep them all open, and a process may open only
    about a thousand, so here a file is open only while an example is read.
    """

    def __init__(self, files: Sequence[tuple[str, int]], features: Any) -> None:
        """Takes each file's path and number of examples, and the TFDS features that decode them."""
        self._paths = [path for path, _ in files]
        self._starts = [0, *itertools.accumulate(count for _, count in files)]
        self._features = features

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        file = bisect.bisect_right(self._starts, index) - 1
        reader = ArrayRecordReader(self._paths[file], _RANDOM_ACCESS)
        try:
            (record,) = reader.read([index - self._starts[file]])
        finally:
            reader.close()
        return self._features.deserialize_example_np(record)


def open_examples(folder: Path) -> dict[str, Sequence[Any]]:
    """Returns the "train" and "validation" examples of a prepared set, each in its clips' order."""
    info = tfds.builder_from_directory(folder).info
    files: dict[str, list[tuple[str, int]]] = {"train": [], "validation": []}
    for name, clip in sorted(info.splits.items()):
        split, _, _ = name.partition("_")
        files[split] += zip(map(str, clip.filepaths), clip.shard_lengths, strict=True)
    return {split: Examples(files[split], info.features) for split in files}
