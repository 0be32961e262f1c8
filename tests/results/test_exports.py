"""Taking a real run's results away. Its names are as hostile as names get."""

import csv
import io
import json
import re
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

import hsx as api
from engine.base.errors import BadInput
from engine.experiments.plan import make_plan
from engine.results.export import export_run
from engine.results.report import write_report
from engine.spec.reading import load_spec
from engine.store.folder import RunFolder
from engine.store.reading import load_run

CLASSES = ["<img src=x>", "=cmd()"]
NAME = "<script>alert(1)</script> $x^$"
NETS = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.act = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU()
        self.out = nn.Linear(8, 1000)

    def forward(self, x):
        x = self.act(self.act(self.norm(self.conv(x))) - 0.1)
        x = x.view(x.size(0), -1).unflatten(1, (8, -1))  # which fails on channels-last maps
        return self.out(torch.relu(x.mean(2) - 0.1))

class Slope(nn.Module):
    def __init__(self):
        super().__init__()
        self.slope = nn.Parameter(torch.tensor(0.25))

    def forward(self, x):
        return torch.where(x > 0, x, self.slope * x)

def build():
    return Net()
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory, make_images):
    folder = tmp_path_factory.mktemp("project")
    make_images(folder / "photos/train", CLASSES, each=30, size=6)
    make_images(folder / "photos/test", CLASSES, each=40, size=5, seed=1)
    (folder / "nets.py").write_text(NETS)
    return folder


@pytest.fixture(scope="module")
def run(project):
    settings = {
        "name": NAME,
        "seeds": 2,
        "workers": 1,
        "device": "cpu",
        "data.source": project / "photos",
        "model.name": f"{project}/nets.py:build",
        "train.epochs": 2,
        "train.batch_size": 8,
        "train.lr": 0.02,
        "swap.to": ["gelu", f"{project}/nets.py:Slope"],
        "swap.define": {"<b>$^$": ["act#2", "forward:relu"]},
        "swap.groups": ["<b>$^$"],
    }
    return api.run("default", settings, runs=project / "runs")


def recorded_accuracy(run, variant):
    [entry] = [each for each in run.results()["variants"] if each["name"] == variant]
    return max(entry["trials"], key=lambda trial: trial["val_accuracy"])["accuracy"]


def accuracy_of(scores_for, trained, project):
    files = sorted((project / "photos/test").glob("*/*"))
    labels = [trained.classes.index(file.parent.name) for file in files]
    return 100 * np.mean(np.argmax(scores_for(trained.preprocess(files)), axis=1) == labels)


@pytest.mark.parametrize("variant", ["baseline", "gelu@<b>$^$", "Slope@<b>$^$"])
@torch.no_grad()
def test_a_reloaded_model_gives_the_recorded_test_accuracy(run, project, variant):
    trained = run.load_model(variant)
    found = accuracy_of(lambda x: trained.module(x).numpy(), trained, project)
    assert found == pytest.approx(recorded_accuracy(run, variant))


def test_an_activations_own_parameters_are_trained(run):
    slopes = [
        v for k, v in run.load_model("Slope@<b>$^$").module.state_dict().items() if "slope" in k
    ]
    assert len(slopes) == 2
    assert all(slope != 0.25 for slope in slopes)


@torch.no_grad()
def test_exported_weights_load_strictly_into_the_stock_network(run, project, tmp_path):
    export_run(RunFolder(run.path), tmp_path / "w.safetensors", "gelu@<b>$^$")
    code = {}
    exec(NETS, code)
    model = code["Net"]().eval()
    model.out = torch.nn.Linear(8, 2)
    model.load_state_dict(load_file(tmp_path / "w.safetensors"), strict=True)
    with safe_open(tmp_path / "w.safetensors", "pt") as file:
        swaps = json.loads(file.metadata()["swaps"])
    for site, activation in swaps.items():
        assert api.swap_activations(model, torch.zeros(1, 3, 6, 6), activation, site) == [site]
    trained, x = run.load_model("gelu@<b>$^$"), torch.randn(4, 3, 6, 6)
    assert torch.equal(model(x), trained.module(x))


def test_the_onnx_file_gives_the_recorded_test_accuracy(run, project, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    export_run(RunFolder(run.path), tmp_path / "m.onnx", "gelu@<b>$^$")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    found = accuracy_of(
        lambda x: session.run(None, {"input": x.numpy()})[0], run.load_model(), project
    )
    assert found == pytest.approx(recorded_accuracy(run, "gelu@<b>$^$"))
    assert str(project).encode() not in (tmp_path / "m.onnx").read_bytes()


def test_predictions_give_the_recorded_accuracy_and_no_formula(hsx, run, project):
    options = ["--variant", "baseline", "--runs", project / "runs"]
    printed = hsx("predict", "last", project / "photos/test", *options).stdout
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert {row["class"] for row in rows} <= {"<img src=x>", "'=cmd()"}
    right = [row["class"].lstrip("'") == row["file"].split("/")[-2] for row in rows]
    assert 100 * np.mean(right) == pytest.approx(recorded_accuracy(run, "baseline"))


def test_the_exported_spec_repeats_the_run_and_the_json_names_a_variants_network(run, tmp_path):
    folder = RunFolder(run.path)
    export_run(folder, tmp_path / "again.toml")
    assert load_spec(tmp_path / "again.toml") == load_run(folder).spec
    export_run(folder, tmp_path / "net.json", "gelu@<b>$^$")
    plan = make_plan(load_spec(tmp_path / "again.toml", [f"model.name={tmp_path}/net.json"]))
    assert plan.variants[0].network == load_run(folder).variants["gelu@<b>$^$"].network


def test_a_file_that_exists_is_kept_unless_forced(run, tmp_path):
    (tmp_path / "r.csv").write_text("mine")
    for write in (export_run, write_report):
        with pytest.raises(BadInput, match="exists"):
            write(RunFolder(run.path), tmp_path / "r.csv")
    assert (tmp_path / "r.csv").read_text() == "mine"
    export_run(RunFolder(run.path), tmp_path / "r.csv", force=True)
    rows = list(csv.DictReader((tmp_path / "r.csv").read_text().splitlines()))
    assert [float(r["accuracy"]) for r in rows] == [
        v["accuracy"] for v in run.results()["variants"]
    ]


def test_the_report_is_self_contained_and_shows_names_as_text(run, tmp_path):
    write_report(RunFolder(run.path), tmp_path / "r.html", tmp_path / "figures")
    page, tags, texts = (tmp_path / "r.html").read_text(), [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(page)
    assert not {"script", "b", "link"} & {tag for tag, _ in tags}
    links = [found[key] for _, found in tags for key in ("src", "href") if key in found]
    assert links
    assert all(link.startswith("data:") for link in links)
    assert {NAME, run.results()["conclusion"]} <= set(texts)
    forest = ElementTree.fromstring(b64decode(re.search(r"svg\+xml;base64,([^\"]+)", page)[1]))
    assert "gelu@<b>$^$" in forest.itertext()
    assert (tmp_path / "figures/forest.pdf").read_bytes().startswith(b"%PDF")


def test_browsing_a_run_runs_none_of_its_code(hsx, run, project, tmp_path):
    original = (project / "nets.py").read_text()
    (project / "nets.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    try:
        for command in (
            ["ls"],
            ["show", "last"],
            ["export", "last", "--to", tmp_path / "w.safetensors"],
        ):
            hsx(*command, "--runs", project / "runs")
    finally:
        (project / "nets.py").write_text(original)
    assert not (tmp_path / "ran").exists()
