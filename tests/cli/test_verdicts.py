"""Verdicts on a file of scores from other training code."""

import json
import os
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

import hsx as api
from engine.base import limits
from hsx_tui.cli.commands import app

SCORES = {"mine": [90.1, 91.2, 91.9], "baseline": [84.5, 85.5, 86.5], "near": [85.3, 85.1, 86.9]}
ROWS = [(name, seed, score) for name, own in SCORES.items() for seed, score in enumerate(own)]


def table(header="variant,seed,score", row="{},{},{}"):
    return "\n".join([header, *(row.format(*each) for each in ROWS), ""])


CLEAN = table()


@pytest.fixture
def verdicts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, *options):
        Path("s.csv").write_bytes(text.encode())
        done = CliRunner().invoke(app, ["verdicts", "s.csv", *options], catch_exceptions=False)
        return json.loads(done.stdout) if "--json" in options else done.stdout

    return run


def test_the_command_agrees_with_the_function_and_takes_the_baseline_as_reference(verdicts):
    baseline, mine, near = verdicts(CLEAN, "--json")["variants"]
    assert (baseline["name"], baseline["score"], baseline["sd"]) == ("baseline", 85.5, 1)
    assert (mine["verdict"], mine["delta"]) == ("better", pytest.approx(16.7 / 3))
    assert (near["verdict"], near["covers"]) == ("inconclusive", "seeds")
    assert tuple(mine["interval"]) == api.verdicts(SCORES)["mine"].interval
    assert verdicts(CLEAN.replace("baseline", "relu"), "--json")["against"] == "mine"
    assert verdicts(CLEAN, "--against", "near", "--json")["against"] == "near"


def test_it_prints_the_table_the_plot_and_what_to_train_next(verdicts):
    text = verdicts(CLEAN, "--max-seeds", "30")
    for part in ("95% interval", "▲", "seed noise only", "Train another seed of near;"):
        assert part in text
    assert "No variant wants another seed" in verdicts(CLEAN, "--max-seeds", "3")


def test_lower_is_better_turns_the_verdict_and_the_bold_but_not_the_difference(verdicts):
    higher, lower = (api.verdicts(SCORES, lower_is_better=x)["mine"] for x in (False, True))
    assert lower == higher.model_copy(update={"verdict": "worse"})
    text = verdicts(table("model,seed,test error"), "--lower-is-better", "--to", "t.md")
    [bar] = [line for line in text.splitlines() if "▼" in line]
    assert bar.index("▼") < bar.index("│")
    assert "| baseline | **85.50** ± 1.00 |" in Path("t.md").read_text()


def test_small_scores_keep_their_digits(verdicts):
    assert "0.8550" in verdicts(table(row="{},{},{}e-2"), "--margin", "0.01")


def test_nan_marks_a_seed_that_diverged(verdicts):
    mine = verdicts(CLEAN.replace("91.2", "NaN"), "--json", "--to", "t.tex")["variants"][1]
    assert (mine["verdict"], mine["seeds"], mine["diverged"]) == ("unstable", 2, 1)
    assert r"\textbf{85.77}" in Path("t.tex").read_text()


