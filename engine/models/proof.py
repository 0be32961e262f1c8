"""Proving that swaps change their activations and nothing else, in evaluation and in training."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from traceback import walk_stack
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import checkpoint
from torch.utils._pytree import tree_leaves

from engine.base.errors import BadInput, describe_error
from engine.genomes.activations import may_learn
from engine.models.outputs import Flow
from engine.models.site_naming import locate_sites
from engine.models.sites import dropped_result
from engine.models.swap import swap_sites
from engine.models.tracing import evaluating

MOST_TRAINING_PASSES = 20
"""A network that skips blocks at random may need several passes to reach every site."""


def prove_swaps(model: nn.Module, swaps: Mapping[str, str], batch: Tensor) -> None:
    """Make and test the swaps, raising BadInput at a fault. `model` is unusable afterwards."""
    found = locate_sites(model, batch[:1], gates=True).items()
    changed = {(call.owner, call.kind) for site, call in found if site.name in swaps}
    located = {
        x: call for x, call in found if not call.only_gates or (call.owner, call.kind) in changed
    }
    aliased = [x.name for x, call in located.items() if x.name in swaps and call.input_read_again]
    # The order of a module's calls matters only where they come to compute different functions.
    chosen = defaultdict(set)
    for site, call in located.items():
        name = swaps.get(site.name)
        chosen[call.owner].add(site.name if name and may_learn(name) else name)
    divided = [owner for owner, names in chosen.items() if len(names) > 1]
    stock = {call.owner: model.get_submodule(call.owner) for call in located.values()}
    gpus = [batch.device] if batch.is_cuda else []
    # Checkpointing warns of the passes that take no gradients.
    with torch.random.fork_rng(gpus), warnings.catch_warnings(action="ignore"):
        modes_agreed = bool(divided) and _modes_agree(model, batch)
        is_reordered = bool(divided) and not modes_agreed and _reorders(model, divided, batch)
        with _blaming_the_swap():
            placed = swap_sites(model, swaps, batch[:1])
            kept = set(model.modules())
            for owner, module in stock.items():
                if module not in kept:
                    module.register_forward_pre_hook(partial(_refuse_replaced, owner))
            if idle := idle_sites(model, placed, batch):
                raise dropped_result(idle[0])
            if aliased:
                raise BadInput(
                    f"site {aliased[0]} cannot be swapped: it works in place and the network reads "
                    "its input again, so a swap would change more than the activation. Use its "
                    "result there, or set inplace=False"
                )
            if is_reordered or (
                modes_agreed and not _modes_agree(model, batch) and not _is_random(placed)
            ):
                raise BadInput(
                    "after the swap, training and evaluation compute different functions, since "
                    "they call activations in another order; give each call a module of its own"
                )
            _prove_gradients(model, placed, batch)


def idle_sites(model: nn.Module, placed: Mapping[str, nn.Module], example: Tensor) -> list[str]:
    """Find the swapped sites whose result never reaches the output."""
    with evaluating(model):
        without_gradient = _unreached(model, placed, example)
        # A frozen part of the network passes on its values, but no gradient.
        return [name for name in without_gradient if not _matters(model, placed[name], example)]


@contextmanager
def _blaming_the_swap() -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(f"the swapped network raises {describe_error(error)}") from error


def _outputs(model: nn.Module, batch: Tensor) -> list[Tensor]:
    leaves = tree_leaves(model(batch.clone()))
    return [leaf for leaf in leaves if isinstance(leaf, Tensor) and leaf.is_floating_point()]


def _unreached(model: nn.Module, placed: Mapping[str, nn.Module], batch: Tensor) -> list[str]:
    """Find the sites that a backward pass does not reach.

    Each result is multiplied by a one. That saves a tensor for the backward pass, so torch also
    notices if a checkpointed part is repeated without its swaps.
    """
    ones = {module: batch.new_ones((), requires_grad=True) for module in placed.values()}
    with ExitStack() as hooks, torch.enable_grad():
        for module, one in ones.items():
            hook = module.register_forward_hook(lambda _, __, out, one=one: out.clone() * one)
            hooks.enter_context(hook)
        total = sum(output.sum() for output in _outputs(model, batch.detach().requires_grad_()))
        if isinstance(total, Tensor) and total.requires_grad:
            total.backward()
    return [name for name, module in placed.items() if ones[module].grad is None]


@torch.no_grad()
def _matters(model: nn.Module, module: nn.Module, batch: Tensor) -> bool:
    with module.register_forward_hook(lambda _, __, out: out * torch.nan):
        return any(output.isnan().any() for output in _outputs(model, batch))


@torch.no_grad()
def _modes_agree(model: nn.Module, batch: Tensor) -> bool:
    """Whether the network's own code gives one result in both modes, dropout and norms aside."""
    with evaluating(model):
        expected = _outputs(model, batch)
        for module in model.modules():
            module.training = any(module.children())
        found = _outputs(model, batch)
    return all(map(_is_close, expected[:1], found[:1]))


