"""Networks as files of plain PyTorch. Each file is run here, apart from hsx's own check."""

import ast
import runpy
import shutil
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import hsx
from engine.base.errors import BadInput
from engine.genomes.blocks import BLOCKS
from engine.models import catalogue
from engine.records.data import DataInfo
from engine.records.network import Network
from engine.results.export import export_run
from engine.results.python_file import stock_code
from engine.results.python_file.subject import Subject, choose_subject
from engine.results.python_file.writing import checked_code
from engine.spec import Spec
from engine.spec.tcn import Tcn
from engine.store.folder import RunFolder
from engine.store.reading import load_run

RELEASED = Path(__file__).parents[1] / "store/released"
HOSTILE = ['"""\nraise SystemExit #', "it's \\", "\"'\\N{\x00\u2028é"]
ACTS = """
import math
import torch.nn as nn
import torch
import unused_shapes
from bending import bend

SCALE = math.sqrt(2)

class Unused(nn.Module):
    pass

class Mine(nn.Module):
    def __init__(self, channels, beta=1.0):
        super().__init__()
        self.slopes = nn.Parameter(torch.full((channels, 1, 1), beta))

    def forward(self, x):
        return SCALE * bend(x * self.slopes)

class Late(nn.Module):
    def forward(self, x):
        if not hasattr(self, "shift"):
            self.shift = nn.Parameter(torch.ones(x.shape[1], 1, 1))
        return x.relu() + self.shift

class Whole(nn.Module):
    def forward(self, x):
        return unused_shapes.flat(x)
"""


def subject_of(network, shape, classes=("a", "b", "c"), name="net"):
    data = DataInfo(
        video=False,
        classes=list(classes),
        shape=list(shape),
        counts={},
        mean=[0.5] * 3,
        std=[0.25] * 3,
        fingerprint="",
    )
    return Subject("run", name, Spec(), data, network)


@pytest.fixture
def exported(tmp_path):
    @torch.no_grad()
    def export(network, shape=(3, 8, 8), **about):
        subject = subject_of(network, shape, **about)
        code = checked_code(subject)
        (tmp_path / "net.py").write_text(code)
        names = runpy.run_path(tmp_path / "net.py")
        own = catalogue.build(network, list(shape), len(subject.data.classes)).eval()
        for weight in own.parameters():
            weight += 0.1 * torch.randn_like(weight)
        written = names["build"]().eval()
        written.load_state_dict(own.state_dict(), strict=True)
        x = torch.randn(3, *shape)
        torch.testing.assert_close(written(x), own(x))
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package = (getattr(node, "module", None) or node.names[0].name).split(".")[0]
                libraries = {"torch", "torchvision", "timm", "pytorchvideo"}
                assert package in libraries | sys.stdlib_module_names
        return code, names, written

    return export


def classes_in(code):
    return {node.name for node in ast.parse(code).body if isinstance(node, ast.ClassDef)}


def genome(*blocks, **swaps):
    return Network(model="genome", genome=[{"type": "Conv", "filters": 6}, *blocks], swaps=swaps)


@pytest.mark.parametrize("name", BLOCKS)
def test_every_blocks_exported_code_gives_its_modules_outputs(name, exported):
    last = {gene: found.values[-1] for gene, found in BLOCKS[name].genes().items()}
    last |= {"filters": 8} if "filters" in last else {}
    exported(genome({"type": name}, {"type": name, **last}), (3, 18, 5))


def test_a_file_holds_only_the_classes_that_its_network_uses(exported):
    code, names, _ = exported(genome({"type": "Residual", "activation": "prelu(channels)"}))
    assert classes_in(code) == {"ResidualBlock"}
    assert names["build"](7)(torch.zeros(2, 3, 8, 8)).shape == (2, 7)


def test_a_genomes_swaps_are_written_in_place(exported):
    code, _, _ = exported(genome({"type": "ConvNeXt"}, **{"conv_1.1": "leakyrelu(0.2)"}))
    assert "nn.LeakyReLU(negative_slope=0.2)" in code and "nn.ReLU" not in code


def test_one_call_of_a_shared_module_is_swapped_without_counting_calls(exported):
    swaps = {"relu": "mish", "layer1.0.relu#2": "prelu(channels)", "layer1.1.relu#1": "gelu"}
    code, _, model = exported(Network(model="resnet18_cifar", swaps=swaps))
    assert classes_in(code) == {"PerCall", "SwappedBasicBlock"}
    traced = torch.fx.symbolic_trace(model.layer1[0])
    called = [traced.get_submodule(x.target) for x in traced.graph.nodes if x.op == "call_module"]
    kinds = [type(module).__name__ for module in called]
    assert kinds == ["Conv2d", "BatchNorm2d", "ReLU", "Conv2d", "BatchNorm2d", "PReLU"]


