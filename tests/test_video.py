"""Files in, files out, through the command line."""

import json
import signal
import subprocess
import sys
import time
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

import ovs_jax
from ovs_jax.cli.main import main
from ovs_jax.cli.running import progress_bar
from ovs_jax.pipeline import run
from ovs_jax.video import pixels
from ovs_jax.video.source import open_source
from ovs_jax.video.writer import write_rgb
from tests.media import rewrite
from tests.support import psnr, shake


def encode(
    path,
    frames,
    codec="libx264",
    pix_fmt="yuv420p",
    stamps=None,
    sound=None,
    prepare=None,
    **options,
):
    with av.open(str(path), "w", options=options) as output:
        output.metadata["title"] = "Holiday"
        codec_options = {"crf": "14"} if codec == "libx264" else {}
        stream = output.add_stream(codec, rate=30, options=codec_options)
        stream.height, stream.width, stream.pix_fmt = *frames.shape[1:3], pix_fmt
        stream.codec_context.time_base = Fraction(1, 30 if stamps is None else 600)
        if prepare:
            prepare(stream)
        if sound:
            audio = output.add_stream(sound, rate=48000, layout="mono")
            samples = np.int16(9000 * np.sin(np.arange(19200) / 9))
            tone = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
            tone.rate, tone.pts = 48000, 0
            output.mux(audio.encode(tone) + audio.encode(None))
        for index, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(image, "rgb24").reformat(format=pix_fmt)
            frame.pts = index if stamps is None else stamps[index]
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path


def stabilized(source, suffix=".mp4", *options):
    output = source.with_name("out" + suffix)
    arguments = ["stabilize", str(source), "-o", str(output), "-q", "--preset", "fast", *options]
    assert main(arguments) == 0
    return output


def rgb(path):
    return np.stack(list(open_source(path).rgb()))


def sound_packets(path):
    with av.open(str(path)) as container:
        return [
            (packet.pts * packet.time_base, bytes(packet))
            for packet in container.demux(audio=0)
            if packet.size
        ]


def mark_as_interlaced(stream):
    stream.options.update({"x264-params": "tff=1"})


def combing(frames):
    """How much neighbouring rows disagree."""
    return np.abs(np.diff(np.float32(frames), 2, axis=1)).mean()


def refusal(capsys, *arguments):
    assert main(list(map(str, arguments))) == 1
    message = capsys.readouterr().err
    assert message.count("\n") == 1
    return message


def test_sound_timestamps_rotation_aspect_and_tags_are_kept(shaky, tmp_path):
    def prepare(stream):
        stream.set_display_rotation(90)
        stream.codec_context.sample_aspect_ratio = Fraction(129, 128)

    stamps = np.cumsum([0, 20, 20, 21, 19, 40, 60, 20, 20, 20, 33, 20]).tolist()
    path = tmp_path / "my clip, 100% [é].MP4"
    source = encode(path, shaky[:12], stamps=stamps, sound="aac", prepare=prepare)
    output = stabilized(source)
    before, after = open_source(source), open_source(output)
    assert [frame.time for frame in after.decoded()] == [stamp / 600 for stamp in stamps]
    assert (after.first.rotation, after.pixel_aspect) == (90, before.pixel_aspect)
    assert sound_packets(output) == sound_packets(source)
    with av.open(str(output)) as container:
        assert container.metadata["title"] == "Holiday"
    assert shake(rgb(output)) < 0.3 * shake(rgb(source))


def test_sound_that_the_container_cannot_hold_is_converted(shaky, tmp_path):
    source = encode(tmp_path / "in.avi", shaky[:12], "mjpeg", "yuvj420p", sound="pcm_s16le")
    output = stabilized(source)
    with av.open(str(output)) as container:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    assert np.corrcoef(samples[:19200], np.sin(np.arange(19200) / 9))[0, 1] > 0.99


def test_a_sound_track_that_never_starts_is_named(shaky, tmp_path, caplog):
    def add_empty_track(stream):
        stream.container.add_stream("ac3", rate=48000)

    source = encode(tmp_path / "in.ts", shaky[:12], prepare=add_empty_track)
    assert len(rgb(stabilized(source))) == 12
    assert "left out a sound track that is empty" in caplog.text


