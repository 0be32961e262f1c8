from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

from engine.base.errors import BadInput
from engine.models.catalogue import build
from engine.models.fitting import fit_to_data
from engine.models.user_code import leave_namespace
from engine.records.network import Network
from engine.results.setup_notes import adaptation_notes

PEOPLE = Path(__file__).with_name("people.py")
SHAPE = [3, 4, 4]
IMAGES = torch.randn(5, *SHAPE, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def _own_imports():
    yield
    leave_namespace()


def fitted(name, classes=7, shape=SHAPE, head="frame"):
    network = Network(model=f"{PEOPLE}:{name}", head=head)
    return fit_to_data(network, shape, classes)


def built(name, classes=7, weights=None):
    network = fitted(name, classes)
    torch.manual_seed(0)
    return build(network, SHAPE, classes, weights)


@pytest.mark.parametrize("classes", [2, 7])
@pytest.mark.parametrize(
    "name",
    [
        *("softmax_module", "softmax_call", "softmax_in_evaluation", "softmax_then_mean"),
        *("softmax_twice", "shared_sigmoid", "sigmoid_call", "tuple_in_training"),
        *("features_first", "auxiliary_first", "in_a_dict", "in_an_object", "squeezed"),
        *("squeezed_inside", "with_pixel_axes", "normalised_first"),
    ],
)
def test_however_a_network_ends_it_gives_the_plain_ones_logits(name, classes):
    model, plain = built(name, classes), built("Plain", classes)
    assert_close(model(IMAGES), plain(IMAGES))
    for batch in (IMAGES, IMAGES[:1]):
        assert_close(model.eval()(batch), plain.eval()(batch))
    assert model.state_dict().keys() == plain.state_dict().keys()


@pytest.mark.parametrize(
    "name",
    [
        *("aux_and_main", "aux_and_other", "named_tuple", "embedding_first"),
        *("fixed_embedding_first", "fixed_but_named"),
    ],
)
@pytest.mark.parametrize("training", [False, True])
def test_of_several_outputs_the_classifiers_is_used(name, training):
    model = built(name).train(training)
    assert model.fc.out_features == 7
    assert_close(model(IMAGES), model.fc(model.embed(IMAGES.flatten(1))))


@pytest.mark.parametrize(
    ("name", "expected"),
    [("loading", True), ("assigning", True), ("with_a_copy", False), ("Plain", False)],
)
def test_weights_that_the_users_code_loads_are_noticed(name, expected):
    assert fitted(name).loads_weights is expected


def test_the_plan_names_an_output_by_its_index():
    assert "only output[1] is used" in adaptation_notes([fitted("embedding_first")])[-1]


def test_the_plan_says_that_a_final_softmax_is_skipped():
    assert "ends in softmax, which is skipped" in adaptation_notes([fitted("softmax_call")])[-1]


@pytest.mark.parametrize(
    "name", ["with_options", "keyword_only", "oddly_named", "without_classes", "binary", "lazy"]
)
@pytest.mark.parametrize("classes", [3, 10])
def test_the_number_of_classes_reaches_the_classifier_and_nothing_else(name, classes):
    shapes = [tuple(each.shape) for each in built(name, classes).parameters()]
    assert shapes == [(32, 48), (32,), (classes, 32), (classes,)]


@pytest.mark.parametrize("name", ["Plain", "head_first"])
def test_the_classifier_is_the_layer_that_runs_last(name, tmp_path):
    trained = built(name, classes=4).state_dict()
    trained["body.1.weight"] += 1
    save_file(trained, tmp_path / "w.safetensors")
    model = built(name, 7, tmp_path / "w.safetensors")
    assert model.head.weight.shape == (7, 9)
    assert torch.equal(model.body[1].weight, trained["body.1.weight"])


def test_a_hidden_layer_that_does_not_fit_its_weights_is_not_taken_for_the_classifier(tmp_path):
    state = built("Plain").state_dict() | {"body.1.weight": torch.ones(9, 5)}
    save_file(state, tmp_path / "w.safetensors")
    with pytest.raises(BadInput, match=r"body.1.weight is \[9, 5\], not \[9, 48\]"):
        built("Plain", weights=tmp_path / "w.safetensors")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("softmax_by_formula", "returns probabilities"),
        ("sigmoid_by_formula", "returns probabilities"),
        ("labels_only", r"\[batch, 7\]"),
        ("detached", r"fails in training .* does not require grad"),
        ("fails_in_training", r"fails in training on input of shape \[2, 3, 4, 4\].*\[batch, 7\]"),
        ("needs_a_width", "needs a value for width"),
        ("two_heads", r"output\[0\] and output\[1\] could be the logits"),
        ("two_fixed_heads", "could be the logits"),
        ("fixed_with_a_fitting_embedding", "could be the logits"),
        ("PlainList", r"shape \[9, 48\] that is not among its parameters.*nn.ModuleList"),
        ("made_in_forward", "creates fc.weight in its first call"),
    ],
)
def test_a_network_that_cannot_train_is_refused_with_the_cause(name, cause):
    with pytest.raises(BadInput, match=cause):
        fitted(name)


@pytest.mark.parametrize(
    ("name", "head", "frames", "cause"),
    [
        ("ClipLabels", "frame", 5, r'\[batch, 7, 5\].*set phases.head = "clip"'),
        ("FrameLabels", "clip", 5, r'\[batch, 7\].*set phases.head = "frame"'),
        ("FramesFirst", "frame", 5, "classes before the frames"),
        ("FramesFirst", "frame", 7, r"must return logits of shape \[batch, 7, 7\]"),
    ],
)
def test_a_video_network_must_suit_the_head(name, head, frames, cause):
    with pytest.raises(BadInput, match=cause):
        fitted(name, shape=[3, frames, 4, 4], head=head)


@pytest.mark.parametrize(("name", "head"), [("ClipLabels", "clip"), ("FrameLabels", "frame")])
def test_a_video_network_that_suits_the_head_is_left_as_it_is(name, head):
    adaptation = fitted(name, shape=[3, 7, 4, 4], head=head).adaptation
    assert adaptation.model_dump(exclude_defaults=True) == {"class_argument": "classes"}


def test_a_network_of_a_format_1_run_is_built_as_it_was_trained():
    model = build(Network(model=f"{PEOPLE}:with_options"), SHAPE, 7)
    assert [tuple(each.shape) for each in model.parameters()][::2] == [(7, 48), (7, 7)]
