"""Class weights, clipping, the average of the weights and frozen stages."""

import copy

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_class_weight
from torch import nn
from torch.testing import assert_close

from engine.base.errors import BadInput
from engine.experiments.plan import make_plan
from engine.models.catalogue import build
from engine.models.freezing import find_frozen, freeze
from engine.records.network import Network
from engine.results.setup_notes import augmentations, recipe_notes
from engine.spec import Train
from engine.spec.reading import load_spec
from engine.training.averaging import WeightAverage
from engine.training.criterion import class_weights, cross_entropy
from engine.training.images import ImageLoader
from engine.training.jobs import WEIGHTS
from engine.training.loader import MixedTargets
from engine.training.optimiser import TrainingOptimiser
from tests.training.test_trial import WHOLE_RECIPE, events_of, job_for

CPU = torch.device("cpu")
LABELS = np.array([0] * 16 + [1] * 4 + [3] + [-1] * 3)
SHAPE = [3, 32, 32]
PLAIN = """
from torch import nn
from torch.nn.functional import relu

class Net(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.out, self.hidden = nn.Linear(8, classes), nn.Linear(4, 8)
        self.a, self.b, self.c = (nn.Conv2d(n, 4, 3, 2, 1) for n in (3, 4, 4))
        self.norm = nn.BatchNorm2d(4, affine=False)

    def forward(self, x):
        x = relu(self.norm(self.c(relu(self.b(relu(self.a(x)))))))
        return self.out(relu(self.hidden(x.mean((2, 3)))))
"""


@pytest.fixture
def plain(tmp_path):
    (tmp_path / "net.py").write_text(PLAIN)
    return Network(model=f"{tmp_path / 'net.py'}:Net")


def with_layers(study, folder, layers):
    """The study, with more layers before the classifier."""
    last = '{ type = "FC"'
    (folder / "longer.toml").write_text(study.read_text().replace(last, layers + last))
    return folder / "longer.toml"


def test_class_weights_are_scikit_learns_and_an_absent_class_has_none():
    known = LABELS[LABELS >= 0]
    expected = compute_class_weight("balanced", classes=np.unique(known), y=known)
    balanced, roots = (class_weights(kind, LABELS, 5, CPU).numpy() for kind in ("balanced", "sqrt"))
    assert balanced == pytest.approx([*expected[:2], 0, expected[2], 0])
    assert roots / roots[0] == pytest.approx([1, 2, 0, 4, 0])
    assert roots[known].mean() == pytest.approx(1)


def test_the_weighted_loss_over_the_training_set_is_scikit_learns():
    logits, weights = torch.randn(24, 4), class_weights("balanced", LABELS, 4, CPU)
    known, chances = LABELS[:21], logits[:21].double().softmax(1)
    expected = log_loss(known, chances, sample_weight=weights[known], labels=range(4))
    assert cross_entropy(logits, torch.tensor(LABELS), 0, weights).item() == pytest.approx(expected)


def test_each_frame_is_weighed_by_its_true_class_under_mixing_and_smoothing():
    logits, weights = torch.randn(6, 4, 4), class_weights("sqrt", LABELS, 4, CPU)
    own = torch.tensor(LABELS).view(6, 4)
    other, expected = own.roll(1, 0), 0
    for share, labels in ((0.3, own), (0.7, other)):
        for (clip, frame), label in np.ndenumerate(labels):
            surprise = -logits[clip, :, frame].log_softmax(0)
            loss = 0.9 * surprise[label] + 0.1 * surprise.mean()
            expected += (label >= 0) * share * weights[label] * loss / 21
    targets = MixedTargets(own, other, torch.tensor(0.3))
    assert_close(cross_entropy(logits, targets, 0.1, weights), expected)


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize(("limit", "moved"), [(1, [0.6, 0.8]), (10, [3.0, 4.0])])
def test_gradients_are_clipped_at_their_true_size(scaled, limit, moved):
    model = nn.ParameterList([torch.zeros(1), torch.zeros(1)])
    train = Train(momentum=0, clip_gradients=limit)
    optimiser = TrainingOptimiser(model, train, torch.ones(()), scaled=scaled)
    optimiser.step(-3 * model[0] - 4 * model[1])
    if scaled:
        optimiser.step(torch.inf * model[0])
    assert [each.item() for each in model] == pytest.approx(moved)


def test_the_average_is_torchs_with_a_warm_up_and_leaves_the_network_as_it_was():
    def rule(average, new, count):
        return average + (new - average) * (1 - min(0.7, count / (9 + count)))

    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))
    ours = WeightAverage(model, 0.7)
    theirs = torch.optim.swa_utils.AveragedModel(model, avg_fn=rule, use_buffers=True)
    theirs.update_parameters(model)
    for step in range(30):
        model(torch.randn(4, 2))
        nn.init.normal_(model[0].weight)
        ours.update(step)
        theirs.update_parameters(model)
    own, inputs = copy.deepcopy(model.eval().state_dict()), torch.randn(4, 2)
    with ours.in_place():
        assert_close(model(inputs), theirs.eval()(inputs))
    assert_close(model.state_dict(), own, rtol=0, atol=0)