FORMS = {
    "decimal commas": table("variant;seed;score", "{};{};{}").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "a title and empty rows": "Scores by model and seed\n\n" + CLEAN.replace("\n", "\n,,\n"),
    "percent signs": table(row="{},{},{} %"),
    "synonyms": table("Method,Random Seed,Test Acc (%)"),
    "more columns": table(",model,SCORE,loss,seed,variant", "7,net,{2},0.1,{1}.0,{0}"),
    "named seeds": table("model,run,accuracy", "{},run{},{}"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_same_result(verdicts, form):
    found, clean = (verdicts(text, "--json") | {"columns": 0} for text in (FORMS[form], CLEAN))
    assert found == clean


@pytest.mark.parametrize("pair", ["train_accuracy,top-1", "val_acc,test", "loss,Top-1 (%)"])
def test_of_two_columns_of_numbers_the_user_names_the_score(verdicts, pair):
    other, score = pair.split(",")
    text = table(f"model,seed,{pair}", "{},{},1,{}")
    with pytest.raises(api.BadInput, match=re.escape(f"'{other}' and '{score}' could each be")):
        verdicts(text)
    found = verdicts(text, "--score", score, "--higher-is-better", "--json")
    assert found["variants"] == verdicts(CLEAN, "--json")["variants"]
    assert found["columns"] == {"variant": "model", "seed": "seed", "score": score}


@pytest.mark.parametrize("heading", ["top1 errors", "NLL value", "accuracy drop", "Top-1", "1-acc"])
def test_a_direction_that_the_heading_leaves_open_is_asked_for(verdicts, heading):
    text = table(f"model,seed,{heading}")
    with pytest.raises(api.BadInput, match=r"--lower-is-better .* --higher-is-better"):
        verdicts(text)
    for way, verdict in (("lower", "worse"), ("higher", "better")):
        assert verdicts(text, f"--{way}-is-better", "--json")["variants"][1]["verdict"] == verdict


def test_columns_can_be_named_and_the_result_says_which_were_read(verdicts):
    text = table(",name,act,fold,top1_acc,std", "7,x,{},{},{},0.1")
    said = " ".join(verdicts(text, "--variant", "act", "--seed", "Fold").split())
    assert "variants from 'act', seeds from 'fold' and scores from 'top1_acc'; higher is" in said
    with pytest.raises(api.BadInput, match="did you mean 'fold'"):
        verdicts(text, "--seed", "folds")
    with pytest.raises(api.BadInput, match="cannot be both seed and score"):
        verdicts(text, "--seed", "fold", "--score", "fold")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("variant,seed,score\n", "line 1: there are no scores"),
        ("variant,score\na,1\n", "line 1: no column is headed seed"),
        (table("model,seed,val_acc,test_acc", "{},{},1,{}"), "'val_acc' and 'test_acc' could"),
        (table("model,seed,val_loss"), "add --lower-is-better"),
        (CLEAN.replace("91.2", ""), "line 3: the score is empty; write NaN"),
        (CLEAN.replace("91.2", "n/a"), "line 3: 'n/a' is not a score"),
        (CLEAN.replace("91.2", "1:30"), "line 3: '1:30' is not a score"),
        (CLEAN.replace("91.2", '"91,234"'), "line 3: '91,234' may have decimals or thousands"),
        (CLEAN.replace("91.2", "91,2"), "line 3: has more than 3 cells"),
        (FORMS["percent signs"].replace("91.2 %", "0.912"), "line 3: '0.912' may be a fraction"),
        (CLEAN.replace("91.2", "1e300"), "NaN marks a diverged seed"),
        (CLEAN + "mine,1,90\n", "line 11: mine with seed 1 is on line 3 too"),
        (CLEAN + "mine,mean,91\n", "line 11: 'mean' is not a seed"),
        (CLEAN + "mine.,3,91\n", "line 11: 'mine.' is spelled 'mine' above"),
        (CLEAN + "Mine,3,91\n", "line 11: 'Mine' is spelled 'mine' above"),
        (CLEAN + "\n" * limits.SCORE_CELLS, "more than 1,000,000 lines"),
        (CLEAN + "".join(f"v{n},0,1\n" for n in range(1000)), "more than 1,000 variants"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_doubtful_file_is_refused_with_the_cause(verdicts, text, message):
    with pytest.raises(api.BadInput, match=message):
        verdicts(text)


def test_the_scores_are_never_written_over(verdicts):
    with pytest.raises(api.BadInput, match="would replace the scores"):
        verdicts(CLEAN, "--to", "s.csv", "--force")


def test_it_imports_no_torch(hsx, tmp_path):
    (tmp_path / "s.csv").write_text(CLEAN)
    traced = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    imports = hsx("verdicts", tmp_path / "s.csv", "--to", tmp_path / "t.csv", env=traced).stderr
    names = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in names
    assert "torch" not in names
    assert (tmp_path / "t.csv").read_text().startswith("variant,seeds,score,delta,low,high,verdict")
