"""What a run's trials so far commit its later ones to, so that all can be compared."""

from dataclasses import dataclass

from engine.base.errors import BadInput
from engine.records.run import Run

CPU = "cpu"


@dataclass(frozen=True)
class Commitments:
    precision: str | None = None
    """What `train.precision = "auto"` stands for in this run."""
    kind: str | None = None
    """The kind of device that it last trained on: a GPU's name, or `CPU`."""
    needs_kind: bool = False
    """Whether it has latencies from that kind of device, and more to compare with them."""

    def refusal(self, causes: str) -> BadInput:
        """The error for a run that needs its kind of device, and has none."""
        return BadInput(
            f"this search has measured latencies on {self.kind}, and those of another device "
            f"cannot be compared with them; resume it on {self.kind}. {causes}".strip()
        )


def commitments_of(run: Run) -> Commitments:
    trained = [trial for trial in run.trials.values() if trial.outcome]
    timed = [x for x in trained if x.outcome and "latency_ms" in x.outcome.measured]
    kind = next((CPU if x.device == CPU else x.gpu for x in reversed(timed or trained)), None)
    # A search's variants are its finalists and rivals, whose trials measure nothing.
    return Commitments(run.precision, kind, needs_kind=bool(kind and timed and not run.variants))
