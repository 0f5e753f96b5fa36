"""Runs methods over clips, in parallel on the devices and cores, and caches every result."""

import contextlib
import itertools
import json
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np
from tqdm import tqdm

from ovs_jax.errors import InputError
from ovs_jax.evaluation.dataset import EvaluationClip
from ovs_jax.evaluation.fingerprint import fingerprint
from ovs_jax.evaluation.methods import Method
from ovs_jax.evaluation.records import Record
from ovs_jax.evaluation.report import make_view
from ovs_jax.evaluation.score_files import require_undamaged
from ovs_jax.evaluation.true_border import FRAMES, true_border
from ovs_jax.evaluation.variants import Variants
from ovs_jax.evaluation.vidstab import vidstab_frames
from ovs_jax.metrics.per_frame import WIDTH
from ovs_jax.metrics.scores import measure_clip, summarize
from ovs_jax.runtime.files import complete_or_absent
from ovs_jax.runtime.streams import parallel_map
from ovs_jax.video.source import open_source

_MIN_WORKERS = 2
_MAX_CPU_WORKERS = 16


def run_clips(
    clips: Sequence[EvaluationClip],
    methods: Sequence[Method],
    max_frames: int | None,
    cache_dir: Path | None,
) -> list[Record]:
    """Scores every method on every clip, with a progress bar on a terminal.

    Args:
        clips: They are dealt in turn to this process's devices.
        methods: A peer is skipped on the clips that it has no video for.
        max_frames: How many frames of each clip to score, or None for all.
        cache_dir: Where results are reused from and added to, or None for no cache.

    Returns:
        The records, failed ones included, in the order of `clips` and then of `methods`.
    """
    devices = jax.local_devices()
    cpu_workers = min(cv2.getNumberOfCPUs() // 2, _MAX_CPU_WORKERS)
    workers = max(len(devices), cpu_workers, _MIN_WORKERS)
    cancelled = threading.Event()

    def run_clip(job: tuple[EvaluationClip, Any]) -> list[Record]:
        clip, device = job
        runner = _ClipRunner(clip, max_frames, cache_dir, cancelled)
        with jax.default_device(device), contextlib.closing(runner):
            return runner.run(methods, progress.update)

    jobs = zip(clips, itertools.cycle(devices))
    with tqdm(total=len(clips) * len(methods), unit="run", leave=False, disable=None) as progress:
        try:
            records_by_clip = parallel_map(run_clip, jobs, workers, ahead=len(clips))
            return list(itertools.chain.from_iterable(records_by_clip))
        finally:
            cancelled.set()


class _ClipRunner:
    """Runs methods on one clip, so that they share its analysis and its warps."""

    def __init__(
        self,
        clip: EvaluationClip,
        max_frames: int | None,
        cache_dir: Path | None,
        cancelled: threading.Event,
    ) -> None:
        self._clip = clip
        self._max_frames = max_frames
        self._cache_dir = cache_dir
        self._cancelled = cancelled
        self._variants: Variants | None = None  # Made when a method first renders.

    def close(self) -> None:
        """Removes the temporary files that the methods shared."""
        if self._variants is not None:
            self._variants.close()

    def run(self, methods: Sequence[Method], on_progress: Callable[[], object]) -> list[Record]:
        """Returns the methods' records in order, and calls `on_progress` after each method."""
        results = {}
        # OVS* goes first, because rendering it finds the rectangle that +OVS crops to.
        for method in sorted(methods, key=lambda method: method.crop_mode != "ovs*"):
            if method.kind != "peer" or method.name in self._clip.peers:
                results[method.name] = self._scores_or_error(method)
            on_progress()

        records = []
        for method in methods:
            labels = {
                "category": self._clip.category,
                "clip": self._clip.name,
                "method": method.name,
                "table": method.table,
            }
            records += [labels | result for result in results.get(method.name, [])]
        return records

    def _scores_or_error(self, method: Method) -> list[Record]:
        """Turns any failure into a record, so that one clip cannot end a run of hours."""
        try:
            return self._cached_scores(method)
        except InputError as error:
            cause = str(error)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
        return [{"error": " ".join(cause.split())}]

    def _cached_scores(self, method: Method) -> list[Record]:
        """Reads a method's scores from the cache, or else computes and stores them."""
        if self._cache_dir is None:
            return self._compute_scores(method)
        path = self._cache_dir / f"{fingerprint(self._clip, method, self._max_frames)}.json"
        with contextlib.suppress(FileNotFoundError, ValueError):
            return list(json.loads(path.read_bytes()))
        results = self._compute_scores(method)
        with complete_or_absent(path) as partial:
            partial.write_text(json.dumps(results))
        return results

    def _compute_scores(self, method: Method) -> list[Record]:
        """Returns a method's records, as yet without the labels of the clip and the method."""
        match method.kind:
            case "input":
                return [self._score_frames(self._read_input())]
            case "vidstab":
                return [self._score_frames(vidstab_frames(self._read_input()))]
            case "peer":
                frames = self._read(self._clip.peers[method.name], self._max_frames)
                return [self._score_frames(frames)]
            case "ovs":
                return [self._score_rendering(method)]
            case "true border":
                return self._score_true_border(method)

    def _score_frames(self, results: Iterable[np.ndarray]) -> Record:
        """Scores RGB output frames against the clip's frames."""
        measures = measure_clip(self._read_input(), results)
        return {**summarize(measures), "view": make_view(measures)}

    def _score_rendering(self, method: Method) -> Record:
        """Renders and scores one of our methods, adding the share of pixels that no frame saw."""
        assert method.stabilizer and method.synthesis
        if self._variants is None:
            self._variants = Variants(self._read_input)
        rendering = self._variants.render(method.stabilizer, method.synthesis, method.crop_mode)
        total_unseen = 0.0

        def frames() -> Iterator[np.ndarray]:
            nonlocal total_unseen
            for frame, unseen_share in rendering:
                total_unseen += unseen_share
                yield frame

        record = self._score_frames(frames())
        record["unseen"] = total_unseen / record["frames"]
        return record

    def _score_true_border(self, method: Method) -> list[Record]:
        """Runs the true-border test, whose records name their methods themselves."""
        assert method.synthesis
        max_frames = min(self._max_frames or FRAMES, FRAMES)
        frames = np.stack(list(self._read(self._clip.path, max_frames)))
        scores_by_method = true_border(frames, method.synthesis)
        return [{"method": name, **scores} for name, scores in scores_by_method.items()]

    def _read_input(self) -> Iterator[np.ndarray]:
        return self._read(self._clip.path, self._max_frames)

    def _read(self, path: Path, max_frames: int | None) -> Iterator[np.ndarray]:
        """Yields a video's RGB frames, at most `WIDTH` wide, until the run is cancelled."""
        source = open_source(path)
        for frame in source.rgb(max_frames, WIDTH):
            if self._cancelled.is_set():
                raise KeyboardInterrupt
            yield frame
        require_undamaged(source)
