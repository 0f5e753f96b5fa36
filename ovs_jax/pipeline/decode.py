"""The pipeline's two readings of a clip."""

from collections.abc import Iterable

from ovs_jax.frames import Clip
from ovs_jax.pipeline.framing import Framing
from ovs_jax.pipeline.record import FrameRecord, Records
from ovs_jax.runtime.streams import prefetch

_FRAMES_AHEAD = 4


def decode(clip: Clip, framing: Framing) -> Records:
    """Reads a clip on another thread, and starts a record for each frame."""
    for index, frame in enumerate(prefetch(clip.frames(), _FRAMES_AHEAD)):
        yield FrameRecord(frame, framing(index, frame))


def with_pixels(records: Iterable[FrameRecord], clip: Clip) -> Records:
    """Gives the records back the pixels that analysis dropped, from a second reading of the clip.

    `api.videos` serves that reading from memory where the frames are small.
    """
    for record, frame in zip(records, clip.frames(), strict=True):
        yield record._replace(frame=frame)
