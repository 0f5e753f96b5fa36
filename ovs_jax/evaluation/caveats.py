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
    given = [row for row in rows if row["pipeline"] == methods.EXTERNAL]
    if partial := [row for row in given if row.get("unpaired")]:
        notes.append(
            f"The frames are not just the input's for {_count(partial)}, with or without OVS. "
            "Jitter, sway and stability count in frames, so they compare only between rows with "
            "the same frames."
        )
    return notes


def _is_steadier_yet_lower(result: Record, shaky: Record) -> bool:
    """Tells whether a result has less jitter than its input, and yet a lower stability."""
    pairs = [(result.get(measure), shaky.get(measure)) for measure in ("jitter", "stability")]
    return all(ours is not None and theirs is not None and ours < theirs for ours, theirs in pairs)


def _count(records: Iterable[Record]) -> str:
    """Lists the records' methods by their numbers of clips: "A, B (1 clip); C (2 clips)"."""
    methods_by_count = collections.defaultdict(list)
    for method, count in collections.Counter(record["method"] for record in records).items():
        methods_by_count[count].append(method)
    groups = []
    for count, names in methods_by_count.items():
        groups.append(f"{', '.join(names)} ({count} {'clip' if count == 1 else 'clips'})")
    return "; ".join(groups)
