from types import SimpleNamespace

import pytest
import torch
from torch import nn

from engine.training import batch_sizes
from engine.training.batch_sizes import BatchSizes
from engine.training.footprint import map_bytes
from tests.training.test_trial import events_of, job_for

IMAGES, CLIPS = torch.zeros(2, 3, 8, 8), torch.zeros(2, 3, 2, 8, 8)


@pytest.fixture
def nothing_is_negligible(monkeypatch):
    monkeypatch.setattr(batch_sizes, "NEGLIGIBLE_BYTES_ON_THE_CPU", 0)


def network(example):
    conv = nn.Conv2d if example.ndim == 4 else nn.Conv3d
    return nn.Sequential(*(x for _ in range(6) for x in (conv(3, 3, 1), nn.Tanh())))


def needs(model, example, count, gradients):
    return map_bytes(model, torch.zeros(count, *example.shape[1:]), gradients)


def test_a_pass_with_gradients_keeps_the_input_of_each_layer():
    one_map = IMAGES.nbytes
    assert map_bytes(network(IMAGES), IMAGES, gradients=False) == 3 * one_map
    assert map_bytes(network(IMAGES), IMAGES, gradients=True) == (1 + 6 + 1) * one_map


@pytest.mark.parametrize(
    ("training", "evaluation", "count"),
    [("bf16", "bf16", 64), ("bf16", "fp32", 32), ("fp16", "fp32", 32), ("fp32", "fp32", 64)],
)
def test_a_gpu_evaluates_as_many_bytes_of_input_as_it_trains_on(training, evaluation, count):
    on_gpu = SimpleNamespace(is_cpu=False)
    assert BatchSizes(None, on_gpu, 64, training).for_evaluation(evaluation) == count


@pytest.mark.parametrize(("example", "count"), [(IMAGES, 2**17 // 64), (CLIPS, 2**21 // 128)])
def test_on_the_cpu_a_small_network_takes_a_fixed_number_of_pixels(example, count):
    sizes = BatchSizes(network(example), example, 4, "bf16")
    assert (sizes.for_evaluation("fp32"), sizes.for_attack()) == (count, 4)


@pytest.mark.usefixtures("nothing_is_negligible")
@pytest.mark.parametrize("example", [IMAGES, CLIPS])
@pytest.mark.parametrize(("precision", "share"), [("fp32", 1), ("bf16", 0.5)])
@pytest.mark.parametrize("batch_size", [8, 32])
def test_evaluation_and_attacks_fit_where_training_does(example, precision, share, batch_size):
    model = network(example)
    sizes = BatchSizes(model, example, batch_size, precision)
    room = share * needs(model, example, batch_size, True)
    assert 0.8 * room < needs(model, example, sizes.for_evaluation("fp32"), False) <= room
    assert sizes.for_attack() == share * batch_size


@pytest.mark.usefixtures("nothing_is_negligible")
def test_an_attack_takes_fewer_inputs_where_training_leaves_layers_frozen():
    model = network(IMAGES)
    model[:-2].requires_grad_(False)
    assert BatchSizes(model, IMAGES, 32, "fp32").for_attack() <= 16


@pytest.mark.usefixtures("nothing_is_negligible")
def test_a_lower_batch_size_shrinks_every_pass_of_a_trial(tiny_study, tmp_path):
    def largest_batch(size):
        job, seen = job_for(tiny_study, "train.epochs=1", f"train.batch_size={size}"), []
        with nn.modules.module.register_module_forward_pre_hook(
            lambda module, inputs: seen.append(len(inputs[0]))
        ):
            assert events_of(job, tmp_path / str(size))[-1].status == "finished"
        return max(seen)

    assert largest_batch(16) <= largest_batch(64) / 4 < 90
