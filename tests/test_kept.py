"""Levels, shape, tags and other tracks are kept, or named; and what was written is checked."""

import dataclasses
import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from ovs_jax import InputError
from ovs_jax.video import mux, side_data, writer
from ovs_jax.video.matroska import sampling_of
from ovs_jax.video.source import open_source
from tests.media import (
    HEIGHT,
    RAMP,
    WIDTH,
    Sound,
    make_clip,
    packet_bytes,
    ramp_frames,
    rewrite,
    watch,
)

HDR10 = (
    "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    ":max-cll=900,300"
)


def first_frame(path):
    return open_source(path).first


def with_box(path, box, *parents):
    """Appends a box to the first of each nested parent, in an MP4 whose index comes last."""
    data = bytearray(path.read_bytes())
    position = data.rindex(b"moov") - 4
    for parent in (b"moov", *parents):
        position = data.index(parent, position) - 4
        (size,) = struct.unpack_from(">I", data, position)
        struct.pack_into(">I", data, position, size + len(box) + 4)
    end = position + size
    path.write_bytes(data[:end] + struct.pack(">I", len(box) + 4) + box + data[end:])
    return path


@pytest.mark.parametrize(
    ("ending", "codec", "is_converted"),
    [
        (".mov", "prores", True),
        (".avi", "ffv1", True),
        (".mpg", None, True),
        (".mkv", "ffv1", False),
        (".webm", None, False),
    ],
)
def test_full_range_decodes_to_the_same_levels(tmp_path, caplog, ending, codec, is_converted):
    output = rewrite(make_clip(tmp_path / "in.mp4", pix_fmt="yuvj420p"), ending, codec=codec)
    assert watch(output).ramp == pytest.approx(RAMP, abs=1.5)
    assert ("from full range to video range" in caplog.text) == is_converted


@pytest.mark.parametrize(
    ("ending", "codec"), [(".mkv", "ffv1"), (".mkv", None), (".webm", None), (".mov", "prores")]
)
def test_the_pixel_aspect_is_kept(tmp_path, caplog, ending, codec):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    original = make_clip(tmp_path / "in.mp4", sounds=[Sound("libopus")], prepare=prepare)
    source = rewrite(original, ".mkv", codec="ffv1")
    output = rewrite(source, ending, codec=codec)
    with av.open(str(output)) as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)
        assert "title" not in container.streams.video[0].metadata
    assert len(watch(output).times) == 30
    assert "left out" not in caplog.text


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt", "written", "is_named"),
    [
        ("in.gif", "gif", "rgb8", ("h264", "yuv420p"), True),
        ("in.mov", "png", "rgba", ("h264", "yuv420p"), True),
        ("in.mkv", "ffv1", "yuv411p", ("h264", "yuv420p"), False),
        ("in.mkv", "ffv1", "gray", ("h264", "yuv420p"), False),
        ("in.mkv", "ffv1", "yuv422p", ("h264", "yuv420p"), True),
        ("in.mov", "prores_ks", "yuv422p10le", ("hevc", "yuv420p10le"), True),
    ],
)
def test_a_default_mp4_plays_on_phones(tmp_path, caplog, name, codec, pix_fmt, written, is_named):
    output = open_source(rewrite(make_clip(tmp_path / name, None, codec, pix_fmt), ".mp4"))
    assert (output.codec, output.first.format.name) == written
    assert ("reduced the colour to 4:2:0" in caplog.text) == is_named


def test_a_chosen_codec_keeps_the_chroma_and_webm_the_depth(tmp_path, caplog):
    source = make_clip(tmp_path / "in.mov", None, "prores_ks", "yuv422p10le")
    assert first_frame(rewrite(source, ".mp4", codec="hevc")).format.name == "yuv422p10le"
    assert not caplog.messages
    assert first_frame(rewrite(source, ".webm")).format.name == "yuv420p10le"


