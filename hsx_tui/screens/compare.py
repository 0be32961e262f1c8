"""Several runs at once: their curves, results and differing settings, and verdicts across them."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from rich.console import RenderableType
from rich.text import Text

from engine.base.text import MISSING
from engine.records.guessing import (
    guess_score,
)
from engine.records.metrics import Metric
from engine.records.run import Run
from engine.records.score_text import (
    name_suffix,
    score_text,
    unit_suffix,
)
from engine.results.same_data import same_test_data
from engine.results.study import STUDY_COLUMNS, variant_row
from engine.spec.fields import Setting, settings
from engine.spec.writing import as_typed
from engine.store.reading import Follower
from hsx_tui.panes.curves import CurvesPane, TrialGroup, name_column
from hsx_tui.panes.pane import PagePane
from hsx_tui.panes.verdicts import VerdictsPane
from hsx_tui.screens.tabbed import TabbedScreen
from hsx_tui.views.tables import cell, spaced
from hsx_tui.views.text import plain, status_text, table
from hsx_tui.widgets.rows import RowsColumn, room_left

NamedRuns = Mapping[str, Run]
"""Runs by a name that tells them apart."""
LONGEST_VALUE = 200


class CompareScreen(TabbedScreen):
    def __init__(self, followers: Sequence[Follower]) -> None:
        names = [each.folder.notes().name or each.run.spec.name for each in followers]
        named = {
            name if names.count(name) == 1 else f"{name} {each.run.id}": each
            for name, each in zip(names, followers, strict=True)
        }
        self._runs = runs = {name: each.run for name, each in named.items()}
        side_by_side = "Each variant's scores, and its difference from its own run's reference."
        super().__init__(
            followers,
            {
                "Curves": lambda: _AllCurves(runs),
                "Results": lambda: PagePane(lambda *_: results_view(runs), side_by_side),
                "Settings": lambda: PagePane(
                    lambda *_: differences_view(runs), "Only the settings that differ."
                ),
                "Verdicts": lambda: VerdictsPane(named),
            },
        )

    def title_parts(self, width: int) -> tuple[Text, Text]:
        return plain(f"Compare {', '.join(self._runs)}", "bold"), Text()


class _AllCurves(CurvesPane):
    HELP = "The variants of every marked study, and the finalists of every marked search."

    def __init__(self, runs: NamedRuns) -> None:
        super().__init__(list(runs.values()))
        self._named = runs

    def groups(self) -> list[TrialGroup]:
        members = [
            (f"{name}: {variant}", trials, run)
            for name, run in self._named.items()
            for variant, trials in run.trials_by_variant().items()
            if variant in run.variants and trials
        ]
        return [TrialGroup(number, *member) for number, member in enumerate(members)]

    def columns(self, width: int) -> list[RowsColumn[TrialGroup]]:
        columns = [*self.readings(), *self.figure_columns("test", "delta")]
        if width >= 120:
            columns = [*self.figure_columns("seeds"), *columns, *self.figure_columns("interval")]
        return [name_column("run: variant", self.rows.items, room_left(width, columns)), *columns]


def results_view(runs: NamedRuns) -> RenderableType:
    results = table("", *runs)
    results.add_row("status", *(status_text(run.status) for run in runs.values()))
    results.add_row("result", *(plain(run.progress.headline) for run in runs.values()))
    results.add_section()
    results.add_row("", *(_headings(run.metric) for run in runs.values()))
    for name in dict.fromkeys(name for run in runs.values() for name in run.variants):
        results.add_row(plain(name), *(_score(run, name) for run in runs.values()))
    if any(guess_score(run) is not None for run in runs.values()):
        guesses = (
            Text(f"{score_text(x.metric, guess_score(x))} on test", "dim") for x in runs.values()
        )
        results.add_row(Text("guessing", "dim"), *guesses)
    tested = [run for run in runs.values() if run.data]
    answers = {same_test_data(*pair) for pair in combinations(tested, 2)}
    warning = None
    if False in answers:
        warning = plain("These runs were not tested on the same data.", "yellow")
    elif None in answers:
        warning = plain("Their records cannot tell whether the test data were the same.", "dim")
    return spaced(results, warning)


def _headings(metric: Metric) -> Text:
    unit = unit_suffix(metric)
    return Text(f"{'val' + unit:5}  test{unit}{name_suffix(metric)}", "dim")


def _score(run: Run, name: str) -> Text:
    if name not in run.variants:
        return Text(MISSING, "dim")
    row = variant_row(run, name, run.trials_by_variant()[name])
    val, test, delta, verdict = (
        cell(STUDY_COLUMNS[key], row) for key in ("val", "test", "delta", "verdict_text")
    )
    test.stylize("bold")
    return Text(" ").join(filter(None, [val + " ", test, delta, verdict]))


def differences_view(runs: NamedRuns) -> RenderableType:
    differences = table("setting", *runs)
    differences.columns[0].no_wrap = True
    for key, setting in settings().items():
        values = [_value(setting, run) for run in runs.values()]
        if len(set(values) - {None}) > 1 and key != "name":
            cells = [plain(value or MISSING) for value in values]
            for text in cells:
                text.truncate(LONGEST_VALUE, overflow="ellipsis")
            differences.add_row(Text(key, "cyan"), *cells)
    return differences if differences.rows else Text("Their settings are the same.")


def _value(setting: Setting, run: Run) -> str | None:
    """Return the setting's value as text, or None if it does not apply to this run."""
    return as_typed(setting.value_in(run.spec)) if setting.applies_to(run.spec) else None
