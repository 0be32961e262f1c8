"""The loss of a temporal network: every stage's cross-entropy, and MS-TCN's smoothing term."""

from torch import Tensor
from torch.nn import functional

LARGEST_PENALISED_JUMP = 4.0
"""A larger change of a log-probability is taken for a true boundary, and costs no more."""


def temporal_loss(logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
    """`logits` is (stages, 1, classes, T), and the stages' losses are summed.

    `targets` is (T, classes): each frame's weight on each class. It already holds any mixing, label
    smoothing and class weights, is zero for an unlabelled frame, and sums to 1 over the video.
    """
    # Time stays the last axis, since a few classes are too short a run for vector instructions.
    logs = functional.log_softmax(logits.squeeze(1).float(), dim=1)
    loss = -(logs * targets.T.contiguous()).sum()
    if smoothing and logs.shape[2] > 1:
        jumps = logs[..., 1:] - logs.detach()[..., :-1]
        jumps = jumps.square().clamp(max=LARGEST_PENALISED_JUMP**2)
        loss = loss + smoothing * len(logs) * jumps.mean()
    return loss
