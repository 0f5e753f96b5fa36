"""Finds the clips of a batch, and names their outputs."""

from collections.abc import Sequence
from pathlib import Path

from ovs_jax.errors import InputError
from ovs_jax.video.containers import CONTAINERS
from ovs_jax.video.folders import find_videos, is_batch


def is_one_clip(inputs: Sequence[Path], output: Path) -> bool:
    """Tells whether a command names one clip and its output file, and not a batch."""
    return len(inputs) == 1 and (not is_batch(inputs[0]) or _is_video_name(output))


def find_inputs(inputs: Sequence[Path], output_folder: Path) -> list[Path]:
    """Replaces each folder of videos by its clips, less any in an output folder within it."""
    results = output_folder.resolve()
    clips = []
    for given in inputs:
        if not is_batch(given):
            clips.append(given)
            continue
        holds_results = given.resolve() in results.parents
        for clip in find_videos(given):
            if not (holds_results and clip.resolve().is_relative_to(results)):
                clips.append(clip)
    return clips


def prepare_outputs(inputs: Sequence[Path], folder: Path) -> list[Path]:
    """Makes the output folder, and returns a file in it with each input's name."""
    if _is_video_name(folder) and not folder.is_dir():
        raise InputError(f"{folder}: with several inputs, the output is a folder")
    input_files = {clip.resolve() for clip in inputs}
    outputs: dict[str, Path] = {}
    for clip in inputs:
        output = folder / (clip.name if _is_video_name(clip) else f"{clip.resolve().stem}.mp4")
        if output.name.casefold() in outputs:
            raise InputError(f"two inputs would both be written to {output}")
        if output.resolve() in input_files:
            raise InputError(f"{output}: the output would replace an input; choose another folder")
        outputs[output.name.casefold()] = output
    folder.mkdir(parents=True, exist_ok=True)
    return list(outputs.values())


def _is_video_name(path: Path) -> bool:
    return path.suffix.lower() in CONTAINERS
