import json

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from hsx_tui.cli.score import score

TRUTH = "cut\n" * 6 + "sew\n" * 4
GUESS = ["cut", "cut", "sew", "cut", "cut", "cut", "sew", "sew", "sew", "sew"]
SEW = [0.9 if phase == "sew" else 0.2 for phase in GUESS]


def hsx_score(*arguments):
    app = typer.Typer()
    app.command()(score)
    return CliRunner().invoke(app, list(map(str, arguments)))


def scores(*arguments):
    result = hsx_score(*arguments, "--json")
    assert result.exit_code == 0, result.exception
    return json.loads(result.stdout)


@pytest.fixture
def files(tmp_path):
    def write(predictions, labels=TRUTH, name="a.csv"):
        for path, text in {f"predictions/{name}": predictions, "labels/a.txt": labels}.items():
            (tmp_path / path).parent.mkdir(exist_ok=True)
            (tmp_path / path).write_text(text)
        return tmp_path / "predictions", tmp_path / "labels"

    (tmp_path / "mapping.txt").write_text("0 cut\n1 sew\n")
    return write


PREDICTIONS = {
    "probabilities": "sew,cut\n" + "".join(f"{p},{1 - p:.1f}\n" for p in SEW),
    "with frames": "frame,phase,cut,sew\n"
    + "".join(f"{i},{GUESS[i]},{1 - p:.1f},{p}\n" for i, p in enumerate(SEW)),
    "from pandas": ",0,1\n" + "".join(f"{i},{1 - p:.1f},{p}\n" for i, p in enumerate(SEW)),
    "no header": "".join(f"{1 - p:.3e} {p:.3e}\n" for p in SEW),
    "logits": "cut;sew\n" + "".join(f"0;{np.log(p / (1 - p)):.2f}\n" for p in SEW),
    "lines": "\n".join(GUESS),
    "frame table": "".join(f"{i},{int(p > 0.5)}\n" for i, p in enumerate(SEW)),
    "segments": "start,end,phase\n0,1,cut\n2,2,sew\n3,5,cut\n6,9,sew\n",
    "MS-TCN": "### Frame level recognition: ###\n" + " ".join(GUESS),
}


@pytest.mark.parametrize("form", PREDICTIONS)
def test_every_form_of_prediction_scores_the_same(files, form):
    folders = files(PREDICTIONS[form])
    raw = scores(*folders)
    assert (raw["accuracy"], raw["edit"], raw["confusion"]) == (90, 50, [[5, 1], [0, 4]])
    assert scores(*folders, "--window", 3)["accuracy"] == 100


def test_an_array_of_probabilities_takes_its_names_from_the_mapping(files, tmp_path):
    _, labels = files("")
    np.save(tmp_path / "a.npy", [[1 - p, p] for p in SEW])
    assert scores(tmp_path / "a.npy", labels)["phases"]["sew"]["precision"] == 80


def test_frames_without_a_prediction_are_wrong(files):
    result = scores(*files("start_frame,end_frame,phase\n0,5,cut\n"))
    assert result["accuracy"] == 60
    assert result["confusion"][1] == [0, 0, 4]


def test_labels_in_seconds_need_the_rate(files):
    folders = files(PREDICTIONS["lines"], "start_s,end_s,phase\n0,3,cut\n3,5,sew\n")
    assert "--fps" in str(hsx_score(*folders).exception)
    assert scores(*folders, "--fps", 2)["accuracy"] == 90


@pytest.mark.parametrize(
    ("predictions", "name", "message"),
    [
        ("cut\ncut\n", "a.txt", "ends at frame 9, but a.txt has 2 frames"),
        ("cut\n" * 10, "b.txt", "no labels for 'b'"),
        ("x\ny\n" * 5, "a.txt", "none in common"),
        ("cut,sew\n1,0\n0.5,\n", "a.csv", "line 3: '' under 'sew'"),
    ],
)
def test_predictions_that_do_not_fit_are_refused(files, predictions, name, message):
    assert message in str(hsx_score(*files(predictions, name=name)).exception)


def test_tables_show_names_as_they_are(files):
    assert "[red]cut" in hsx_score(*files("[red]cut\nsew\n", "[red]cut\nsew\n")).stdout


@pytest.mark.parametrize(
    ("entry", "options"),
    [
        ("raw", []),
        ("centred_w4", ["--window", 4]),
        ("centred_w8", ["--window", 8]),
        ("causal_w8", ["--window", 8, "--causal"]),
    ],
)
def test_the_reference_figures_of_50_salads_are_reproduced(real_data, entry, options):
    folder = real_data / "50salads"
    expected = json.loads((folder / "expected.json").read_text())[entry]
    found = scores(folder / "predictions", folder / "labels", *options)
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=0.0051)
