import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.records.network import Network
from engine.records.run import Epoch, Run, Trial, Variant
from engine.results.report.curve_figures import curves
from engine.results.report.drawing import new_figure, set_log_y, styled, wrapped_label
from engine.spec import Spec, Train


def study(variants, first=2.0, last=0.5):
    """Variant n has n % 3 + 1 seeds, and differs from the others in its epochs and its steps."""
    names = [f"variant-{n}" for n in range(variants)]
    trials = []
    for n, name in enumerate(names):
        epochs, steps = 2 + n % 2, 5 + n
        at = [(step + 1) / steps for step in range(epochs * steps)]
        trials += [
            Trial(
                id=f"{name}-{seed}",
                variant=name,
                seed=seed,
                planned_epochs=epochs,
                status="finished",
                loss_at=at,
                losses=[first + (last - first) * x / epochs + seed / 1000 for x in at],
                epochs=[
                    Epoch(number=x, train_loss=1, val_loss=1, val_score=80 + x + seed, seconds=1)
                    for x in range(1, epochs + 1)
                ],
            )
            for seed in range(n % 3 + 1)
        ]
    network = Network(model="resnet18")
    return Run(
        id="a1",
        created=0,
        spec=Spec(),
        variants={name: Variant(name=name, network=network, train=Train()) for name in names},
        trials={trial.id: trial for trial in trials},
    )


def drawn(run):
    with styled():
        return curves(run)


def texts(figure):
    return re.findall(r">([^<>]+)</text>", figure.svg.decode())


def test_a_few_variants_share_a_figure_that_counts_their_seeds():
    [figure] = drawn(study(3))
    assert {"variant-0 (1 seed)", "variant-2 (3 seeds)"} <= set(texts(figure))
    assert "±1 standard deviation" in figure.caption


def test_eighteen_variants_each_have_a_panel_for_loss_and_for_validation():
    loss, validation = drawn(study(18))
    for figure in (loss, validation):
        assert {f"variant-{n}" for n in range(18)} <= set(texts(figure))
        assert "dashed line is variant-0" in figure.caption


@pytest.mark.parametrize(("first", "last"), [(1.9, 0.6), (2.3, 2.1)])
def test_a_narrow_loss_axis_has_labels(first, last):
    [figure] = drawn(study(1, first, last))
    labels = texts(figure)
    on_the_axis = labels[labels.index("epoch") + 1 : labels.index("training loss")]
    assert sum(last <= float(label) <= first for label in on_the_axis) >= 3


@settings(deadline=None, max_examples=60)
@given(st.floats(-12, 6), st.floats(-4, 1.5), st.sampled_from([5, 8]))
def test_a_log_axis_over_any_range_has_three_labels_that_tell_the_truth(start, size, most):
    low, high = 10**start, 10 ** (start + 10**size)
    axes = new_figure(1).subplots()
    set_log_y(axes, low, high, most)
    values = [float(label.get_text()) for label in axes.get_yticklabels()]
    assert values == pytest.approx(list(axes.get_yticks()), rel=1e-9, abs=0)
    assert 3 <= len(set(values)) <= 9 and all(low <= x <= high for x in axes.get_yticks())


@pytest.mark.parametrize("variants", [1, 5])
@pytest.mark.parametrize("loss", [0.0, -1.0, None])
def test_losses_that_no_log_axis_can_hold_are_still_drawn(variants, loss):
    run = study(variants)
    for trial in run.trials.values():
        trial.losses = [loss] * len(trial.losses)
    run.trials["variant-0-0"].status = "diverged"
    assert any("diverged" in text for text in texts(drawn(run)[0]))


@pytest.mark.parametrize(
    "lines",
    [
        ["nets.py:wide+Sw(beta=2)", "@all"],
        ["efficientnet_b0+", "hardswish@initial"],
        ["train.label_smoothing=", "0.000125"],
    ],
)
def test_a_panels_title_breaks_between_words(lines):
    assert wrapped_label("".join(lines), 24).split("\n") == lines
