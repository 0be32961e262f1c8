import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from engine.experiments.study.conclusion import conclusion, headline
from engine.experiments.study.evidence import EvidenceReader, comparisons
from engine.records.collapses import suspect_trials
from engine.records.data import DataInfo
from engine.records.network import Network
from engine.records.run import Comparison, Epoch, Outcome, Run, Trial, Variant
from engine.results.document import document
from engine.results.study import study_table
from engine.results.table_exports.table_files import to_csv, to_latex, to_markdown
from engine.results.tables import Column, Table
from engine.spec import Spec, Train
from engine.store.folder import RunFolder
from hsx_tui.views.axes import round_ticks
from hsx_tui.views.forest import Forest
from hsx_tui.views.run import run_view


def study(**scores):
    data = DataInfo(
        video=False,
        classes=list("abcdefghij"),
        shape=[3, 8, 8],
        counts={"val": 5_000, "test": 10_000},
        mean=[],
        std=[],
        fingerprint="",
    )
    run = Run(id="a1", created=1, status="finished", spec=Spec(seeds=10), data=data)
    for name, own in scores.items():
        run.variants[name] = Variant(name=name, network=Network(model="resnet18"), train=Train())
        for seed, score in enumerate(own):
            outcome = score and Outcome(
                test={"accuracy": score},
                val={"accuracy": score},
                best_epoch=1,
                train_seconds=1,
                params=1,
            )
            run.trials[f"{name}{seed}"] = Trial(
                id=f"{name[0]}{seed}",
                variant=name,
                seed=seed,
                planned_epochs=1,
                status="finished" if score else "diverged",
                outcome=outcome,
            )
    for name, comparison in comparisons(
        run, EvidenceReader(RunFolder(Path("nowhere")), run)
    ).items():
        run.variants[name].comparison = comparison
    return run


def printed(renderable, width=80):
    console = Console(file=io.StringIO(), width=width)
    console.print(renderable)
    return console.file.getvalue()


@pytest.mark.parametrize(
    ("scores", "sentence"),
    [
        ({}, "The baseline reaches 81.00% test accuracy over 3 seeds."),
        ({"x": [85, 86.1, 86.9]}, "x beats the baseline's 81.00% by 5.00 points."),
        (
            {"x": [75, 76.1, 76.9]},
            "No variant is shown to beat the baseline's 81.00%, and x is worse.",
        ),
        ({"x": [80.02, 80.98, 82.02]}, "81.00%, and x is equivalent within 1 point."),
        ({"x": [81.5, 80.5, 82.5]}, "seeds would settle x."),
        ({"x": [85, 86]}, "It takes 3 seeds to tell a variant from the baseline's 81.00%."),
        ({"x": [99, None, None]}, "x is unstable (not counting 2 trials that diverged or failed)."),
    ],
)
def test_the_conclusion_is_one_plain_sentence(scores, sentence):
    assert conclusion(study(baseline=[80, 81, 82], **scores)).endswith(sentence)


def test_a_variant_that_diverged_is_neither_better_nor_chosen():
    run = study(baseline=[80, 81, 82] * 3 + [81], x=[90, 91.1, 91.9] + [None] * 7)
    assert run.variants["x"].comparison.interval[0] > 0
    assert run.variants["x"].comparison.verdict == "unstable"
    assert headline(run) == "baseline 81.00%, 1 unstable"
    assert document(run)["chosen"] == {"variant": "baseline", "seed": 2, "fold": None}


def test_a_variant_that_diverged_is_worse_if_its_other_seeds_prove_that():
    run = study(baseline=[80, 81, 82, 81], x=[70, 71.1, 71.9, None])
    assert run.variants["x"].comparison.verdict == "worse"


def test_the_result_shows_the_validation_score_by_which_the_network_is_chosen():
    run = study(baseline=[80, 81], x=[70, 71])
    run.trials["x1"].outcome.val["accuracy"] = 99
    shown = printed(run_view(run, "", 120), 120)
    assert "predict and export use x, the best on validation (84.50%), with seed 1." in shown
    assert next(line for line in shown.splitlines() if line[:2] == "x ").split()[2] == "84.50"


