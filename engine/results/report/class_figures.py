"""Figures by class: the confusion matrix, and a variant's gains and losses."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import PowerNorm
from numpy.typing import NDArray

from engine.records.class_counts import percent
from engine.results.class_changes import Changes
from engine.results.report.drawing import COLOURS, GREY, label, new_figure, save_figure
from engine.results.report.page import SavedFigure

MOST_WITH_FIGURES, MOST_WITH_NAMES = 20, 40
LONGEST_CLASS = 28
CHANGES_AT_EACH_END = 10
_MARKS = {"won": ("^", COLOURS[3]), "lost": ("v", COLOURS[4]), "": ("o", COLOURS[0])}


def confusion_figure(
    classes: Sequence[str], confusion: NDArray[np.int64], whose: str
) -> SavedFigure:
    count = len(classes)
    shares = percent(confusion, confusion.sum(axis=1, keepdims=True))
    names = [label(name, LONGEST_CLASS) for name in classes]
    longest = max(map(len, names))
    figure = new_figure(min(7.0, 2.0 + 0.3 * count + 0.04 * longest))
    figure.set_layout_engine("compressed")
    axes = figure.subplots()
    # The root keeps the mistakes, which are mostly small shares, from fading into white.
    image = axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 100), interpolation="none")
    figure.colorbar(image, label="% of the true class", ticks=[0, 5, 25, 50, 100])
    axes.set(xlabel="predicted class", ylabel="true class")
    axes.spines[:].set_visible(False)
    if count <= MOST_WITH_NAMES:
        angle, side = (45, "right") if longest > 3 else (0, "center")
        axes.set_xticks(range(count), names, rotation=angle, ha=side, rotation_mode="anchor")
        axes.set_yticks(range(count), names)
        axes.tick_params(length=0, labelsize=9 if count <= MOST_WITH_FIGURES else 7)
    for true, predicted in np.argwhere(confusion) if count <= MOST_WITH_FIGURES else ():
        share = shares[true, predicted]
        text, colour = f"{share:.0f}" if share >= 1 else "<1", "white" if share > 40 else "black"
        axes.text(predicted, true, text, ha="center", va="center", color=colour, size=8)
    caption = f"Test confusions of {whose}, in percent of each true class."
    caption += " Classes go by their numbers, from 0." * (count > MOST_WITH_NAMES)
    return save_figure(figure, "confusion", caption)


def changes_figure(changes: Changes, variant: str, reference: str, number: int) -> SavedFigure:
    rows, caption = changes.rows, f"{variant} against {reference}, class by class"
    if len(rows) > 2 * CHANGES_AT_EACH_END:
        caption += f": the {CHANGES_AT_EACH_END} highest and lowest of {len(rows):,}"
        rows = rows[:CHANGES_AT_EACH_END] + rows[-CHANGES_AT_EACH_END:]
    figure = new_figure(0.9 + 0.22 * len(rows))
    axes = figure.subplots()
    axes.axvline(0, color=GREY, linewidth=1)
    for place, row in enumerate(rows):
        marker, colour = _MARKS[row["outcome"]]
        axes.plot(row["by_seed"], [place] * changes.seeds, ".-", color=GREY, linewidth=0.6)
        axes.plot([row["change"]], [place], marker, color=colour, markersize=5)
    names = [f"{label(row['class'], LONGEST_CLASS)} ({row['count']:,})" for row in rows]
    axes.set_yticks(range(len(rows)), names)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    axes.set_xlabel(f"test recall of {label(variant)} less that of {label(reference)}, in points")
    caption += (
        ". A grey dot is one seed, and the mark is their mean: ▲ won, ▼ lost. "
        "Brackets hold the number of test examples. "
        f"{changes.summary}"
    )
    return save_figure(figure, f"classes-{number}", caption)
