"""Bringing a run that an earlier release stored up to the present format."""

from engine.records.base import FORMAT
from engine.records.run import Run


def migrate(run: Run) -> None:
    """Change `run` in place, after its event log has been applied."""
    if run.format == 1:
        # Its trials decayed all parameters, and those that a resume adds must match them.
        train = run.spec.train.model_copy(update={"decay_activations": True})
        run.spec = run.spec.model_copy(update={"train": train})
    run.format = FORMAT
