import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from engine.training.temporal_loss import temporal_loss


@pytest.mark.parametrize("frames", [1, 40])
def test_the_loss_and_its_gradient_are_those_of_ms_tcn(frames):
    torch.manual_seed(0)
    logits = (4 * torch.randn(3, 1, 5, frames)).requires_grad_()
    labels = torch.randint(5, (frames,))
    expected = 0
    for stage in logits[:, 0].mT:
        expected += functional.cross_entropy(stage, labels)
        if frames > 1:
            logs = stage.log_softmax(dim=1)
            expected += 0.15 * (logs[1:] - logs[:-1].detach()).abs().clamp(max=4).square().mean()

    found = temporal_loss(logits, functional.one_hot(labels, 5) / frames, 0.15)

    assert_close(found, expected)
    assert_close(torch.autograd.grad(found, logits), torch.autograd.grad(expected, logits))
