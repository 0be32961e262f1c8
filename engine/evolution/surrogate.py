"""A Gaussian process that predicts one objective from what is known before training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.evolution.objectives import Array
from engine.evolution.space import Description

# Before any evidence, the share of variance that is put down to: a trend in size, a curve in
# size, the traits one by one, the traits in combination, and noise.
PRIOR_SHARES = np.array([0.4, 0.1, 0.35, 0.1, 0.05])
PRIOR_STRENGTH = 1.0
FITTING_STEPS = 6
LEVEL_VARIANCE = 1.0


@dataclass(frozen=True)
class Features:
    sizes: Array
    traits: Array

    def __getitem__(self, rows: Sequence[int]) -> "Features":
        return Features(self.sizes[list(rows)], self.traits[list(rows)])


class Encoder:
    """Centres and scales descriptions so that those it was made from have variance 1."""

    def __init__(self, descriptions: Sequence[Description]) -> None:
        sizes, traits = self._arrays(descriptions)
        self.size_centre = sizes.mean(axis=0)
        self.size_scale = np.maximum(sizes.std(axis=0), 0.05) * np.sqrt(sizes.shape[1])
        self.trait_centre = traits.mean(axis=0)
        self.trait_scale = np.sqrt(max(traits.var(axis=0).sum(), 0.5))

    def __call__(self, descriptions: Sequence[Description]) -> Features:
        sizes, traits = self._arrays(descriptions)
        return Features(
            (sizes - self.size_centre) / self.size_scale,
            (traits - self.trait_centre) / self.trait_scale,
        )

    @staticmethod
    def _arrays(descriptions: Sequence[Description]) -> tuple[Array, Array]:
        sizes = np.array([found.sizes for found in descriptions], dtype=float)
        traits = np.array([found.traits for found in descriptions], dtype=float)
        return np.log(np.maximum(sizes, 1e-12)), traits


def _kernels(first: Features, second: Features) -> Array:
    """Return the kernel matrices as (4, first, second), in the order of `PRIOR_SHARES`."""
    kernels = []
    for left, right in ((first.sizes, second.sizes), (first.traits, second.traits)):
        products = left @ right.T
        squared = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * products
        kernels += [products, np.exp(-squared / 2)]
    return np.array(kernels)


class Surrogate:
    def __init__(self, inputs: Features, targets: Array) -> None:
        self.inputs = inputs
        self.centre = targets.mean()
        self.scale = max(targets.std(), 1e-3)
        standard = (targets - self.centre) / self.scale
        kernels = np.concatenate([_kernels(inputs, inputs), np.eye(len(targets))[None]])
        self.shares = PRIOR_SHARES
        for step in range(FITTING_STEPS + 1):
            covariance = np.tensordot(self.shares, kernels, axes=1) + LEVEL_VARIANCE
            self.precision = np.linalg.inv(covariance)
            self.weights = self.precision @ standard
            if step < FITTING_STEPS:
                self.shares = self._better_shares(kernels)

    def _better_shares(self, kernels: Array) -> Array:
        """Take one of MacKay's fixed-point steps on the marginal likelihood, with a prior."""
        explained = self.shares**2 * (kernels @ self.weights @ self.weights)
        freedom = self.shares * np.tensordot(kernels, self.precision, axes=2)
        return (explained + PRIOR_STRENGTH * PRIOR_SHARES) / (freedom + PRIOR_STRENGTH)

    def predict(self, inputs: Features) -> tuple[Array, Array]:
        """Predict the mean and variance of what a training would measure."""
        trend, curve, single, combined, noise = self.shares
        cross = np.tensordot(self.shares[:-1], _kernels(inputs, self.inputs), axes=1)
        cross += LEVEL_VARIANCE
        prior = trend * (inputs.sizes**2).sum(axis=1) + single * (inputs.traits**2).sum(axis=1)
        prior += curve + combined + LEVEL_VARIANCE
        unknown = np.maximum(prior - ((cross @ self.precision) * cross).sum(axis=1), 0)
        return self.centre + self.scale * (cross @ self.weights), self.scale**2 * (unknown + noise)
