"""tensorflow-datasets builders, which need no TensorFlow. An example is a short run of JPEG frames."""

import bisect
import contextlib
import hashlib
import io
import itertools
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np
import platformdirs
import tensorflow_datasets as tfds
from filelock import FileLock
from tensorflow_datasets.core import shuffle
from tqdm import tqdm

from ovs_jax.data.config import DataConfig
from ovs_jax.errors import InputError
from ovs_jax.runtime.streams import parallel_map
from ovs_jax.video.folders import find_videos
from ovs_jax.video.source import open_source

_LOG = logging.getLogger(__name__)
_RUN = 8  # Frames in an example that pairs are drawn from.


class VideoFolder(tfds.core.GeneratorBasedBuilder):
    """Every clip under a folder. One in six is held out for validation."""

    VERSION: ClassVar = tfds.core.Version("2.0.0")

    def __init__(
        self, folder: Path, config: DataConfig, window: int | None, cache_dir: Path
    ) -> None:
        self.folder, self.clips, self.window = folder, self.find_clips(folder), window
        self.short_side, self.max_frames = config.short_side, config.max_frames
        stats = [
            (str(clip.relative_to(folder)), clip.stat().st_size, clip.stat().st_mtime_ns)
            for clip in self.clips
        ]
        recipe = (stats, self.short_side, self.max_frames, window)
        name = hashlib.sha256(repr(recipe).encode()).hexdigest()[
            :16
        ]  # Changed clips are prepared anew.
        super().__init__(
            data_dir=cache_dir,
            config=tfds.core.BuilderConfig(name=name),
            file_format="array_record",
        )

    def find_clips(self, folder: Path) -> list[Path]:
        """The clips to use, in a fixed order."""
        return find_videos(folder)

    def split(self, clips: list[Path]) -> tuple[list[Path], list[Path]]:
        """The clips for training, and those for validation."""
        held_out = clips[5::6] or clips[-1:]
        return [clip for clip in clips if clip not in held_out], held_out

    def _info(self) -> Any:
        frames = tfds.features.Sequence(tfds.features.Tensor(shape=(), dtype=np.bytes_))
        features = tfds.features.FeaturesDict({"clip": tfds.features.Text(), "frames": frames})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        readable = [clip for clip in self.clips if _is_long_enough(clip, self.window or 2)]
        if len(readable) < 2:
            raise InputError(
                f"{self.folder}: training and validation need a readable clip each; found {len(readable)}"
            )
        # A split for each clip: TFDS holds a split in memory, and cannot spill it to disk without TensorFlow.
        training, validation = self.split(readable)
        clips = [*training, *validation]
        encoded = iter(
            tqdm(parallel_map(self._encode_clip, clips), "Preparing", len(clips), unit="clip")
        )
        return {
            f"{'train' if clip in training else 'validation'}_{number:06}": self._generate_examples(
                clip, encoded
            )
            for number, clip in enumerate(clips)
        }

    def _generate_examples(
        self, clip: Path, encoded: Iterator[list[bytes]]
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        # Windows overlap by half, and are whole.
        length, hop, least = (
            (self.window, self.window // 2, self.window) if self.window else (_RUN, _RUN, 2)
        )
        name, frames = str(clip.relative_to(self.folder)).encode(errors="replace"), next(encoded)
        for start in range(0, len(frames) - least + 1, hop):
            yield start, {"clip": name, "frames": frames[start : start + length]}

    def _encode_clip(self, clip: Path) -> list[bytes]:
        source = open_source(clip)
        frames = [self._encode(frame) for frame in source.rgb(max_frames=self.max_frames)]
        if damage := source.damage():
            _LOG.warning("%s: %s; using its readable frames", clip, damage)
        return frames

    def _encode(self, frame: np.ndarray) -> bytes:
        if (scale := self.short_side / min(frame.shape[:2])) < 1:
            frame = cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        return cv2.imencode(
            ".jpg", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 95]
        )[1].tobytes()


class DeepStab(VideoFolder):
    """DeepStab (Wang et al., 2018) as distributed: the first 50 unstable clips train and the next 10 validate."""

    def find_clips(self, folder: Path) -> list[Path]:
        return [clip for clip in find_videos(folder) if clip.parent.name.lower() == "unstable"]

    def split(self, clips: list[Path]) -> tuple[list[Path], list[Path]]:
        count = min(50, max(len(clips) * 5 // 6, 1))  # A part of the set keeps the proportion.
        return clips[:count], clips[count : count + 10]


class Split(Sequence[Any]):
    """The examples of several clips, read by index. `source` is the split's name and `prepare`'s arguments."""

    def __init__(self, parts: list[Sequence[Any]], source: tuple[Any, ...]) -> None:
        self._parts, self._starts = parts, list(itertools.accumulate(map(len, parts), initial=0))
        self._source = source

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, self._source  # A worker process opens the files for itself.

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: Any) -> Any:
        part = bisect.bisect_right(self._starts, index) - 1
        return self._parts[part][index - self._starts[part]]


def prepare(
    folder: Path, config: DataConfig, window: int | None = None
) -> dict[str, Sequence[Any]]:
    """The "train" and "validation" examples of a folder, prepared on first use and then read by index.
    They are runs to draw pairs from, or runs of exactly `window` frames."""
    is_deepstab = any(clip.parent.name.lower() == "unstable" for clip in find_videos(folder))
    cache = (
        Path(config.cache_dir).expanduser()
        if config.cache_dir
        else platformdirs.user_cache_path("ovs-jax") / "data"
    )
    cache.mkdir(parents=True, exist_ok=True)
    tfds.disable_progress_bar()
    tfds.core.utils.gcs_utils._is_gcs_disabled = (
        True  # Otherwise a builder asks Google's bucket for its description.
    )
    shuffle.MAX_MEM_BUFFER_SIZE = math.inf
    logging.getLogger("absl").setLevel(logging.ERROR)
    # Processes that share a disk prepare once. The progress bars are on stderr; TFDS's own prints speak of downloads.
    with FileLock(cache / "prepare.lock"), contextlib.redirect_stdout(io.StringIO()):
        builder = (DeepStab if is_deepstab else VideoFolder)(folder, config, window, cache)
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(try_download_gcs=False)
        )
    clips = sorted(builder.as_data_source().items())
    return {
        split: Split(
            [runs for name, runs in clips if name.startswith(split)],
            (split, folder, config, window),
        )
        for split in ("train", "validation")
    }


def _reopen(split: str, *arguments: Any) -> Sequence[Any]:
    return prepare(*arguments)[split]


def _is_long_enough(clip: Path, frames: int) -> bool:
    try:
        if sum(1 for _ in open_source(clip).rgb(max_frames=frames)) < frames:
            raise InputError(f"{clip}: has fewer than {frames} frames")
    except InputError as error:
        _LOG.warning("skipping %s", error)
        return False
    return True
