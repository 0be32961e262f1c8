"""Giving each traced call its name, stage, group and band, from the network's structure alone."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import groupby

from torch import Tensor, nn

from engine.models.sites import Site
from engine.models.tracing import Call, Trace, trace
from engine.spec.names import GATE

_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)
_SQUEEZE_EXCITE = re.compile(r"Squeeze(Excit|AndExcit)|^SE([A-Z][a-z]|$)")
STAGES_OF_A_UNIFORM_NETWORK = 4


def find_sites(model: nn.Module, example: Tensor, *, gates: bool = False) -> list[Site]:
    """Every site, in the order in which `model(example)` reaches them."""
    return list(locate_sites(model, example, gates=gates))


def locate_sites(model: nn.Module, example: Tensor, *, gates: bool = False) -> dict[Site, Call]:
    traced = trace(model, example)
    modules = dict(model.named_modules())
    calls = traced.calls
    blocks = [_block_of(call, modules) for call in calls]
    stages = _stages(traced, blocks)
    last_stage = max((stage for stage in stages if stage), default=0)
    repeats = Counter((call.owner, call.functional) for call in calls)
    seen_in_block: Counter[str] = Counter()
    located = {}
    for position, (call, block, stage) in enumerate(zip(calls, blocks, stages, strict=True)):
        if stage is None:
            is_stem = not any(stages[:position]) and (position == 0 or last_stage > 0)
            group, band = ("initial", "stem") if is_stem else ("head", "head")
        else:
            group = "first" if stage == 1 else "last" if stage == last_stage else "middle"
            band = _band(call, block, modules, seen_in_block)
        name = _name(call, repeated=repeats[call.owner, call.functional] > 1)
        located[Site(name, group, stage, band, call.activation)] = call
    return _with_gates(located, traced) if gates else located


def _with_gates(located: dict[Site, Call], traced: Trace) -> dict[Site, Call]:
    """A gate joins the stage of the site before it, so gates change no other site."""
    sites = {call: site for site, call in located.items()}
    found: dict[Site, Call] = {}
    group, stage = "initial", None
    for call in traced.with_gates:
        name = _name(call, repeated=call.total > 1)
        site = sites.get(call) or Site(name, group, stage, GATE, call.activation)
        found[site], group, stage = call, site.group, site.stage
    return found


def _name(call: Call, *, repeated: bool) -> str:
    name = f"{call.owner or 'forward'}:{call.written_as}" if call.functional else call.owner
    return f"{name}#{call.index + 1}" if repeated else name


def _band(call: Call, block: str | None, modules: dict[str, nn.Module], seen: Counter[str]) -> str:
    if any(_SQUEEZE_EXCITE.search(type(modules[name]).__name__) for name in call.within):
        return "se"
    if block is None:
        return "other"
    if call.after_sum:
        return "out"
    seen[block] += 1
    return "abc"[seen[block] - 1] if seen[block] <= 3 else "other"


def _block_of(call: Call, modules: dict[str, nn.Module]) -> str | None:
    """The innermost module around the call that is an item of a list and has its own `forward`."""
    for name in reversed(call.within):
        kind = type(modules[name]).__name__
        if (
            name
            and isinstance(modules[name.rpartition(".")[0]], _CONTAINERS)
            and type(modules[name]).forward is not nn.Sequential.forward
            and not _SQUEEZE_EXCITE.search(kind)
        ):
            if re.search("Stem|Head|Classifier", kind):
                return None
            if not re.search("NormAct|BnAct", kind):
                return name
    return None


def _stages(traced: Trace, blocks: list[str | None]) -> list[int | None]:
    """Each call's stage. A call between two blocks joins the stage before it."""
    in_order = list(dict.fromkeys(block for block in blocks if block))
    if not in_order:
        return _stages_without_blocks(traced.calls)
    stage_of = dict(zip(in_order, _stages_of_blocks(in_order, traced), strict=True))
    last_in_a_block = max(position for position, block in enumerate(blocks) if block)
    stages: list[int | None] = []
    current = None
    for position, block in enumerate(blocks):
        current = stage_of[block] if block else current
        stages.append(current if position <= last_in_a_block else None)
    return stages


def _stages_of_blocks(blocks: list[str], traced: Trace) -> list[int]:
    """Group blocks into stages by the list that holds them, else by map size, else in quarters."""
    by_list = _number_runs([block.rpartition(".")[0] for block in blocks])
    by_size = _number_runs([traced.output_sizes.get(block) for block in blocks])
    for stages in (by_list, by_size):
        if stages[-1] > 1:
            return stages
    count = min(STAGES_OF_A_UNIFORM_NETWORK, len(blocks))
    return [1 + position * count // len(blocks) for position in range(len(blocks))]


def _stages_without_blocks(calls: list[Call]) -> list[int | None]:
    """For a plain stack of layers: the first call is the stem, and map sizes make the stages."""
    last_map = max((position for position, call in enumerate(calls) if call.size), default=0)
    body = calls[1 : last_map + 1]
    stages: list[int | None] = [None] * len(calls)
    sizes: list[tuple[int, ...]] = []
    for call in body:  # Squeeze-and-excitation works on one pixel, but starts no new stage.
        pooled = set(call.size) <= {1}
        sizes.append(sizes[-1] if pooled and sizes else call.size)
    stages[1 : last_map + 1] = _number_runs(sizes)
    return stages


def _number_runs(keys: Sequence[Hashable]) -> list[int]:
    return [number for number, (_, run) in enumerate(groupby(keys), 1) for _ in run]
