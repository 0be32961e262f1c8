import csv
import io
import re
import shutil
from base64 import b64decode
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

import hsx
from engine.records.examples import Examples, write_examples
from engine.records.predictions import Predictions, pack_predictions
from engine.results import predictions_file
from engine.results.answers import Answer
from engine.results.class_tables import changes_by_variant, class_tables, counts_by_variant
from engine.results.pictures import Pictures
from engine.results.report.mistakes import mistakes
from engine.results.report.page import Gallery, page
from engine.spec import Spec
from engine.store.folder import Notes, RunFolder
from engine.store.reading import load_run
from tests.results.predicted import ANSWERS, CLASSES, TRUTH, scans, store

RELEASED = Path(__file__).parents[1] / "store" / "released"


def exported(folder, to, **options):
    hsx.Run(folder.path).export(to, predictions=True, force=True, **options)
    with to.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def released(runs, name):
    return RunFolder(shutil.copytree(RELEASED / name, runs / "e0000005"))


def test_scores_by_class_are_scikit_learns(runs):
    scores, _ = class_tables(load_run(scans(runs)))
    for variant in ("baseline", "weighted"):
        answers = ANSWERS[variant, 0] + ANSWERS[variant, 1]
        expected = metrics.precision_recall_fscore_support(
            [*TRUTH, *TRUTH], answers, zero_division=np.nan
        )
        rows = [row for row in scores.rows if row["variant"] == variant]
        for key, values in zip(("precision", "recall", "f1"), expected, strict=False):
            found = np.array([row[key] for row in rows], dtype=float)
            np.testing.assert_allclose(found, 100 * values)
        assert [row["count"] for row in rows] == [4, 4, 2]


def test_a_class_is_won_or_lost_only_if_all_shared_seeds_agree(runs):
    run = load_run(scans(runs))
    changes = changes_by_variant(run, counts_by_variant(run))["weighted"]
    assert [(x["class"], x["change"], x["low"], x["high"], x["outcome"]) for x in changes.rows] == [
        ("=rare", 75, 50, 100, "won"),
        ("[b]cyst", 0, -25, 25, ""),
        ("normal", -37.5, -50, -25, "lost"),
    ]
    assert changes.by_chance == 3 / 4

    del run.trials["baseline-0"]
    changes = changes_by_variant(run, counts_by_variant(run))["weighted"]
    assert [(row["change"], row["outcome"]) for row in changes.rows] == [
        (50, ""), (25, ""), (-50, "")
    ]  # fmt: skip
    assert class_tables(run)[1] is None


def test_scikit_learn_gets_the_runs_scores_from_the_exported_predictions(
    runs, tmp_path, monkeypatch
):
    monkeypatch.setattr(predictions_file, "CELLS_IN_A_PIECE", 1000)
    random, classes = np.random.default_rng(0), [*"abcde", "-1", 'x,"y"\nz']
    truth = random.choice(7, 300, p=[0.4, 0.2, 0.1, 0.1, 0.1, 0.05, 0.05])
    odds = np.exp(8 * random.normal(size=(2, 300, 7)) + 8 * np.eye(7)[truth])
    given = (odds / odds.sum(axis=2, keepdims=True)).astype(np.float32)
    folder = store(runs, classes, truth, {("baseline", n): given[n] for n in (0, 1)}, Examples())
    every = exported(folder, tmp_path / "p.csv")
    for trial in load_run(folder).trials.values():
        rows = [row for row in every if row["seed"] == str(trial.seed)]
        true, predicted = ([row[key] for row in rows] for key in ("true", "predicted"))
        index = [int(row["true_index"]) for row in rows]
        odds = np.array([[float(x) for k, x in row.items() if k[:2] == "p_"] for row in rows])
        assert (odds.astype(np.float32) == given[trial.seed]).all()
        assert trial.outcome.test == pytest.approx(
            {
                "accuracy": 100 * metrics.accuracy_score(true, predicted),
                "balanced_accuracy": 100 * metrics.balanced_accuracy_score(true, predicted),
                "macro_f1": 100 * metrics.f1_score(true, predicted, average="macro"),
                "auc": 100 * metrics.roc_auc_score(index, odds, multi_class="ovr"),
                "top5": 100 * metrics.top_k_accuracy_score(index, odds, k=5),
                "log_loss": metrics.log_loss(index, odds / odds.sum(axis=1, keepdims=True)),
            }
        )


