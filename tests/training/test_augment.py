"""Each augmentation and its draws, against `torchvision.transforms.v2`."""

from collections import Counter

import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing import assert_close
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

from engine.accelerate.replayable import ReplayCheck
from engine.records.config import Input
from engine.spec import Train
from engine.training.augment import Augmenter, augmenter, cpu_kernels, editing, tensor_ops
from engine.training.augment.draws import Draws, Edit, Operation
from engine.training.augment.mixing import mixed
from engine.training.criterion import cross_entropy
from tests.accelerate import test_fake_cuda

SIZE = 20, 36
CPU = torch.device("cpu")
ALL_ON = {
    "resized_crop": 0.3,
    "trivial_augment": True,
    "colour_jitter": 0.4,
    "mixup": 0.4,
    "cutmix": 1,
}
TRIVIAL = v2.TrivialAugmentWide()
NAMES = dict(zip(Operation, TRIVIAL._AUGMENTATION_SPACE, strict=False))

both_passes = pytest.mark.parametrize(
    "passes", [tensor_ops, cpu_kernels], ids=["tensors", "kernels"]
)


def pictures(count, size=SIZE):
    """Noise, with a range of its own in each image and channel."""
    random = np.random.default_rng(0)
    low, high = random.integers(0, 100, (2, count, 1, 1, 3))
    return torch.from_numpy(random.integers(low, 256 - high, (count, *size, 3)).astype(np.uint8))


def differences(images, planar):
    return (images.int() - torch.stack(planar).movedim(1, -1)).abs()


def magnitudes(operation):
    """Those that torchvision chooses from, with equal chances."""
    make, is_signed = TRIVIAL._AUGMENTATION_SPACE[NAMES[operation]]
    values = make(31, *SIZE)
    values = np.zeros(1) if values is None else values.numpy()
    values = np.trunc(values.round(4)) if "Translate" in NAMES[operation] else values
    return np.concatenate([values, -values]) if is_signed else values


def by_torchvision(operation, image, amount):
    if operation == Operation.HUE:
        return v2.functional.adjust_hue(image, amount)
    return TRIVIAL._apply_image_or_video_transform(
        image, NAMES[operation], amount, InterpolationMode.NEAREST, TRIVIAL._fill
    )


def assert_alike(ours, theirs):
    for one, other in zip(np.transpose(ours), np.transpose(theirs), strict=True):
        assert ks_2samp(one, other, method="asymp").pvalue > 0.001


@both_passes
@pytest.mark.parametrize("operation", Operation, ids=lambda x: x.name)
def test_each_operation_gives_torchvisions_pixels(operation, passes):
    is_hue = operation == Operation.HUE
    amounts = np.linspace(-0.5, 0.5, 11) if is_hue else np.resize(magnitudes(operation), 62)[::4]
    images = pictures(len(amounts) + 1)
    images[1, ..., 0] = 77
    expected = [*map(by_torchvision, [operation] * 99, images.movedim(-1, 1), amounts.tolist())]
    expected = [each.clone() for each in (*expected, images[-1].movedim(-1, 0))]
    operations = np.array([operation] * len(amounts) + [Operation.IDENTITY])

    editing.apply(Edit(operations, np.append(amounts, 0)), images, passes)

    # A point that lies between two pixels may round to either.
    ties = 0.002 if operation.name.startswith(("SHEAR", "ROTATE")) else 0
    found = differences(images, expected)
    assert (found > 1).float().mean() <= ties
    assert (found > 0).float().mean() < (0.3 if is_hue else 0.05)


@both_passes
def test_a_resized_crop_gives_torchvisions_pixels(passes):
    images, boxes = pictures(20), Draws(Train(resized_crop=0.01), SIZE, 0, 0).crops(20)
    boxes[:2] = [0, 0, *SIZE], [19, 35, 1, 1]
    expected = [
        v2.functional.resized_crop(image, *box, SIZE)
        for image, box in zip(images.movedim(-1, 1), boxes.tolist(), strict=True)
    ]
    assert differences(editing.resized(images, boxes, passes), expected).max() <= 1


