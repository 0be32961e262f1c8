"""`hsx score` takes the same choices and formats as a study."""

import json

import numpy as np
import pytest

from engine.base.errors import BadInput
from engine.data.labels.choices import LabelChoices
from engine.results.scoring import Scoring, score_files
from tests.data.label_writers import detections

TWO_RATS = (
    "subject,start_frame,end_frame,phase\nA,0,99,dig\nA,40,59,rear\nA,0,19,beep\nB,0,99,rear\n"
)


def test_the_options_choose_ignore_and_settle(hsx, tmp_path):
    (tmp_path / "true.csv").write_text(TWO_RATS)
    np.save(tmp_path / "a.npy", np.repeat(["dig", "rear", "dig"], [40, 20, 40]))
    options = ("--subject", "A", "--ignore", "beep", "--priority", "rear", "--json")
    done = hsx("score", tmp_path / "a.npy", tmp_path / "true.csv", *options)
    assert json.loads(done.stdout)["accuracy"] == 100


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        (LabelChoices(), "choose with --subject"),
        (LabelChoices(subject=["A"]), "first in --priority"),
        (LabelChoices(subject=["B"], ignore=["raer"]), "--ignore: .* did you mean 'rear'"),
    ],
)
def test_messages_name_the_options(tmp_path, choices, message):
    (tmp_path / "true.csv").write_text(TWO_RATS)
    (tmp_path / "a.txt").write_text("dig\n" * 100)
    with pytest.raises(BadInput, match=message):
        score_files(tmp_path / "a.txt", tmp_path / "true.csv", Scoring(choices=choices))


def test_one_file_of_activitynet_results_predicts_many_videos(tmp_path):
    truth = {video: {"annotations": detections([(0, 100, "dig")])} for video in ("x", "y")}
    results = {"v_x": detections([(0, 50, "dig")], score=0.9), "v_y": []}
    (tmp_path / "true.json").write_text(json.dumps({"database": truth}))
    (tmp_path / "results.json").write_text(json.dumps({"results": results}))
    scored = score_files(tmp_path / "results.json", tmp_path / "true.json", Scoring(fps=25))
    assert scored.scores["accuracy"] == 25


def test_comments_give_the_rates_of_predictions_and_labels(tmp_path):
    (tmp_path / "true.txt").write_text("# fps: 1\n" + "dig\n" * 4 + "rear\n" * 8)
    (tmp_path / "a.txt").write_text("# fps: 10\n" + "dig\n" * 40 + "rear\n" * 80)
    assert (
        score_files(tmp_path / "a.txt", tmp_path / "true.txt", Scoring()).scores["accuracy"] == 100
    )


def test_labels_of_an_unknown_kind_are_named(tmp_path):
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/a.xlsx").write_bytes(b"PK")
    (tmp_path / "a.txt").write_text("dig\n" * 100)
    with pytest.raises(BadInput, match=r"a\.xlsx: hsx reads no labels from \.xlsx files"):
        score_files(tmp_path / "a.txt", tmp_path / "labels", Scoring())
