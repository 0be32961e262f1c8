"""A study's exported tables: for a paper, side by side, as CSV, and its curves."""

import csv
import shutil
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

import hsx as api
from engine.experiments.study.outside_scores import judge
from engine.records.data import DataInfo
from engine.records.network import Network
from engine.records.run import Epoch, Outcome, Run, Trial, Tuning, Variant
from engine.results.table_exports.latex_text import latex_text
from engine.spec import Spec, Train
from engine.store.folder import RunFolder
from engine.store.journal import write_database
from hsx_tui.cli.commands import app

RELEASED = Path(__file__).parents[1] / "store/released"
NAN = float("nan")
SCORES = {"baseline": [84.0, 85.0, 86.0], "train.lr=0.1": [90.0, 91.1, 91.9]}


@pytest.fixture
def study(runs, tmp_path, monkeypatch):
    """Stores a finished study with these scores. `change` edits the record first."""
    monkeypatch.chdir(tmp_path)

    def store(id, scores=SCORES, change=lambda run: None, **settings):
        counts = {"val": 5_000, "test": 10_000}
        about = {"classes": ["a", "b"], "shape": [3, 8, 8], "mean": [], "std": []}
        data = DataInfo(video=False, counts=counts, fingerprint="", **about)
        run = Run(id=id, created=1, status="finished", spec=Spec(**settings), data=data)
        for name, comparison in judge(scores, 1.0, 10, None).items():
            run.variants[name] = Variant(
                name=name,
                network=Network(model="resnet18"),
                train=Train(),
                comparison=comparison,
                latency_ms=1.25 + len(run.variants),
                flops=556_000_000,
            )
            for seed, score in enumerate(scores[name]):
                trial = Trial(id=f"t{len(run.trials)}", variant=name, seed=seed, planned_epochs=1)
                trial.status = "diverged" if score is NAN else "finished"
                if score is not NAN:
                    both = {"val": {"accuracy": score}, "test": {"accuracy": score}}
                    trial.outcome = Outcome(
                        **both, best_epoch=1, train_seconds=1, params=11_200_000
                    )
                    trial.loss_at, trial.losses = [0.5, 1.0], [0.75, 0.25]
                    trial.epochs = [
                        Epoch(number=1, train_loss=0.5, val_loss=None, val_score=score, seconds=1)
                    ]
                run.trials[trial.id] = trial
        change(run)
        (runs / id).mkdir(parents=True)
        write_database(RunFolder(runs / id), run)
        return api.Run(runs / id)

    return store


def export(*arguments, to="t.md"):
    CliRunner().invoke(app, ["export", *arguments, "--to", to, "--force"], catch_exceptions=False)
    return Path(to).read_text()


def cells(markdown):
    lines = [line for line in markdown.splitlines() if line.startswith("|")]
    return {row[0]: row[1:] for row in (line[2:-2].split(" | ") for line in lines)}


def records(text):
    return list(csv.DictReader(text.splitlines()))


def test_a_row_has_the_mean_and_sd_the_verdict_and_the_costs(study):
    def tune(run):
        variant = run.variants["baseline"]
        variant.train = Train(lr=0.03)
        variant.tuning = Tuning(keys=["train.lr"], recipes=[variant.train], chosen=0)

    low, high = study("a1", change=tune).results()["variants"][1]["interval"]
    text = export("a1")
    rows = cells(text)
    assert rows["baseline"] == ["85.00 ± 1.00", "3", "", "", "", "11.2M", "556M", "1.25", "lr=0.03"]
    interval = f"{low:+.2f} to {high:+.2f}"
    assert rows["train.lr=0.1"][:5] == ["**91.00** ± 0.95", "3", "+6.00", interval, "better"]
    assert "Intervals cover seed noise" in text


def test_ties_are_bold_but_a_variant_that_diverged_is_only_marked(study):
    study(
        "a1", {"baseline": [99, NAN, 99], "b": [80, 81, 82], "c": [81.001] * 3, "d": [95, 95, NAN]}
    )
    text = export("a1")
    bold = [name for name, row in cells(text).items() if "**" in row[0]]
    assert bold == ["b", "c"]
    assert "‡ Left out of the mean: baseline, 1 of 3 seeds diverged; d, 1 of 3" in text
    assert cells(text)["d ‡"][:2] == ["95.00 ± 0.00", "2/3"]


def test_suspect_trials_and_an_unfinished_run_get_footnotes(study):
    def spoil(run):
        run.status, run.trials["t0"].outcome.only_class = "stopped", 0

    study("a1", change=spoil)
    study("b2", name="other")
    for text in (export("a1"), export("a1", "b2")):
        table, _, notes = text.partition("\n\n")
        assert {"†", "§"} <= set(table) & set(notes)
        assert "1 of 3 seeds predicted only one class" in notes
        assert "(stopped)" in notes


