"""Results follow the run's metric, and show the guess, the groups and the folds."""

import csv
import io

import pytest
from rich.console import Console

from engine.experiments.study.conclusion import conclusion, headline
from engine.experiments.study.statistics import Evidence, Rules, compare
from engine.records.config import Input, TrialConfig
from engine.records.data import DataInfo, Guess
from engine.records.folds import fold_text, next_epoch
from engine.records.network import Network
from engine.records.run import Epoch, FoldOutcome, Outcome, Run, Trial, Tuning, Variant
from engine.results.curves import CurveCache
from engine.results.document import document
from engine.results.fold_scores import folds_table
from engine.results.report.methods import methods
from engine.results.table_exports.contents import run_table
from engine.results.table_exports.curve_table import curve_table
from engine.results.table_exports.table_files import to_csv, to_markdown
from engine.results.tuning import tuning_table, tuning_warnings
from engine.results.verdict_notes import coverage_notes
from engine.spec import Data, Spec, Train
from hsx_tui.screens.compare import results_view
from hsx_tui.views.forest import Forest
from hsx_tui.views.run import run_view

NETWORK = Network(model="resnet18")
LOG_LOSSES = {"baseline": 0.4, "weighted": 0.25, "broken": 0.7}
"""The guess has 0.5."""


def trial_of(name, seed, loss, folds, role="seed"):
    """Each fold trains for two epochs, and has a log loss 0.01 above that of the one before."""
    shape = {"shape": [1, 48, 96], "mean": [0], "std": [1]}
    data = Input(fingerprint="", split=Data(), folds=folds, classes=2, **shape)
    config = TrialConfig(network=NETWORK, train=Train(epochs=2), role=role, seed=seed, input=data)
    trial = Trial.of(f"{name}-{role}{seed}", name, config)
    others = dict.fromkeys(["balanced_accuracy", "macro_f1", "auc", "top5"], 70.0)
    by_fold = [{"log_loss": loss + fold / 100} for fold in range(folds)]
    trial.status = "finished"
    trial.outcome = Outcome(
        val={"accuracy": 81, "log_loss": loss + 0.1},
        test={"accuracy": 80 + seed, "log_loss": loss, **others},
        best_epoch=4,
        folds=[FoldOutcome(val=x, test=x, best_epoch=2) for x in by_fold],
        kept_fold=1,
        right=[70 + seed, 10],
        predicted=[77 + seed, 23 - seed],
        train_seconds=1,
        params=1,
    )
    trial.epochs = [
        Epoch(number=n + 1, fold=n // 2, train_loss=1, val_loss=1, val_score=n, seconds=1)
        for n in range(2 * folds)
    ]
    trial.loss_at, trial.losses = [n / 2 for n in range(1, 4 * folds + 1)], [4, 3, 2, 1] * folds
    return trial


def study(folds=3, losses=LOG_LOSSES):
    trials = [trial_of(name, n, x, folds) for name, x in losses.items() for n in range(3)]
    evidence = {name: Evidence(dict.fromkeys(range(3), x)) for name, x in losses.items()}
    found = compare(evidence, "baseline", Rules(0.01, 3, 0.001, sign=-1))
    data = DataInfo(
        video=False,
        classes=["normal", "rare"],
        shape=[1, 48, 96],
        counts={"train": 60, "val": 7, "test": 100},
        class_counts={"test": [83, 17]},
        folds=folds,
        groups={"train": 12, "val": 1, "test": 20},
        guess=Guess(label=0, test={"accuracy": 83, "log_loss": 0.5}),
        mean=[0],
        std=[1],
        fingerprint="",
    )
    setup = {"network": NETWORK, "train": Train(epochs=2, momentum=0.9)}
    return Run(
        id="a1",
        created=0,
        status="finished",
        spec=Spec(metric="log_loss", seeds=3),
        data=data,
        variants={name: Variant(name=name, comparison=x, **setup) for name, x in found.items()},
        trials={trial.id: trial for trial in trials},
    )


def printed(view):
    console = Console(width=80, file=io.StringIO())
    console.print(view)
    return console.file.getvalue()


def test_a_lower_log_loss_beats_a_higher_one_and_has_no_percent_sign():
    run = study()
    assert conclusion(run).startswith("weighted beats the baseline's 0.4000 log loss by 0.1500;")
    assert headline(run).startswith("weighted -0.1500 log loss, better")
    assert "| weighted | **0.2500** ± 0.0000 |" in to_markdown(run_table(run, {}, flat=False))


def test_the_forest_has_a_better_loss_on_the_left_and_the_margin_in_nats():
    run = study()
    rows = run_table(run, {}, flat=True).rows
    (better, worse), axis = ([x.plain for x in xs] for xs in Forest.of(run, rows).lines(80))
    assert better.index("▲") < better.index("│") == worse.index("│") < worse.index("▼")
    assert "±0.01" in axis[1] and axis[2].strip().startswith("← better")


def test_the_result_fits_80_columns_and_names_the_guess_and_the_kept_fold():
    text = " ".join(printed(run_view(study(), "", 80)).split())
    assert "…" not in text
    assert "(normal) scores 0.5000 test log loss and 83.00% test accuracy" in text
    assert "a seed pools 3 folds" in text and "fold 2 of 3" in text


def test_a_variant_that_only_equals_the_guess_is_flagged_everywhere():
    run = study(losses={"baseline": 0.5, "weighted": 0.25})
    assert "baseline does no better than always guessing 'normal' (0.5000)" in conclusion(run)
    assert "1 no better than guessing" in headline(run)
    assert "| baseline ! |" in to_markdown(run_table(run, {}, flat=False))
    assert [x["beats_guess"] for x in document(run)["variants"]] == [False, True]


def test_a_run_that_stored_no_guess_shows_none():
    run = study()
    run.data.guess = None
    assert "guess" not in printed(run_view(run, "", 80)) + methods(run)
    assert document(run)["guess"] is None


def test_keys_and_columns_named_accuracy_hold_accuracy_whatever_the_metric_is():
    whole = document(run := study())
    variant = whole["variants"][1]
    row = list(csv.DictReader(io.StringIO(to_csv(run_table(run, {}, flat=True)))))[1]
    expected = {"accuracy": 81, "val_accuracy": 81, "sd": 1, "score": 0.25, "val_score": 0.35}
    for figures in (variant, row):
        assert {key: float(figures[key]) for key in expected} == pytest.approx(expected)
    epoch = variant["trials"][0]["epochs"][2]
    assert (epoch["val_accuracy"], epoch["val_score"], epoch["fold"]) == (None, 2, 2)
    assert whole["chosen"] == {"variant": "weighted", "seed": 0, "fold": 2}


def test_a_class_has_its_precision_and_recall_as_means_over_seeds():
    variant = document(study())["variants"][0]
    first = {"name": "rare", "count": 17, "precision": 1000 / 23, "recall": 1000 / 17}
    assert variant["trials"][0]["classes"][1] == pytest.approx(first)
    assert variant["classes"][0]["recall"] == pytest.approx(100 * 71 / 83)


def test_runs_side_by_side_each_keep_their_own_metric():
    other = study()
    other.spec = Spec(seeds=3)
    text = printed(results_view({"loss": study(), "plain": other}))
    assert "0.5000 on test" in text and "83.00% on test" in text


def test_the_notes_count_groups_and_say_what_folds_leave_out():
    run = study()
    run.data.is_grey = True
    for variant in run.variants.values():
        variant.comparison.covers = "seeds and test set"
    covered, left_out = coverage_notes(run)
    assert "the draw of the 20 test groups" in covered and "within 0.01 of" in covered
    assert "not cover the draw of the training sets" in left_out
    assert "3-fold cross-validation over 100 images of 48 × 96 grey pixels" in methods(run)


def test_many_folds_are_summed_up_by_the_worst_the_median_and_the_best():
    table = folds_table(study(folds=9))
    cells = [column.text(table.rows[0]) for column in table.columns]
    assert cells == ["baseline", "0.4800 (fold 9)", "0.4400", "0.4000 (fold 1)"]


def test_no_curve_joins_the_end_of_one_fold_to_the_start_of_the_next():
    trial, cache = trial_of("baseline", 0, 0.4, folds=3), CurveCache()
    loss = cache.curve(trial, "loss")
    assert (loss.at.tolist(), loss.values.tolist()) == ([0.5, 1, 1.5, 2], [4, 3, 2, 1])
    assert [x.values.tolist() for x in cache.folds(trial, "val_score")] == [[0, 1], [2, 3], [4, 5]]
    rows = curve_table(study(), "baseline", {}, fine=True).rows[:12]
    assert [row["fold"] for row in rows] == [1] * 4 + [2] * 4 + [3] * 4


@pytest.mark.parametrize(("ended", "fold", "epoch"), [(0, 1, 1), (1, 1, 2), (2, 2, 1), (6, 3, 2)])
def test_a_live_trial_names_its_fold(ended, fold, epoch):
    trial = trial_of("baseline", 0, 0.4, folds=3)
    del trial.epochs[ended:]
    assert (fold_text(trial), next_epoch(trial)[1]) == (f"fold {fold}/3", epoch)


def test_tuning_shows_each_folds_choice_and_warns_of_any_at_the_edge():
    run, recipes = study(), [Train(lr=lr, epochs=2) for lr in (0.1, 0.2, 0.3)]
    variant = run.variants["baseline"]
    variant.train = recipes[1]
    variant.tuning = Tuning(keys=["train.lr"], recipes=recipes, chosen=1, by_fold=[1, 2, 1])
    probes = [trial_of("baseline", n, 0.4, 3, "probe") for n in range(3)]
    run.trials |= {probe.id: probe for probe in probes}
    rows = [(row["chosen"], row["folds"]) for row in tuning_table(run).rows]
    assert rows == [("lr=0.2", "1, 3"), ("lr=0.3", "2")]
    [warning] = tuning_warnings(run)
    assert "baseline in 1 of 3 folds" in warning and "0.3, its highest" in warning
    by_fold = document(run)["variants"][0]["tuning"]["by_fold"]
    assert by_fold[1] == {"fold": 2, "chosen": {"train.lr": 0.3}, "edges": {"train.lr": "highest"}}
