"""hsx from Python: run a spec, read a run, load a trained network, swap activations.

Only the functions that handle networks import torch.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.base.errors import BadInput
from engine.store.folder import RunFolder, runs_root
from engine.store.index import find_run

if TYPE_CHECKING:
    from torch import Tensor, nn

    from engine.experiments.study.outside_scores import SeedScores
    from engine.models.sites import Site
    from engine.records.predictions import Predictions
    from engine.records.run import Comparison
    from engine.results.trained import Trained

__all__ = [
    "BadInput",
    "Run",
    "find_sites",
    "open_run",
    "run",
    "score",
    "swap_activations",
    "verdicts",
]


@dataclass(frozen=True)
class Run:
    """A handle on a run, live or past."""

    path: Path

    @property
    def id(self) -> str:
        return self.path.name

    def results(self) -> dict[str, Any]:
        """The document that `hsx show RUN --json` prints."""
        from engine.results.document import document
        from engine.store.reading import load_run

        folder = RunFolder(self.path)
        return document(load_run(folder), folder.notes().name)

    def wait(self) -> Run:
        while RunFolder(self.path).is_alive():
            time.sleep(0.1)
        return self

    def stop(self) -> None:
        RunFolder(self.path).stop()

    def load_model(
        self, variant: str | None = None, seed: int | None = None, device: str = "cpu"
    ) -> Trained:
        """A variant's or finalist's trained network; by default the best on validation."""
        from engine.models.user_code import leave_namespace, restore_imports
        from engine.results.choice import choose
        from engine.results.trained import Trained
        from engine.store.reading import load_run

        folder = RunFolder(self.path)
        try:
            trained = Trained(choose(folder, load_run(folder), variant, seed), device)
        finally:
            leave_namespace()
        restore_imports(trained.module)
        return trained

    def export(
        self,
        to: str | Path,
        variant: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        curves: bool = False,
        fine: bool = False,
        predictions: bool = False,
        split: str = "test",
        by: str | None = None,
        int8: bool = False,
        force: bool = False,
    ) -> None:
        """Write what `hsx export` writes. `variant` may also name a search's candidate."""
        from engine.results.export import export_run

        flags = {"curves": curves, "fine": fine, "predictions": predictions, "force": force}
        export_run(
            RunFolder(self.path),
            Path(to),
            variant,
            None,
            labels=labels,
            split=split,
            by=by,
            int8=int8,
            **flags,
        )

    def report(
        self,
        to: str | Path,
        figures: str | Path | None = None,
        *,
        images: bool = False,
        force: bool = False,
    ) -> None:
        """Write the HTML report, and with `figures` each figure into that folder.

        With `images` it shows the most confident mistakes, with their files' and groups' names.
        """
        from engine.results.report import write_report

        drawn_to = Path(figures) if figures else None
        write_report(RunFolder(self.path), Path(to), drawn_to, images=images, force=force)

    def predictions(
        self,
        variant: str | None = None,
        seed: int | None = None,
        split: str = "test",
        decoder: str | None = None,
    ) -> Predictions:
        """A trial's true and predicted labels. On video, `decoder` decodes them afresh."""
        from engine.results.choice import choose_predictions

        return choose_predictions(RunFolder(self.path), variant, seed, split, decoder)


def run(
    spec: str | Path = "demo",
    settings: Mapping[str, Any] | None = None,
    *,
    runs: str | Path | None = None,
    wait: bool = True,
) -> Run:
    """Run a TOML file or a preset, with `settings` such as `{"train.epochs": 5}`.

    With `wait`, a run that fails raises an error, and Ctrl-C stops the run.
    """
    from engine.experiments.plan import make_plan
    from engine.runner.launch import launch
    from engine.spec.reading import build_spec, read_table
    from engine.spec.writing import as_typed
    from engine.store.reading import load_run

    texts = {key: as_typed(value) for key, value in (settings or {}).items()}
    folder = launch(make_plan(build_spec(read_table(spec), texts)), runs_root(runs))
    started = Run(folder.path)
    if wait:
        try:
            started.wait()
        except KeyboardInterrupt:
            started.stop()
            raise
        record = load_run(folder)
        if record.status in ("failed", "interrupted"):
            kind = BadInput if record.bad_input else RuntimeError
            raise kind(f"run {record.id}: {record.error or record.status}")
    return started


def open_run(name: str = "last", *, runs: str | Path | None = None) -> Run:
    """`name` is an id, a unique prefix, a name or `last`."""
    return Run(find_run(runs_root(runs), name).path)


def score(predictions: Predictions) -> dict[str, float]:
    """Every metric that applies to what `Run.predictions` returns."""
    from engine.records import metrics

    if not isinstance(predictions, metrics.Predictions):
        raise BadInput("hsx.score takes what Run.predictions returns; `hsx score` takes files")
    return metrics.score(predictions)


def verdicts(
    scores: Mapping[str, SeedScores],
    margin: float = 1.0,
    max_seeds: int = 10,
    against: str | None = None,
    *,
    lower_is_better: bool = False,
) -> dict[str, Comparison]:
    """Judge scores from any training code, given by variant and then by seed.

    Each variant but `against` gets a `verdict`, a `delta`, an `interval` and `wants_seed`. They
    hold however often you call this as seeds are added. By default, `against` is the variant
    called baseline, or else the first.
    """
    from engine.experiments.study.outside_scores import judge

    _, *others = judge(scores, margin, max_seeds, against, lower_is_better).items()
    return dict(others)


def find_sites(model: nn.Module, example: Tensor, *, gates: bool = False) -> list[Site]:
    """Every activation call of `model(example)`, with its group, stage and band.

    With `gates`, it also has the sigmoids and hard sigmoids that scale a map, in the band `gate`.
    """
    from engine.models import site_naming

    return site_naming.find_sites(model, example, gates=gates)


def swap_activations(
    model: nn.Module, example: Tensor, to: str | Mapping[str, str], where: str = "all"
) -> list[str]:
    """Put activation `to` at the sites that `where` selects, in place. Returns their names.

    `where` is a group, `group/band`, `stageN`, a module's path or a glob on site names. `to` may
    also give an activation for each site by its name, as the `swaps` of exported weights do.
    The swaps are first proved on a copy, so a refusal leaves `model` as it was.
    """
    import copy

    import torch

    from engine.genomes.activations import canonical
    from engine.models.proof import prove_swaps
    from engine.models.sites import select
    from engine.models.swap import swap_sites
    from engine.models.user_code import leave_namespace

    try:
        if isinstance(to, str):
            selected, name = select(find_sites(model, example, gates=True), where), canonical(to)
            swaps = {site.name: name for site in selected if site.activation != name}
            if not swaps:
                raise BadInput(f"no site in '{where}' has another activation than {name}")
        else:
            swaps = {site: canonical(name) for site, name in to.items()}
    except ValueError as error:
        raise BadInput(str(error)) from None
    batch = torch.cat([example, example]) if len(example) == 1 else example
    if batch.is_floating_point():  # An example of zeros would hide most faults.
        noise = torch.randn(batch.shape, generator=torch.Generator().manual_seed(0))
        batch = batch + noise.to(batch)
    try:
        prove_swaps(copy.deepcopy(model), swaps, batch)
        swap_sites(model, swaps, example)
    finally:
        leave_namespace()
    return list(swaps)
