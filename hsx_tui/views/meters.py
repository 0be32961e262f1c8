"""Progress and load, in a few cells."""

from rich.text import Text

SECONDS_SAMPLED = 0.3


def progress_bar(fraction: float, width: int) -> Text:
    done = round(min(max(fraction, 0), 1) * width)
    return Text.assemble(("━" * done, "cyan"), ("┄" * (width - done), "dim"))


def machine_load() -> list[Text]:
    """The CPU, the memory, and each GPU. It blocks while it samples the CPU."""
    import psutil

    from engine.runner.machine import visible_gpus

    memory = psutil.virtual_memory()
    gpus = [
        _meter(gpu.label, f"{gpu.load}% {_used(gpu.free_bytes, gpu.total_bytes)}")
        for gpu in visible_gpus()
    ]
    cpu = _meter("cpu", f"{psutil.cpu_percent(interval=SECONDS_SAMPLED):.0f}%")
    return [*gpus, cpu, _meter("memory", _used(memory.available, memory.total))]


def _used(free: int, total: int) -> str:
    return f"{(total - free) / 2**30:.1f}/{total / 2**30:.0f} GiB"


def _meter(name: str, reading: str) -> Text:
    return Text.assemble((f"{name} ", "dim"), reading)