@pytest.mark.parametrize("ending", [".webm", ".mov", ".mkv", ".ts"])
@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"), [("in.webm", "libvpx-vp9", "yuva420p"), ("in.mov", "png", "rgba")]
)
def test_transparency_is_kept_even_if_it_starts_late(
    tmp_path, caplog, ending, name, codec, pix_fmt
):
    frames = np.insert(ramp_frames(), 3, 255, axis=3)
    frames[20:, :, WIDTH // 2 :, 3] = 0
    output = open_source(rewrite(make_clip(tmp_path / name, frames, codec, pix_fmt), ending))
    assert ("cannot hold: transparency" in caplog.text) == (ending == ".ts")
    if ending != ".ts":
        alpha_planes = np.stack([frame.planes[3] for frame in output.clip().frames()])
        alpha = alpha_planes / output.coding.levels().peak
        assert np.abs(alpha - frames[..., 3] / 255).mean() < 0.01


@pytest.mark.parametrize("ending", [".mov", ".mp4", ".mkv", ".ts"])
def test_a_phones_location_and_make_are_kept_or_named(tmp_path, caplog, ending):
    tags = {
        "com.apple.quicktime.location.ISO6709": "+48.8577+002.2950/",
        "com.apple.quicktime.make": "Maker",
    }
    source = make_clip(tmp_path / "in.mov", tags=tags, options={"movflags": "use_metadata_tags"})
    with av.open(str(rewrite(source, ending))) as output:
        kept = {key.lower(): value for key, value in output.metadata.items()}
    if ending == ".ts":
        assert caplog.text.rstrip().endswith("cannot hold: location, make")
    else:
        assert [kept[key.lower()] for key in tags] == list(tags.values())
        assert caplog.messages == []


def test_cover_art_stays_cover_art_or_is_named(tmp_path, caplog):
    jpeg = cv2.imencode(".jpg", ramp_frames()[0])[1].tobytes()

    def attach(stream):
        stream.container.add_attachment("cover.jpg", "image/jpeg", jpeg)
        stream.container.add_attachment("notes.txt", "text/plain", b"take two")

    source = make_clip(tmp_path / "in.mkv", sounds=[Sound()], prepare=attach)
    with av.open(str(rewrite(source, ".mkv"))) as output:
        picture, cover = output.streams.video
        assert (picture.disposition.name, cover.disposition.name) == ("default", "attached_pic")
        assert (output.streams.attachments[0].data, caplog.messages) == (b"take two", [])
    assert packet_bytes(rewrite(rewrite(source, ".mp4"), ".mkv"), video=1) == [jpeg]
    rewrite(source, ".mov")
    assert "cannot hold: cover art, attachment (notes.txt)" in caplog.text


def test_chapters_and_subtitles_follow_a_trim_or_are_named(tmp_path, caplog):
    def add_text(stream):
        chapter = {"time_base": Fraction(1, 1000), "metadata": {"title": "Scene"}}
        chapters = [{**chapter, "id": n, "start": 500 * n, "end": 500 * n + 500} for n in range(2)]
        stream.container.set_chapters(chapters)
        packet = av.Packet(b"Hello")
        packet.stream = stream.container.add_mux_stream("subrip")
        packet.time_base = Fraction(1, 1000)
        packet.pts, packet.dts, packet.duration = 700, 700, 200
        return [packet]

    source = make_clip(tmp_path / "in.mkv", prepare=add_text)
    with av.open(str(rewrite(source, ".mkv", start=0.6))) as output:
        ends = [float(chapter["end"] * chapter["time_base"]) for chapter in output.chapters()]
        assert ends == pytest.approx([0.4])
        subtitles = [packet for packet in output.demux(subtitles=0) if packet.size]
        assert [(packet.pts, bytes(packet)) for packet in subtitles] == [(100, b"Hello")]
    with av.open(str(rewrite(source, ".mkv", start=0.8))) as output:
        subtitles = [packet for packet in output.demux(subtitles=0) if packet.size]
        assert [(packet.pts, packet.duration) for packet in subtitles] == [(0, 100)]
    with av.open(str(rewrite(rewrite(source, ".mp4"), ".mov"))) as output:
        assert len(output.chapters()) == 2
    rewrite(source, ".avi")
    other_losses = [message.split("subtitles in subrip format")[1] for message in caplog.messages]
    assert other_losses == ["", ", chapters"]


@pytest.mark.parametrize("ending", [".mp4", ".mov", ".mkv"])
def test_telemetry_is_kept_where_it_can_be_and_named_elsewhere(tmp_path, caplog, ending):
    def add_telemetry(stream):
        packet = av.Packet(b"DEVC and so on")
        packet.stream = stream.container.add_data_stream("bin_data")
        packet.time_base = Fraction(1, 1000)
        packet.stream.time_base = packet.time_base
        packet.pts, packet.dts, packet.duration = 0, 0, 1000
        return [packet]

    output = rewrite(make_clip(tmp_path / "in.mp4", prepare=add_telemetry), ending)
    if ending == ".mkv":
        assert "cannot hold: telemetry" in caplog.text
    else:
        assert packet_bytes(output, data=0) == [b"DEVC and so on"]
        assert b"gpmd" in output.read_bytes()


@pytest.mark.parametrize(
    ("ending", "codec", "is_kept"),
    [
        (".mp4", None, True),
        (".mp4", "h264", True),
        (".mp4", "av1", True),
        (".webm", "vp9", True),
        (".mp4", "vp9", False),
    ],
)
def test_hdr10_metadata_is_kept_or_named(tmp_path, caplog, ending, codec, is_kept):
    def prepare(stream):
        stream.options["x265-params"] += f":{HDR10}"

    frames = ramp_frames(3, [])
    source = make_clip(tmp_path / "in.mp4", frames, "libx265", "yuv420p10le", prepare=prepare)
    before, after = first_frame(source), first_frame(rewrite(source, ending, codec=codec))
    assert ("HDR10 metadata" in caplog.text) != is_kept
    if is_kept:
        old, new = (np.hstack(side_data.mastering_display(frame)) for frame in (before, after))
        assert new == pytest.approx(old, abs=1e-3)
        assert side_data.light_level(after) == (900, 300)


@pytest.mark.parametrize("ending", [".mp4", ".webm"])
def test_chroma_siting_is_kept(tmp_path, ending):
    def prepare(stream):
        stream.options.update(chroma_sample_location="topleft")

    source = make_clip(tmp_path / "in.mp4", prepare=prepare)
    with av.open(str(rewrite(source, ending))) as output:
        assert sampling_of(output.streams.video[0]).chroma_siting == "topleft"


def test_a_clean_aperture_is_named(tmp_path, caplog):
    aperture = b"clap" + struct.pack(">8I", WIDTH - 8, 1, HEIGHT - 4, 1, 0, 1, 0, 1)
    parents = (b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1")
    source = with_box(make_clip(tmp_path / "in.mov"), aperture, *parents)
    rewrite(source, ".mov")
    assert "cannot hold: clean aperture" in caplog.text


@pytest.mark.parametrize("ending", [".mp4", ".mkv", ".ts"])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_every_orientation_plays_the_same_way_up(tmp_path, turns, mirrored, ending):
    def prepare(stream):
        stream.set_display_rotation(90 * turns, hflip=mirrored)

    source = make_clip(tmp_path / "in.mp4", None, prepare=prepare)
    turned = np.rot90(ramp_frames()[0], turns)
    for path in (source, rewrite(source, ending)):
        shown = next(open_source(path).rgb())
        assert np.abs(shown - np.int16(turned[:, ::-1] if mirrored else turned)).mean() < 3


def test_video_that_is_not_one_flat_picture_is_refused(tmp_path):
    def mark_as_stereo(stream):
        stream.metadata.update(stereo_mode="top_bottom")

    facts = {
        "Spherical": "true",
        "Stitched": "true",
        "StitchingSoftware": "-",
        "ProjectionType": "equirectangular",
    }
    xml = "".join(f"<GSpherical:{key}>{value}</GSpherical:{key}>" for key, value in facts.items())
    box = b"uuid" + bytes.fromhex("ffcc8263f8554a938814587a02521fdd") + xml.encode()
    sphere = with_box(make_clip(tmp_path / "a.mp4"), box, b"trak")
    stereo = make_clip(tmp_path / "b.mkv", prepare=mark_as_stereo)
    for source, kind in ((sphere, "360°"), (stereo, "stereoscopic")):
        with pytest.raises(InputError, match=f"{kind}.* one flat picture"):
            rewrite(source, ".mp4")
    assert set(tmp_path.iterdir()) == {sphere, stereo}


def drop_a_frame(patch):
    encoded = mux._encoded

    def without_frame_9(stream, frames):
        return encoded(stream, (frame for index, frame in enumerate(frames) if index != 9))

    patch.setattr(mux, "_encoded", without_frame_9)


def stop_the_sound(patch):
    packets = mux.side_packets

    def early_packets(*given):
        return (packet for packet in packets(*given) if packet.pts < 20000)

    patch.setattr(mux, "side_packets", early_packets)


def change_the_layout(**changes):
    def apply(patch):
        def write(path, layout, *rest):
            picture = dataclasses.replace(layout.picture, **changes.get("picture", {}))
            fates = changes.get("fates", layout.fates)
            changed = dataclasses.replace(layout, picture=picture, fates=fates)
            mux.write_file(path, changed, *rest)

        patch.setattr(writer, "write_file", write)

    return apply


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (drop_a_frame, "the picture has 29 frames, not 30"),
        (stop_the_sound, "the sound ends at 0.4"),
        (change_the_layout(fates=()), "the sound is missing"),
        (change_the_layout(picture={"pixel_aspect": Fraction(2)}), "aspect ratio is 2, not 1"),
    ],
)
def test_a_file_that_differs_from_its_plan_is_not_saved(tmp_path, monkeypatch, fault, message):
    source = make_clip(tmp_path / "in.mp4", sounds=[Sound()])
    fault(monkeypatch)
    with pytest.raises(InputError, match=message):
        rewrite(source, ".mp4")
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(
    ("ending", "codec"), [(".ts", "vp9"), (".mts", "av1"), (".mpg", "hevc"), (".mov", "vp9")]
)
def test_a_codec_that_would_not_play_from_the_container_is_refused(tmp_path, ending, codec):
    with pytest.raises(InputError, match=f"cannot hold {codec}"):
        rewrite(make_clip(tmp_path / "in.mp4"), ending, codec=codec)