def test_the_kernel_picks_the_same_pixels():
    clips = pictures(6).unflatten(0, (3, 2))
    rows, columns = (torch.randint(side, (3, side)) for side in SIZE)
    assert cpu_kernels.pick(clips, rows, columns).equal(tensor_ops.pick(clips, rows, columns))


@pytest.mark.parametrize("least", [0.08, 0.9])
def test_crops_are_drawn_as_torchvision_draws_them(least):
    torch.manual_seed(0)
    crop = v2.RandomResizedCrop(SIZE, (least, 1), (1.8 * 3 / 4, 1.8 * 4 / 3))
    image = torch.empty(3, *SIZE)
    theirs = [[*crop.make_params([image]).values()] for _ in range(1_500)]
    assert_alike(Draws(Train(resized_crop=least), SIZE, 0, 0).crops(20_000), theirs)


def test_trivial_augment_draws_each_operation_and_bin_equally_often():
    (edit,) = Draws(Train(trivial_augment=True), SIZE, 0, 0).edits(140_000)
    assert np.bincount(edit.operations) == pytest.approx([10_000] * 14, rel=0.04)
    for operation in NAMES:
        ours, theirs = (
            x.astype(float).round(4)
            for x in (edit.amounts[edit.operations == operation], magnitudes(operation))
        )
        assert set(ours) == set(theirs)
        assert ks_2samp(ours, theirs, method="asymp").statistic < 0.02


def test_colour_jitter_is_drawn_as_torchvision_draws_it():
    torch.manual_seed(0)
    jitter = v2.ColorJitter(0.4, 0.4, 0.4, 0.1)
    theirs = np.array([[*jitter.make_params([]).values()][1:] for _ in range(1_500)]) - [1, 1, 1, 0]
    edits = Draws(Train(colour_jitter=0.4), SIZE, 0, 0).edits(24_000)
    operations = np.stack([edit.operations for edit in edits], axis=1)
    amounts = np.stack([edit.amounts for edit in edits], axis=1)
    order = Operation.BRIGHTNESS, Operation.CONTRAST, Operation.SATURATION, Operation.HUE
    assert_alike(np.stack([amounts[operations == each] for each in order], axis=1), theirs)
    orders = Counter(map(tuple, operations.tolist()))
    assert [*orders.values()] == pytest.approx([1_000] * 24, rel=0.12)


def test_mixes_are_drawn_as_torchvision_draws_them():
    torch.manual_seed(0)
    mixup, cutmix, batch = v2.MixUp(alpha=0.4), v2.CutMix(alpha=1.0), [torch.empty(2, 3, *SIZE)]
    draws = Draws(Train(**ALL_ON), SIZE, 0, 0)
    mixes = np.array([draws.mix() for _ in range(3_000)])
    blends = ~mixes[:, 1:].any(axis=1)
    assert blends.mean() == pytest.approx(0.5, abs=0.03)
    assert_alike(mixes[blends, :1], [[mixup.make_params(batch)["lam"]] for _ in range(1_000)])
    boxes = [cutmix.make_params(batch)["box"] for _ in range(1_000)]
    assert_alike(mixes[~blends][:, [2, 1, 4, 3]], boxes)


@pytest.mark.parametrize("frames", [(), (2,)])
def test_mixing_gives_torchvisions_inputs_and_loss(frames):
    inputs, labels, logits = torch.randn(5, *frames, 3, *SIZE), torch.arange(5), torch.randn(5, 5)
    cases = [
        (v2.MixUp, {"lam": 0.3}, [0.3, 0, 0, 0, 0]),
        (v2.CutMix, {"box": (4, 2, 22, 12), "lam_adjusted": 0.75}, [1.0, 2, 4, 12, 22]),
    ]
    for kind, drawn, mix in cases:
        given = drawn | {"labels": labels, "batch_size": 5}
        if frames:
            inputs = tv_tensors.Video(inputs)
        expected, soft = (kind(num_classes=5).transform(x, given) for x in (inputs, labels))
        found, targets = mixed(inputs.data.movedim(-3, 1), labels, torch.tensor(mix))
        assert_close(found.movedim(1, -3), expected.data)
        loss = torch.nn.functional.cross_entropy(logits, soft, label_smoothing=0.1)
        assert_close(cross_entropy(logits, targets, 0.1, None), loss)


