"""The config of a training that places a network on a search's front, or beside it."""

from engine.experiments.inputs import RunInputs
from engine.records.config import Attack, Setup, TrialConfig, TrialRole
from engine.spec import Spec


def measured_config(
    spec: Spec, inputs: RunInputs, setup: Setup, role: TrialRole, epochs: int, *, scaled: bool
) -> TrialConfig:
    """A candidate has a `screening` and a `promotion`. A rival's `probe` is under no limit."""
    search = spec.search
    # A genome's plan gives a candidate's multiply-adds, and a change in cost needs the latencies.
    wanted = set(search.weights.by_measure()) - {"flops"}
    wanted |= {"flops"} if search.space == "activations" or role == "probe" else set()
    wanted |= {"latency_ms"} if "scaled_cost_change" in wanted else set()
    if search.max_latency_ms and role == "promotion":
        wanted -= {"latency_ms"}  # It keeps the reading that let it train.
    elif search.max_latency_ms and not scaled:
        wanted |= {"latency_ms"}
    return (inputs.enlarged or inputs if scaled else inputs).config(
        spec,
        setup,
        train=setup.train.model_copy(update={"epochs": epochs}),
        role=role,
        measures=sorted(wanted),
        max_latency_ms=search.max_latency_ms if role == "screening" and not scaled else None,
        attack=Attack(method=search.attack, epsilon=search.epsilon, steps=search.attack_steps),
    )
