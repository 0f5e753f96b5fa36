"""Sound and time: every track plays, in step with the picture, or the user is told."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from ovs_jax.video.tags import advance_timecode
from tests.media import (
    Sound,
    listen,
    make_clip,
    packet_bytes,
    ramp_frames,
    rewrite,
    tone_of,
    tones,
    watch,
)


def joined(path, *parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def sound_codec(path):
    with av.open(str(path)) as container:
        return container.streams.audio[0].codec_context.codec.canonical_name


@pytest.mark.parametrize(
    ("ending", "codec", "packet_size"), [(".MTS", "pcm_bluray", 192), (".ts", "aac", 188)]
)
def test_a_camcorders_lpcm_plays(tmp_path, caplog, ending, codec, packet_size):
    source = make_clip(tmp_path / "in.m2ts", sounds=[Sound("pcm_bluray", "stereo")], start=1)
    output = rewrite(source, ending)
    assert (sound_codec(output), output.stat().st_size % packet_size) == (codec, 0)
    assert listen(output).beeps == pytest.approx(watch(output).flashes, abs=0.01)
    assert ("from PCM to AAC (lossy)" in caplog.text) == (codec == "aac")


@pytest.mark.parametrize(
    ("ending", "layout"), [(".mp4", "8 channels"), (".mkv", "12 channels"), (".mov", "5.1")]
)
def test_many_channels_keep_every_sample(tmp_path, caplog, ending, layout):
    source = make_clip(tmp_path / "in.mxf", None, "mpeg2video", sounds=[Sound("pcm_s24le", layout)])
    before, after = listen(source), listen(rewrite(source, ending))
    np.testing.assert_array_equal(after.samples[:48000], before.samples[:48000])
    assert "lossy" not in caplog.text


def test_every_track_is_kept_and_a_conversion_is_named_once(tmp_path, caplog):
    sounds = [Sound("pcm_s16le", "mono", tones(3)[:, [channel]].copy()) for channel in range(3)]
    output = rewrite(make_clip(tmp_path / "in.mov", sounds=sounds), ".mp4")
    peaks = [listen(output, track).strongest_tones()[0][0] for track in range(3)]
    assert peaks == pytest.approx([tone_of(channel) for channel in range(3)], abs=5)
    assert caplog.messages == [
        f"{tmp_path}/in.mov: converted the sound from PCM to AAC (lossy) for MP4 players (3 tracks)"
    ]


@pytest.mark.parametrize("ending", [".webm", ".mp4", ".mkv"])
def test_sound_whose_channels_change_lasts_to_the_end_with_all_of_them(tmp_path, ending):
    parts = [
        make_clip(tmp_path / f"{n}.ts", sounds=[Sound("ac3", layout)], start=1)
        for n, layout in enumerate(("stereo", "5.1"))
    ]
    output = rewrite(joined(tmp_path / "in.ts", *parts), ending)
    heard = listen(output)
    assert heard.beeps == pytest.approx(watch(output).flashes[[0, 1]], abs=0.025)
    last_part = heard._replace(samples=heard.samples[52000:])
    peaks, _ = last_part.strongest_tones()
    assert peaks == pytest.approx([tone_of(channel) for channel in range(6)], abs=10)


@pytest.mark.parametrize("ending", [".mp4", ".mov", ".avi"])
@pytest.mark.parametrize("step", [-0.04, -0.3, 0.3])
def test_sound_whose_clock_steps_stays_with_its_timestamps(tmp_path, ending, step):
    sound = Sound("pcm_s16le", samples=tones(1, 2, [1.5 - step]))
    even = make_clip(tmp_path / "even.mkv", ramp_frames(60, [45]), sounds=[sound])
    with av.open(str(even)) as original, av.open(str(tmp_path / "in.mkv"), "w") as uneven:
        streams = [
            uneven.add_stream_from_template(stream, opaque=True) for stream in original.streams
        ]
        for packet in (packet for packet in original.demux() if packet.size):
            if packet.stream.type == "audio" and packet.pts > 600:
                # The muxer takes no step back.
                packet.pts = packet.dts = max(packet.pts + round(1000 * step), 600)
            packet.stream = streams[packet.stream.index]
            uneven.mux(packet)
    output = rewrite(tmp_path / "in.mkv", ending)
    assert listen(output).beeps == pytest.approx(watch(output).flashes, abs=0.025)


@pytest.mark.parametrize("ending", [".mp4", ".mkv", ".ts", ".avi"])
@pytest.mark.parametrize(
    ("source_ending", "codec", "starts"),
    [
        (".vob", "mpeg2video", (1, 1, 1)),
        (".ts", "libx264", (500, 20, 9000)),
        (".m2ts", "libx264", (3, 2.5, 1)),
    ],
)
def test_each_joined_parts_sound_starts_with_its_picture(
    tmp_path, ending, source_ending, codec, starts
):
    # The first part's sound ends early, and the second's overhangs.
    lengths = (0.7, 1.05, 1)
    parts = []
    for index, (start, length) in enumerate(zip(starts, lengths, strict=True)):
        path = tmp_path / f"{index}{source_ending}"
        sound = Sound("ac3", samples=tones(1, length))
        parts.append(make_clip(path, None, codec, sounds=[sound], start=start))
    output = rewrite(joined(tmp_path / f"in{source_ending}", *parts), ending)
    seen, heard = watch(output), listen(output, follow_timestamps=ending in (".mkv", ".ts"))
    assert seen.times - seen.times[0] == pytest.approx(np.arange(90) / 30, abs=0.002)
    assert heard.beeps == pytest.approx(seen.flashes, abs=0.025)


@pytest.mark.parametrize("cut", range(72, 80))
@pytest.mark.parametrize(("codec", "ending"), [("aac", ".mov"), ("pcm_s16le", ".mkv")])
def test_an_edit_list_cuts_sound_and_picture_alike(tmp_path, codec, ending, cut):
    sound = Sound(codec, samples=tones(1, 4, [3]))
    source = make_clip(tmp_path / "in.mov", ramp_frames(120, [90]), sounds=[sound], start=1)
    data, position = bytearray(source.read_bytes()), 0
    movie_scale = struct.unpack_from(">I", data, data.index(b"mvhd") + 16)[0]
    for scale, first in ((15360, 1024), (48000, 1024 * (codec == "aac"))):
        # A late start gave each track two edits. They become seconds 0 to 1, and frame `cut` to
        # the end.
        position = data.index(b"elst", position + 4)
        opening = (movie_scale, first, 2**16)
        rest = ((120 - cut) * movie_scale // 30, first + cut * scale // 30, 2**16)
        struct.pack_into(">6I", data, position + 12, *opening, *rest)
    source.write_bytes(data)
    output = rewrite(source, ending)
    seen = watch(output)
    assert len(seen.times) == 150 - cut
    assert seen.flashes - seen.times[0] == pytest.approx([4 - cut / 30], abs=0.002)
    assert listen(output, follow_timestamps=True).beeps == pytest.approx(seen.flashes, abs=0.025)


@pytest.mark.parametrize("ending", [".mp4", ".avi"])
@pytest.mark.parametrize("start", [5000, 2**33 / 90000 - 0.5])
def test_a_late_or_wrapping_clock_starts_at_zero(tmp_path, ending, start):
    source = make_clip(tmp_path / "in.ts", sounds=[Sound()], start=start)
    with av.open(str(rewrite(source, ending))) as output:
        assert output.streams.video[0].frames == 30
        assert sum(1 for _ in output.decode(video=0)) == 30
        assert output.duration / av.time_base == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(("name", "codec"), [("in.h264", "libx264"), ("in.hevc", "libx265")])
def test_a_raw_stream_keeps_its_rate(tmp_path, name, codec):
    times = watch(rewrite(make_clip(tmp_path / name, None, codec, rate=50), ".mp4")).times
    assert times == pytest.approx(np.arange(30) / 50)


@pytest.mark.parametrize("ending", [".avi", ".mpg"])
def test_a_variable_rate_stays_in_step_where_only_whole_frames_count(tmp_path, ending):
    stamps = np.cumsum([0, *[20] * 29, *[10] * 30]).tolist()
    source = make_clip(tmp_path / "in.mp4", ramp_frames(60, [50]), stamps=stamps)
    seen = watch(rewrite(source, ending))
    assert seen.flashes - seen.times[0] == pytest.approx([stamps[50] / 600], abs=0.02)


@pytest.mark.parametrize(("source_ending", "ending"), [(".ts", ".mp4"), (".mp4", ".avi")])
def test_a_long_still_under_running_sound_is_no_join(tmp_path, source_ending, ending):
    stamps = [20 * index + 600 * 14 * (index >= 10) for index in range(30)]
    sound = Sound(samples=tones(1, 15, [14.5]))
    source = make_clip(tmp_path / f"in{source_ending}", stamps=stamps, sounds=[sound])
    output = rewrite(source, ending)
    assert listen(output).beeps == pytest.approx(watch(output).flashes, abs=0.025)


@pytest.mark.parametrize(
    "layout", ["3.0", "quad", "5.0(side)", "5.1(side)", "6.1", "7 channels", "7.1", "9 channels"]
)
def test_opus_keeps_each_channel_in_its_place(tmp_path, caplog, layout):
    source = make_clip(tmp_path / "in.mov", sounds=[Sound("pcm_s16le", layout)])
    peaks, _ = listen(rewrite(source, ".webm")).strongest_tones()
    channels = av.AudioLayout(layout).nb_channels
    assert peaks == pytest.approx([tone_of(channel) for channel in range(channels)], abs=10)
    assert "labelled" not in caplog.text


def test_speakers_that_get_other_names_are_named(tmp_path, caplog):
    rewrite(make_clip(tmp_path / "in.mov", sounds=[Sound("pcm_s16le", "3.1")]), ".mp4")
    assert "its 3.1 channels now labelled quad" in caplog.text


def test_a_phones_sound_is_copied_bit_for_bit_without_a_word(tmp_path, caplog):
    source = make_clip(tmp_path / "in.mov", sounds=[Sound("aac", "stereo")])
    for ending in (".mp4", ".mov", ".mkv"):
        assert packet_bytes(rewrite(source, ending), audio=0) == packet_bytes(source, audio=0)
    assert not caplog.messages


@pytest.mark.parametrize("ending", [".mov", ".mp4", ".mkv"])
def test_the_timecode_follows_the_start(tmp_path, caplog, ending):
    labels = {"timecode": "01:02:03:04", "reel_name": "A001"}
    source = make_clip(tmp_path / "in.mov", prepare=lambda stream: stream.metadata.update(labels))
    with av.open(str(rewrite(source, ending, start=0.5))) as output:
        tags = {
            key.lower(): value
            for stream in output.streams
            for key, value in stream.metadata.items()
        }
    assert tags["timecode"] == "01:02:03:19"
    assert "timecode" not in caplog.text.partition("in.mov")[2]
    if ending == ".mp4":
        assert "cannot hold: reel name" in caplog.text
    else:
        assert tags["reel_name"] == "A001"


@pytest.mark.parametrize(
    ("timecode", "frames", "rate", "later"),
    [
        ("00:00:59;29", 1, Fraction(30000, 1001), "00:01:00;02"),
        ("00:09:59;29", 1, Fraction(30000, 1001), "00:10:00;00"),
        ("00:00:00;00", 107892, Fraction(30000, 1001), "01:00:00;00"),
        ("00:01:59;59", 1, Fraction(60000, 1001), "00:02:00;04"),
        ("23:59:59:23", 2, Fraction(24000, 1001), "00:00:00:01"),
    ],
)
def test_timecodes_count_as_smpte_does(timecode, frames, rate, later):
    assert advance_timecode(timecode, frames, rate) == later