def test_exported_predictions_name_each_image_and_run_no_formula(runs, tmp_path):
    folder, to = scans(runs), tmp_path / "p.csv"
    rows = exported(folder, to, variant="weighted")
    assert len(rows) == 20
    assert [*rows[-1].values()][:10] == [
        "weighted", "1", "9", str(tmp_path / "scan9.png"), "'@smith4", "2", "'=rare", "normal",
        "2", "0",
    ]  # fmt: skip
    assert len(exported(folder, to, split="val")) == 4 * 3


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("p.md", {}, "does not end in .csv"),
        ("p.csv", {"curves": True}, "two files"),
        ("p.csv", {"split": "train"}, "not for 'train'"),
        ("p.csv", {"variant": "weigted"}, "did you mean 'weighted'"),
        ("p.csv", {}, "weighted, seed 1 are lost"),
    ],
)
def test_an_export_of_predictions_that_fails_says_why_and_leaves_no_file(
    runs, tmp_path, name, options, words
):
    folder = scans(runs)
    (folder.trial("weighted-1") / "predictions.npz").write_bytes(b"torn")
    with pytest.raises(hsx.BadInput, match=words):
        exported(folder, tmp_path / "out" / name, **options)
    assert not list(tmp_path.glob("out/*"))


def test_a_run_of_the_first_release_says_that_it_has_no_predictions(runs, tmp_path):
    with pytest.raises(hsx.BadInput, match="kept none"):
        exported(released(runs, "format1-images"), tmp_path / "p.csv")


def test_a_video_run_exports_a_row_for_each_frame(runs, tmp_path):
    folder = released(runs, "format2-video")
    run, to = load_run(folder), tmp_path / "p.csv"
    names = [video.name for video in run.videos.values() if video.split == "test"][:2]
    pairs = [(np.array([0, -1]), np.array([0, 1])), (np.array([1]), np.array([0]))]

    def cells(found, *keys):
        for each in run.trials.values():
            folder.trial(each.id).mkdir(parents=True, exist_ok=True)
            (folder.trial(each.id) / "predictions.npz").write_bytes(
                pack_predictions({"test": found})
            )
        return ["|".join(row[key] for key in keys) for row in exported(folder, to)[:3]]

    second = f"p_{run.data.classes[1]}"
    older = cells(Predictions(pairs), "file", "predicted_index", second)
    assert older == [f"{names[0]}|0|", f"{names[0]}|1|", f"{names[1]}|0|"]

    given = np.eye(len(run.data.classes), dtype=np.float32)[[0, 0, 1]]
    found = Predictions(pairs, probabilities=given, examples=np.array([2, 0]))
    write_examples(folder.examples, Examples([*"abc"], [*"xyz"]))
    newer = cells(found, "file", "group", "frame", "true_index", second)
    assert newer == ["c|z|0|0|0", "c|z|1||0", "a|x|0|1|1"]


def test_a_report_shows_images_and_their_names_only_when_asked(runs, tmp_path):
    folder = scans(runs)
    hsx.Run(folder.path).report(tmp_path / "r.html", tmp_path / "figures")
    html = (tmp_path / "r.html").read_text()
    assert "<h2>Mistakes</h2>" in html and html.count("Test scores by class") == 1
    assert CLASSES[1] in (tmp_path / "figures" / "confusion.svg").read_text()
    assert not re.search(r"scan\d\.png|@smith|data:image/png", html)

    (tmp_path / "scan8.png").write_text("no picture")
    run = load_run(folder)
    [gallery] = [x for x in mistakes(folder, run, images=True) if isinstance(x, Gallery)]
    html = page(run, Notes(), [("", [gallery])])
    assert html.index("scan9.png · group @smith4 · fold 2") < html.index("is a broken image")
    [png] = re.findall(r'data:image/png;base64,([^"]+)', html)
    picture = Image.open(io.BytesIO(b64decode(png)))
    assert (picture.size, picture.getpixel((0, 0))) == ((60, 20), (188, 188, 188))


def answer(example, file=None):
    return Answer(example, file, None, None, "a", "b", 1, 0)


def test_a_deep_image_is_shown_on_the_runs_pixel_range(runs, tmp_path):
    run = load_run(scans(runs))
    run.data.pixel_range = (1000, 2000)
    Image.fromarray(np.array([[1000, 1200, 2000]], dtype=np.uint16)).save(tmp_path / "deep.png")
    picture = Pictures(run).read(answer(0, str(tmp_path / "deep.png")), 100)
    assert np.asarray(picture)[0, :, 0].tolist() == [0, 51, 255]


def test_a_built_in_sets_images_come_from_the_cache(runs):
    from sklearn.datasets import load_digits

    run = load_run(scans(runs))
    run.spec = Spec.model_validate({"data": {"source": "digits", "size": 8}})
    picture = np.asarray(Pictures(run).read(answer(1234), 100))
    np.testing.assert_allclose(picture[..., 0], load_digits().images[1234] * 255 / 16, atol=0.5)
