"""Progress and load, in a few cells."""

from rich.text import Text

SECONDS_SAMPLED = 0.3


def progress_bar(fraction: float, width: int) -> Text:
    done = round(min(max(fraction, 0), 1) * width)
    return Text.assemble(("━" * done, "cyan"), ("┄" * (width - done), "dim"))


def machine_load() -> list[Text]:
    """Read the load of the GPUs, the CPU and the memory. It blocks while it samples the CPU."""
    import psutil

    from engine.system.devices import visible_gpus

    memory = psutil.virtual_memory()
    gpus = visible_gpus()
    readings = []
    if gpus:
        loads = " ".join(f"{gpu.load}%" for gpu in gpus)
        used = _used(sum(gpu.free_bytes for gpu in gpus), sum(gpu.total_bytes for gpu in gpus))
        readings = [_meter("gpu", loads), Text(used)]
    cpu = _meter("cpu", f"{psutil.cpu_percent(interval=SECONDS_SAMPLED):.0f}%")
    return [*readings, cpu, _meter("memory", _used(memory.available, memory.total))]


def _used(free: int, total: int) -> str:
    return f"{(total - free) / 2**30:.1f}/{total / 2**30:.0f} GiB"


def _meter(name: str, reading: str) -> Text:
    return Text.assemble((f"{name} ", "dim"), reading)
