"""The record of one method's result on one clip, as results.json and the cache store it."""

from typing import Any

# A flat JSON object: "category", "clip", "method", "table", "pipeline" and "max_frames", then the
# scores or an "error". It may also have a "view" from `views.py`, for the HTML report alone.
Record = dict[str, Any]


def clip_key(record: Record) -> tuple[str, str]:
    """Returns the category and the name of a record's clip."""
    return record["category"], record["clip"]


def clip_label(record: Record) -> str:
    """Returns a record's clip as `Category/name`."""
    return "/".join(clip_key(record))


def has_failed(record: Record) -> bool:
    """Returns whether a record holds an error in place of scores."""
    return "error" in record
