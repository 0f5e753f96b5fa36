"""Runs methods over clips, side by side on the devices and cores, and keeps every result so that a run can resume."""

import base64
import contextlib
import itertools
import json
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.evaluation.dataset import EvaluationClip
from ovs_jax.evaluation.fingerprint import fingerprint
from ovs_jax.evaluation.methods import Method
from ovs_jax.evaluation.score_files import require_whole
from ovs_jax.evaluation.true_border import FRAMES, true_border
from ovs_jax.evaluation.variants import Variants
from ovs_jax.evaluation.vidstab import vidstab_frames
from ovs_jax.metrics import scores as metrics
from ovs_jax.runtime.files import complete_or_absent
from ovs_jax.runtime.streams import parallel_map
from ovs_jax.video.source import open_source

# Flat: "category", "clip", "method" and "table", then the scores or an "error". "view" is for the report alone.
Record = dict[str, Any]


def run_clips(
    clips: list[EvaluationClip],
    methods: list[Method],
    max_frames: int | None,
    kept: Path | None,
    done: Callable[[], object],
) -> list[Record]:
    """A record for every clip and method, failed ones included. Results are reused from, and added to, `kept`."""
    devices, stop = jax.local_devices(), threading.Event()

    def run(job: tuple[EvaluationClip, Any]) -> list[Record]:
        with jax.default_device(job[1]):
            return _run_clip(job[0], methods, max_frames, kept, done, stop)

    workers = max(len(devices), min(cv2.getNumberOfCPUs() // 2, 16), 2)
    try:
        results = parallel_map(run, zip(clips, itertools.cycle(devices)), workers, ahead=len(clips))
        return [record for records in results for record in records]
    finally:
        stop.set()


def _run_clip(
    clip: EvaluationClip,
    methods: list[Method],
    max_frames: int | None,
    kept: Path | None,
    done: Callable[[], object],
    stop: threading.Event,
) -> list[Record]:
    def read(path: Path, limit: int | None = max_frames) -> Iterator[np.ndarray]:
        source = open_source(path)
        for frame in source.rgb(limit, metrics.WIDTH):
            if stop.is_set():
                raise KeyboardInterrupt
            yield frame
        require_whole(source)

    with contextlib.ExitStack() as stack:
        shared: list[Variants] = []

        def compute(method: Method) -> list[Record]:
            if method.kind == "true border":
                assert method.synthesis
                frames = np.stack(list(read(clip.path, min(max_frames or FRAMES, FRAMES))))
                return [
                    {"method": name, **scores}
                    for name, scores in true_border(frames, method.synthesis).items()
                ]
            if method.kind != "ovs":
                results = read(clip.peers[method.name] if method.kind == "peer" else clip.path)
                return [
                    _scored(
                        read(clip.path),
                        vidstab_frames(results) if method.kind == "vidstab" else results,
                    )
                ]
            if not shared:
                shared.append(
                    stack.enter_context(contextlib.closing(Variants(lambda: read(clip.path))))
                )
            unseen = 0.0

            def rendered() -> Iterator[np.ndarray]:
                nonlocal unseen
                assert method.host and method.synthesis
                for frame, share in shared[0].render(method.host, method.synthesis, method.border):
                    unseen += share
                    yield frame

            record = _scored(read(clip.path), rendered())
            return [{**record, "unseen": unseen / record["frames"]}]

        results: dict[str, list[Record]] = {}
        for method in sorted(
            methods, key=lambda method: method.border != "ovs*"
        ):  # OVS* finds what +OVS crops to.
            if method.kind != "peer" or method.name in clip.peers:
                try:
                    results[method.name] = _kept_or_new(clip, method, max_frames, kept, compute)
                except (
                    Exception
                ) as error:  # One clip must not end a run of hours; it is reported and counted.
                    reason = (
                        str(error)
                        if isinstance(error, InputError)
                        else f"{type(error).__name__}: {error}"
                    )
                    results[method.name] = [{"error": " ".join(reason.split())}]
            done()
    labels = {"category": clip.category, "clip": clip.name}
    return [
        {**labels, "method": each.name, "table": each.table, **record}
        for each in methods
        for record in results.get(each.name, [])
    ]


def _kept_or_new(
    clip: EvaluationClip,
    method: Method,
    max_frames: int | None,
    kept: Path | None,
    compute: Callable[[Method], list[Record]],
) -> list[Record]:
    if kept is None:
        return compute(method)
    path = kept / f"{fingerprint(clip, method, max_frames)}.json"
    with contextlib.suppress(FileNotFoundError, ValueError):
        return list(json.loads(path.read_bytes()))
    records = compute(method)
    with complete_or_absent(path) as partial:
        partial.write_text(json.dumps(records))
    return records


def _scored(originals: Iterator[np.ndarray], results: Iterator[np.ndarray]) -> Record:
    measured = metrics.measure(originals, results)
    scores = metrics.summarize(measured)
    path = metrics.camera_path(measured.rows)[:: 1 + len(measured.rows) // 400, :2]
    worst = {
        name: {"frame": index, "jpeg": _jpeg(picture)}
        for name, (index, picture) in measured.worst.items()
    }
    return {**scores, "view": {"path": path.round(1).tolist(), "worst": worst}}


def _jpeg(picture: np.ndarray) -> str:
    scale = min(400 / max(picture.shape), 1)
    small = cv2.resize(
        cv2.cvtColor(picture, cv2.COLOR_RGB2BGR),
        None,
        fx=scale,
        fy=scale,
        interpolation=cv2.INTER_AREA,
    )
    return base64.b64encode(
        cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 70])[1].tobytes()
    ).decode()
