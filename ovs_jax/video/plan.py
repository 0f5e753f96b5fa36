"""Plans an output before any frame is processed, and says what it will not keep."""

import collections
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from av.stream import Disposition

from ovs_jax.errors import InputError
from ovs_jax.video import demux, matroska, tags
from ovs_jax.video.containers import Container
from ovs_jax.video.encoder import Encoding
from ovs_jax.video.fates import Fate, decide_fates
from ovs_jax.video.header import Header, rehearse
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
    """Plans a file like the source, with frames of this (height, width).

    No table says reliably what a codec and a muxer keep together, so a file of one frame is written
    to `scratch` and read back. What it lost is stored in another way, or else named.
    """
    labels, sampling, has_views = tags.Labels({}, {}, []), matroska.Sampling(), False
    fates: list[Fate] = []
    if source.codec is not None:
        with demux.open_input(source.path) as original:
            stream = demux.picture_stream(original, source.path)
            labels, sampling = (
                tags.read_labels(original, stream, source),
                matroska.sampling_of(stream),
            )
            has_views = (
                bool(stream.disposition & Disposition.multilayer)
                and "yuva" not in source.first.format.name
            )

    def try_out(layout: Layout) -> Header:
        trial = rehearse(lambda: write_trial(scratch, layout, source), scratch, container)
        if trial is None or trial.first is None:
            raise InputError(
                f"{container.name} cannot hold {layout.picture.encoder.canonical_name} video"
            )
        return trial

    layout = Layout(container, plan_picture(source, size, sampling, container, encoding), labels)
    trial = try_out(layout)
    adapted = adapt_picture(layout.picture, source, trial)
    if adapted != layout.picture:
        layout = replace(layout, picture=adapted)
        trial = try_out(layout)
    if source.codec is not None:
        with demux.open_input(source.path) as original:
            fates = decide_fates(original, source, container, scratch)
    layout, trial = _with_most_tags(replace(layout, fates=tuple(fates)), trial, try_out)

    omitted = [fate.name for fate in fates if fate.action == "leave out" and not fate.note]
    omitted += picture_losses(layout.picture, source, sampling, trial)
    omitted += ["second eye's view"] * has_views
    omitted += ["chapters"] * (bool(labels.chapters) and not trial.chapters)
    omitted += _lost_tags(labels, trial) + [tag for fate in fates for tag in fate.lost_tags]
    track_notes = collections.Counter(fate.note for fate in fates if fate.note)
    notes = [
        note if count == 1 else f"{note} ({count} tracks)" for note, count in track_notes.items()
    ]
    notes += picture_conversions(layout.picture, source, container)
    if omitted:
        notes.append(
            f"left out what this {container.name} file cannot hold: {', '.join(dict.fromkeys(omitted))}"
        )
    return Plan(layout, trial, notes)


def _with_most_tags(
    layout: Layout, trial: Header, try_out: Callable[[Layout], Header]
) -> tuple[Layout, Header]:
    """Turns to QuickTime's free-form tags where they keep more, such as a phone's location and make.

    They replace the standard tags, which more programs read, and leave no place for cover art.
    """
    has_cover = any(fate.expected and fate.expected.kind == "cover" for fate in layout.fates)
    lost = _lost_tags(layout.labels, trial)
    if layout.container.demuxer != "mov" or has_cover or not lost:
        return layout, trial
    free_form = replace(layout, free_form_tags=True)
    second_trial = try_out(free_form)
    return (
        (free_form, second_trial)
        if len(_lost_tags(layout.labels, second_trial)) < len(lost)
        else (layout, trial)
    )


def _lost_tags(labels: tags.Labels, trial: Header) -> list[str]:
    return tags.lost_tags(labels.file, trial.tag_values) + tags.lost_tags(
        labels.picture, trial.tag_values
    )
