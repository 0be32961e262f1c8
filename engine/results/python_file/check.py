"""Running a written file, to see that it takes hsx's weights and gives hsx's outputs."""

import sys
from collections.abc import Mapping
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor, nn

from engine.base.errors import describe_error
from engine.results.python_file.sources import Unwritable

TOLERANCE = 1e-5
"""The difference allowed from hsx's logits, as a share of the largest one."""


def check(code: str, own: nn.Module, weights: Mapping[str, Tensor], batch: Tensor) -> None:
    """`own` must hold `weights`. Both modes are compared, which changes its norms' statistics."""
    try:
        written = _build(code)
        written.load_state_dict(weights, strict=True)
        found = _outputs(written, batch)
    except Exception as error:
        raise Unwritable(f"the code that hsx wrote fails ({describe_error(error)})") from error
    for (mode, expected), logits in zip(_outputs(own, batch).items(), found.values(), strict=True):
        allowed = TOLERANCE * float(expected.nan_to_num(0, 0, 0).abs().max())
        if logits.shape != expected.shape or not logits.allclose(expected, 0, allowed, True):
            raise Unwritable(f"in {mode}, the code that hsx wrote gives other outputs than its own")


def _build(code: str) -> nn.Module:
    """The code gets a real file, since TorchScript and dataclasses look their source up."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "hsx_exported.py"
        path.write_text(code, encoding="utf-8")
        found = spec_from_file_location(path.stem, path)
        assert found and found.loader
        module = sys.modules[path.stem] = module_from_spec(found)
        found.loader.exec_module(module)
        model: nn.Module = module.build()
    return model


@torch.no_grad()
def _outputs(model: nn.Module, batch: Tensor) -> dict[str, Tensor]:
    outputs = {}
    for mode in ("evaluation", "training"):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            outputs[mode] = model.train(mode == "training")(batch.clone())
    return outputs