def test_draws_follow_the_seed_and_epoch_but_no_other_augmentation_nor_the_batch_size():
    def draws(seed=0, epoch=0, **settings):
        return Draws(Train(**settings), SIZE, seed, epoch)

    every = draws(**ALL_ON)
    crops, edits, mixes = zip(
        *((every.crops(4), every.edits(4), every.mix()) for _ in range(20)), strict=True
    )
    crops, amounts = np.vstack(crops), np.hstack([[x.amounts for x in each] for each in edits])
    assert np.array_equal(crops, draws(resized_crop=0.3).crops(80))
    assert np.array_equal(amounts[0], draws(trivial_augment=True).edits(80)[0].amounts)
    assert np.array_equal(amounts[1:], [x.amounts for x in draws(colour_jitter=0.4).edits(80)])
    alone = draws(mixup=0.4), draws(cutmix=1)
    assert all(mix.tolist() in [each.mix().tolist() for each in alone] for mix in mixes)
    for other in (draws(seed=1, **ALL_ON), draws(epoch=1, **ALL_ON)):
        assert not np.array_equal(crops, other.crops(80))


def described(channels, size=SIZE):
    return Input.model_construct(shape=[channels, *size], mean=[0] * channels, std=[1] * channels)


@both_passes
@pytest.mark.parametrize("size", [SIZE, (1, 2)])
def test_all_frames_of_a_clip_get_the_same_draws_and_grey_stays_grey(passes, size):
    clips = pictures(60, size)[:, None, ..., :1].repeat(1, 2, 1, 1, 3)
    each = Augmenter(described(3, size), Train(**ALL_ON), CPU, passes)
    begun = each.begin(clips.clone(), each.draws(0, 0))
    inputs, _ = each.finish(torch.arange(60), torch.zeros(60, 5, dtype=torch.long), *begun)
    assert inputs.equal(inputs[:, :1, :1].expand(60, 3, 2, *size))
    assert not begun[0].equal(clips)


@test_fake_cuda.pytestmark
@pytest.mark.parametrize(("channels", "frames"), [(3, ()), (1, (2,))])
def test_augmentation_and_loss_stay_on_the_gpu_and_never_wait(monkeypatch, channels, frames):
    cuda = test_fake_cuda.CUDA

    def to_device(array, device):
        return torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), device=device)

    for module in (augmenter, editing):
        monkeypatch.setattr(module, "to_device", to_device)
    monkeypatch.setattr(torch, "tensor", lambda x, device: torch.empty(len(x), device=device))
    train = Train(**ALL_ON | {"colour_jitter": 0}, cutout=4)
    before, within = ReplayCheck(cuda), ReplayCheck(cuda)
    with FakeTensorMode():
        each = Augmenter(described(channels), train, cuda)
        pixels = torch.empty(99, *frames, *SIZE, 3, dtype=torch.uint8, device=cuda)
        targets = torch.empty(99, *frames, dtype=torch.long, device=cuda)
        with before.watching():
            begun = each.begin(pixels, each.draws(0, 0))
            hue = Edit(np.full(99, Operation.HUE), np.zeros(99))
            editing.apply(hue, pixels.flatten(0, -4), tensor_ops)
        with within.watching():
            inputs, targets = each.finish(targets, targets.new_empty(99, 5), *begun)
            cross_entropy(inputs.new_empty(99, 7, *frames), targets, 0.1, inputs.new_empty(7))
    assert (inputs.device, inputs.shape) == (cuda, (99, channels, *frames, *SIZE))
    assert inputs.movedim(1, -1).is_contiguous()
    assert (before.objection, within.objection) == (None, None)