def test_a_function_and_the_calls_in_a_loop_are_swapped(exported, monkeypatch):
    from torchvision.models import densenet

    small = lambda name, **options: densenet.DenseNet(4, (1,), 8, **options)  # noqa: E731
    monkeypatch.setattr("torchvision.models.get_model", small)
    monkeypatch.setattr("torchvision.models.densenet121", lambda **x: small("", **x))
    exported(Network(model="torchvision/densenet121", swaps={"forward:relu": "prelu"}))

    timm = pytest.importorskip("timm")
    from timm.models.res2net import Bottle2neck

    def res2net(name, **options):
        block_args = {"scale": 4}
        return timm.models.ResNet(
            Bottle2neck, [1] * 4, channels=(8,) * 4, block_args=block_args, **options
        )

    monkeypatch.setattr(timm, "create_model", res2net)
    swaps = {"layer1.0.relu#2": "gelu", "layer1.0.relu#4": "prelu"}
    exported(Network(model="timm/res2net50_26w_4s", swaps=swaps))


def test_a_temporal_network_is_written_with_its_own_classes(exported):
    tcn, swaps = Tcn(layers=2, width=4), {"stages.1.layers.0.act": "prelu(channels)"}
    code, _, _ = exported(
        Network(model="tcn", tcn=tcn, features=5, causal=True, swaps=swaps), (5, 9)
    )
    assert classes_in(code) == {"DilatedLayer", "Stage", "TemporalNetwork"}


def test_the_users_activation_is_copied_with_what_it_uses(exported, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "acts.py").write_text(ACTS)
    (folder / "bending.py").write_text("import torch\ndef bend(x):\n    return torch.sin(x)\n")
    (folder / "unused_shapes.py").write_text("def flat(x):\n    return x.abs()\n")
    code, _, _ = exported(genome(**{"conv_1.1": f"{folder}/acts.py:Mine(beta=2.0)"}))
    assert classes_in(code) == {"Mine"} and str(folder) not in code
    exported(genome(**{"conv_1.1": f"{folder}/acts.py:Late"}))
    with pytest.raises(BadInput, match=r"acts\.py says `import unused_shapes`.*write `from"):
        exported(genome(**{"conv_1.1": f"{folder}/acts.py:Whole"}))


@pytest.mark.parametrize("text", HOSTILE)
def test_names_stay_text(text, exported):
    _, names, _ = exported(genome(), classes=HOSTILE, name=text)
    assert names["CLASSES"] == HOSTILE
    assert all(word in names["__doc__"] for word in text.split(" ")[-1:])


def test_code_that_computes_something_else_is_refused(monkeypatch):
    monkeypatch.setattr(stock_code, "_CIFAR_STEM", stock_code._CIFAR_STEM[:2])
    with pytest.raises(BadInput, match="gives other outputs"):
        checked_code(subject_of(Network(model="resnet18_cifar"), (3, 8, 8)))


@torch.no_grad()
def test_a_runs_code_loads_its_exported_weights(runs, tmp_path):
    folder = RunFolder(shutil.copytree(RELEASED / "format2-images", runs / "stored"))
    for name in ("net.py", "net.safetensors"):
        export_run(folder, tmp_path / name)
    names, trained = runpy.run_path(tmp_path / "net.py"), hsx.open_run("stored").load_model()
    model = names["build"]().eval()
    model.load_state_dict(load_file(tmp_path / "net.safetensors"), strict=True)
    pixels = torch.randint(256, (2, *trained.shape[1:], 3), dtype=torch.uint8)
    x = ((pixels / 255 - torch.tensor(names["MEAN"])) / torch.tensor(names["STD"])).movedim(3, 1)
    torch.testing.assert_close(model(x), trained.module(trained.normalise(pixels.numpy())))
    assert names["CLASSES"] == trained.classes


def test_a_candidate_without_weights_is_written_too(runs):
    folder = RunFolder(shutil.copytree(RELEASED / "format2-search", runs / "stored"))
    run = load_run(folder)
    candidate = next(each for each in run.candidates.values() if not each.roles)
    code = checked_code(choose_subject(folder, run, candidate.id))
    assert "no weights" in code and f"{candidate.metrics['params']:,.0f} parameters" in code
