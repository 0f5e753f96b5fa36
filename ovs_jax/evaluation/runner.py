"""Runs methods over clips, in parallel on the devices and cores, and caches every result."""

import contextlib
import itertools
import json
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import jax
from tqdm import tqdm

from ovs_jax.errors import InputError
from ovs_jax.evaluation.dataset import EvaluationClip
from ovs_jax.evaluation.fingerprint import fingerprint
from ovs_jax.evaluation.methods import Method, baselines
from ovs_jax.evaluation.records import Record
from ovs_jax.evaluation.scoring import ClipScorer
from ovs_jax.runtime.files import complete_or_absent
from ovs_jax.runtime.streams import parallel_map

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
        methods: A peer or a host is skipped on the clips that it has no file for.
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
    """Runs methods on one clip, through the cache."""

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
        self._scorer = ClipScorer(clip, max_frames, cancelled)
        self._input_records: list[Record] | None = None

    def close(self) -> None:
        """Removes the temporary files that the methods shared."""
        self._scorer.close()

    def run(self, methods: Sequence[Method], on_progress: Callable[[], object]) -> list[Record]:
        """Returns the methods' records in order, and calls `on_progress` after each method."""
        results = {}
        # OVS* goes first, because rendering it finds the rectangle that +OVS crops to.
        for method in sorted(methods, key=lambda method: method.crop_mode != "ovs*"):
            if method.applies_to(self._clip):
                results[method.name] = self._scores_or_error(method)
            on_progress()

        records = []
        for method in methods:
            labels = {
                "category": self._clip.category,
                "clip": self._clip.name,
                "method": method.name,
                "table": method.table,
                "pipeline": method.pipeline,
                "max_frames": self._max_frames,
            }
            records += [labels | result for result in results.get(method.name, [])]
        return records

    def _scores_or_error(self, method: Method) -> list[Record]:
        """Turns any failure into a record, so that one clip cannot end a run of hours."""
        try:
            return self._input_scores() if method.kind == "input" else self._cached_scores(method)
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
        if method.kind == "input":
            return [self._scorer.score_input()]
        if method.kind == "true border":
            return self._scorer.score_true_border(method)
        if method.kind == "spoiled":
            return [self._scorer.score_spoiled(method)]
        worst_frames = self._input_scores()[0]["view"]["worst"]
        return [self._scorer.score_result(method, worst_frames)]

    def _input_scores(self) -> list[Record]:
        """Returns the input's records, which every other method needs for their worst frames."""
        if self._input_records is None:
            self._input_records = self._cached_scores(baselines(vidstab=False)[0])
        return self._input_records
