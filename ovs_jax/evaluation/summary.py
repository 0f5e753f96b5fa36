"""From the records of clips to means, and from both to the paper's tables."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ovs_jax.evaluation import methods, quoted
from ovs_jax.evaluation.runner import Record
from ovs_jax.evaluation.table import Table, figure

PAPER = ("cropping", "distortion", "stability")
VIEWER = ("jitter", "sway", "sharpness", "holes", "unseen", "unmatched", "untracked")
BORDER = ("psnr", "ssim", "flicker", "border_sharpness")
ALL, FIVE = "all clips", "five-category mean"
_PERCENT = ("holes", "unseen", "unmatched", "untracked")
_QUOTED = "Rows marked (quoted) are the paper's figures on NUS, from its own metric code; they were not measured here."
_COUNTS = "clips: scored/all. A mean covers the scored clips; where a measure has fewer, their number follows it."


def means(records: Sequence[Record]) -> list[Record]:
    """For each method: its mean in each category, over all clips, and the paper's mean of five category means."""
    every = {(record["category"], record["clip"]) for record in records}
    categories = list(dict.fromkeys(record["category"] for record in records))
    rows = []
    for table, method in dict.fromkeys((record["table"], record["method"]) for record in records):
        own, labels = (
            [each for each in records if (each["table"], each["method"]) == (table, method)],
            {"table": table, "method": method},
        )
        by_category = {
            name: _mean(
                [each for each in own if each["category"] == name],
                sum(category == name for category, _ in every),
            )
            for name in categories
        }
        rows += [{**labels, "over": name, **mean} for name, mean in by_category.items()]
        rows.append({**labels, "over": ALL, **_mean(own, len(every))})
        five = [by_category.get(name, {"scored": 0}) for name in quoted.FIVE_CATEGORIES]
        if all(mean["scored"] for mean in five):
            counts = {key: sum(mean[key] for mean in five) for key in ("clips", "scored", "failed")}
            rows.append({**labels, "over": FIVE, **_mean(five, 0), **counts, "measured": {}})
    return rows


def tables(
    records: Sequence[Record], averaged: Sequence[Record], crops: Mapping[str, Mapping[str, float]]
) -> list[Table]:
    """Every table that the records fill, the per-clip ones last. `crops` are Table 2's scores on validation crops."""

    def select(table: str, over: str = ALL) -> list[Record]:
        return [row for row in averaged if (row["table"], row["over"]) == (table, over)]

    def compared(
        title: str,
        rows: list[Record],
        measures: Sequence[str],
        paper: Mapping[str, Sequence[float]],
        *notes: str,
    ) -> Table:
        body = [[row["method"], *_cells(row, measures)] for row in rows]
        body += [
            [f"{name} (quoted)", *_quoted(values, measures)]
            for name, values in paper.items()
            if rows
        ]
        return Table(
            title,
            ["method", "clips", *map(_heading, measures)],
            body,
            1,
            (*notes, *[_QUOTED] * bool(paper)),
        )

    main = select(methods.MAIN)
    by_category = []
    for category in dict.fromkeys(record["category"] for record in records):
        by_category += [
            [category, row["method"], *_cells(row, PAPER + VIEWER[:2])]
            for row in select(methods.MAIN, category)
            if row["scored"] + row["failed"]
        ]
        if category in quoted.FIVE_CATEGORIES:
            place = quoted.FIVE_CATEGORIES.index(category)
            by_category += [
                [category, f"{name} (quoted)", *_quoted(rows[place], PAPER + VIEWER[:2])]
                for name, rows in quoted.TABLE_5.items()
            ]
    five = select(methods.MAIN, FIVE)
    lacking = (
        ()
        if five
        else (
            "These clips lack one of the five categories, so the measured rows are means over all clips.",
        )
    )
    on_crops = [{**row, **crops.get(row["method"], {})} for row in select(methods.ALIGNMENT)]
    failures = [
        [each["category"], each["clip"], each["method"], each["error"]]
        for each in records
        if "error" in each
    ]
    found = [
        compared("Mean over all clips", main, PAPER + VIEWER, {}, _COUNTS),
        compared(
            f"Table 1: the paper's five-category mean ({', '.join(quoted.FIVE_CATEGORIES)})",
            five or main,
            PAPER,
            quoted.TABLE_1,
            *lacking,
        ),
        Table(
            "Table 5: by category",
            ["category", "method", "clips", *map(_heading, PAPER + VIEWER[:2])],
            by_category,
            2,
            (_QUOTED,),
        ),
        compared(
            "Table 2: the stages of alignment, mean over all clips",
            on_crops,
            PAPER + BORDER[:2],
            quoted.TABLE_2,
            "PSNR and SSIM are on the validation crops of --deepstab_dir.",
        ),
        compared(
            "Table 3: rounds of the iterative schedule, mean over all clips",
            select(methods.ITERATIONS),
            PAPER,
            quoted.TABLE_3,
        ),
        compared(
            "Table 6: checkpoints, mean over all clips",
            select(methods.CHECKPOINTS),
            PAPER,
            quoted.TABLE_6,
            "The quoted rows are on Regular alone.",
        ),
        compared("The true-border test, mean over all clips", select(methods.BORDER), BORDER, {}),
        Table("Failures", ["category", "clip", "method", "cause"], failures, 4),
        clip_table(
            "Each clip",
            [each for each in records if each["table"] != methods.BORDER],
            PAPER + VIEWER,
        ),
        clip_table(
            "Each clip's true border",
            [each for each in records if each["table"] == methods.BORDER],
            BORDER,
        ),
    ]
    return [table for table in found if table.rows]


def clip_table(title: str, records: Iterable[Record], measures: Sequence[str]) -> Table:
    """One row for each record."""
    rows = [
        [
            each["category"],
            each["clip"],
            each["method"],
            *("failed" if "error" in each else _figure(each.get(name), name) for name in measures),
        ]
        for each in records
    ]
    return Table(title, ["category", "clip", "method", *map(_heading, measures)], rows, 3)


def _mean(records: Sequence[Record], clips: int) -> dict[str, Any]:
    scored = [each for each in records if "error" not in each]
    values = {
        name: [each[name] for each in scored if each.get(name) is not None]
        for name in (*PAPER, "stability_mean", *VIEWER, *BORDER)
    }
    return {
        "clips": clips,
        "scored": len(scored),
        "failed": len(records) - len(scored),
        **{name: statistics.fmean(known) for name, known in values.items() if known},
        "measured": {name: len(known) for name, known in values.items() if known},
    }


def _heading(measure: str) -> str:
    return (
        measure.upper()
        if measure in ("psnr", "ssim")
        else measure.replace("_", " ") + " %" * (measure in _PERCENT)
    )


def _figure(value: float | None, measure: str) -> str:
    return figure(
        value and value * (100 if measure in _PERCENT else 1),
        2 if measure in ("psnr", "sway", "flicker") else 3,
    )


def _cells(mean: Record, measures: Sequence[str]) -> list[str]:
    count = f"{mean['scored']}/{mean['clips']}" + (
        f", {mean['failed']} failed" if mean["failed"] else ""
    )
    fewer = {
        name: f" ({number})" for name, number in mean["measured"].items() if number < mean["scored"]
    }
    return [count, *(_figure(mean.get(name), name) + fewer.get(name, "") for name in measures)]


def _quoted(values: Sequence[float], measures: Sequence[str]) -> list[str]:
    return [
        "-",
        *(_figure(values[k] if k < len(values) else None, name) for k, name in enumerate(measures)),
    ]