def test_given_labels_override_the_specs_and_reach_the_notes(study):
    run = study("a1", labels={"baseline": "ReLU", "train.lr=0.1": "Fast"})
    assert {"ReLU", "Fast"} <= set(cells(export("a1")))
    text = export("a1", "--label", "train.lr=0.1=lr = 0.1")
    assert {"ReLU", "lr = 0.1"} <= set(cells(text))
    assert "baseline" not in text
    run.export("p.md", labels={"train.lr=0.1": "lr = 0.1"})
    assert Path("p.md").read_text() == text


def test_the_csv_keeps_its_released_columns_first(study, runs):
    shutil.copytree(RELEASED / "format2-video", runs / "video")
    study("a1")
    first = "variant,seeds,accuracy,delta,low,high,verdict,"
    new = ",sd,label,params,flops,tuned,caveats,"
    costs = "train_seconds,latency_ms,val_accuracy"
    assert export("a1", to="t.csv").startswith(first + costs + new)
    video = f"{first}edit,f1_10,f1_25,f1_50,{costs},balanced_accuracy{new}"
    assert export("video", to="t.csv").startswith(video)
    assert "| edit | F1@10 | F1@25 | F1@50 |" in export("video")


def test_runs_side_by_side_have_a_column_each(study):
    study("a1", name="=x", labels={"baseline": "ReLU"})
    study("b2", {"baseline": [70, 71, 72], "gelu": [60, 61.1, 61.9]}, name="=x")
    rows = cells(export("a1", "b2"))
    assert rows["variant"] == ["=x (a1)", "seeds", "Δ", "=x (b2)", "seeds", "Δ"]
    assert rows["ReLU"] == ["85.00 ± 1.00", "3", "", "**71.00** ± 1.00", "3", ""]
    assert rows["train.lr=0.1"] == ["**91.00** ± 0.95", "3", "+6.00 ↑", "–", "", ""]
    assert rows["gelu"] == ["–", "", "", "61.00 ± 0.95", "3", "-10.00 ↓"]
    last = records(export("a1", "b2", to="t.csv"))[-1]
    assert (last["'=x (a1)"], last["'=x (b2)"], last["'=x (b2): verdict"]) == ("", "61.0", "worse")


def test_a_label_heads_no_other_runs_different_variant_and_a_note_says_what_differs(study):
    def change(run):
        for variant in run.variants.values():
            variant.network = Network(model="resnet34")
        run.variants["train.lr=0.1"].settings = {"data.size": 8}

    study("a1", name="a", data={"size": 12}, labels={"baseline": "ResNet-18"})
    study("b2", change=change, name="b", data={"size": 12})
    text = export("a1", "b2")
    assert "ResNet-18" not in text
    assert "The runs differ in model.name (resnet18 in a; resnet34 in b). " in text
    assert "For train.lr=0.1, they differ in data.size (12 in a; 8 in b)." in text
    assert records(export("a1", "b2", to="t.csv"))[1]["differs_in"] == "data.size; model.name"
    assert "Mine" in cells(export("a1", "b2", "--label", "baseline=Mine"))


def test_side_by_side_a_higher_mean_over_fewer_seeds_shows_its_paired_loss(study):
    study("a1", {"baseline": [80, 81, 82, 50, 52], "few": [79, 80.5, 80.5]}, name="a")
    study("b2", name="b")
    rows = cells(export("a1", "b2"))
    assert rows["baseline"][0].startswith("69.00") and rows["few"][0].startswith("**80.00")
    assert (rows["baseline"][1], rows["few"][1], rows["few"][2][:5]) == ("5", "3", "-1.00")
    assert float(records(export("a1", "b2", to="t.csv"))[1]["a: delta"]) == pytest.approx(-1)


def test_a_footnote_counts_no_seed_that_has_yet_to_end(study):
    def interrupt(run):
        run.status, run.trials["t0"].outcome.only_class = "interrupted", 0
        run.trials["next"] = Trial(id="next", variant="baseline", seed=3, planned_epochs=1)

    study("a1", change=interrupt)
    assert "baseline, 1 of 3 seeds predicted only one class" in export("a1")


def test_no_panel_parts_a_verdict_from_its_interval(study):
    for length in range(8, 44, 3):
        study(f"w{length}", {"baseline": [84, 85, 86], "x" * length: [9, 39, 8]})
        assert r"$\Delta$ & 95\% interval & verdict" in export(f"w{length}", to="t.tex")


