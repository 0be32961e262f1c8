"""Digests by which a trial of one run is found from another."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from engine.records.config import TrialConfig
from engine.records.network import Network
from engine.records.run import Run, Trial
from engine.spec.paths import short_name
from engine.spec.runtimes import INT8

LENGTH_IN_THE_INDEX = 8
"""The index only narrows down the runs to open, so it keeps the start of each digest."""


def trial_key(config: TrialConfig, environment: str) -> str:
    """It is equal for trials that give the same numbers, wherever their files lie."""
    fields = config.model_dump(mode="json")
    fields["network"] |= _without_places(config.network)
    del fields["input"]["split"]["source"], fields["input"]["split"]["groups"]
    fields["runtime"] = config.runtime == INT8  # The others differ only in a latency, timed anew.
    return _digest([fields, environment])


def pace_key(network: Network, shape: list[int], environment: str) -> str:
    """It is equal for trials that take about as long for each example."""
    stock = _without_places(network)["model"]
    size = network.tcn and network.tcn.model_dump()
    return _digest([stock, network.genome, size, network.head, shape, environment])


def backbone_key(config: TrialConfig) -> str:
    """It is equal for trials whose backbones give the same features of the same frames."""
    backbone = _without_places(config.network)["backbone"]
    digests = [config.digests.get(name) for name in ("backbone", "backbone code")]
    is_causal = config.network.causal and len(backbone["shape"]) == 4
    return _digest([backbone, digests, is_causal])


def keyed_trials(run: Run) -> Iterator[tuple[str, Trial]]:
    """Each of a study's trials that has a result, under its keys.

    Divergence is a result too. To train only those trials again would favour an unstable variant.
    """
    for trial in run.trials.values() if run.spec.kind == "study" else ():
        config, environment = trial.config, trial.environment
        if config and environment and not run.is_due(trial.id):
            yield trial_key(config, environment), trial
            if trial.outcome and trial.planned_epochs:
                yield pace_key(config.network, config.input.shape, environment), trial


def _without_places(network: Network) -> dict[str, Any]:
    """The digest of the user's code stands for its path, and a genome for its name."""
    backbone = network.backbone and network.backbone.model_dump(exclude={"weights", "run"})
    if network.backbone and backbone:
        backbone["network"] |= _without_places(network.backbone.network)
    return {
        "backbone": backbone,
        "model": short_name(network.model) if network.genome is None else "",
        "swaps": {site: short_name(name) for site, name in network.swaps.items()},
    }


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
