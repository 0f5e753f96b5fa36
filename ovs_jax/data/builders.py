"""tensorflow-datasets builders, which need no TensorFlow. An example is a short run of JPEG frames."""

import contextlib
import hashlib
import io
import itertools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np
import platformdirs
import tensorflow_datasets as tfds
from filelock import FileLock
from tqdm import tqdm

from ovs_jax.data.config import DataConfig
from ovs_jax.errors import InputError
from ovs_jax.video.folders import find_videos
from ovs_jax.video.source import open_source

_LOG = logging.getLogger(__name__)
_RUN = 8  # Frames in an example.


class VideoFolder(tfds.core.GeneratorBasedBuilder):
    """Every clip under a folder. One in six is held out for validation."""

    VERSION: ClassVar = tfds.core.Version("1.0.0")

    def __init__(self, folder: Path, short_side: int, cache_dir: Path) -> None:
        self.folder, self.short_side, self.clips = folder, short_side, self.find_clips(folder)
        stats = [(str(clip.relative_to(folder)), clip.stat().st_size, clip.stat().st_mtime_ns) for clip in self.clips]
        name = hashlib.sha256(repr((stats, short_side)).encode()).hexdigest()[:16]  # Changed clips are prepared anew.
        super().__init__(data_dir=cache_dir, config=tfds.core.BuilderConfig(name=name), file_format="array_record")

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
        readable = [clip for clip in self.clips if _has_a_pair(clip)]
        if len(readable) < 2:
            raise InputError(f"{self.folder}: training and validation need a readable clip each; found {len(readable)}")
        splits = dict(zip(("train", "validation"), self.split(readable), strict=True))
        return {name: self._generate_examples(name, clips) for name, clips in splits.items()}

    def _generate_examples(self, split: str, clips: list[Path]) -> Iterator[tuple[str, dict[str, Any]]]:
        for number, clip in enumerate(tqdm(clips, f"Preparing the {split} clips", unit="clip")):
            source = open_source(clip)
            frames = map(self._encode, source.rgb())
            for index, run in enumerate(iter(lambda rest=frames: list(itertools.islice(rest, _RUN)), [])):  # type: ignore[misc]
                if len(run) > 1:
                    name = str(clip.relative_to(self.folder)).encode(errors="replace")
                    yield f"{number}-{index}", {"clip": name, "frames": run}
            if source.damage:
                _LOG.warning("%s: broken at %.2f s; using its readable frames", clip, min(source.damage))

    def _encode(self, frame: np.ndarray) -> bytes:
        if (scale := self.short_side / min(frame.shape[:2])) < 1:
            frame = cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        return cv2.imencode(".jpg", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()


class DeepStab(VideoFolder):
    """DeepStab (Wang et al., 2018) as distributed: the first 50 unstable clips train and the next 10 validate."""

    def find_clips(self, folder: Path) -> list[Path]:
        return [clip for clip in find_videos(folder) if clip.parent.name.lower() == "unstable"]

    def split(self, clips: list[Path]) -> tuple[list[Path], list[Path]]:
        count = min(50, max(len(clips) * 5 // 6, 1))  # A part of the set keeps the proportion.
        return clips[:count], clips[count : count + 10]


def prepare(folder: Path, config: DataConfig) -> dict[str, Sequence[Any]]:
    """The "train" and "validation" examples of a folder, prepared on first use and then read by index."""
    is_deepstab = any(clip.parent.name.lower() == "unstable" for clip in find_videos(folder))
    cache = (
        Path(config.cache_dir).expanduser() if config.cache_dir else platformdirs.user_cache_path("ovs-jax") / "data"
    )
    cache.mkdir(parents=True, exist_ok=True)
    tfds.disable_progress_bar()
    tfds.core.utils.gcs_utils._is_gcs_disabled = True  # Otherwise a builder asks Google's bucket for its description.
    logging.getLogger("absl").setLevel(logging.ERROR)
    # Processes that share a disk prepare once. The progress bars are on stderr; TFDS's own prints speak of downloads.
    with FileLock(cache / "prepare.lock"), contextlib.redirect_stdout(io.StringIO()):
        builder = (DeepStab if is_deepstab else VideoFolder)(folder, config.short_side, cache)
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    return dict(builder.as_data_source())


def _has_a_pair(clip: Path) -> bool:
    try:
        if len(list(open_source(clip).rgb(max_frames=2))) < 2:
            raise InputError(f"{clip}: has only one frame")
    except InputError as error:
        _LOG.warning("skipping %s", error)
        return False
    return True
