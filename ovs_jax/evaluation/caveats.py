"""Notes for a table's reader, each given only where the records show that it applies."""

import collections
from collections.abc import Iterable, Sequence

from ovs_jax.evaluation import methods
from ovs_jax.evaluation.records import Record, clip_key


def caveats(records: Sequence[Record], table: str) -> list[str]:
    """Returns the notes for one table's rows. `records` must include the input's."""
    inputs = {clip_key(record): record for record in records if record["method"] == methods.INPUT}
    rows = [record for record in records if record["table"] == table]
    notes = []
    if panning := [row for row in rows if _is_steadier_yet_lower(row, inputs[clip_key(row)])]:
        notes.append(
            f"Stability is below the input's, though jitter is lower, for {_count(panning)}. "
            "A steady pan leaks into every frequency, so the paper's measure can rank a straight "
            "path below a shaky one; read jitter and sway there."
        )
    if partial := [row for row in rows if row.get("unpaired")]:
        notes.append(
            f"The frames are not all those of the input for {_count(partial)}. Jitter, sway and "
            "stability count in frames, so they compare only between rows with the same frames."
        )
    return notes


def _is_steadier_yet_lower(result: Record, shaky: Record) -> bool:
    """Tells whether a result has less jitter than its input, and yet a lower stability."""
    pairs = [(result.get(measure), shaky.get(measure)) for measure in ("jitter", "stability")]
    return all(ours is not None and theirs is not None and ours < theirs for ours, theirs in pairs)


def _count(records: Iterable[Record]) -> str:
    """Lists the records' methods, each with its number of clips."""
    counts = collections.Counter(record["method"] for record in records)
    return ", ".join(
        f"{method} ({count} clip{'s' if count > 1 else ''})" for method, count in counts.items()
    )
