"""Running the self-check from a process that has no torch."""

from collections.abc import Iterator

from engine.base.child import ChildFailed, in_child
from engine.training.self_check.results import NETWORKS, Check


def run_checks(device: str) -> Iterator[Check]:
    """Give each network a process of its own, since a kernel's fault can end or spoil one."""
    for network in NETWORKS:
        try:
            yield from check_network(network, device)
        except ChildFailed as error:
            yield Check(network, "all paths", "failed", str(error))


@in_child
def check_network(network: str, device: str) -> list[Check]:
    from engine.training.self_check import checks

    return checks.check_network(network, device)


@in_child
def describe_device(device: str) -> dict[str, str]:
    from engine.training.self_check import checks

    return checks.describe_device(device)
