"""The commands that turn videos into videos."""

import json
import os
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ovs_jax
from ovs_jax.cli.running import complain, describe_error, progress_bar
from ovs_jax.cli.summary import summary_in_words
from ovs_jax.errors import InputError


def stabilize(options: Namespace) -> int:
    """Runs `ovs-jax stabilize`. Of several inputs, a bad one is named and the rest go on."""
    from ovs_jax.pipeline.controls import Options, read_options
    from ovs_jax.video import batch

    controls: Any = _pick(options, *Options.__annotations__)
    extras = _pick(options, "start", "end", "save_warps", "plot")
    output = Path(options.output)
    is_named_as_folder = options.output.endswith(("/", os.sep))
    if not is_named_as_folder and batch.is_one_clip(options.inputs, output):
        if options.shard.step > 1:
            raise InputError(
                "several hosts share out several inputs; one clip runs on one host's devices"
            )
        function = partial(ovs_jax.stabilize_video, **controls, **extras)
        return _convert(function, options.inputs[0], output, options)

    inputs = batch.find_inputs(options.inputs, output)
    if len(inputs) > 1 and (options.save_warps or options.plot):
        raise InputError("--save-warps and --plot name one file each, so they take one input")
    # This way a bad setting ends the run at once, and weights load only once.
    controls.update(preset=read_options(controls).model, weights=None)
    function = partial(ovs_jax.stabilize_video, **controls, **extras)
    jobs = list(zip(inputs, batch.prepare_outputs(inputs, output), strict=True))[options.shard]
    failed = 0
    for source, target in jobs:
        try:
            _convert(function, source, target, options)
        except (InputError, OSError) as error:
            complain("ovs-jax", describe_error(error))
            failed += 1
    if failed:
        raise InputError(f"{failed} of {len(jobs)} files failed")
    return 0


def expand(options: Namespace) -> int:
    """Runs `ovs-jax expand`."""
    given = _pick(options, "pad", "preset", "weights")
    return _convert(partial(ovs_jax.expand_video, **given), options.input, options.output, options)


def render(options: Namespace) -> int:
    """Runs `ovs-jax render`."""
    given = _pick(options, "warps", "convention", "made_at", "preset", "weights")
    return _convert(partial(ovs_jax.render_video, **given), options.input, options.output, options)


def refill(options: Namespace) -> int:
    """Runs `ovs-jax refill`."""
    given = _pick(options, "stabilized", "preset", "weights")
    return _convert(partial(ovs_jax.refill_video, **given), options.input, options.output, options)


def _pick(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names}


def _convert(function: Callable[..., Any], source: Path, output: Path, options: Namespace) -> int:
    """Calls a function of `api.videos` with a progress bar, and prints its summary."""
    import jax

    start = time.monotonic()
    files = {"input": str(source), "output": str(output)}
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
    facts = {
        **files,
        **summary._asdict(),
        "device": jax.devices()[0].device_kind,
        "seconds": seconds,
        "frames_per_second": summary.frames / seconds,
    }
    if options.json:
        print(json.dumps(facts), flush=True)
    elif not options.quiet:
        print(summary_in_words(facts), flush=True)
    return 0