@pytest.mark.parametrize("pix_fmt", ["yuv420p10le", "yuv422p", "gray"])
def test_planes_are_rendered_at_their_own_depth(shaky, tmp_path, pix_fmt):
    def tag(stream):
        context = stream.codec_context
        context.color_primaries, context.color_trc, context.colorspace = 9, 18, 9

    source = encode(tmp_path / "in.mkv", shaky[[0] * 3], "ffv1", pix_fmt, prepare=tag)
    before, after = open_source(source).first, open_source(stabilized(source, ".mkv")).first
    assert after.format.name == pix_fmt
    assert (after.color_primaries, after.color_trc, after.colorspace) == (9, 18, 9)
    for old, new in zip(pixels.planes_of(before), pixels.planes_of(after), strict=True):
        np.testing.assert_array_equal(new, old)


def test_an_odd_size_is_kept(shaky, tmp_path):
    source = encode(tmp_path / "in.nut", np.ascontiguousarray(shaky[[0] * 3, :-1, :-1]), "rawvideo")
    assert psnr(rgb(stabilized(source)), rgb(source)) > 33


def test_a_folder_of_images_is_a_clip_in_natural_order(shaky, tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for index, frame in enumerate(shaky[:12]):
        cv2.imwrite(str(folder / f"shot_{index}.png"), frame[..., ::-1])
    (folder / "._shot_1.png").write_text("left by macOS")
    assert psnr(rgb(stabilized(folder, ".mp4", "--smoothing", "0")), shaky[:12]) > 30


def test_interlaced_video_loses_its_combing(shaky, tmp_path, caplog):
    woven = shaky[0:12:2].copy()
    woven[:, 1::2] = shaky[1:12:2, 1::2]
    source = encode(tmp_path / "in.mp4", woven, prepare=mark_as_interlaced)
    assert combing(rgb(stabilized(source))) < 0.4 * combing(woven)
    assert "deinterlaced" in caplog.text


def test_expand_and_score_commands(video, tmp_path, capsys):
    wide = tmp_path / "wide.mp4"
    options = ["--pad", "40", "-q", "--preset", "fast"]
    assert main(["expand", str(video), "-o", str(wide), *options]) == 0
    assert psnr(rgb(wide)[:, 40:-40, 40:-40], rgb(video)) > 35
    assert main(["score", str(video), str(video), "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["cropping"] == pytest.approx(1, abs=1e-3)
    assert scores["frames"] == 12
    assert scores["sway"] is None


def test_the_demo_writes_three_views_and_replaces_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ovs_jax.demo.FRAMES", 12)
    monkeypatch.setattr("ovs_jax.demo.SIZE", (180, 320))
    (tmp_path / "ovs-demo.mp4").write_text("mine")
    assert main(["demo", "-q"]) == 0
    views = np.split(rgb(tmp_path / "ovs-demo-2.mp4"), 3, axis=2)
    original, cropped, full = (shake(view[:, 50:]) for view in views)
    assert max(cropped, full) < 0.25 * original
    assert (tmp_path / "ovs-demo.mp4").read_text() == "mine"


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "no such file"), (b"", "empty"), (b"not a video", "not a video")]
)
def test_an_unreadable_input_gets_one_line(tmp_path, capsys, content, cause):
    if content is not None:
        (tmp_path / "in.mp4").write_bytes(content)
    message = refusal(capsys, "stabilize", tmp_path / "in.mp4", "-o", tmp_path / "out.mp4")
    assert "in.mp4" in message
    assert cause in message
    assert {path.name for path in tmp_path.iterdir()} <= {"in.mp4"}


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("out.txt", (), "must end in"),
        ("nowhere/out.mp4", (), "does not exist"),
        ("out.mp4", ("--codec", "h999"), "no video encoder"),
        ("out.webm", ("--codec", "h264"), "cannot hold"),
        ("out.mp4", ("--crf", "99"), "between 0 and 51"),
        ("out.mp4", ("--encoder-preset", "quick"), "choose from"),
        ("out.mp4", ("--smoothing-x", "11"), ": smoothing_x must be between 0 and 10"),
        ("out.mp4", ("--weights", "missing.npz"), "no such weights"),
    ],
)
def test_a_bad_setting_gets_one_line_and_no_file(video, tmp_path, capsys, name, options, cause):
    assert cause in refusal(capsys, "stabilize", video, "-o", tmp_path / name, *options)
    assert not list(tmp_path.iterdir())