def test_the_average_is_validated_and_kept_and_changes_no_step(tiny_study, tmp_path):
    brief = "train.epochs=2", "train.precision=fp32", "data.subset=256"
    runs = [
        events_of(job_for(tiny_study, *brief, f"train.ema={decay}"), tmp_path / str(decay))
        for decay in (0, 0.999)
    ]
    plain, averaged = ([x.epoch for x in run if hasattr(x, "epoch")] for run in runs)
    assert [x.train_loss for x in plain] == [x.train_loss for x in averaged]
    outcome = runs[1][-1].outcome
    assert plain[outcome.best_epoch - 1].val_loss != averaged[outcome.best_epoch - 1].val_loss
    best = averaged[outcome.best_epoch - 1].val_loss
    assert outcome.val["log_loss"] == pytest.approx(best, abs=1e-3)


def test_the_recipe_changes_neither_the_order_of_the_data_nor_its_shifts(tiny_study):
    jobs = job_for(tiny_study), job_for(tiny_study, *WHOLE_RECIPE.split())
    plain, whole = (ImageLoader(x.config, x.files, CPU).training_batches(1) for x in jobs)
    assert all(one[0].equal(other[0]) for one, other in zip(plain, whole, strict=True))


def test_adam_with_decay_trains_alike_with_the_rewrites(tiny_study, tmp_path):
    settings = "data.size=4", "data.subset=256", "train.optimizer=adam", "train.weight_decay=0.1"
    study = with_layers(tiny_study, tmp_path, '{ type = "Conv", filters = 4, stride = 2 },' * 3)
    for rewrites in ("true", "false"):
        job = job_for(study, *settings, "train.precision=fp32", f"train.rewrites={rewrites}")
        events_of(job, tmp_path / rewrites)
    fast, stock = (load_file(tmp_path / x / WEIGHTS) for x in ("true", "false"))
    kernel = [name for name, weight in stock.items() if weight.ndim == 4][-1]
    assert_close(fast[kernel][..., 0, 0], stock[kernel][..., 0, 0])


def test_a_resnets_stages_are_its_layers():
    frozen = find_frozen(["initial", "stage2", "last"], Network(model="resnet18"), SHAPE, 5)
    model = build(Network(model="resnet18"), SHAPE, 5)
    for name, _ in model.named_parameters():
        assert (name in frozen) == name.startswith(("conv1", "bn1", "layer2", "layer4"))


@pytest.mark.parametrize(
    ("selectors", "trained", "norms"),
    [
        (["initial", "first"], "c hidden out", 0),
        (["last"], "a b hidden out", 1),
        (["head"], "a b c", 0),
        (["[ab]", "*.bias"], "c hidden out", 0),
        (["all_but_classifier"], "out", 1),
    ],
)
def test_layers_outside_blocks_go_with_the_site_that_they_feed(plain, selectors, trained, norms):
    model = build(plain, SHAPE, 5)
    assert len(freeze(model, selectors, plain, SHAPE, 5)) == norms
    names = {name.split(".")[0] for name, x in model.named_parameters() if x.requires_grad}
    assert names == set(trained.split())


def test_a_swapped_activation_is_frozen_with_its_site(plain):
    plain.swaps = {"forward:relu#1": "prelu", "forward:relu#2": "prelu"}
    model = build(plain, SHAPE, 5)
    freeze(model, ["initial"], plain, SHAPE, 5)
    slopes = {x.hsx_site: x.weight.requires_grad for x in model.modules() if hasattr(x, "hsx_site")}
    assert slopes == {"forward:relu#1": False, "forward:relu#2": True}


@pytest.mark.parametrize(
    ("selectors", "message"),
    [
        (["initial", "hiden"], "'hiden' matches no weights.*hidden"),
        (["stage7"], "'stage7' matches no weights"),
        (["all_but_classifier", "head"], "leaves no weights to train"),
    ],
)
def test_freezing_nothing_or_everything_is_an_error(plain, selectors, message):
    with pytest.raises(BadInput, match=message):
        find_frozen(selectors, plain, SHAPE, 5)


def test_frozen_stages_keep_their_weights_and_statistics_and_have_no_backward_pass(
    tiny_study, tmp_path
):
    study = with_layers(tiny_study, tmp_path, '{ type = "Residual", filters = 8 },')
    job = job_for(study, "train.freeze=all_but_classifier", "train.epochs=1", "train.ema=0.9")
    config, tracked = job.config, set()

    def note(module, inputs, output):
        if isinstance(module, nn.Conv2d) and module.training:
            tracked.add(output.requires_grad)

    with nn.modules.module.register_module_forward_hook(note):
        events_of(job, tmp_path)
    torch.manual_seed(config.seed)
    first = build(config.network, config.input.shape, config.input.classes).state_dict()
    last = load_file(tmp_path / WEIGHTS)
    assert any(name.endswith("running_mean") for name in first)
    assert [name for name in first if not first[name].equal(last[name])] == [*first][-2:]
    assert tracked == {False}


def test_the_notes_name_all_that_is_on(tiny_study):
    train = job_for(tiny_study, *WHOLE_RECIPE.split(), "train.crop=0").config.train
    assert augmentations(Train()) + recipe_notes(Train()) == []
    assert augmentations(train) + recipe_notes(train) == [
        "resized crops of at least 50% of the area",
        "TrivialAugment",
        "colour jitter of 0.4",
        "mixup (alpha 0.2)",
        "CutMix (alpha 1)",
        "square-root class weights",
        "a moving average of the weights (decay 0.99)",
        "gradients clipped to a norm of 1",
        "initial frozen",
    ]


def test_what_to_freeze_can_be_tuned(tiny_study):
    plan = make_plan(load_spec(tiny_study, ["swap.to=", "tune.train.freeze=initial,first"]))
    assert [each.freeze for each in plan.variants[0].recipes] == [["initial"], ["first"]]
