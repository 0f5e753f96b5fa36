"""Plans an output before any frame is processed, and says what it will not keep."""

import collections
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from av.stream import Disposition

from ovs_jax.errors import InputError
from ovs_jax.video import demux, matroska, tags
from ovs_jax.video.containers import Container
from ovs_jax.video.encoder import Encoding
from ovs_jax.video.fates import Fate, decide_fates
from ovs_jax.video.header import Header, run_trial
from ovs_jax.video.mux import Layout, write_trial
from ovs_jax.video.picture import adapt_picture, picture_conversions, picture_losses, plan_picture
from ovs_jax.video.source import Source


@dataclass(frozen=True)
class Plan:
    """What will be written, what reading it back must show, and what the user must know."""

    layout: Layout
    trial: Header  # Of a file with one black frame.
    notes: list[str]


def plan_output(
    source: Source, size: tuple[int, int], container: Container, encoding: Encoding, scratch: Path
) -> Plan:
    """Plans a file like the source.

    No table says reliably what a codec and a muxer keep together, so a file of one frame is written
    and read back. What it lost is stored in another way, or else named.

    Args:
        source: The input, with its wanted part.
        size: The (height, width) of the frames that will be written.
        container: The output's container.
        encoding: The user's choices for the picture's encoder.
        scratch: Where trial files are written.
    """
    labels, sampling, has_views = _inspect(source)

    def try_out(layout: Layout) -> Header:
        trial = run_trial(lambda: write_trial(scratch, layout, source), scratch, container)
        if trial is None or trial.first is None:
            codec = layout.picture.encoder.canonical_name
            raise InputError(f"{container.name} cannot hold {codec} video")
        return trial

    picture = plan_picture(source, size, sampling, container, encoding)
    layout = Layout(container, picture, labels)
    trial = try_out(layout)
    adapted = adapt_picture(layout.picture, source, trial)
    if adapted != layout.picture:
        layout = replace(layout, picture=adapted)
        trial = try_out(layout)
    if source.codec is not None:
        with demux.open_input(source.path) as original:
            fates = decide_fates(original, source, container, scratch)
        layout = replace(layout, fates=tuple(fates))
    layout, trial = _with_most_tags(layout, trial, try_out)

    notes = _track_notes(layout.fates) + picture_conversions(layout.picture, source, container)
    if omitted := _omitted(layout, source, sampling, trial, has_views=has_views):
        notes.append(f"left out what this {container.name} file cannot hold: {', '.join(omitted)}")
    return Plan(layout, trial, notes)


def _inspect(source: Source) -> tuple[tags.Labels, matroska.Sampling, bool]:
    """Returns the source's labels, its sampling, and whether it has a second eye's view."""
    if source.codec is None:
        return tags.Labels({}, {}, []), matroska.Sampling(), False
    with demux.open_input(source.path) as original:
        stream = demux.picture_stream(original, source.path)
        labels = tags.read_labels(original, stream, source)
        sampling = matroska.sampling_of(stream)
        has_layers = bool(stream.disposition & Disposition.multilayer)
    has_views = has_layers and "yuva" not in source.first.format.name  # Alpha is a layer too.
    return labels, sampling, has_views


def _track_notes(fates: Iterable[Fate]) -> list[str]:
    """Returns the tracks' notes, with equal ones merged and counted."""
    counts = collections.Counter(fate.note for fate in fates if fate.note)
    return [note if count == 1 else f"{note} ({count} tracks)" for note, count in counts.items()]


def _omitted(
    layout: Layout, source: Source, sampling: matroska.Sampling, trial: Header, *, has_views: bool
) -> list[str]:
    """Names once, in the user's words, everything that the container cannot hold."""
    omitted = [fate.name for fate in layout.fates if fate.action == "leave out" and not fate.note]
    omitted += picture_losses(layout.picture, source, sampling, trial)
    if has_views:
        omitted.append("second eye's view")
    if layout.labels.chapters and not trial.chapters:
        omitted.append("chapters")
    omitted += _lost_tags(layout.labels, trial)
    omitted += [tag for fate in layout.fates for tag in fate.lost_tags]
    return list(dict.fromkeys(omitted))


def _with_most_tags(
    layout: Layout, trial: Header, try_out: Callable[[Layout], Header]
) -> tuple[Layout, Header]:
    """Turns to QuickTime's free-form tags where they keep more, such as a phone's location.

    They replace the standard tags, which more programs read, and leave no place for cover art.
    """
    has_cover = any(fate.expected and fate.expected.kind == "cover" for fate in layout.fates)
    lost = _lost_tags(layout.labels, trial)
    if layout.container.demuxer != "mov" or has_cover or not lost:
        return layout, trial
    free_form = replace(layout, free_form_tags=True)
    second_trial = try_out(free_form)
    if len(_lost_tags(layout.labels, second_trial)) < len(lost):
        return free_form, second_trial
    return layout, trial


def _lost_tags(labels: tags.Labels, trial: Header) -> list[str]:
    kept = trial.tag_values
    return tags.lost_tags(labels.file, kept) + tags.lost_tags(labels.picture, kept)
