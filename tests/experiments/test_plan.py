import pytest

from engine.errors import BadInput
from engine.experiments.plan import make_plan
from engine.spec.reading import load_spec


def plan(*assignments):
    return make_plan(load_spec("demo", assignments))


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
