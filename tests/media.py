"""Test clips with known content, and measurements of what a written file really plays."""

from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import Interpolation

from ovs_jax.video.encoder import Encoding
from ovs_jax.video.source import open_for_warping
from ovs_jax.video.writer import write_like

HEIGHT, WIDTH = 48, 64
RAMP = np.linspace(0, 255, 8).round()  # Grey steps, eight pixels wide.
_EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_QUICK = {
    "libx264": {"crf": "12", "preset": "veryfast", "g": "10"},
    "libx265": {"crf": "12", "preset": "ultrafast", "x265-params": "log-level=none"},
    "libvpx-vp9": {"crf": "12", "b": "0", "cpu-used": "8"},
    "mpeg2video": {"qmax": "2", "bf": "2"},
    "mpeg4": {"qmax": "2"},
    "mjpeg": {"qmax": "2"},
}


def tone_of(channel):
    """In hertz. The fourth channel is often the LFE, which carries only bass."""
    return 100 if channel == 3 else 400 + 300 * channel


def ramp_frames(count=30, flashes=(15,)):
    """RGB frames with a grey ramp above, and below it a half that is white during a flash."""
    frames = np.zeros((count, HEIGHT, WIDTH, 3), np.uint8)
    frames[:, : HEIGHT // 2] = RAMP.repeat(8)[:, None]
    frames[:, HEIGHT // 2 :] = 60
    frames[list(flashes), HEIGHT // 2 :] = 255
    return frames


def tones(channels, seconds=1.0, beeps=(0.5,), rate=48000):
    """Returns samples (N, channels) with one quiet tone a channel.

    The tones are eight times as loud for 0.1 s from each beep.
    """
    time = np.arange(round(seconds * rate))[:, None] / rate
    is_beep = sum((beep <= time) & (time < beep + 0.1) for beep in beeps)
    hertz = [tone_of(channel) for channel in range(channels)]
    return 0.08 * (1 + 7 * is_beep) * np.sin(2 * np.pi * time * hertz)


class Sound(NamedTuple):
    codec: str = "aac"
    layout: str = "mono"
    samples: np.ndarray | None = None
    start: float = 0  # Seconds after the picture's.
    rate: int = 48000


def make_clip(
    path,
    frames=None,
    codec="libx264",
    pix_fmt="yuv420p",
    sounds=(),
    start=0,
    rate=30,
    stamps=None,
    **settings,
):
    """Writes RGB or RGBA frames.

    `settings` may hold `full_range`, `tags`, `muxer`, the muxer's `options`, and `prepare`, which
    is called with the picture's stream and may return packets of other tracks.
    """
    frames = ramp_frames() if frames is None else frames
    is_full_range = settings.get("full_range") or pix_fmt.startswith(("yuvj", "gbr", "rgb", "gray"))
    color_range = 2 if is_full_range else 1
    muxer_options = settings.get("options", {})
    with av.open(str(path), "w", settings.get("muxer"), container_options=muxer_options) as output:
        output.metadata.update(settings.get("tags", {}))
        picture = output.add_stream(codec, rate=rate, options=dict(_QUICK.get(codec, {})))
        picture.height, picture.width, picture.pix_fmt = *frames.shape[1:3], pix_fmt
        tick = picture.codec_context.time_base = Fraction(1, 600) if stamps else 1 / Fraction(rate)
        picture.color_range = color_range
        targets = [
            output.add_stream(sound.codec, rate=sound.rate, layout=sound.layout) for sound in sounds
        ]
        packets = settings.get("prepare", lambda stream: None)(picture) or []
        for index, image in enumerate(frames):
            image_format = "rgba" if image.shape[2] == 4 else "rgb24"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), image_format)
            frame = frame.reformat(format=pix_fmt, dst_color_range=color_range)
            frame.pts = round(start / tick) + (stamps[index] if stamps else index)
            frame.time_base = tick
            packets += picture.encode(frame)
        packets += picture.encode(None)
        for sound, target in zip(sounds, targets, strict=True):
            samples = sound.samples
            if samples is None:
                samples = tones(target.channels, rate=sound.rate)
            for first in range(0, len(samples), 1200):
                interleaved = samples[first : first + 1200].reshape(1, -1)
                frame = av.AudioFrame.from_ndarray(interleaved, "dbl", sound.layout)
                frame.rate, frame.time_base = sound.rate, Fraction(1, sound.rate)
                frame.pts = round((start + sound.start) * sound.rate) + first
                packets += target.encode(frame)
            packets += target.encode(None)
        output.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return path


def rewrite(path, ending, start=None, end=None, **encoding):
    """Passes a file through the reader and the writer, unwarped. Returns the output."""
    source, output = open_for_warping(path, start, end), path.with_name(f"{path.stem}_out{ending}")
    write_like(source, source.clip().frames(), source.size, output, Encoding(**encoding))
    assert source.damage() is None
    return output


class Seen(NamedTuple):
    times: np.ndarray
    frames: np.ndarray  # RGB, by the file's own colour tags.

    @property
    def ramp(self):
        return self.frames[0, 2:14].reshape(12, 8, 8, 3)[:, :, 2:6].mean((0, 2, 3))

    @property
    def flashes(self):
        return self.times[self.frames[:, -HEIGHT // 4 :].mean((1, 2, 3)) > 200]


def watch(path):
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
        times = np.array([np.nan if frame.pts is None else frame.time for frame in frames])
        if container.format.name in ("avi", "asf"):
            # These formats store decoding times, which run from the first frame.
            packets = _packets(path, video=0)
            times = np.array([float(packet.dts * packet.time_base) for packet in packets])
        known = np.flatnonzero(~np.isnan(times))
        times = np.interp(np.arange(len(times)), known, times[known])
        images = [frame.to_ndarray(format="rgb24", interpolation=_EXACT) for frame in frames]
        return Seen(times, np.stack(images))


class Heard(NamedTuple):
    """A sound track as a player that follows only its first timestamp would play it."""

    start: float
    samples: np.ndarray  # (N, channels)
    rate: int

    @property
    def end(self):
        return self.start + len(self.samples) / self.rate

    @property
    def beeps(self):
        loud = np.flatnonzero(np.abs(self.samples[:, 0]) > 0.3)
        return self.start + loud[np.diff(loud, prepend=-self.rate) > 0.05 * self.rate] / self.rate

    def strongest_tones(self):
        """Returns each channel's strongest frequency, and its power's share within 50 Hz of it."""
        power = np.abs(np.fft.rfft(self.samples, axis=0)) ** 2
        hertz = np.fft.rfftfreq(len(self.samples), 1 / self.rate)
        peaks = hertz[power.argmax(0)]
        return peaks, (power * (np.abs(hertz[:, None] - peaks) < 50)).sum(0) / power.sum(0)


def listen(path, track=0, *, follow_timestamps=False):
    with av.open(str(path)) as container:
        resampler, pieces, start, count = av.AudioResampler("dbl"), [], None, 0
        for decoded in container.decode(audio=track):
            start = decoded.time if start is None else start
            for frame in resampler.resample(decoded):
                gap = round((frame.time - start) * frame.rate) - count if follow_timestamps else 0
                pieces.append(np.zeros((gap if gap > 500 else 0, frame.layout.nb_channels)))
                pieces.append(frame.to_ndarray().reshape(frame.samples, -1))
                count += len(pieces[-2]) + len(pieces[-1])
        return Heard(start, np.concatenate(pieces), frame.rate)


def packet_bytes(path, **which):
    return [bytes(packet) for packet in _packets(path, **which)]


def _packets(path, **which):
    with av.open(str(path)) as container:
        return [packet for packet in container.demux(**which) if packet.size]
