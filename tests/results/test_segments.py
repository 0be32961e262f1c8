import av
import numpy as np
import pytest

import hsx as api
from engine.data.labels.reader import read_label_file

PHASES = ["=dark", "<b>bright</b>"]
NETS = """
from torch import nn

def build(classes):
    return nn.Sequential(nn.Conv3d(3, classes, (1, 8, 8)), nn.Flatten(2))
"""


def write_video(path, change, seed):
    """60 frames at 30 fps that turn from dark to bright at frame `change`, with some flicker."""
    random = np.random.default_rng(seed)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=30, width=16, height=16)
        for number in range(60):
            bright = (number >= change) != (random.random() < 0.3)
            pixels = np.full((16, 16, 3), 200 if bright else 50, dtype=np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())


def test_predicted_segments_are_label_files_and_score_what_the_run_recorded(hsx, tmp_path):
    for part in ("videos", "labels", "splits"):
        (tmp_path / part).mkdir()
    for number in range(6):
        change = 20 + 4 * number
        write_video(tmp_path / f"videos/{number}.mp4", change, seed=number)
        rows = f"0,{change - 1},{PHASES[0]}\n{change},59,{PHASES[1]}\n"
        (tmp_path / f"labels/{number}.csv").write_text(f"start_frame,end_frame,phase\n{rows}")
    (tmp_path / "splits/test.txt").write_text("4\n5\n")
    (tmp_path / "nets.py").write_text(NETS)
    settings = {"data.source": tmp_path, "data.size": 8, "phases.fps": 15, "phases.clip_length": 4}
    settings |= {"model.name": f"{tmp_path}/nets.py:build", "seeds": 1, "device": "cpu"}
    run = api.run("default", settings | {"train.lr": 0.001})
    [baseline] = run.results()["variants"]
    assert api.score(run.predictions()) == baseline["metrics"]
    raw_metrics = baseline["trials"][0]["phases"]["raw_metrics"]
    assert api.score(run.predictions(decoder="raw")) == raw_metrics
    assert baseline["trials"][0]["phases"]["decoder"] != "raw"

    videos = [tmp_path / f"videos/{number}.mp4" for number in (4, 5)]
    hsx("predict", "last", *videos, "--to", tmp_path / "predicted")
    [annotation] = read_label_file(tmp_path / "predicted/4.csv")
    assert (annotation.spans[0].start, annotation.spans[-1].stop) == (0, 60)
    assert ",'=dark," in (tmp_path / "predicted/4.csv").read_text()
    scored = hsx.json("score", tmp_path / "predicted", tmp_path / "labels")
    assert scored["accuracy"] == pytest.approx(baseline["accuracy"], abs=0.01)

    [raw] = hsx.json("predict", "last", videos[0], "--decoder", "raw")
    assert raw["decoder"] == "raw"
    assert len(raw["segments"]) > len(annotation.spans)
    assert "viterbi" in hsx("predict", "last", videos[0], "--decoder", "hmm", status=2).stderr