def test_an_output_is_replaced_only_on_request_and_the_input_never(video, tmp_path, capsys):
    original, output = video.read_bytes(), tmp_path / "out.mp4"
    output.write_text("mine")
    assert "--overwrite" in refusal(capsys, "stabilize", video, "-o", output)
    assert output.read_text() == "mine"
    (tmp_path / "link.mp4").symlink_to(video)
    for name in (video, tmp_path / "link.mp4"):
        assert "replace the input" in refusal(capsys, "stabilize", video, "-o", name, "--overwrite")
    assert main(["stabilize", str(video), "-o", str(output), "--overwrite"]) == 0
    assert (len(rgb(output)), video.read_bytes()) == (12, original)


def test_a_failure_midway_leaves_the_old_output_and_nothing_else(video, tmp_path, monkeypatch):
    def failing(*arguments, **named):
        yield next(render(*arguments, **named))
        raise OSError(28, "No space left on device")

    render, output = run.render, tmp_path / "out.mp4"
    monkeypatch.setattr(run, "render", failing)
    output.write_text("mine")
    with pytest.raises(ovs_jax.InputError, match="No space left"):
        ovs_jax.stabilize_video(video, output, overwrite=True)
    assert (list(tmp_path.iterdir()), output.read_text()) == ([output], "mine")


