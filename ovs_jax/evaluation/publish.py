"""Writes an evaluation's results as JSON, CSV, Markdown, LaTeX and HTML, and prints them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ovs_jax.evaluation.latex import PREAMBLE, as_latex
from ovs_jax.evaluation.paper_tables import CropScores, overview_tables, per_clip_tables
from ovs_jax.evaluation.records import Record
from ovs_jax.evaluation.report import html_report
from ovs_jax.evaluation.scope import Scope
from ovs_jax.evaluation.summary import method_means
from ovs_jax.evaluation.table import Table, as_csv, as_markdown, as_text
from ovs_jax.runtime.files import complete_or_absent

FORMAT_VERSION = 1  # Of results.json.


def publish(
    out_dir: Path,
    records: Sequence[Record],
    crop_scores: CropScores,
    scope: Scope,
    provenance: Mapping[str, Any],
) -> None:
    """Writes the results in every format, and prints the overview tables.

    Args:
        out_dir: The folder to write to, which must exist.
        records: One for each clip and method, with those of a clip next to each other.
        crop_scores: Table 2's scores on validation crops. It may be empty.
        scope: What ran, for the captions.
        provenance: The "versions" and the "settings" that the results came from.
    """
    means = method_means(records)
    overview = overview_tables(records, means, crop_scores, scope)
    per_clip = per_clip_tables(records, scope)
    flat_records = [_without_view(record) for record in records]
    results = {
        "format_version": FORMAT_VERSION,
        **provenance,
        "clips": flat_records,
        "means": means,
        "validation_crops": crop_scores,
    }
    files = {
        "results.json": json.dumps(results, indent=1, allow_nan=False),
        "results.csv": _csv_document(flat_records),
        "results.md": _markdown_document([*overview, *per_clip], provenance),
        "results.tex": _latex_document(overview, provenance),
        "report.html": html_report(overview, records, provenance),
    }
    for name, text in files.items():
        with complete_or_absent(out_dir / name) as partial:
            partial.write_text(text, encoding="utf-8")
    for table in overview:
        print(as_text(table))
    print(f"Each clip's figures are in {out_dir}: {', '.join(files)}")


def _without_view(record: Record) -> Record:
    return {key: value for key, value in record.items() if key != "view"}


def _csv_document(records: Sequence[Record]) -> str:
    columns = list(dict.fromkeys(key for record in records for key in record))
    rows = [[record.get(key) for key in columns] for record in records]
    return as_csv(columns, rows)


def _markdown_document(tables: Sequence[Table], provenance: Mapping[str, Any]) -> str:
    footer = f"## Versions and settings\n\n    {json.dumps(provenance)}\n"
    return "\n".join([*map(as_markdown, tables), footer])


def _latex_document(tables: Sequence[Table], provenance: Mapping[str, Any]) -> str:
    comment = f"% The preamble needs {PREAMBLE}.\n% {json.dumps(provenance)}"
    return "\n".join([comment, *map(as_latex, tables)])