@pytest.mark.parametrize("labels", [("ReLU", "Fast"), ("Same", "Same"), ("ReLU",)])
def test_the_report_calls_variants_by_their_labels(study, labels):
    named = dict(zip(SCORES, labels, strict=False))

    def keep_the_labelled(run):
        run.variants = {name: run.variants[name] for name in named}
        run.trials = {id: trial for id, trial in run.trials.items() if trial.variant in named}

    study("a1", change=keep_the_labelled, labels=named).report("r.html", "figures")
    page, figure = Path("r.html").read_text(), Path("figures/curves.svg").read_text()
    for name, label in named.items():
        shown = f"{label} ({name})" if label == "Same" else label
        assert f">{shown}</td>" in page and f">{name}</td>" not in page
        assert f"{shown} (3 seeds)" in figure


def test_curves_have_a_row_for_each_point(study):
    run = study("a1")
    rows = records(export("a1", "--curves", to="c.csv"))
    assert list(rows[4].values())[:7] == ["train.lr=0.1", "1", "seed", "1", "0.5", "", "91.1"]
    assert len(rows) == 6
    run.export("fine.csv", "baseline", curves=True, fine=True)
    points = [(x["epoch"], x["train_loss"]) for x in records(Path("fine.csv").read_text())]
    assert points == [("0.5", "0.75"), ("1.0", "0.25")] * 3


@pytest.mark.parametrize(
    ("arguments", "to", "message"),
    [
        ("a1 --label baselin=x", "t.md", "did you mean 'baseline'"),
        ("a1 --label train.lr=0.1", "t.md", "gives no name"),
        ("a1 --label baseline=", "t.md", "not empty"),
        ("a1 --label baseline=x", "t.toml", "labels name the variants in a study's table"),
        ("a1 --curves", "t.tex", "written as CSV"),
        ("a1 --fine", "t.csv", "--curves"),
        ("a1 --curves --variant base", "t.csv", "did you mean 'baseline'"),
        ("a1 b2", "t.onnx", "must end in .tex, .md or .csv"),
        ("a1 b2 --curves", "t.csv", "take one run"),
        ("a1 a1", "t.md", "named twice"),
        ("a1 c3", "t.md", "run c3 is a search"),
    ],
)
def test_an_export_that_makes_no_sense_is_refused(study, runs, arguments, to, message):
    study("a1")
    study("b2")
    shutil.copytree(RELEASED / "format2-search", runs / "c3")
    with pytest.raises(api.BadInput, match=message):
        export(*arguments.split(), to=to)
    assert not Path(to).exists()


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("a_b 5% &", r"a\_b 5\% \&"),
        ("β±é", r"$\beta$$\pm$\'{e}"),
        ("a--b", "a-{}-b"),
        ("x² 中", r"x\textsuperscript{2} {[}U+4E2D{]}"),
    ],
)
def test_text_becomes_latex_that_prints_the_same(text, latex):
    assert latex_text(text) == latex


def test_the_ordinary_study_is_one_tabular(study):
    study("a1", {"baseline": [84, 85, 86], "hardswish@initial": [84.5, 85, 85.8]})
    text = export("a1", to="t.tex")
    assert "MACs &" not in text
    assert text.startswith(r"% Needs \usepackage{booktabs}")
    assert text.count(r"\toprule") == 1
    assert "In every row: params 11.2M, MACs 556M." in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs")
def test_every_table_compiles_within_an_articles_width(study, runs):
    names = [
        "a_b%c&d@e=f+g±h",
        r"[1] \x{#$^~}<|>*",
        "(αβΩ) Größe ñ ő ą ά ½ µ ǆ",
        "中 ж 😀",
        "x_" * 40,
    ]
    study("a1", {"baseline": [84, 85, 86]} | {name: [83, 85, NAN] for name in names}, name="(β)_%")
    # Accents, signs and whatever decomposes into them.
    letters = [chr(code) for code in (*range(0xA0, 0x400), *range(0x2000, 0x2300))]
    parts = [" ".join(map(latex_text, letters)) + r"\par"]
    for length in range(8, 40):
        study(f"w{length}", {"baseline": [84, 85, 86], ("hardswish@Wm_" * 4)[:length]: [9, 19, 8]})
        parts.append(export(f"w{length}", to="t.tex"))
    studies = ["a1"]
    for source in sorted(RELEASED.iterdir()):
        shutil.copytree(source, runs / source.name)
        parts.append(export(source.name, to="t.tex"))
        studies += [source.name] * ("search" not in source.name)
    parts += [export("a1", to="t.tex"), export(*studies, to="t.tex")]
    opening = r"\documentclass{article}\usepackage{booktabs}\begin{document}\raggedright"
    Path("paper.tex").write_text("\n\n".join([opening, *parts, r"\end{document}"]))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert r"Overfull \hbox" not in done.stdout
