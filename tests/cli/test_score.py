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


def write_all(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder / "predictions", folder / "labels"


@pytest.mark.parametrize("options", [[], ["--fps", 30], ["--fps", 15]])
def test_predictions_that_give_frames_and_seconds_keep_their_own_rate(tmp_path, options):
    header = "start_frame,end_frame,start_seconds,end_seconds,phase,confidence\n"
    rates = {"a": (60, 120), "b": (30, 60), "variable": (50, 70)}
    files = {f"labels/{name}.csv": "start_s,end_s,phase\n0,2,stand\n2,4,fall\n" for name in rates}
    for name, (change, end) in rates.items():
        rows = f"0,{change - 1},0.0,2.0,stand,1\n{change},{end - 1},2.0,4.0,fall,1\n"
        files[f"predictions/{name}.csv"] = header + rows
    assert scores(*write_all(tmp_path, files), *options)["confusion"] == [[140, 0], [0, 110]]


@pytest.mark.parametrize("columns", ["phase", "cut,sew"])
@pytest.mark.parametrize("rate", [2, 4])
def test_a_column_of_times_gives_the_rate_of_predictions_for_each_frame(files, columns, rate):
    cut, sew = ("cut", "sew") if columns == "phase" else ("0.9,0.1", "0.2,0.8")
    rows = "".join(f"{i},{i / rate},{cut if i < 3 * rate else sew}\n" for i in range(5 * rate))
    folders = files(f"frame,time,{columns}\n{rows}", "start_s,end_s,phase\n0,3,cut\n3,5,sew\n")
    for options in ([], ["--fps", 2]):
        assert scores(*folders, *options)["confusion"] == [[3 * rate, 0], [0, 2 * rate]]


def test_two_files_of_small_whole_numbers_bring_a_question(files):
    folders = files("1 5 cut\n6 11 sew\n", "1 4 cut\n5 11 sew\n")
    assert "frames or seconds" in str(hsx_score(*folders, "--fps", 25).exception)


def test_ranges_count_from_one_with_their_ends(files):
    folders = files("1-101 cut\n102-300 sew\n", "1-100 cut\n101-300 sew\n")
    assert scores(*folders)["confusion"] == [[100, 0], [1, 199]]


def test_labels_from_one_fit_predictions_from_zero(files):
    labels = "frame,phase\n" + "".join(f"{i},{p}\n" for i, p in enumerate(TRUTH.split(), 1))
    assert scores(*files(PREDICTIONS["segments"], labels))["confusion"] == [[5, 1], [0, 4]]


def test_one_row_a_second_needs_both_rates(files):
    labels = "Frame\tPhase\n" + "".join(f"{i:04}\t{int(i > 4)}\n" for i in range(1, 13))
    folders = files("start_frame,end_frame,phase\n0,99,cut\n100,299,sew\n", labels)
    assert "--label-fps" in str(hsx_score(*folders).exception)
    assert scores(*folders, "--fps", 25, "--label-fps", 1)["confusion"] == [[100, 0], [0, 200]]


@pytest.mark.parametrize("heading", ["frame_idx", "Unnamed: 0", "timestamp", "Frame No"])
def test_a_column_of_row_numbers_is_no_class(files, heading):
    rows = "".join(f"{i},{1 - p:.1f},{p}\n" for i, p in enumerate(SEW))
    assert scores(*files(f"{heading},cut,sew\n{rows}"))["accuracy"] == 90


@pytest.mark.parametrize(
    ("heading", "message"), [("tick", "'tick' holds no probabilities"), ("video", "several videos")]
)
def test_a_column_that_does_not_belong_beside_probabilities_is_refused(files, heading, message):
    rows = "".join(f"{i},{1 - p:.1f},{p}\n" for i, p in enumerate(SEW))
    assert message in str(hsx_score(*files(f"{heading},cut,sew\n{rows}")).exception)


@pytest.mark.parametrize(
    ("predictions", "labels", "note"),
    [
        ("frame,phase\n0,cut\n5,sew\n", "frame,phase\n0,cut\n6,sew\n", "where the video ends"),
        ("start_frame,end_frame,phase\n0,4,cut\n", TRUTH, "well after that of the predictions"),
        ("frame,span,phase\n0,70,cut\n6,2,sew\n", TRUTH, "'span' is ignored"),
        ("frame,label,prediction\n0,cut,sew\n6,sew,sew\n", TRUTH, "'prediction', not 'label'"),
    ],
)
def test_a_score_comes_with_what_it_rests_on(files, predictions, labels, note):
    assert note in hsx_score(*files(predictions, labels)).stderr


def test_every_faulty_label_and_prediction_file_is_reported_at_once(tmp_path):
    files = {f"{side}/{name}.txt": TRUTH for side in ("labels", "predictions") for name in "abcd"}
    files |= {"labels/a.txt": "<?xml?>", "predictions/a.txt": "", "predictions/b.txt": "cut\ncut\n"}
    files |= {"predictions/c.txt": "{}", "predictions/e.txt": TRUTH}
    lines = str(hsx_score(*write_all(tmp_path, files)).exception).split("\n")
    named = sorted(line.removeprefix(f"{tmp_path}/").partition(".txt")[0] for line in lines)
    assert named == ["labels/a", "labels/b", "predictions/a", "predictions/c", "predictions/e"]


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


def two_columns(header):
    pairs = enumerate(zip(TRUTH.split(), GUESS, strict=True))
    return header + "\n" + "".join(f"{i},{true},{guess}\n" for i, (true, guess) in pairs)


@pytest.mark.parametrize(
    "columns",
    ["label,pred", "phase,pred", "label,prediction", "phase,predicted_phase", "gt,phase"],
)
def test_predictions_beside_the_truth_are_scored_by_their_own_column(files, columns):
    assert scores(*files(two_columns(f"frame,{columns}")))["accuracy"] == 90


def test_one_file_of_segments_may_give_both_the_predictions_and_the_labels(files):
    text = "start_frame,end_frame,predicted_phase,phase\n0,5,cut,cut\n6,9,cut,sew\n"
    assert scores(*files(text, text))["accuracy"] == 60


def test_two_columns_of_phases_whose_headings_do_not_tell_are_refused(files):
    unclear = hsx_score(*files(two_columns("frame,label,output")))
    assert "both 'label' and 'output' hold phases" in str(unclear.exception)
    unclear = hsx_score(*files(TRUTH, two_columns("frame,gt,prediction")))
    assert "both 'prediction' and 'gt' hold phases" in str(unclear.exception)


def test_a_missing_label_is_not_scored_and_a_missing_prediction_is_wrong(files):
    gappy = "cut\n" * 6 + "NA\n" * 4
    assert scores(*files(TRUTH, gappy))["accuracy"] == 100
    assert "NaN and NA are read as no phase" in hsx_score(*files(TRUTH, gappy)).stderr
    assert scores(*files(gappy))["accuracy"] == 60


def test_an_id_that_the_mapping_lacks_is_refused(files):
    assert "mapping.txt has no id 2" in str(hsx_score(*files("1\n" * 6 + "2\n" * 4)).exception)


def test_predictions_for_a_late_picture_keep_the_clock_of_a_player(files):
    predicted = "start_frame,end_frame,start_s,end_s,phase\n0,49,1.5,3.5,cut\n50,99,3.5,5.5,sew\n"
    folders = files(predicted, "start_s,end_s,phase\n0,3.5,cut\n3.5,5.5,sew\n")
    assert scores(*folders)["confusion"] == [[50, 0], [0, 50]]


def test_errors_are_in_frames_unless_the_rate_is_given(files):
    folders = files("cut\n" * 7 + "sew\n" * 3)
    [video] = (plain := scores(*folders))["videos"]
    assert "boundary_error" not in plain | video
    assert (video["name"], video["boundary_error_frames"]) == ("a", 1)
    assert video["jaccard"] == plain["jaccard"] == pytest.approx(100 * (6 / 7 + 3 / 4) / 2)
    assert "errors in frames" in hsx_score(*folders).stdout
    assert scores(*folders, "--fps", 4)["boundary_error"] == 0.25
    assert "errors in s)" in hsx_score(*folders, "--fps", 4).stdout


def test_predictions_for_every_second_frame_keep_their_times(files):
    rows = "".join(f"{n},{int(n < 8)},{int(n >= 8)}\n" for n in range(0, 10, 2))
    result = scores(*files(f"frame,cut,sew\n{rows}"), "--fps", 4)
    assert (result["boundary_error"], result["duration_error"]) == (0.5, 0.5)
