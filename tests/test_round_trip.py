"""Tests a seeded property: the output plays as the input does.

That must hold whatever the containers, codecs, layouts and start times.
"""

import os

import av
import numpy as np
import pytest

from ovs_jax.video.containers import CONTAINERS
from tests.media import RAMP, Sound, listen, make_clip, ramp_frames, rewrite, tone_of, tones, watch

H264, FULL = ("libx264", "yuv420p"), ("libx264", "yuvj420p")
HEVC, VP9, MPEG2 = ("libx265", "yuv420p10le"), ("libvpx-vp9", "yuv420p"), ("mpeg2video", "yuv420p")
MJPEG, PRORES, FFV1 = ("mjpeg", "yuvj422p"), ("prores_ks", "yuv422p10le"), ("ffv1", "gray")
FEW = ("mono", "stereo")
SOME = ("mono", "stereo", "5.1(side)")
MANY = ("stereo", "quad", "5.1", "7.1", "8 channels")
# For each input's ending: its pictures, its sound codecs with their layouts, and its start times
# in seconds.
INPUTS = {
    ".mp4": (
        (H264, FULL, HEVC, VP9),
        {"aac": (*FEW, "5.1"), "ac3": SOME, "libopus": FEW, "alac": FEW},
        (0,),
    ),
    ".mov": (
        (H264, PRORES, MJPEG, ("png", "rgb24")),
        {"aac": FEW, "pcm_s16be": MANY, "pcm_f32le": FEW},
        (0,),
    ),
    ".mkv": (
        (H264, FULL, HEVC, FFV1),
        {"flac": SOME, "pcm_s24le": (*MANY, "12 channels"), "libmp3lame": FEW},
        (0, 7),
    ),
    ".webm": ((VP9,), {"libopus": (*FEW, "5.1")}, (0, 3)),
    ".ts": ((H264, HEVC, MPEG2), {"aac": FEW, "mp2": FEW, "eac3": SOME}, (1.4, 5000, 95443.3)),
    ".m2ts": ((H264, MPEG2), {"pcm_bluray": SOME, "ac3": SOME}, (1, 600)),
    ".vob": ((MPEG2,), {"ac3": SOME, "mp2": FEW, "pcm_dvd": ("stereo",)}, (0.5, 40)),
    ".avi": (
        (MJPEG, ("mpeg4", "yuv420p"), ("ffv1", "yuv411p")),
        {"pcm_u8": FEW, "pcm_s16le": MANY},
        (0,),
    ),
    ".flv": ((H264,), {"aac": FEW}, (0, 20)),
    ".mxf": ((("mpeg2video", "yuv422p"),), {"pcm_s24le": MANY}, (0,)),
}
CODECS = {".mov": "prores", ".mkv": "ffv1", ".avi": "mjpeg", ".mp4": "hevc", ".ts": "mpeg2video"}
ENDINGS = sorted({container: ending for ending, container in reversed(CONTAINERS.items())}.values())


@pytest.mark.parametrize("seed", range(int(os.environ.get("OVS_ROUND_TRIPS", 100))))
def test_the_output_plays_as_the_input_does(seed, tmp_path, caplog):
    rng = np.random.default_rng(seed)

    def pick(choices):
        return list(choices)[rng.integers(len(choices))]

    # Every hundred seeds pair each input container with each output container.
    source_ending = list(INPUTS)[seed % len(INPUTS)]
    ending = ENDINGS[seed // len(INPUTS) % len(ENDINGS)]
    pictures, sound_codecs, starts = INPUTS[source_ending]
    sound_codec = pick(sound_codecs)
    layout = pick(sound_codecs[sound_codec])
    channels = av.AudioLayout(layout).nb_channels
    delay = 0 if source_ending in (".avi", ".mxf") else pick((0, 0, 0.2))
    sound = Sound(sound_codec, layout, tones(channels, 1.5 - delay, [0.8 - delay]), delay)
    frames = ramp_frames(45, flashes=[24])
    codec, pix_fmt = pick(pictures)
    path = tmp_path / f"in{source_ending}"
    make_clip(path, frames, codec, pix_fmt, [sound], start=pick(starts))
    start, end = pick([(None, None), (None, None), (0.4, None), (0.3, 1.2)])

    output = rewrite(path, ending, start, end, codec=pick([None, None, CODECS.get(ending)]))

    seen, heard = watch(output), listen(output)
    if ending == ".avi":  # Where the sound starts first, AVI holds the first frame from time 0.
        seen.times[0] = seen.times[1] - 1 / 30
    first, last = round(30 * (start or 0)), round(30 * (end or 1.5))
    assert seen.times - seen.times[0] == pytest.approx(np.arange(last - first) / 30, abs=0.002)
    assert seen.times[0] < 0.2 or ending == ".mpg"  # A program stream starts half a second in.
    assert seen.flashes - seen.times[0] == pytest.approx([0.8 - first / 30], abs=0.002)
    assert seen.ramp == pytest.approx(RAMP, abs=2.5)

    # Some containers cannot hide an encoder's delay.
    lag = listen(path).beeps - watch(path).flashes
    assert heard.beeps - seen.flashes == pytest.approx(lag, abs=0.025)
    assert heard.end - seen.times[0] == pytest.approx((last - first) / 30, abs=0.1)
    if "mixed down" in caplog.text:
        assert channels > 2 and ending in (".flv", ".mpg", ".mts")
    else:
        peaks, purity = heard.strongest_tones()
        assert peaks == pytest.approx([tone_of(channel) for channel in range(channels)], abs=10)
        assert purity.min() > 0.85

    with av.open(str(path)) as before, av.open(str(output)) as after:
        old, new = (container.streams.audio[0].codec_context.codec for container in (before, after))
    if old.canonical_name != new.canonical_name:
        assert "converted the sound" in caplog.text
        assert ("lossy" in caplog.text) or new.lossless
    assert len(caplog.records) <= 1