def _reorders(model: nn.Module, owners: list[str], batch: Tensor) -> bool:
    """Whether one of the `owners` gets the same activation inputs in another order in training."""
    evaluation, training = Flow(), Flow()
    evaluation.run(model.eval(), batch)
    training.run(model.train(), batch)
    orders = [(evaluation.activation_inputs[x], training.activation_inputs[x]) for x in owners]
    return any(one != other and Counter(one) == Counter(other) for one, other in orders)


def _refuse_replaced(name: str, *hook_arguments: Any) -> None:
    raise BadInput(
        f"site {name} cannot be swapped: the network also calls it through a plain list or another "
        "reference, which would keep the old activation; use an nn.ModuleList"
    )


def _is_random(placed: Mapping[str, nn.Module]) -> bool:
    """Whether an activation has parts, and so may differ between the modes by design."""
    return any(any(module.children()) for module in placed.values())


def _prove_gradients(model: nn.Module, placed: Mapping[str, nn.Module], batch: Tensor) -> None:
    """Each site must be used in training, and be repeated wherever a checkpoint repeats it."""
    seen: dict[nn.Module, list[Tensor]] = defaultdict(list)
    repeated: set[nn.Module] = set()
    is_forward = True

    def set_forward(value: bool, *hook_arguments: Any) -> None:
        nonlocal is_forward
        is_forward = value

    def check(name: str, module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if is_forward:
            seen[module].append(inputs[0].detach().clone())
            if _has_own_backward():
                repeated.add(module)
        elif not any(_is_close(inputs[0], earlier) for earlier in seen[module]):
            raise _wrong_gradients(name)

    model.train()
    model.register_forward_pre_hook(partial(set_forward, True))
    model.register_forward_hook(partial(set_forward, False))
    for module, name in {module: name for name, module in placed.items()}.items():
        module.register_forward_pre_hook(partial(check, name))
    unused = list(placed)
    for _ in range(MOST_TRAINING_PASSES):
        seen.clear()
        repeated.clear()
        for name in _unreached(model, placed, batch):
            if placed[name] in repeated:
                raise _wrong_gradients(name)
        if not (unused := [name for name in unused if placed[name] not in seen]):
            return
    raise BadInput(
        f"site {unused[0]} cannot be swapped: the network calls it only in evaluation, so it would "
        "be tested with an activation that it never trained with; leave the site out"
    )


def _has_own_backward() -> bool:
    """Whether the running code is inside a checkpoint or an `autograd.Function`."""
    # A Function leaves no Python frame, but it turns forward-mode gradients off.
    in_function = not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())
    return in_function or any(frame.f_globals is vars(checkpoint) for frame, _ in walk_stack(None))


def _wrong_gradients(site: str) -> BadInput:
    return BadInput(
        f"site {site} cannot be swapped: the backward pass does not repeat it in its place, so its "
        "gradients would be wrong; give each call a module of its own, outside any "
        "autograd.Function"
    )


def _is_close(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and torch.allclose(one, other, 1e-3, 1e-4, equal_nan=True)
