"""Produces and scores each kind of method's result on one clip."""

import itertools
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.evaluation import spoiled, true_border, views
from ovs_jax.evaluation.dataset import EvaluationClip, is_warp_file
from ovs_jax.evaluation.hosts import open_host_warps
from ovs_jax.evaluation.methods import NO_PIPELINE, Method
from ovs_jax.evaluation.records import Record
from ovs_jax.evaluation.scope import frames_tested
from ovs_jax.evaluation.score_files import require_undamaged
from ovs_jax.evaluation.variants import Border, Variants
from ovs_jax.evaluation.vidstab import vidstab_frames
from ovs_jax.frames import rgb_clip
from ovs_jax.metrics.per_frame import WIDTH
from ovs_jax.metrics.scores import measure_clip, summarize
from ovs_jax.metrics.timing import Timing, match_in_time, take_frames
from ovs_jax.pipeline.refill import recover_warps
from ovs_jax.video.source import Source, open_source

# A result's frames past --max_frames that are matched too, since a clip's start may not tell.
_TIMING_CONTEXT = 100

_Frames = Iterable[tuple[np.ndarray, Border | None]]  # RGB, with the border if we rendered it.


class ClipScorer:
    """Scores methods on one clip. They share its analysis, its warps and its results' timings.

    Its records lack the labels of the clip and the method.
    """

    def __init__(
        self, clip: EvaluationClip, max_frames: int | None, cancelled: threading.Event
    ) -> None:
        self._clip = clip
        self._max_frames = max_frames
        self._cancelled = cancelled
        self._variants: dict[Path | None, Variants] = {}  # By the host's file, if any.
        self._timings: dict[Path, Timing] = {}

    def close(self) -> None:
        """Removes the temporary files that the methods shared."""
        for variants in self._variants.values():
            variants.close()

    def score_input(self) -> Record:
        """Scores the untouched input, whose view names the clip's worst frames."""
        measures = measure_clip(self._read_input(), self._read_input())
        worst = views.worst_frames(measures)
        wanted = views.frames_to_picture(worst, shown=None)
        numbered = enumerate(self._read_input())
        pictures = {number: views.thumbnail(rgb) for number, rgb in numbered if number in wanted}
        return {**summarize(measures), "view": views.make_view(measures, None, worst, pictures)}

    def score_result(self, method: Method, worst: Mapping[str, int]) -> Record:
        """Scores a stabiliser, and takes pictures of the `worst` frames of the input's view."""
        if method.kind == "vidstab":
            return self._score(_without_borders(vidstab_frames(self._read_input())), None, worst)
        given = method.given_file(self._clip)
        timing = self._timing(given) if given and not is_warp_file(given) else None
        if given and timing and method.is_as_given:
            return self._score(_without_borders(self._read(given, None)), timing, worst)
        assert method.stabilizer and method.synthesis
        if given not in self._variants:
            self._variants[given] = self._open_variants(method, given, timing)
        frames = self._variants[given].render(method.stabilizer, method.synthesis, method.crop_mode)
        return self._score(frames, timing.only_paired() if timing else None, worst)

    def score_true_border(self, method: Method) -> list[Record]:
        """Runs the true-border test, whose records name their methods themselves."""
        assert method.synthesis
        max_frames = frames_tested(self._max_frames, true_border.FRAMES)
        frames = np.stack(list(self._read(self._clip.path, max_frames)))
        records = []
        for name, scores in true_border.true_border(frames, method.synthesis).items():
            labels = {"method": name, "max_frames": max_frames}
            if name != true_border.OVS_STAR:
                labels["pipeline"] = NO_PIPELINE
            records.append({**labels, **scores})
        return records

    def score_spoiled(self, method: Method) -> Record:
        """Runs the spoiled-frames test."""
        assert method.synthesis
        max_frames = frames_tested(self._max_frames, spoiled.FRAMES)
        frames = np.stack(list(self._read(self._clip.path, max_frames)))
        return {"max_frames": max_frames, **spoiled.spoiled_frames(frames, method.synthesis)}

    def _score(self, frames: _Frames, timing: Timing | None, worst: Mapping[str, int]) -> Record:
        """Scores output frames, adding the share that no frame saw if they come with borders."""
        shown = timing.only_paired().indices if timing else None
        wanted = views.frames_to_picture(worst, shown)
        numbers = timing.indices.tolist() if timing else itertools.count()
        pictures = {}
        unseen_shares = []

        def results() -> Iterator[np.ndarray]:
            for (rgb, border), number in zip(frames, numbers, strict=False):
                if number in wanted:
                    pictures[number] = views.thumbnail(rgb, border)
                if border is not None:
                    unseen_shares.append(float(border.unseen.mean()))
                yield rgb

        stream = results()
        measures = measure_clip(self._read_input(), stream, timing)
        next(stream, None)  # A rendering notes what +OVS must crop to only as it ends.
        record = {**summarize(measures), "view": views.make_view(measures, shown, worst, pictures)}
        if unseen_shares:
            record["unseen"] = sum(unseen_shares) / len(unseen_shares)
        return record

    def _open_variants(self, method: Method, given: Path | None, timing: Timing | None) -> Variants:
        """Prepares to render with our stabilisers, a host's warp file, or a host's video."""
        if given is None:
            return Variants(self._read_input)
        if timing is None:
            read_warps = open_host_warps(
                given, self._clip.path, method.warp_format, self._max_frames
            )
            return Variants(self._read_input, read_warps)

        def read_shown() -> Iterator[np.ndarray]:
            return take_frames(self._read_input(), timing.only_paired().indices)

        def read_result() -> Iterator[np.ndarray]:
            return itertools.compress(self._read(given, len(timing.paired)), timing.paired)

        meshes = recover_warps(rgb_clip(read_shown), rgb_clip(read_result))
        return Variants(read_shown, lambda: meshes)

    def _timing(self, result: Path) -> Timing:
        """Matches another method's video in time to the frames of the clip that are scored."""
        if result not in self._timings:
            original = open_source(self._clip.path)
            limit = self._max_frames and self._max_frames + _TIMING_CONTEXT
            timing = match_in_time(lambda: self._frames(original, None), self._read(result, limit))
            self._timings[result] = timing.within(self._max_frames)
        if not self._timings[result].paired.any():
            raise InputError(f"{result}: shows none of the frames that are scored")
        return self._timings[result]

    def _read_input(self) -> Iterator[np.ndarray]:
        return self._read(self._clip.path, self._max_frames)

    def _read(self, path: Path, max_frames: int | None) -> Iterator[np.ndarray]:
        """Yields a video's frames, and then refuses it if they were damaged."""
        source = open_source(path)
        yield from self._frames(source, max_frames)
        require_undamaged(source)

    def _frames(self, source: Source, max_frames: int | None) -> Iterator[np.ndarray]:
        """Yields a video's RGB frames, at most `WIDTH` wide, until the run is cancelled."""
        for frame in source.rgb(max_frames, WIDTH):
            if self._cancelled.is_set():
                raise KeyboardInterrupt
            yield frame


def _without_borders(frames: Iterable[np.ndarray]) -> _Frames:
    return ((frame, None) for frame in frames)