@pytest.mark.parametrize("signals", [["SIGTERM"], ["SIGHUP"], ["SIGINT"] * 3])
def test_a_signal_leaves_no_file(shaky, tmp_path, signals):
    def has_begun_writing():
        return any(path.stat().st_size for path in tmp_path.glob(".*.partial"))

    write_rgb(np.tile(shaky, (10, 1, 1, 1)), tmp_path / "in.mp4")
    command = [sys.executable, "-m", "ovs_jax", "stabilize", tmp_path / "in.mp4"]
    command += ["-o", tmp_path / "out.mp4", "-q", "--preset", "fast"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not has_begun_writing():
            time.sleep(0.05)
        for name in signals:
            process.send_signal(signal.Signals[name])
            time.sleep(0.003)
        assert process.communicate()[1] == "ovs-jax: interrupted\n"
    assert process.returncode == 130
    assert [path.name for path in tmp_path.iterdir()] == ["in.mp4"]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_a_cut_off_file_is_saved_as_far_as_it_reads_and_reported(shaky, tmp_path, capsys, suffix):
    source = encode(tmp_path / f"in{suffix}", shaky, movflags="faststart")
    assert len(rgb(source)) == 48
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 2 // 3])
    assert "broken at" in refusal(capsys, "stabilize", source, "-o", tmp_path / "out.mp4", "-q")
    assert 10 < len(rgb(tmp_path / "out.mp4")) == len(rgb(source)) < 48


def test_progress_adds_up_and_frames_are_read_only_a_little_ahead(shaky, tmp_path, monkeypatch):
    def watched(*arguments, **named):
        for index, frame in enumerate(render(*arguments, **named)):
            lead.append(sum(work) - index)
            yield frame

    render, work, lead = run.render, [], []
    monkeypatch.setattr(run, "render", watched)
    write_rgb(np.concatenate([shaky, shaky[::-1]] * 2), tmp_path / "in.mp4")
    ovs_jax.stabilize_video(
        tmp_path / "in.mp4",
        tmp_path / "out.mp4",
        preset="fast",
        smoothing=0.1,
        progress=lambda done, _: work.append(done),
    )
    assert sum(work) == 192
    assert max(lead) < 90


def test_help_needs_no_jax_and_the_array_functions_no_pyav():
    code = """
import sys
import ovs_jax.cli.main
assert "jax" not in sys.modules and "numpy" not in sys.modules
ovs_jax.stabilize
assert "av" not in sys.modules and "flax" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_time_range_keeps_its_sound_in_step(shaky, tmp_path):
    source = encode(tmp_path / "in.mov", shaky[:12], sound="aac")
    whole = {data: time for time, data in sound_packets(source)}
    part = sound_packets(stabilized(source, ".mov", "--start", "0.2"))
    assert len(part) == sum(time >= 0.2 for time in whole.values())
    advances = [float(whole[data] - time) for time, data in part]
    assert advances == pytest.approx([0.2] * len(part), abs=1e-3)


def test_a_rotated_clips_warps_lie_as_a_player_shows_it(shaky, tmp_path):
    def rotate(stream):
        stream.set_display_rotation(90)

    source = encode(tmp_path / "in.mp4", shaky[:6], prepare=rotate)
    output = rgb(stabilized(source, ".mp4", "--save-warps", str(tmp_path / "warps.npz")))
    warps = ovs_jax.load_warps(tmp_path / "warps.npz")
    drawn = cv2.remap(rgb(source)[3], warps.maps(3), None, cv2.INTER_CUBIC)
    assert psnr(drawn[20:-20, 20:-20], output[3, 20:-20, 20:-20]) > 30


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".avi"])
def test_random_damage_gives_a_result_or_one_message(shaky, tmp_path, capsys, suffix):
    clean = encode(tmp_path / f"clean{suffix}", shaky[:6], sound="aac").read_bytes()
    rng = np.random.default_rng(0)
    for trial in range(4):
        data = np.frombuffer(clean, np.uint8).copy()
        data[rng.integers(len(data), size=5**trial)] = rng.integers(256, size=5**trial)
        (source := tmp_path / f"{trial}{suffix}").write_bytes(data.tobytes())
        output = tmp_path / f"{trial}.mov"
        status = main(["stabilize", str(source), "-o", str(output), "-q", "--preset", "fast"])
        assert (status, capsys.readouterr().err.count("\n")) in ((0, 0), (1, 1))
        assert status or len(rgb(output))


def test_a_card_is_a_batch_of_its_videos(video, tmp_path, capsys):
    (card := tmp_path / "card").mkdir()
    for name in ("A.mp4", "B.MP4"):
        (card / name).write_bytes(video.read_bytes())
    cv2.imwrite(str(card / "A.jpg"), rgb(video)[0])
    message = refusal(capsys, "stabilize", card, "-o", tmp_path / "out.mp4")
    assert "give a folder as the output" in message
    options = ["-q", "--preset", "fast", "--overwrite"]
    # The second run must not take the first's results for inputs.
    for _ in range(2):
        assert main(["stabilize", str(card), "-o", f"{card}/out/", *options]) == 0
        assert sorted(path.name for path in (card / "out").iterdir()) == ["A.mp4", "B.MP4"]


def test_a_folder_of_frames_is_never_harmed_and_one_of_other_files_is_named(
    shaky, tmp_path, capsys
):
    (tmp_path / "1.exr").write_text("pixels")
    command = ("stabilize", tmp_path, "-o", tmp_path / "out.mp4")
    assert "holds only .exr files" in refusal(capsys, *command)
    cv2.imwrite(str(tmp_path / "1.png"), shaky[0])
    options = ("--plot", tmp_path / "1.png", "--overwrite")
    assert "one of the input's frames" in refusal(capsys, *command, *options)


def test_a_clip_that_turns_interlaced_and_then_upright_is_treated_part_by_part(
    shaky, tmp_path, caplog
):
    woven = shaky[0:12:2].copy()
    woven[:, 1::2] = shaky[1:12:2, 1::2]
    upright = np.ascontiguousarray(shaky[:6].swapaxes(1, 2))
    parts = [
        encode(tmp_path / "a.ts", shaky[:6]),
        encode(tmp_path / "b.ts", woven, prepare=mark_as_interlaced),
        encode(tmp_path / "c.ts", upright),
    ]
    (tmp_path / "in.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    frames = rgb(rewrite(tmp_path / "in.ts", ".mp4"))
    assert combing(frames[6:12]) < 0.4 * combing(woven)
    assert frames[12:, :, np.r_[:106, 214:320]].max() < 12
    fitted = cv2.resize(upright[0], (100, 180), interpolation=cv2.INTER_AREA)
    assert psnr(frames[12, :, 110:210], fitted) > 27
    assert "deinterlaced" in caplog.text and "fitted" in caplog.text


def test_masks_and_comparisons_lie_as_a_mirrored_clip_is_shown(shaky, tmp_path):
    def mirror(stream):
        stream.set_display_rotation(0, hflip=True)

    source = encode(tmp_path / "in.mp4", shaky[:6], prepare=mirror)
    options = ("--view", "compare", "--save-warps", str(tmp_path / "warps.npz"))
    original, result = np.split(rgb(stabilized(source, ".mp4", *options)), 2, axis=2)
    assert psnr(original, shaky[:6, :, ::-1]) > 30
    warps = ovs_jax.load_warps(tmp_path / "warps.npz")
    drawn = cv2.remap(original[3], warps.maps(3), None, cv2.INTER_CUBIC)
    assert psnr(drawn[20:-20, 20:-20], result[3, 20:-20, 20:-20]) > 30


def test_a_redirected_stderr_gets_no_progress_bar(capsys):
    with progress_bar(quiet=False) as progress:
        progress(1, 10)
        time.sleep(0.3)
        progress(1, 10)
    assert capsys.readouterr().err == ""
