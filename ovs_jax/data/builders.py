"""Prepares a folder of videos as examples, with tensorflow-datasets but without TensorFlow.

An example is a dict of "clip", the name of its video, and "frames", some consecutive JPEG frames.
"""

import contextlib
import hashlib
import io
import logging
import math
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np
import platformdirs
import tensorflow_datasets as tfds
from etils import epath
from filelock import FileLock
from tensorflow_datasets.core import shuffle
from tensorflow_datasets.core.utils import gcs_utils, tqdm_utils
from tqdm import tqdm

from ovs_jax.data.config import DataConfig
from ovs_jax.data.examples import open_examples
from ovs_jax.errors import InputError
from ovs_jax.runtime.storage import as_path, copy_file, in_bucket, local_file
from ovs_jax.runtime.streams import parallel_map
from ovs_jax.video.folders import find_videos
from ovs_jax.video.source import open_source

_LOG = logging.getLogger(__name__)
_PAIR_EXAMPLE_FRAMES = 8  # The most frames in an example that pairs are drawn from.
_JPEG_QUALITY = 95
_FINGERPRINT_BYTES = 2**16  # Of the start of each clip.
_INDEX = "dataset_info.json"  # A prepared set is complete once it has this file.


class VideoFolder(tfds.core.GeneratorBasedBuilder):
    """Every clip under a folder. One in six is held out for validation."""

    VERSION: ClassVar = tfds.core.Version("2.0.0")

    def __init__(
        self,
        folder: Path,
        clips: list[Path],
        config: DataConfig,
        window: int | None,
        cache_dir: Path,
    ) -> None:
        self.folder = folder
        self.clips = clips
        self.window = window
        self.short_side = config.short_side
        self.max_frames = config.max_frames
        builder_config = tfds.core.BuilderConfig(name=self._cache_key())
        super().__init__(data_dir=cache_dir, config=builder_config, file_format="array_record")

    def split_clips(self, clips: list[Path]) -> tuple[list[Path], list[Path]]:
        """Returns the clips for training, and those for validation."""
        held_out = clips[5::6] or clips[-1:]
        left_out = set(held_out)
        return [clip for clip in clips if clip not in left_out], held_out

    def _cache_key(self) -> str:
        """Hashes the clips and the settings, so that the data set is prepared anew on a change."""
        names = [str(clip.relative_to(self.folder)) for clip in self.clips]
        times = [epath.Path(clip).stat().mtime for clip in self.clips]
        settings = (self.short_side, self.max_frames, self.window)
        return _digest((names, times, _contents(self.clips), settings))

    def _info(self) -> Any:
        frames = tfds.features.Sequence(tfds.features.Tensor(shape=(), dtype=np.bytes_))
        features = tfds.features.FeaturesDict({"clip": tfds.features.Text(), "frames": frames})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        """Makes a TFDS split of every clip, named like "train_000012".

        TFDS holds a split in memory, and cannot spill it to disk without TensorFlow.
        """
        readable = [clip for clip in self.clips if _is_long_enough(clip, self.window or 2)]
        if len(readable) < 2:
            raise InputError(
                f"{self.folder}: training and validation need a readable clip each; "
                f"found {len(readable)}"
            )
        training, validation = self.split_clips(readable)
        clips = [*training, *validation]
        encoded_clips = parallel_map(self._encode_clip, clips)
        progress = iter(tqdm(encoded_clips, "Preparing", len(clips), unit="clip"))
        generators = {}
        for number, clip in enumerate(clips):
            split = "train" if number < len(training) else "validation"
            generators[f"{split}_{number:06}"] = self._generate_examples(clip, progress)
        return generators

    def _generate_examples(
        self, clip: Path, encoded_clips: Iterator[list[bytes]]
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        """Cuts the next of the encoded clips into examples, keyed by their first frame."""
        if self.window:  # Windows overlap by half, and are never short.
            length = min_length = self.window
            hop = self.window // 2
        else:
            length = hop = _PAIR_EXAMPLE_FRAMES
            min_length = 2
        name = str(clip.relative_to(self.folder)).encode(errors="replace")
        frames = next(encoded_clips)
        for start in range(0, len(frames) - min_length + 1, hop):
            yield start, {"clip": name, "frames": frames[start : start + length]}

    def _encode_clip(self, clip: Path) -> list[bytes]:
        """Returns a clip's readable frames as JPEG."""
        with local_file(clip) as file:
            source = open_source(file)
            frames = [self._encode_frame(frame) for frame in source.rgb(self.max_frames)]
        if damage := source.damage():
            _LOG.warning("%s: %s; using its readable frames", clip, damage)
        return frames

    def _encode_frame(self, rgb: np.ndarray) -> bytes:
        """Shrinks an 8-bit frame (H, W, 3) to `short_side` if it is larger, and encodes it."""
        scale = self.short_side / min(rgb.shape[:2])
        if scale < 1:
            rgb = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
        _, jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
        return jpeg.tobytes()


class DeepStab(VideoFolder):
    """DeepStab (Wang et al., 2018): the first 50 unstable clips train, and the next 10 validate."""

    def split_clips(self, clips: list[Path]) -> tuple[list[Path], list[Path]]:
        count = min(50, max(len(clips) * 5 // 6, 1))  # A part of the set keeps the proportion.
        return clips[:count], clips[count : count + 10]


def prepare(
    folder: Path, config: DataConfig, window: int | None = None
) -> dict[str, Sequence[Any]]:
    """Opens the examples of a folder of videos, and prepares them on first use.

    Args:
        folder: DeepStab as it is distributed, or any folder of clips. It may be in a bucket.
        config: Gives the frames' size, the most to take of a clip, and where to keep them.
        window: The exact number of frames in an example, for drawing sequences. By default
            examples have 2 to 8, for drawing pairs.

    Returns:
        The "train" and "validation" examples. They are read by index, and can be pickled for a
        worker process.
    """
    builder_class, clips = _find_clips(folder)
    users_cache = platformdirs.user_cache_path("ovs-jax") / "data"
    cache = as_path(config.cache_dir) if config.cache_dir else users_cache
    # ArrayRecord cannot write to a bucket, and reads a disk faster, so each host keeps a copy.
    local_cache = users_cache if in_bucket(cache) else cache.expanduser()
    local_cache.mkdir(parents=True, exist_ok=True)

    # The lock makes processes that share a disk prepare once.
    with FileLock(local_cache / "prepare.lock"), _quiet_offline_tfds():
        builder = builder_class(folder, clips, config, window, local_cache)
        prepared = Path(builder.data_dir)
        shared = cache / prepared.relative_to(local_cache)
        if in_bucket(cache):
            _copy_prepared(shared, prepared)
        if not (prepared / _INDEX).exists():
            shutil.rmtree(prepared, ignore_errors=True)  # A copy may have been cut short.
            download_config = tfds.download.DownloadConfig(try_download_gcs=False)
            builder.download_and_prepare(download_config=download_config)
        if in_bucket(cache):
            _copy_prepared(prepared, shared)
        return open_examples(prepared)


def fingerprint(folder: Path) -> str:
    """Returns a digest of the clips that `prepare` takes from a folder, in their order.

    It covers each clip's size and first 64 KiB, so a copy of the folder has the same one.
    """
    builder_class, clips = _find_clips(folder)
    return _digest((builder_class.name, _contents(clips)))


def _find_clips(folder: Path) -> tuple[type[VideoFolder], list[Path]]:
    """Returns the builder that suits a folder, and the clips to use, in a fixed order."""
    clips = find_videos(folder)
    unstable = [clip for clip in clips if clip.parent.name.lower() == "unstable"]
    return (DeepStab, unstable) if unstable else (VideoFolder, clips)


def _contents(clips: list[Path]) -> list[tuple[int, str]]:
    """Returns each clip's size in bytes, and a digest of its start."""

    def describe(clip: Path) -> tuple[int, str]:
        with clip.open("rb") as file:
            start = hashlib.sha256(file.read(_FINGERPRINT_BYTES)).hexdigest()
            return file.seek(0, io.SEEK_END), start

    return list(parallel_map(describe, clips))


def _digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _copy_prepared(source: Path, target: Path) -> None:
    """Copies a prepared set, if it is complete at the source and not yet at the target."""
    if (target / _INDEX).exists() or not (source / _INDEX).exists():
        return
    for file in sorted(source.iterdir(), key=lambda file: file.name == _INDEX):
        copy_file(file, target / file.name)


@contextlib.contextmanager
def _quiet_offline_tfds() -> Iterator[None]:
    """Keeps TFDS silent, offline and in memory, and restores its global settings afterwards."""
    overrides = [
        (tqdm_utils, "_active", False),  # Its progress bars.
        (gcs_utils, "_is_gcs_disabled", True),  # A builder would ask Google for its description.
        (shuffle, "MAX_MEM_BUFFER_SIZE", math.inf),  # Spilling to disk needs TensorFlow.
        (shuffle, "BUCKETS_NUMBER", 1),  # It would name 1,000 files to spill to, for each clip.
    ]
    absl_logger = logging.getLogger("absl")
    with contextlib.ExitStack() as stack:
        for module, name, value in overrides:
            stack.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, value)
        stack.callback(absl_logger.setLevel, absl_logger.level)
        absl_logger.setLevel(logging.ERROR)
        # TFDS prints of downloads. Our progress bar is on stderr.
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        yield


def _is_long_enough(clip: Path, frames: int) -> bool:
    """Tells whether a clip has this many readable frames, and warns if it does not."""
    try:
        with local_file(clip) as file:
            readable = sum(1 for _ in open_source(file).rgb(max_frames=frames))
    except InputError as error:
        _LOG.warning("skipping %s", error)
        return False
    if readable < frames:
        _LOG.warning("skipping %s: has fewer than %d frames", clip, frames)
    return readable >= frames
