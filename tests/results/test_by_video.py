import csv
import io
import json
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import pytest
from rich.console import Console

from engine.base.errors import BadInput
from engine.records.predictions import Predictions
from engine.results.by_video import VideoScores
from engine.results.document import document
from engine.results.export import export_run
from engine.store.folder import RunFolder
from engine.store.reading import load_run
from hsx_tui.views.phases import phases_view
from tests.results.segmented import PHASES, late_study

RELEASED = Path(__file__).parents[1] / "store" / "released"


def test_each_spread_is_over_what_its_name_says(runs):
    _, run = late_study(runs)
    baseline = json.loads(json.dumps(document(run), allow_nan=False))["variants"][0]
    late = np.add.outer([0, 1], [0, 1, 2])  # (seeds, videos)
    cells = 100 * np.array([10 / (10 + late), (10 - late) / 10])  # Jaccard, by phase first
    assert baseline["spread"]["jaccard"] == pytest.approx(
        {
            "mean": cells.mean(),
            "sd_videos": stdev(cells.mean(axis=(0, 1))),
            "sd_seeds": stdev(cells.mean(axis=(0, 2))),
            "mean_of_phases": cells.mean(),
            "sd_phases": stdev(cells.mean(axis=(1, 2))),
        }
    )
    assert {k: x["mean"] for k, x in baseline["spread"].items()} == pytest.approx(
        {name: baseline["metrics"][name] for name in baseline["spread"]}
    )
    assert [phase["name"] for phase in baseline["by_phase"]] == PHASES[:2]
    assert baseline["by_phase"][1]["recall"] == pytest.approx(
        {"mean": 85, "sd_videos": 10, "sd_seeds": stdev([90, 80])}
    )
    last = baseline["videos"][2]
    assert (last["name"], last["frames"], last["boundary_error"]) == ("case2", 20, 1.25)
    assert (last["accuracy"], last["phases"][PHASES[1]]["recall"]) == pytest.approx((87.5, 75))


def test_the_two_orders_of_averaging_differ_where_a_video_lacks_a_phase():
    pairs = [([0, 0, 1, 1], [0, 0, 0, 0]), ([-1], [0]), ([0, 0], [0, 0])]
    predictions = Predictions([tuple(map(np.array, pair)) for pair in pairs])
    scores = VideoScores.of(["both", "unlabelled", "one"], ["a", "b"], [predictions])
    recall = scores.spreads()["recall"]
    assert (recall["mean"], recall["mean_of_phases"], recall["sd_seeds"]) == (75, 50, None)
    assert [(row["name"], [*row["phases"]]) for row in scores.video_rows()] == [
        ("both", ["a", "b"]),
        ("one", ["a"]),
    ]


@pytest.mark.parametrize("name", ["format1-video", "format2-video"])
def test_a_released_run_has_rows_that_agree_with_its_stored_scores(name):
    for variant in document(load_run(RunFolder(RELEASED / name)))["variants"]:
        for row, stored in [("accuracy", "accuracy_per_video"), ("edit", "edit")]:
            mean = fmean(video[row] for video in variant["videos"])
            assert mean == pytest.approx(variant["metrics"][stored])
        assert variant["spread"]["boundary_error"]["mean"] > 0


@pytest.mark.parametrize("metric", ["precision", "boundary_error"])
def test_the_tables_keep_every_figure_at_80_columns_and_list_the_worst_first(runs, metric):
    _, run = late_study(runs, videos=30, metric=metric, frames=1200)
    run.trials = {id: x for id, x in run.trials.items() if x.variant == "baseline"}
    console = Console(file=io.StringIO(), width=80)
    console.print(phases_view(run, 80))
    text = console.file.getvalue()
    assert "…" not in text and "25 of 30 videos" in text
    assert text.index("case29") < text.index("case28") and PHASES[1][:6] in text


def test_exports_have_a_row_for_each_video_or_phase(runs, tmp_path):
    folder, _ = late_study(runs)

    def exported(name, *arguments, **options):
        export_run(folder, tmp_path / name, *arguments, **options)
        return (tmp_path / name).read_text()

    videos = list(csv.DictReader(exported("v.csv", by="video").splitlines()))
    assert [(x["variant"], x["video"], x["duration_error"]) for x in videos[2:4]] == [
        ("baseline", "case2", "1.25"),
        ("exact", "case0", "0.0"),
    ]
    first, second = csv.DictReader(exported("p.csv", "baseline", by="phase").splitlines())
    assert (first["phase"], float(second["recall_sd_videos"])) == ("'=cut", pytest.approx(10))
    assert "| all videos |  | 92.5 ± 5.0 |" in exported("v.md", "baseline", by="video")
    latex = exported("p.tex", by="phase", labels={"exact": "Ours"})
    assert r"85.0\,$\pm$\,10.0" in latex and "Ours: all phases" in latex and r"sew \&" in latex
    assert "| Jaccard | F1 | boundary error (s) |" in exported("all.md")
    header = exported("all.csv").splitlines()[0]
    assert header.endswith("recall,jaccard,phase_f1,boundary_error,duration_error,runtime")


def test_scores_by_video_are_refused_with_the_cause(runs, tmp_path):
    folder, _ = late_study(runs)
    for run, name, options, message in [
        (folder, "t.csv", {"by": "videos"}, "video"),
        (folder, "t.onnx", {"by": "video"}, "must end in"),
        (folder, "t.csv", {"by": "video", "curves": True}, "on its own"),
        (folder, "t.csv", {"by": "video", "variant": "exakt"}, "exact"),
        (RunFolder(RELEASED / "format1-images"), "t.csv", {"by": "phase"}, "on images"),
    ]:
        with pytest.raises(BadInput, match=message):
            export_run(run, tmp_path / name, **options)