def with_curve(run, accuracies):
    run.trials["x0"].epochs = [
        Epoch(number=number, train_loss=1, val_loss=1, val_score=accuracy, seconds=1)
        for number, accuracy in enumerate(accuracies, 1)
    ]
    return run


def test_a_trial_that_collapsed_is_named_though_it_recovered():
    run = with_curve(study(baseline=[84.2], x=[78.0]), [69, 17, 60, 78])
    warning = "collapsed: validation accuracy fell from 69% to 17% in epoch 2"
    assert f"x, seed 0, {warning}" in printed(run_view(run, "", 120), 120)
    assert document(run)["variants"][1]["trials"][0]["warning"] == warning
    assert conclusion(run).endswith("but 1 trial collapsed (x seed 0).")
    assert headline(run).endswith("1 trial collapsed")


def test_a_collapse_within_an_epoch_shows_in_the_loss():
    run = study(baseline=[84.2], x=[78.0])
    trial = run.trials["x0"]
    trial.losses = [2.3] * 10 + [1.0] * 10 + [2.5] * 10 + [1.0] * 10
    trial.loss_at = [step / 40 for step in range(1, 41)]
    assert suspect_trials(run) == {
        "x0": "collapsed: the training loss rose from 1.00 to 2.50 in epoch 1"
    }


def test_a_bump_in_the_loss_before_a_network_has_learnt_is_no_collapse():
    run = study(baseline=[84.2], x=[84.0])
    trial = run.trials["x0"]
    trial.losses = [2.3] * 10 + [1.3] * 10 + [2.4] * 10 + [0.2] * 10
    trial.loss_at = [step / 40 for step in range(1, 41)]
    assert suspect_trials(run) == {}


@pytest.mark.parametrize(("curve", "images"), [([69, 61, 75], 5_000), ([70, 30, 80], 10)])
def test_a_dip_or_the_noise_of_a_small_set_is_no_collapse(curve, images):
    run = with_curve(study(baseline=[84.2], x=[78.0]), curve)
    run.data.counts["val"] = images
    assert suspect_trials(run) == {}


def test_names_are_shown_as_text():
    name = "x[/tmp/a]\x1b[31m漢"
    shown = printed(run_view(study(baseline=[80, 81], **{name: [82, 84]}), "[bold]", 80))
    assert shown.count("x[/tmp/a]␛[31m漢") >= 2
    assert "[bold]" in shown
    assert "\x1b" not in shown


@given(low=st.floats(-50, 50), length=st.floats(1e-6, 50), width=st.integers(40, 200))
def test_a_bar_touches_the_zero_line_only_if_it_is_inconclusive(low, length, width):
    high = low + length
    verdict = "better" if low > 0 else "worse" if high < 0 else "inconclusive"
    comparison = Comparison(delta=low + length / 2, interval=(low, high), verdict=verdict)
    run = study(baseline=[80], x=[80])
    run.variants["x"].comparison = comparison
    bar = printed(Forest(study_table(run).rows), width).splitlines()[0]
    assert ("│" in bar) == (verdict != "inconclusive")
    assert bar.endswith(verdict)


def test_ticks_are_round():
    assert round_ticks(-0.73, 0.41, most=6) == [-0.6, -0.4, -0.2, 0, 0.2, 0.4]
    assert round_ticks(-4.99, 4.15, most=3) == [-4, 0, 4]


def test_text_stays_text_in_each_table_format_and_numbers_stay_numbers():
    cells = [['=1+1,"', -0.5], ["<b>a|b_</b>", None], [r"\input{x}&%", 2]]
    rows = [{"name": name, "delta": delta} for name, delta in cells]
    table = Table([Column("name", "name"), Column("delta", "delta", str)], rows)
    assert list(csv.reader(io.StringIO(to_csv(table))))[1] == ["'=1+1,\"", "-0.5"]
    assert r"| \<b\>a\|b\_\</b\> |  |" in to_markdown(table)
    assert r"\textbackslash{}input\{x\}\&\% & $2$ \\" in to_latex(table)
