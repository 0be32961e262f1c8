"""What `--dry-run` understood of a set of videos."""

from collections import Counter

from rich.console import Group
from rich.table import Table
from rich.text import Text

from engine.data.splits import SPLITS
from engine.data.videos.survey import Survey
from hsx_tui.views.phase_scores import figures_table
from hsx_tui.views.ribbons import phase_label
from hsx_tui.views.text import plain


def survey_view(survey: Survey) -> Group:
    frames = sum(len(video.labels) for video in survey.videos)
    megabytes = frames * survey.size**2 * 3 / 1e6
    formats = Counter(video.label_format for video in survey.videos)
    lines = [
        f"{len(survey.videos)} {'synthetic ' if survey.synthetic else ''}videos at "
        f"{survey.fps:.4g} fps and {survey.size} × {survey.size} pixels: {frames:,} frames, "
        f"{megabytes:,.0f} MB in the cache.",
        "Labels: " + ", ".join(f"{name} ({count})" for name, count in formats.items()) + ".",
        *survey.notes,
    ]
    return Group(_counts_table(survey), Text(), *map(plain, lines))


def survey_document(survey: Survey) -> dict[str, object]:
    """The same for `--json`."""
    splits = {}
    for split in SPLITS:
        *counts, unlabelled = survey.frames_by_phase(split)
        frames = sum(counts) + unlabelled
        splits[split] = {
            "videos": [video.name for video in survey.of_split(split)],
            "frames": frames,
            "minutes": frames / survey.fps / 60,
            "frames_by_phase": dict(zip(survey.phases, counts, strict=True)),
            "unlabelled_frames": unlabelled,
        }
    about = {"synthetic": survey.synthetic, "fps": survey.fps, "size": survey.size}
    formats = {video.name: video.label_format for video in survey.videos}
    labels = {"phases": survey.phases, "label_formats": formats}
    return {**about, **labels, "splits": splits, "notes": survey.notes}


def _counts_table(survey: Survey) -> Table:
    def amount(frames: int) -> Text:
        return Text.assemble(f"{frames:,}", (f" {frames / survey.fps / 60:6.2f} min", "dim"))

    counts = [survey.frames_by_phase(split) for split in SPLITS]
    table = figures_table("Frames and minutes", "phase", *SPLITS)
    for index, name in enumerate(survey.phases):
        table.add_row(phase_label(index, name), *(amount(column[index]) for column in counts))
    table.add_section()
    table.add_row("all", *(amount(sum(column)) for column in counts))
    table.add_row("unlabelled", *(f"{column[-1] / sum(column):.1%}" for column in counts))
    table.add_row("videos", *(str(len(survey.of_split(split))) for split in SPLITS))
    return table
