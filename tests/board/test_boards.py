"""Statistics, what shares a ranking, comparisons and exports."""

import re
import shlex
import shutil
from html import escape

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy import stats

import clbench
from clbench.board.commands import command
from support.latex import assert_compiles
from support.records import boards, clone, row, store
from support.tables import image_scenario

AWKWARD = r"=a_b|c & 100% $x^2$ #{1} ~\input{f} <b>[u](v)</b> ../../x"


@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_intervals_match_scipy(seeds, base):
    scores = np.random.default_rng(seeds).random(seeds)
    (board,) = boards(row(base, "a", scores))
    estimate = board.rows[0].final("amca")
    expected = stats.t.interval(0.95, seeds - 1, scores.mean(), stats.sem(scores))
    assert (estimate.mean - estimate.margin, estimate.mean + estimate.margin) == pytest.approx(expected)


def test_only_methods_with_three_seeds_are_ranked(base):
    (board,) = boards(
        row(base, "top", [0.99] * 3, role="upper-bound")
        + row(base, "lucky", [0.95, 0.96])
        + row(base, "a", [0.80, 0.81, 0.82])
        + row(base, "b", [0.79, 0.82, 0.81])
        + row(base, "c", [0.50, 0.51, 0.52])
        + row(base, "floor", [0.1] * 3, role="floor")
    )
    assert [r.standing for r in board.rows] == [
        "upper bound",
        "unranked",
        "1-2",
        "1-2",
        "3",
        "trivial baseline",
    ]


def test_nothing_incomparable_shares_a_board_or_a_row(base):
    others = [{"version": "2"}, {"fingerprint": "f" * 64}, {"config": {"batch_size": 5}}, {"name": "other"}]
    assert len(boards(clone(base, "a", 0, 0.5, scenario) for scenario in [None, *others])) == 5
    base.strategy.version = "1"
    variants = [{}, {"version": "2"}, {"config": base.strategy.config | {"shrinkage": 0.5}}]
    (board,) = boards(
        [*(clone(base, "a", 0, 0.5, **variant) for variant in variants), clone(base, "a", 0, 0.5)]
    )
    assert sorted((r.title, len(r.runs)) for r in board.rows) == [
        ("a version=1 shrinkage=0.0001", 1),
        ("a version=1 shrinkage=0.5", 1),
        ("a version=2 shrinkage=0.0001", 1),
    ]


def test_a_title_names_only_an_unusual_backbone_and_names_it_last(base):
    configs = [("small", 1), ("small", 2), ("large", 1)]
    (board,) = boards(clone(base, "a", 0, 0.5, config={"backbone": b, "gamma": g}) for b, g in configs)
    assert sorted(row.title for row in board.rows) == ["a gamma=1", "a gamma=1 backbone=large", "a gamma=2"]


@pytest.mark.parametrize(
    ("scenario", "strategy", "settings"),
    [
        ("digits", "er", {"hidden": [4, 4]}),
        ("digits-ssl", "cosmae", {}),
        ("in/other name.toml", "acil", {"buffer": 8, "backbone": "none"}),
    ],
)
def test_a_rows_command_reproduces_it(scenario, strategy, settings, cli, tmp_path):
    image_scenario(tmp_path / "in").rename("in/other name.toml")
    record = clbench.run(scenario, strategy, seed=4, settings=settings, scenario_settings={"epochs": 1})
    (again,) = cli(*shlex.split(command(boards([record])[0].rows[0]))[1:], "--json", "--force").runs
    assert (again["run_id"], again["metrics"]) == (record.run_id, record.final)


def test_without_resamples_paired_differences_match_scipy(cli, monkeypatch):
    monkeypatch.setattr("clbench.Classification.resample", lambda *_: None)

    def values(strategy, seeds):
        runs = [clbench.run("digits", strategy, seed=seed, settings={"buffer": 32}) for seed in seeds]
        return [{(m.name, m.label): m.value for m in run.metrics if m.task == 3} for run in runs]

    a, b = values("aef-ocl", [0, 1, 2, 3, 7])[1:4], values("acil", [1, 2, 3, 9])[:3]
    lines = cli("compare", "aef-ocl", "acil", "--scenario", "digits", "--json").runs
    assert (lines[0]["metric"], lines[0]["seeds"], len(lines)) == ("amca", [1, 2, 3], 15)
    for line in (line for line in lines if line["p"] is not None and line["task"] == 3):
        expected = stats.ttest_rel(*([run[line["metric"], line["label"]] for run in side] for side in (a, b)))
        interval = line["difference"] - line["margin"], line["difference"] + line["margin"]
        assert (*interval, line["p"]) == pytest.approx((*expected.confidence_interval(), expected.pvalue))
    shown = cli("compare", "aef-ocl", "acil", "--scenario", "digits").out
    assert f"{100 * lines[0]['difference']:.2f} ± {100 * lines[0]['margin']:.2f}" in shown
    assert "class accuracy, 9" in shown


def test_compare_never_guesses(base, cli, refused, tmp_path):
    tuned = row(base, "a", [0.7], config={"gamma": 5}, label="tuned")
    store(
        tmp_path / "results",
        [*row(base, "a", [0.5]), *tuned, *row(base, "b", [0.4]), clone(base, "c", 5, 0.1)],
    )
    on = "--scenario", "digits"
    assert re.search(rf"a has 2 rows(.|\n)*{tuned[0].row_id}", refused("compare", "a", "b", *on))
    for name in ("tuned", tuned[0].row_id):
        assert cli("compare", name, "b", *on, "--json").runs[0]["difference"] == pytest.approx(0.3)
    assert "One seed gives no interval" in cli("compare", "tuned", "b", *on).out
    assert "no seed in common" in refused("compare", "b", "c", *on)
    assert "Choose from: a, b, c" in refused("compare", "b", "z", *on)
    store(tmp_path / "results", row(base, "d", [0.1], scenario={"fingerprint": "f" * 64}))
    assert "share 0 boards" in refused("compare", "b", "d", *on)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(base, cli, tmp_path):
    store(tmp_path / "results", row(base, AWKWARD, [0.4, 0.5, 0.6]) + row(base, "[b]", [0.1]))
    assert_compiles(cli("results", "--latex").out)


def test_exports_keep_text_as_text(base, cli, tmp_path):
    store(tmp_path / "results", row(base, AWKWARD, [0.4, 0.5, 0.6], scenario={"name": "x\n\\end{document}"}))
    latex = cli("results", "--latex").out
    escaped = r"=a\_b\textbar{}c \& 100\% \$x\textasciicircum{}2\$ \#\{1\} "
    escaped += r"\textasciitilde{}\textbackslash{}input\{f\}"
    assert escaped in latex
    assert r"50.00 $\pm$ 24.84" in latex
    assert r"\end{document}" not in latex
    assert f"'{AWKWARD}" in cli("results", "--csv").out

    html = MarkdownIt("gfm-like", {"linkify": False}).render(cli("results", "--markdown").out)
    assert re.findall("<td>(.*)</td>", html)[1:3] == [
        escape(AWKWARD, quote=False),
        "50.00 ± 24.84 (seeds only)",
    ]
    assert cli("results", "--markdown", "--sql", "SELECT 1 AS n").out == "| n |\n| --- |\n| 1 |\n"
