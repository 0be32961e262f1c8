"""Any setting as a variant, as the spec is read and planned."""

import shlex

import pytest

from engine.base.errors import BadInput
from engine.experiments.plan import make_plan
from engine.records.run import differences
from engine.spec.reading import load_spec
from engine.spec.writing import to_command, to_toml

EVERYTHING = """
against = "adamw"
model = { name = "a", others = ["b"], genomes = { a = [{ type = "Conv" }], b = [{ type = "FC", units = 9 }, { type = "FC" }] } }
swap.to = "gelu"
labels = { "gelu@all" = "Ours" }
[vary]
train.lr = [0.01, 0.05]
"data.size" = 16
"model.activations.all" = ["Hard-Swish"]
[variants.adamw]
train.optimizer = "AdamW"
[variants."no shift, v1.0"]
train = { crop = 0, epochs = 2 }
"""  # noqa: E501


@pytest.fixture
def planned(tmp_path):
    def planned(text, *settings):
        (tmp_path / "s.toml").write_text(text)
        return make_plan(load_spec(tmp_path / "s.toml", settings))

    return planned


def test_each_variant_differs_in_what_it_names_and_in_the_defaults_that_follow(planned):
    plan = planned(EVERYTHING)
    found = {x.name: differences(plan.variants[0], x) for x in plan.variants}
    assert list(found)[:4] == ["baseline", "gelu@all", "b", "b+gelu@all"]
    assert found["train.lr=0.01"] == {"train.lr": (0.05, 0.01)}
    assert found["data.size=16"] == {"train.crop": (1, 2), "data.size": (8, 16)}
    assert list(found["model.activations.all=hardswish"]) == ["network.swaps"]
    assert found["adamw"]["train.lr"] == (0.05, 0.001)
    assert found["no shift, v1.0"] == {"train.epochs": (10, 2), "train.crop": (1, 0)}
    assert plan.left_out == ["train.lr=0.05: it is the same as baseline"]


@pytest.mark.parametrize("settings", [[], ["tune.train.optimizer=sgd,adamw"]])
def test_a_planned_spec_plans_the_same_again_as_a_file_and_as_a_command(planned, settings):
    plan = planned(EVERYTHING, *settings)
    for commented in (False, True):
        assert planned(to_toml(plan.spec, commented=commented)).variants == plan.variants
    assignments = shlex.split(to_command(plan.spec))[4::2]
    assert make_plan(load_spec("default", assignments)).variants == plan.variants


def test_set_reaches_into_the_tables_and_empties_them(planned):
    settings = ["vary.train.lr=0.2,0.3", 'vary."train.flip"=true', "variants.v1.0.train.epochs=4"]
    spec = planned(
        '[vary]\n"train.lr" = [0.1]\n[tune]\ntrain.momentum = [0]', *settings, "tune="
    ).spec
    assert spec.vary == {"train.lr": [0.2, 0.3], "train.flip": [True]}
    assert (spec.variants, spec.tune) == ({"v1.0": {"train.epochs": 4}}, {})


def test_tuning_tries_every_combination_but_leaves_a_variants_own_values(planned):
    plan = planned(
        "tune.train = { optimizer = ['sgd', 'adamw'], epochs = [1, 2] }",
        "variants.x.train.epochs=5",
    )
    baseline, own = ([(r.epochs, r.lr) for r in x.tuning.recipes] for x in plan.variants)
    assert baseline == [(1, 0.05), (2, 0.05), (1, 0.001), (2, 0.001)]
    assert own == [(5, 0.05), (5, 0.001)]
    assert (plan.trials, plan.most_trials) == (6 + 6, 6 + 20)


def test_a_path_in_a_variant_is_relative_to_the_spec(planned, tmp_path):
    (tmp_path / "g.json").write_text('[{"type": "Conv"}]')
    [_, variant] = planned('vary.model.name = ["g.json"]').variants
    assert (variant.name, variant.network.model) == ("model.name=g.json", str(tmp_path / "g.json"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("vary.lr = [0.1]", "lr: unknown setting; did you mean 'train.lr'"),
        ("vary.train.lr = [0.1, -1]", "train.lr: should be greater than 0"),
        ("vary.train.lr = []", "lists no value"),
        ("vary.train.schedule = ['cosin']", "did you mean 'cosine'"),
        ("vary.data.source = ['cifar10']", "would change what is scored"),
        ("vary.seed = [1, 2]", "cannot differ between variants"),
        ("vary.phases.head = ['clip']", "is for video"),
        ("vary = [1]", "vary: should be a table"),
        ("tune.model.name = ['resnet18']", r"only settings of \[train\]"),
        ("variants.x.swap.to = 'gelu'", "x: swap.to: a variant sets its activations"),
        ("variants.x.model.name = 'x3d_m'", "variant x: model.name: x3d_m does not take images"),
        ("variants.x.model.weights = 'gone.pt'", "there is no file"),
        ("variants.baseline.train.lr = 1", "the spec is the baseline"),
        ("variants.x = {}", "x: it is the same"),
        ("against = 'basline'", "against: there is no variant 'basline'; did you mean"),
        ("labels.nobody = 'A'", "labels: there is no variant 'nobody'"),
        ("kind = 'search'\nvary.train.lr = [0.1]", "vary: has no effect"),
        ("max_seeds = 2", "greater than or equal to 3"),
    ],
)
def test_a_faulty_variant_is_refused_with_its_cause(planned, text, message):
    with pytest.raises(BadInput, match=message):
        planned(text)


def test_a_grid_past_the_limit_is_refused_before_it_is_built(planned):
    keys = ("lr", "momentum", "weight_decay", "warmup", "label_smoothing")
    values = [n / 101 for n in range(1, 101)]
    with pytest.raises(BadInput, match=r"10,000,000,000 combinations to tune\) is over the limit"):
        planned("".join(f"tune.train.{key} = {values}\n" for key in keys))
