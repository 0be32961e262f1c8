import io

import numpy as np
import pytest
from rich.console import Console
from safetensors.numpy import save_file

from engine.base.errors import BadInput
from engine.experiments.plan import make_plan
from engine.spec.reading import load_spec
from hsx_tui.views.plan import plan_view


def plan(*assignments):
    return make_plan(load_spec("demo", ["train.crop=auto", *assignments]))


def shown(found):
    console = Console(file=io.StringIO(), width=120)
    console.print(plan_view(found))
    return console.file.getvalue()


def test_there_is_a_variant_for_each_activation_group_and_band_that_changes_something():
    found = plan("swap.to=hardswish,relu", "swap.groups=middle,initial", "swap.bands=a,b")
    assert [variant.name for variant in found.variants] == ["baseline", "hardswish@middle/a"]
    assert found.variants[1].sites == [f"layer{n}.{b}.relu#1" for n in (2, 3) for b in (0, 1)]
    assert len(found.left_out) == 7
    assert "relu@middle/a: its sites have that activation already" in found.left_out


def test_the_same_network_is_not_trained_under_two_names():
    found = plan("swap.groups=last,stage4")
    assert found.left_out == ["hardswish@stage4: it is the same network as hardswish@last"]


def test_variants_are_changes_to_the_baselines_own_activations():
    baseline, variant = plan(
        "model.activations={last = 'gelu'}", "swap.to=relu", "swap.cells=last/a"
    ).variants
    assert len(baseline.network.swaps) == 4
    assert variant.network.swaps == {"layer4.0.relu#2": "gelu", "layer4.1.relu#2": "gelu"}


def test_digits_are_not_mirrored_and_the_choices_are_written_into_the_spec():
    spec = plan().spec
    assert (spec.train.flip, spec.train.crop, spec.data.size) == (False, 1, 8)


def test_only_the_built_in_cifar_sets_are_mirrored_by_default(tmp_path, make_images):
    folder = plan(f"data.source={make_images(tmp_path / 'hands')}")
    assert not folder.spec.train.flip
    assert "no mirroring" in shown(folder)
    assert "mirroring, shifts of up to 4 pixels" in shown(plan("data.source=cifar10"))


def test_networks_that_start_from_weights_get_the_rate_for_fine_tuning():
    assert plan().spec.train.lr == 0.05
    assert plan("model.name=resnet18", "model.weights=pretrained").spec.train.lr == 0.01


OWN_CODE = """
import torch
from torch import nn

def fresh(classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(192, classes))

def loading(classes):
    model = fresh(classes)
    model[1].load_state_dict({"bias": torch.ones(classes)}, strict=False)
    return model
"""


def test_a_network_whose_code_loads_weights_gets_the_rate_for_fine_tuning(tmp_path):
    (tmp_path / "nets.py").write_text(OWN_CODE)
    loading = (f"model.name={tmp_path}/nets.py:loading", "swap.to=")
    found = plan(*loading, f"model.others={tmp_path}/nets.py:fresh")
    assert [variant.train.lr for variant in found.variants] == [0.01, 0.05]
    assert "from the weights that its code loads, sgd, lr 0.01" in shown(found)
    assert plan(*loading).spec.train.lr == 0.01
    assert plan(*loading, "train.lr=0.2").variants[0].train.lr == 0.2


def test_each_pretrained_network_gets_its_own_normalisation():
    pytest.importorskip("timm")
    found = plan(
        "model.name=resnet18",
        "model.weights=pretrained",
        "model.others=timm/test_vit",
        "data.size=16",
        "swap.to=",
    )
    assert [variant.network.normalisation for variant in found.variants] == [
        ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ([0.5] * 3, [0.5] * 3),
    ]
    assert "timm/test_vit: mean 0.5, deviation 0.5" in shown(found)


def test_weights_that_do_not_fit_are_refused_in_the_plan(tmp_path):
    save_file({"stem.weight": np.ones(2)}, tmp_path / "w.safetensors")
    with pytest.raises(BadInput, match="does not fit this network"):
        plan(f"model.weights={tmp_path}/w.safetensors")


@pytest.mark.parametrize("setting", ["model.weights=pretrained", "model.name=resnet18_cifar"])
def test_a_search_for_blocks_refuses_the_model_that_it_would_ignore(setting):
    with pytest.raises(BadInput, match=f"{setting.partition('=')[0]}: has no effect"):
        make_plan(load_spec("demo-search", [setting]))


@pytest.mark.parametrize(
    ("assignments", "cause"),
    [
        (["swap.bands=b"], "no variant differs"),
        (["model.name=x3d_m"], "does not take images"),
        (["data.source=needle"], "does not take videos"),
        (["model.weights=pretrained"], "has no pretrained weights"),
        (["seeds=90000"], "over the limit"),
    ],
)
def test_a_spec_that_cannot_work_is_refused_before_training(assignments, cause):
    with pytest.raises(BadInput, match=cause):
        plan(*assignments)
