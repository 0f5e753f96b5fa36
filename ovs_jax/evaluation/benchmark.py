"""The benchmark: this pipeline beside vid.stab, on any folder of clips."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tqdm import tqdm

from ovs_jax.errors import InputError, printable
from ovs_jax.evaluation import methods
from ovs_jax.evaluation.dataset import find_clips
from ovs_jax.evaluation.runner import Record, run_clips
from ovs_jax.evaluation.table import Table, as_text, figure
from ovs_jax.evaluation.vidstab import ffmpeg, require_vidstab, run_vidstab
from ovs_jax.video.source import open_source
from ovs_jax.weights.load import load_model

_X264 = ("-c:v", "libx264", "-crf", "18", "-preset", "veryfast")


def print_quality(folder: Path, preset: str | None, weights: Path | None, max_frames: int) -> int:
    """Print the baselines' figures and ours for each clip. Returns 1 if any clip failed."""
    require_vidstab()
    clips, model = find_clips(folder), load_model(preset, weights)
    ours = methods.stabilizer_rows(model, model.config.stabilizer.name)[-1]
    rows = [*methods.baselines(vidstab=True), ours, methods.true_border_row(model)]
    with tqdm(total=len(clips) * len(rows), unit="run", leave=False, disable=None) as bar:
        records = run_clips(clips, rows, max_frames, None, bar.update)
    print(*map(as_text, quality_tables(records, ours.name)), sep="\n", end="")
    failures = [record for record in records if "error" in record]
    for record in failures:
        print(
            printable(
                f"{record['category']}/{record['clip']}, {record['method']}: {record['error']}"
            ),
            file=sys.stderr,
        )
    return int(bool(failures))


def quality_tables(records: list[Record], ours: str) -> list[Table]:
    """The baselines' figures for each clip, and those of the method `ours` beside them."""
    by_clip: dict[str, dict[str, Record]] = {}
    for record in records:
        by_clip.setdefault(f"{record['category']}/{record['clip']}", {})[record["method"]] = record

    def value(
        method: str, measure: str, scale: float = 1
    ) -> Callable[[dict[str, Record]], float | None]:
        return lambda clip: (
            None if (number := clip.get(method, {}).get(measure)) is None else number * scale
        )

    def against(measure: str) -> Callable[[dict[str, Record]], float | None]:
        def compare(clip: dict[str, Record]) -> float | None:
            pair = ("OVS*", "mosaic") if measure == "psnr" else (ours, methods.VIDSTAB)
            own, other = (value(method, measure)(clip) for method in pair)
            return (
                None if not own or not other else own - other if measure == "psnr" else own / other
            )

        return compare

    def table(title: str, columns: dict[str, Callable[[dict[str, Record]], float | None]]) -> Table:
        cells = {
            name: [column(clip) for clip in by_clip.values()] for name, column in columns.items()
        }
        means = []
        for name, column in cells.items():
            known, mean = (
                [cell for cell in column if cell is not None],
                statistics.geometric_mean if "/" in name else statistics.mean,
            )
            means.append(
                figure(mean(known) if known else None)
                + (f" ({len(known)} clips)" if len(known) < len(column) else "")
            )
        body = [
            [clip, *map(figure, row)] for clip, *row in zip(by_clip, *cells.values(), strict=True)
        ]
        return Table(title, ["clip", *columns], [*body, ["mean", *means]])

    baselines = {
        **{f"input {measure}": value(methods.INPUT, measure) for measure in ("jitter", "sway")},
        **{
            f"vid.stab {measure}": value(methods.VIDSTAB, measure)
            for measure in ("jitter", "sway", "cropping")
        },
        "replicate dB": value("replicate", "psnr"),
        "mosaic dB": value("mosaic", "psnr"),
        "mosaic SSIM": value("mosaic", "ssim"),
        "mosaic flicker": value("mosaic", "flicker"),
    }
    own = {
        "cropping": value(ours, "cropping"),
        **{
            f"{measure} %": value(ours, measure, 100)
            for measure in ("holes", "unseen", "unmatched")
        },
        **{f"{measure}/vid.stab": against(measure) for measure in ("jitter", "sway")},
        **{measure: value(ours, measure) for measure in ("distortion", "sharpness")},
        "border dB": value("OVS*", "psnr"),
        "over mosaic": against("psnr"),
        "flicker": value("OVS*", "flicker"),
        "border sharpness": value("OVS*", "border_sharpness"),
    }
    return [table("Baselines", baselines), table(f"{ours} (ratios have geometric means)", own)]


def print_speed(
    folder: Path, preset: str | None, weights: Path | None, height: int, max_frames: int
) -> int:
    """Print frames a second for whole processes on each clip, scaled to `height`. Ours runs twice, because the
    first run at a new size also compiles."""
    require_vidstab()
    options = [
        *(["--preset", preset] if preset else []),
        *(["--weights", str(weights)] if weights else []),
    ]
    rows, ratios = [], []
    for clip in tqdm(find_clips(folder), unit="clip", leave=False, disable=None):
        with tempfile.TemporaryDirectory() as name:
            source, target = Path(name) / "in.mp4", Path(name) / "out.mp4"
            scaling = (
                "-vf",
                f"scale=-2:{height},format=yuv420p",
                "-frames:v",
                str(max_frames),
                "-fps_mode",
                "passthrough",
            )
            ffmpeg("-i", clip.path.absolute(), "-an", *scaling, *_X264, source)
            command = [
                sys.executable,
                "-m",
                "ovs_jax",
                "stabilize",
                str(source),
                "-o",
                str(target),
                "--overwrite",
                "-q",
            ]
            ours = partial(
                _run,
                [
                    *command,
                    *options,
                    "--codec",
                    "libx264",
                    "--crf",
                    "18",
                    "--encoder-preset",
                    "veryfast",
                ],
            )
            runs = (
                partial(ffmpeg, "-i", source, *_X264, target),
                partial(run_vidstab, ("-i", source), (*_X264, target), Path(name)),
                ours,
                ours,
            )
            count = open_source(source).count or 0
            speeds = [count / _seconds(run) for run in runs]
        ratios.append(speeds[3] / speeds[1])
        rows.append(
            [
                f"{clip.category}/{clip.name}",
                str(count),
                *(figure(speed, 1) for speed in speeds),
                figure(ratios[-1], 2),
            ]
        )
    header = ["clip", "frames", "transcode", "vid.stab", "ours, first run", "ours", "ours/vid.stab"]
    mean = ["geometric mean", *[""] * 5, figure(statistics.geometric_mean(ratios), 2)]
    print(
        as_text(Table(f"Frames a second at {height}p, start-up included", header, [*rows, mean])),
        end="",
    )
    return 0


def _run(command: list[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise InputError(done.stderr.strip().removeprefix("ovs-jax: "))


def _seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start
