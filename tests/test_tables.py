"""What the evaluation's tables say about themselves, and how they are set in LaTeX."""

import dataclasses
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from ovs_jax.config import Config, read_preset
from ovs_jax.evaluation.latex import PREAMBLE, as_latex
from ovs_jax.evaluation.paper_tables import overview_tables, per_clip_tables
from ovs_jax.evaluation.quoted import FIVE_CATEGORIES
from ovs_jax.evaluation.scope import Scope, pipeline_name
from ovs_jax.evaluation.summary import ALL_CLIPS, FIVE_CATEGORY_MEAN, method_means
from ovs_jax.settings import build
from tests.support import ROOT


def preset(name):
    return build(Config, read_preset(name)[0], {})


SCOPE = Scope("standard", preset("standard"), max_frames=40)


def make_records(stability=0.9):
    """Two clips in each of five categories. The input's stability is 0.8, and its jitter 2."""
    records = []
    for category in FIVE_CATEGORIES:
        for clip, cropping in (("0", 0.9), ("1", 1.0)):
            labels = {"category": category, "clip": clip, "table": "main", "max_frames": 40}
            shaky = {"method": "input", "pipeline": "none", "stability": 0.8, "jitter": 2}
            ours = {"method": "dut+OVS", "pipeline": "standard", "stability": stability}
            records += [labels | shaky, labels | ours | {"jitter": 0.1, "cropping": cropping}]
    return records


def tables_of(records):
    return overview_tables(records, method_means(records), {}, SCOPE)


def long_latex():
    """The tables of so many methods that the one by category needs a second float."""
    records = make_records(stability=0.7)
    records += [record | {"method": name} for name in "ABCD" for record in records[1::2]]
    return "\n".join(map(as_latex, tables_of(records)))


def test_every_title_and_row_names_the_pipeline_and_the_frame_limit():
    records = make_records()
    for table in (*tables_of(records), *per_clip_tables(records, SCOPE)):
        assert table.title.endswith("pipeline standard, first 40 frames")
        assert table.notes[0].endswith("This is not the paper's system.")
        column = table.header.index("method")
        labels = {row[column]: row[column + 1 : column + 3] for row in table.rows}
        assert labels["dut+OVS"] == ["standard", "first 40"]
        assert labels["input"] == ["none", "first 40"]


def test_only_the_papers_design_is_called_the_papers():
    def is_called_the_papers(config):
        return "the paper's design" in Scope("any", config, None).note()

    paper = preset("paper")
    flow_network = dataclasses.replace(paper.fine.flow_network, normalize=True)
    trained = dataclasses.replace(paper.fine, flow_network=flow_network)
    assert is_called_the_papers(dataclasses.replace(paper, fine=trained))
    assert not is_called_the_papers(dataclasses.replace(paper, synthesis=SCOPE.config.synthesis))
    assert not is_called_the_papers(preset("best"))
    assert pipeline_name(None, None) == "standard"
    assert pipeline_name("paper", Path("fine")) == "paper with fine"


def test_the_documented_command_for_table_1_runs_the_papers_system():
    section = (ROOT / "docs/evaluation.md").read_text().partition("## The paper's Table 1")[2]
    config = preset(re.search(r"evaluate\.py .*--preset (\w+)", section)[1])
    assert config.stabilizer.name == "dut"
    assert "the paper's design" in Scope("any", config, None).note()


def test_means_carry_their_spread():
    records = make_records()
    means = {mean["over"]: mean for mean in method_means(records) if mean["method"] == "dut+OVS"}
    assert means["Regular"]["spread"]["cropping"] == pytest.approx(0.05 * 2**0.5)
    assert means[ALL_CLIPS]["spread"]["cropping"] == pytest.approx(0.05 * (10 / 9) ** 0.5)
    assert means[FIVE_CATEGORY_MEAN]["spread"]["cropping"] == 0
    assert "0.950±0.053" in tables_of(records)[0].rows[1]
    assert method_means(records[:1])[0]["spread"] == {}


def test_a_steadier_path_with_a_lower_stability_is_explained():
    for table in tables_of(make_records(stability=0.7)):
        assert "for dut+OVS (10 clips). A steady pan leaks" in table.notes[-1]
    for table in tables_of(make_records(stability=0.9)):
        assert "steady pan" not in " ".join(table.notes)


def test_the_latex_has_booktabs_rules_labels_and_unnumbered_captions():
    latex = long_latex()
    assert r"\hline" not in latex
    for rule in (r"\toprule", r"\midrule", r"\bottomrule"):
        assert latex.count(rule) == latex.count(r"\begin{tabular}")
    labels = re.findall(r"\\label\{(.*)\}", latex)
    captions = re.findall(r"\\caption\{(.*)\}", latex)
    assert len(set(labels)) == len(captions) == latex.count(r"\begin{table}") > 3
    for caption in captions:
        assert not caption.startswith("Table")
        assert "pipeline standard, first 40 frames" in caption


def test_the_latex_compiles_and_fits_the_page(tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex with booktabs")
    latex = long_latex()
    # Without its box, a table that is wider than the page's text is reported.
    preamble = PREAMBLE + r"\setlength{\textwidth}{6.5in}\renewcommand{\makebox}[2][]{#2}"
    document = rf"\documentclass{{article}}{preamble}\begin{{document}}{latex}\end{{document}}"
    (tmp_path / "tables.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "tables.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Overfull" not in log
    assert "too large" not in log
