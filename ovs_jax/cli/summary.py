"""The closing summary of a converted video, in words."""

from typing import Any

from ovs_jax.errors import printable

_MOST_STRETCHES = 6  # Those listed one by one.
_LEAST_ZOOM = 1.001  # A smaller one is not mentioned.


def summary_in_words(facts: dict[str, Any]) -> str:
    """Returns a few lines that say what --json would print as `facts`."""
    rate = facts["frames_per_second"]
    pace = f"{rate:.1f} a second" if rate >= 1 else f"{1 / rate:.1f} s a frame"
    speed = f"{facts['frames']} frames in {facts['seconds']:.1f} s on {facts['device']}, {pace}"
    lines = [f"Wrote {printable(facts['output'])}: {speed}."]
    if facts["synthesized"] is None:
        return f"{lines[0]} No frame saw {facts['unseen']:.2%} of the pixels."

    removed = facts["shake_removed"]
    shake = "There was no shake" if removed is None else f"Removed {removed:.0%} of the shake"
    synthesized = f"synthesised {facts['synthesized']:.1%} of the pixels"
    lines.append(f"{shake}; {synthesized}; no frame saw {facts['unseen']:.2%}.")
    if facts["eased"]:
        lines.append(f"Smoothing eased off at {_stretches_in_words(facts['eased'])}.")
    if facts["zoom"] >= _LEAST_ZOOM:
        lines.append(f"Zoomed in by up to {facts['zoom'] - 1:.1%}.")
    if facts["doubtful"]:
        places = "--view tint marks the places"
        lines.append(f"Check the border at {_stretches_in_words(facts['doubtful'])}; {places}.")
    return "\n  ".join(lines)


def _stretches_in_words(stretches: list[tuple[float, float]]) -> str:
    listed = []
    for start, end in stretches[:_MOST_STRETCHES]:
        first, last = f"{start:.1f}", f"{end:.1f}"
        listed.append(f"{first} s" if first == last else f"{first}-{last} s")
    unlisted = len(stretches) - len(listed)
    return ", ".join(listed) + (f" and {unlisted} more places" if unlisted else "")
