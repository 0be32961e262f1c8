"""What `hsx doctor` and `hsx predict` make of made-up GPUs."""

import os

import pytest

from engine.base.errors import BadInput
from engine.runner.diagnosis import gpu_problems
from engine.system import devices, remedies
from tests.gpus.mock import Card, gpus  # noqa: F401

# ruff: noqa: F811


@pytest.mark.parametrize(
    ("capability", "driver", "installed", "words"),
    [
        ((8, 0), 12020, "13.0", "whl/cu126"),
        ((7, 0), 13000, "13.0", "whl/cu126"),
        ((12, 0), 13000, "12.6", "whl/cu130"),
        ((8, 6), 13010, None, "whl/cu130"),
        ((12, 0), 12080, "13.0", "driver to 580"),
        ((8, 0), 11040, "13.0", "driver to 525 or later, then `pip"),
        ((3, 7), 11040, "13.0", "no build"),
        ((8, 0), 13000, "13.0", "torch suits this card"),
    ],
)
def test_the_remedy_names_the_build_for_the_card_and_the_driver(
    gpus, capability, driver, installed, words
):
    gpus.install(Card(capability=capability), driver_cuda=driver)
    assert words in remedies.remedy(devices.present_gpus()[0], installed)


def test_the_builds_have_the_kernels_that_torch_says_they_have():
    import torch

    if not hasattr(torch.cuda, "PYTORCH_RELEASES_CODE_CC"):
        pytest.skip("this torch does not list its builds")
    for build in remedies.BUILDS:
        kernels = torch.cuda.PYTORCH_RELEASES_CODE_CC["{}.{}".format(*build.cuda)]["x86_64"]
        assert divmod(min(kernels), 10) == build.oldest_card
        assert max(kernels) // 10 == build.newest_major


def test_the_doctor_tries_each_gpu_that_has_room(gpus):
    gpus.install(Card(mode="EXCLUSIVE_PROCESS", processes=1), Card("Tesla V100", (7, 0)))
    [problem] = gpu_problems(True, devices.present_gpus(), devices.visible_gpus())
    assert "cuda:1 (Tesla V100): RuntimeError: CUDA error: no kernel image" in problem.what
    assert "whl/cu126" in problem.remedy


def test_the_doctor_names_what_hides_a_gpu_from_torch(gpus, monkeypatch):
    gpus.install(Card())
    found = devices.present_gpus()
    monkeypatch.setattr(devices, "torch_cuda_version", lambda: None)
    assert "driver does not answer" in gpu_problems(True, [], [])[0].what
    assert "CUDA_VISIBLE_DEVICES" in gpu_problems(True, found, [])[0].what
    assert "built for the CPU only" in gpu_problems(True, found, found)[0].what


@pytest.mark.parametrize(
    ("allowed", "uuids"),
    [("0", ["MIG-0-0", "MIG-0-1"]), ("1", ["GPU-1"]), ("MIG-0-1", ["MIG-0-1"])],
)
def test_cuda_visible_devices_names_cards_and_slices(gpus, monkeypatch, allowed, uuids):
    gpus.install(Card(slices=[10, 10]), Card())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", allowed)
    assert [gpu.uuid for gpu in devices.visible_gpus()] == uuids


def test_prediction_takes_a_gpu_that_works_or_else_the_cpu(gpus, monkeypatch, caplog):
    monkeypatch.setattr(devices, "prove_in_child", lambda uuid: "bad" * (uuid == "GPU-0"))
    gpus.install(Card())
    assert devices.roomiest_device("auto") == "cpu"
    assert "cuda:0 (NVIDIA A100) cannot be used: bad" in caplog.text
    with pytest.raises(BadInput, match="cannot be used: bad"):
        devices.roomiest_device("cuda")
    gpus.install(Card(), Card(free_gb=30))
    assert devices.roomiest_device("auto") == "cuda"
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "GPU-1"
