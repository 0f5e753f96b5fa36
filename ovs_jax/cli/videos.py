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
from ovs_jax.cli.running import cache_compiled_code, cluster_of, complain, describe_error, progress_bar
from ovs_jax.errors import InputError, printable
from ovs_jax.files import CONTAINERS


def stabilize(options: Namespace) -> int:
    """`ovs-jax stabilize`. With several inputs, a bad one is named and the rest go on. Several hosts
    take the inputs in turn."""
    from ovs_jax.devices import go_alone
    from ovs_jax.pipeline.controls import Options, read_options

    share = go_alone(cluster_of(options))
    settings = {key: getattr(options, key) for key in (*Options.__annotations__, "start", "end", "save_warps", "plot")}
    if len(options.inputs) == 1 and not options.output.endswith(("/", os.sep)):
        if share.step > 1:
            raise InputError("several hosts share out several inputs; one clip runs on one host's devices")
        return _convert(partial(ovs_jax.stabilize_video, **settings), options.inputs[0], Path(options.output), options)
    if len(options.inputs) > 1 and (options.save_warps or options.plot):
        raise InputError("--save-warps and --plot name one file each, so they take one input")
    # A bad setting ends the run at once, and weights load once.
    model = read_options({key: settings[key] for key in Options.__annotations__}).model  # type: ignore[arg-type]
    settings.update(preset=model, weights=None)
    function, failed = partial(ovs_jax.stabilize_video, **settings), 0
    for source, output in _outputs(options.inputs, Path(options.output))[share]:
        try:
            _convert(function, source, output, options)
        except (InputError, OSError) as error:
            complain("ovs-jax", describe_error(error))
            failed += 1
    if failed:
        raise InputError(f"{failed} of {len(options.inputs[share])} files failed")
    return 0


def expand(options: Namespace) -> int:
    """`ovs-jax expand`."""
    function = partial(ovs_jax.expand_video, pad=options.pad, preset=options.preset, weights=options.weights)
    return _convert(function, options.input, options.output, options)


def render(options: Namespace) -> int:
    """`ovs-jax render`."""
    given = {key: getattr(options, key) for key in ("warps", "convention", "made_at", "preset", "weights")}
    return _convert(partial(ovs_jax.render_video, **given), options.input, options.output, options)


def refill(options: Namespace) -> int:
    """`ovs-jax refill`."""
    given = {key: getattr(options, key) for key in ("stabilized", "preset", "weights")}
    return _convert(partial(ovs_jax.refill_video, **given), options.input, options.output, options)


def _outputs(inputs: list[Path], folder: Path) -> list[tuple[Path, Path]]:
    """Each input with a file of its name in `folder`, which is made if need be."""
    if folder.suffix.lower() in CONTAINERS and not folder.is_dir():
        raise InputError(f"{folder}: with several inputs, the output is a folder")
    names = [each.name if each.suffix.lower() in CONTAINERS else f"{each.resolve().stem}.mp4" for each in inputs]
    taken = {each.resolve() for each in inputs}
    for index, name in enumerate(names):
        if name.casefold() in (other.casefold() for other in names[:index]):
            raise InputError(f"two inputs would both be written to {folder / name}")
        if (folder / name).resolve() in taken:
            raise InputError(f"{folder / name}: the output would replace an input; choose another folder")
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
                source=source, output=output, encoding=encoding, overwrite=options.overwrite, progress=progress
            )
    except (InputError, OSError) as error:
        if options.json:
            print(json.dumps({**files, "error": describe_error(error)}), flush=True)
        raise
    seconds = time.monotonic() - start
    speed = {"device": jax.devices()[0].device_kind, "seconds": seconds, "frames_per_second": summary.frames / seconds}
    facts = {**files, **summary._asdict(), **speed}
    if options.json or not options.quiet:
        print(json.dumps(facts) if options.json else _in_words(facts), flush=True)
    return 0


def _in_words(facts: dict[str, Any]) -> str:
    speed = "{frames} frames in {seconds:.1f} s on {device}, {frames_per_second:.1f} a second".format(**facts)
    lines = [f"Wrote {printable(facts['output'])}: {speed}."]
    if facts["synthesized"] is None:
        return f"{lines[0]} No frame saw {facts['unseen']:.2%} of the pixels."
    shake = (
        "There was no shake" if facts["shake_removed"] is None else f"Removed {facts['shake_removed']:.0%} of the shake"
    )
    lines.append(f"{shake}; synthesised {facts['synthesized']:.1%} of the pixels; no frame saw {facts['unseen']:.2%}.")
    if eased := [f"{start:.1f}-{end:.1f} s" for start, end in facts["eased"]]:
        more = f" and {len(eased) - 6} more places" if len(eased) > 6 else ""
        lines.append(f"Smoothing eased off at {', '.join(eased[:6])}{more}.")
    return "\n  ".join(lines)
