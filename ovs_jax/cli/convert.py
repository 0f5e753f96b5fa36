"""The commands that turn videos into videos, and their closing summaries."""

import json
import os
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ovs_jax
from ovs_jax.cli.cache import cache_compiled_code
from ovs_jax.cli.running import cluster_of, complain, describe_error, progress_bar
from ovs_jax.errors import InputError, printable
from ovs_jax.video.containers import CONTAINERS
from ovs_jax.video.folders import find_videos, is_batch


def stabilize(options: Namespace) -> int:
    """`ovs-jax stabilize`. With several inputs, a bad one is named and the rest go on. Several hosts
    take the inputs in turn."""
    from ovs_jax.pipeline.controls import Options, read_options
    from ovs_jax.runtime.devices import host_shard

    share = host_shard(cluster_of(options))
    settings = {
        key: getattr(options, key)
        for key in (*Options.__annotations__, "start", "end", "save_warps", "plot")
    }
    output = Path(options.output)
    is_folder = options.output.endswith(("/", os.sep))
    is_folder |= is_batch(options.inputs[0]) and output.suffix.lower() not in CONTAINERS
    if len(options.inputs) == 1 and not is_folder:
        if share.step > 1:
            raise InputError(
                "several hosts share out several inputs; one clip runs on one host's devices"
            )
        return _convert(
            partial(ovs_jax.stabilize_video, **settings), options.inputs[0], output, options
        )
    inputs = [clip for given in options.inputs for clip in _clips_in(given, output)]
    if len(inputs) > 1 and (options.save_warps or options.plot):
        raise InputError("--save-warps and --plot name one file each, so they take one input")
    # A bad setting ends the run at once, and weights load once.
    model = read_options({key: settings[key] for key in Options.__annotations__}).model  # type: ignore[arg-type]
    settings.update(preset=model, weights=None)
    function, failed = partial(ovs_jax.stabilize_video, **settings), 0
    for source, target in _outputs(inputs, output)[share]:
        try:
            _convert(function, source, target, options)
        except (InputError, OSError) as error:
            complain("ovs-jax", describe_error(error))
            failed += 1
    if failed:
        raise InputError(f"{failed} of {len(inputs[share])} files failed")
    return 0


def expand(options: Namespace) -> int:
    """`ovs-jax expand`."""
    function = partial(
        ovs_jax.expand_video, pad=options.pad, preset=options.preset, weights=options.weights
    )
    return _convert(function, options.input, options.output, options)


def render(options: Namespace) -> int:
    """`ovs-jax render`."""
    given = {
        key: getattr(options, key)
        for key in ("warps", "convention", "made_at", "preset", "weights")
    }
    return _convert(partial(ovs_jax.render_video, **given), options.input, options.output, options)


def refill(options: Namespace) -> int:
    """`ovs-jax refill`."""
    given = {key: getattr(options, key) for key in ("stabilized", "preset", "weights")}
    return _convert(partial(ovs_jax.refill_video, **given), options.input, options.output, options)


def _clips_in(given: Path, output: Path) -> list[Path]:
    """Returns the clips that one input stands for. Results in an output folder within it are not among them."""
    if not is_batch(given):
        return [given]
    is_within = output.resolve() != given.resolve() and output.resolve().is_relative_to(
        given.resolve()
    )
    return [
        clip
        for clip in find_videos(given)
        if not (is_within and clip.resolve().is_relative_to(output.resolve()))
    ]


def _outputs(inputs: list[Path], folder: Path) -> list[tuple[Path, Path]]:
    """Each input with a file of its name in `folder`, which is made if need be."""
    if folder.suffix.lower() in CONTAINERS and not folder.is_dir():
        raise InputError(f"{folder}: with several inputs, the output is a folder")
    names = [
        each.name if each.suffix.lower() in CONTAINERS else f"{each.resolve().stem}.mp4"
        for each in inputs
    ]
    taken = {each.resolve() for each in inputs}
    for index, name in enumerate(names):
        if name.casefold() in (other.casefold() for other in names[:index]):
            raise InputError(f"two inputs would both be written to {folder / name}")
        if (folder / name).resolve() in taken:
            raise InputError(
                f"{folder / name}: the output would replace an input; choose another folder"
            )
    folder.mkdir(parents=True, exist_ok=True)
    return [(source, folder / name) for source, name in zip(inputs, names, strict=True)]


def _convert(function: Callable[..., Any], source: Path, output: Path, options: Namespace) -> int:
    import jax

    start, files = time.monotonic(), {"input": str(source), "output": str(output)}
    cache_compiled_code()
    encoding = ovs_jax.Encoding(options.codec, options.crf, options.encoder_preset)
    try:
        with progress_bar(options.quiet or options.json) as progress:
            summary = function(
                source=source,
                output=output,
                encoding=encoding,
                overwrite=options.overwrite,
                progress=progress,
            )
    except (InputError, OSError) as error:
        if options.json:
            print(json.dumps({**files, "error": describe_error(error)}), flush=True)
        raise
    seconds = time.monotonic() - start
    speed = {
        "device": jax.devices()[0].device_kind,
        "seconds": seconds,
        "frames_per_second": summary.frames / seconds,
    }
    facts = {**files, **summary._asdict(), **speed}
    if options.json or not options.quiet:
        print(json.dumps(facts) if options.json else _in_words(facts), flush=True)
    return 0


def _in_words(facts: dict[str, Any]) -> str:
    rate = facts["frames_per_second"]
    pace = f"{rate:.1f} a second" if rate >= 1 else f"{1 / rate:.1f} s a frame"
    speed = "{frames} frames in {seconds:.1f} s on {device}, {pace}".format(**facts, pace=pace)
    lines = [f"Wrote {printable(facts['output'])}: {speed}."]
    if facts["synthesized"] is None:
        return f"{lines[0]} No frame saw {facts['unseen']:.2%} of the pixels."
    shake = (
        "There was no shake"
        if facts["shake_removed"] is None
        else f"Removed {facts['shake_removed']:.0%} of the shake"
    )
    lines.append(
        f"{shake}; synthesised {facts['synthesized']:.1%} of the pixels; no frame saw {facts['unseen']:.2%}."
    )
    if eased := [_stretch_in_words(*stretch) for stretch in facts["eased"]]:
        more = f" and {len(eased) - 6} more places" if len(eased) > 6 else ""
        lines.append(f"Smoothing eased off at {', '.join(eased[:6])}{more}.")
    return "\n  ".join(lines)


def _stretch_in_words(start: float, end: float) -> str:
    first, last = f"{start:.1f}", f"{end:.1f}"
    return f"{first} s" if first == last else f"{first}-{last} s"
