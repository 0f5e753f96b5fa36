"""Decodes a file or a folder of images into frames in display order, with rising timestamps."""

import collections
import heapq
from collections.abc import Generator, Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import cv2
from av.container import InputContainer
from av.stream import Disposition

from ovs_jax.errors import InputError
from ovs_jax.video.folders import natural_order

IMAGE_RATE = Fraction(30)
_IMAGES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".ppm", ".pgm", ".dpx"}
_REORDERED = 4  # The most frames by which a container's timestamps are out of step with the pictures.


def open_input(path: Path) -> InputContainer:
    """The file's container; an `InputError` names what is wrong with it."""
    try:
        if not path.is_file():
            raise InputError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
        if path.stat().st_size == 0:
            raise InputError(f"{path}: the file is empty")
        # An absolute path and no pattern: FFmpeg must not read a name as a protocol or an image sequence.
        return av.open(str(path.absolute()), metadata_errors="replace", options={"pattern_type": "none"})
    except (av.InvalidDataError, av.EOFError) as error:
        raise InputError(f"{path}: not a video, or too damaged to open") from error
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error


def video_stream(container: InputContainer, path: Path) -> av.VideoStream:
    """The first video track, passing over cover art."""
    for stream in container.streams.video:
        if not stream.disposition & Disposition.attached_pic and container.format.name != "tty":
            if stream.codec_context is None:
                raise InputError(f"{path}: there is no decoder for its video")
            return stream
    raise InputError(f"{path}: holds no video")


def frame_rate(stream: av.VideoStream) -> Fraction:
    """The nominal rate; the average where the nominal one is only a common multiple of uneven intervals."""
    nominal, average = stream.guessed_rate, stream.average_rate
    return (average if average and (not nominal or nominal > 1.9 * average) else nominal) or IMAGE_RATE


def image_files(folder: Path) -> list[Path]:
    """A folder's pictures in natural order, without the hidden files that systems leave beside them."""
    files = [file for file in folder.iterdir() if file.suffix.lower() in _IMAGES and file.name[0] != "."]
    if not files:
        raise InputError(f"{folder}: the folder holds no images")
    return sorted(files, key=natural_order)


def decode_images(folder: Path) -> Generator[av.VideoFrame, None, None]:
    """A folder of images as a clip at 30 frames a second."""
    size = None
    for index, file in enumerate(image_files(folder)):
        frame = next(decode_file(file, set()), None)
        if frame is None:
            raise InputError(f"{file}: the image cannot be read")
        if (size := size or (frame.width, frame.height)) != (frame.width, frame.height):
            raise InputError(f"{file}: {frame.width}x{frame.height}, but the first image is {size[0]}x{size[1]}")
        frame.pts, frame.duration, frame.time_base = index, 1, 1 / IMAGE_RATE
        yield frame


def decode_file(path: Path, damage: set[float], start: float = 0) -> Generator[av.VideoFrame, None, None]:
    """Every readable frame, or those from some time before `start`. The time in seconds of each place where the
    file is broken is added to `damage`."""
    with open_input(path) as container:
        stream = video_stream(container, path)
        stream.thread_type = "AUTO"
        stream.thread_count = min(max(cv2.getNumberOfCPUs() // 2, 1), 16)  # Two readings run.
        # The other containers have no index, or no timestamps to find a frame by.
        if start > 0 and container.format.name.startswith(("mov", "matroska")) and stream.time_base:
            container.seek(int((start - 1) / stream.time_base), stream=stream)
        step = max(round(1 / (frame_rate(stream) * (stream.time_base or 1))), 1)
        for frame in _in_time_order(_readable_frames(container, stream, damage), step):
            frame.time_base = stream.time_base
            yield frame


def deinterlace(frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """One progressive frame for each interlaced one, with the same timestamp."""
    graph = av.filter.Graph()
    stamps: collections.deque[tuple[int | None, Fraction | None, int]] = collections.deque()

    def ready() -> Iterator[av.VideoFrame]:
        while True:
            try:
                frame = graph.vpull()
            except (av.BlockingIOError, av.EOFError):
                return
            frame.pts, frame.time_base, frame.duration = stamps.popleft()
            yield frame

    for index, frame in enumerate(frames):
        if index == 0:
            source = graph.add_buffer(None, frame.width, frame.height, frame.format, time_base=frame.time_base)
            fields = graph.add("bwdif", "mode=send_frame:deint=interlaced")
            graph.link_nodes(source, fields, graph.add("buffersink")).configure()
        stamps.append((frame.pts, frame.time_base, frame.duration))
        graph.vpush(frame)
        yield from ready()
    graph.vpush(None)
    yield from ready()


def _readable_frames(container: InputContainer, stream: av.VideoStream, damage: set[float]) -> Iterator[av.VideoFrame]:
    start = (container.start_time or 0) / av.time_base
    now, end = 0.0, start

    def decoded(packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            return stream.decode(packet)
        except av.FFmpegError:
            damage.add(now)
            return []

    try:
        for packet in container.demux():
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None and packet.time_base:
                end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index == stream.index and packet.size:
                now = max(float((stamp or 0) * (stream.time_base or 0)) - start, 0)
                if packet.is_corrupt:
                    damage.add(now)
                yield from decoded(packet)
    except (av.FFmpegError, IndexError):  # IndexError: damage that reads as a track the header did not list.
        damage.add(now)
    yield from decoded(None)
    promised = (container.duration or 0) / av.time_base
    if container.format.name == "avi":  # FFmpeg shortens a cut-off AVI's duration, but not its frame count.
        promised = float(stream.frames * (stream.time_base or 0))
    if end > start and end - min(start, 0) < promised - max(0.25, 4 / float(frame_rate(stream))):
        damage.add(end - start)


def _in_time_order(frames: Iterable[av.VideoFrame], step: int) -> Iterator[av.VideoFrame]:
    """Decoders give pictures in order, but AVI shuffles their timestamps, raw streams have none, and joined
    recordings start theirs again."""
    waiting: collections.deque[av.VideoFrame] = collections.deque()
    stamps: list[int] = []
    latest, offset, last = None, 0, None

    def release() -> av.VideoFrame:
        nonlocal last
        frame, stamp = waiting.popleft(), heapq.heappop(stamps)
        frame.pts = last = stamp if last is None else max(stamp, last + 1)
        return frame

    for frame in frames:
        following = 0 if latest is None else latest + step
        stamp = following if frame.pts is None else frame.pts + offset
        if last is not None and stamp < last - _REORDERED * step:
            offset, stamp = offset + following - stamp, following
        latest = stamp if latest is None else max(latest, stamp)
        heapq.heappush(stamps, stamp)
        waiting.append(frame)
        if len(waiting) > _REORDERED:
            yield release()
    while waiting:
        yield release()
