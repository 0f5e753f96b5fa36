"""Frames that go missing are always reported, and whole files never are."""

import cv2
import numpy as np
import pytest

from ovs_jax import InputError
from ovs_jax.video.source import open_source
from tests.media import Sound, make_clip, rewrite

KINDS = {
    "a.mp4": ("libx264", "aac"),
    "b.mkv": ("libx264", "aac"),
    "c.webm": ("libvpx-vp9", "libopus"),
    "d.ts": ("libx264", "aac"),
    "e.vob": ("mpeg2video", "ac3"),
    "f.avi": ("mpeg4", "pcm_s16le"),
    "g.avi": ("libx264", "libmp3lame"),
    "h.flv": ("libx264", "aac"),
    "i.mxf": ("mpeg2video", "pcm_s16le"),
    "j.wmv": ("wmv2", "pcm_s16le"),
}


def read(path):
    """The number of readable frames, and whether the user would hear of any others."""
    source = open_source(path)
    count = sum(1 for _ in source.decoded())
    findings = source.findings
    is_reported = source.damage() or findings.gaps or findings.undecodable_start or findings.leaps
    return count, bool(is_reported)


def damaged(clean, rng, kind):
    data = bytearray(clean)
    start = int(rng.integers(len(clean)))
    length = int(2 ** rng.uniform(4, 13))
    length = min(length, len(clean) - start)
    if kind == "cut off":
        return data[:start]
    replacements = {"zeros": bytes(length), "noise": rng.bytes(length), "removed": b""}
    data[start : start + length] = replacements[kind]
    return data


@pytest.mark.parametrize("name", KINDS)
def test_random_damage_that_costs_frames_is_reported(shaky, tmp_path, name):
    codec, sound = KINDS[name]
    frames = shaky[:30, :96, :128]
    options = {"movflags": "faststart"}
    path = make_clip(tmp_path / name, frames, codec, sounds=[Sound(sound)], options=options)
    assert read(path) == (30, False)
    clean, rng, losses = path.read_bytes(), np.random.default_rng(0), 0
    for kind in ("zeros", "noise", "removed", "cut off") * 10:
        path.write_bytes(damaged(clean, rng, kind))
        try:
            count, is_reported = read(path)
        except InputError:
            continue
        losses += count < 30
        assert count >= 30 or is_reported, kind
    assert losses > 3


@pytest.mark.parametrize("ending", [".mp4", ".mkv", ".ts", ".flv"])
def test_a_variable_rate_is_no_damage(tmp_path, ending):
    stamps = np.cumsum([0, *[20] * 14, *[60] * 15]).tolist()
    assert read(make_clip(tmp_path / f"in{ending}", stamps=stamps)) == (30, False)


def test_a_recording_that_starts_between_keyframes_is_named_but_not_broken(tmp_path, caplog):
    noise = np.random.default_rng(0).integers(256, size=(30, 48, 64, 3), dtype=np.uint8)
    path = make_clip(tmp_path / "in.ts", noise)
    path.write_bytes(path.read_bytes()[188 * 50 :])
    rewrite(path, ".mp4")
    assert "precede its first whole picture" in caplog.text


def test_an_unreadable_image_is_skipped_and_named(shaky, tmp_path):
    for index in range(6):
        cv2.imwrite(str(tmp_path / f"IMG_{index}.JPG"), shaky[index])
    (tmp_path / "IMG_3.JPG").write_bytes(b"")
    source = open_source(tmp_path)
    assert [round(30 * frame.time) for frame in source.decoded()] == [0, 1, 2, 4, 5]
    assert source.damage() == "broken at 0.10 s (IMG_3.JPG)"


def test_a_recording_joined_on_under_other_track_numbers_is_reported(tmp_path):
    parts = [
        make_clip(tmp_path / f"{pid}.ts", options={"mpegts_start_pid": pid})
        for pid in ("256", "512")
    ]
    (tmp_path / "in.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert read(tmp_path / "in.ts") == (30, True)


def test_raw_frames_that_are_cut_off_are_reported(tmp_path):
    path = make_clip(tmp_path / "in.y4m", None, "rawvideo")
    assert read(path) == (30, False)
    path.write_bytes(path.read_bytes()[:-6000])
    assert read(path) == (28, True)


def test_a_lone_gap_is_named_in_a_trimmed_clip_too(tmp_path, caplog):
    stamps = [20 * index + 60 * (index >= 6) for index in range(30)]
    rewrite(make_clip(tmp_path / "in.ts", stamps=stamps, start=5), ".ts", end=0.7)
    assert "frames are missing at 0.20 s" in caplog.text
