import json
from functools import partial

import pytest
import torch
from torch import nn
from typer.testing import CliRunner

from engine.accelerate import direct, matrix
from engine.base.child import ChildFailed
from engine.training.self_check import checks, comparisons, launch
from engine.training.self_check.networks import CLASSES, Sample
from engine.training.self_check.results import NETWORKS, Check
from hsx_tui.cli import doctor_train
from hsx_tui.cli.commands import app


def paths(precision="bf16"):
    def create():
        return nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.Flatten(), nn.Linear(32, CLASSES))

    return checks.Paths(Sample(create, (4, 3, 2, 2), torch.device("cpu")), precision)


def test_it_passes_on_the_cpu_and_skips_what_needs_a_gpu(hsx):
    report = hsx.json("doctor", "--train", "--device", "cpu")

    assert report["passed"] and "torch" in report["versions"]
    by_name = {(check["network"], check["path"]): check for check in report["checks"]}
    for network in NETWORKS:
        rewrites = by_name[network, "rewrites, fp32"]
        assert rewrites["status"] == "passed" and rewrites["plain_ms"] and rewrites["fast_ms"]
        assert by_name[network, "CUDA graph"]["status"] == "skipped"


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("factor", [1.05, torch.nan])
def test_a_rewrite_with_one_wrong_gradient_fails_and_is_named(precision, factor, monkeypatch):
    assert paths().rewrites(precision).status == "passed"

    def wrong(right, maps, weight, bias, geometry):
        weight = weight.clone()
        weight.register_hook(lambda gradient: gradient * factor)
        return right(maps, weight, bias, geometry)

    for route in (matrix, direct):
        monkeypatch.setattr(route, "convolve", partial(wrong, route.convolve))

    errors = comparisons.rewrite_errors(paths()._sample, precision)
    assert max(errors, key=errors.get) == "0 weight gradient"
    assert paths().rewrites(precision).status == "failed"


def test_mixed_precision_that_gives_another_result_fails(monkeypatch):
    assert paths().mixed_precision().status == "passed"

    def halved(layer, inputs):
        output = nn.functional.linear(inputs, layer.weight, layer.bias)
        return output if output.dtype == torch.float32 else output / 2

    monkeypatch.setattr(nn.Linear, "forward", halved)

    assert paths().mixed_precision().detail == "error 0.5, limit 0.1, in output"


def test_a_failure_sets_the_status_and_says_what_to_do(monkeypatch):
    def check_network(network, device):
        if network == "resnet18":
            raise ChildFailed("status -11")
        return [Check(network, "CUDA graph", "failed", "[b]stale", "train.rewrites=false")]

    monkeypatch.setattr(launch, "check_network", check_network)
    monkeypatch.setattr(doctor_train, "describe_device", lambda _: {"name": "", "precision": ""})
    arguments = ["doctor", "--train", "--device", "cpu"]

    shown, as_json = (CliRunner().invoke(app, arguments + extra) for extra in ([], ["--json"]))

    assert shown.exit_code == as_json.exit_code == 1
    assert shown.stdout.count("FAIL") == len(NETWORKS)
    for words in ("status -11", "[b]stale", "--set train.rewrites=false", "bug report"):
        assert words in shown.stdout
    assert json.loads(as_json.stdout)["passed"] is False


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--device", "cpu"], "add --train"),
        (["--train", "--device", "tpu"], "tpu"),
        (["--train", "--device", "cuda:99"], "cuda:99 was asked for"),
    ],
)
def test_a_wrong_device_is_refused(hsx, arguments, cause):
    assert cause in hsx("doctor", *arguments, status=2).stderr
