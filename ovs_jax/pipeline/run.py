"""The whole pipeline, in one function."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

from ovs_jax.frames import Clip
from ovs_jax.pipeline.analyze import analyze
from ovs_jax.pipeline.controls import Controls
from ovs_jax.pipeline.decode import decode, with_pixels
from ovs_jax.pipeline.framing import Framing
from ovs_jax.pipeline.paint import mark_doubt
from ovs_jax.pipeline.plates import scout_plates
from ovs_jax.pipeline.record import Records, Stage
from ovs_jax.pipeline.render import render, warm_up
from ovs_jax.runtime.devices import prefetch_on_device
from ovs_jax.runtime.streams import peek

T = TypeVar("T")
_WARPS_AHEAD = 32  # Frames whose warps may be ready before rendering asks for them.


def run_pipeline(
    clip: Clip,
    framing: Framing,
    stabilize: Stage,
    encode: Callable[[Records], T],
    controls: Controls,
    *,
    compile_early: bool = True,
) -> T:
    """Decodes, analyses, stabilises, renders and encodes a clip, one `FrameRecord` at a time.

    A stabiliser looks seconds ahead. So the first three stages run on a thread of their own, and
    drop each frame's pixels once it is analysed. Rendering gets them from a second reading.

    Args:
        clip: The input.
        framing: Gives each frame's black bars.
        stabilize: Adds each frame's move. `pipeline.stabilize` has the choices.
        encode: Takes the finished frames. Nothing runs before it asks for the first.
        controls: The model, and how the result is shown.
        compile_early: Whether drawing compiles during analysis. It does so for warps of the size
            that a stabiliser gives, which is wasted on finer ones.

    Returns:
        What `encode` returns.
    """

    def finished_frames() -> Records:
        first, decoded = peek(decode(clip, framing))
        analyzed = analyze(decoded, clip, controls)
        stabilized = stabilize(analyzed)
        with contextlib.closing(prefetch_on_device(stabilized, _WARPS_AHEAD)) as ahead:
            if compile_early:
                warm_up(first, clip, controls)
            records, plates = scout_plates(ahead, clip)
            for record in render(with_pixels(records, clip), clip, controls, plates):
                yield mark_doubt(record, clip.levels) if controls.view == "tint" else record

    return encode(finished_frames())
