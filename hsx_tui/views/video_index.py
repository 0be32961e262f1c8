"""What `--dry-run` understood of a set of videos."""

import math
from collections import Counter

from rich.console import Group
from rich.table import Table
from rich.text import Text

from engine.base.text import counted
from engine.data.splits import SPLITS
from engine.data.videos.feature_cache import VALUE
from engine.data.videos.indexing import VideoIndex
from engine.spec.sizes import sides_of, size_text
from hsx_tui.views.phase_scores import figures_table
from hsx_tui.views.ribbons import phase_label
from hsx_tui.views.text import plain


def videos_view(index: VideoIndex) -> Group:
    frames = sum(len(video.labels) for video in index.videos)
    if index.width:
        frame_bytes, holding = index.width * VALUE.itemsize, counted(index.width, "feature")
    else:
        frame_bytes = math.prod(sides_of(index.size)) * 3
        holding = f"{size_text(index.size)} pixels"
    rate = f"at {index.fps:.4g} fps and" if index.rate_is_known else "of"
    formats = Counter(video.label_format for video in index.videos)
    lines = [
        f"{len(index.videos)} {'synthetic ' if index.synthetic else ''}videos {rate} {holding}: "
        f"{frames:,} frames, {frames * frame_bytes / 1e6:,.0f} MB in the cache.",
        "Labels: " + ", ".join(f"{name} ({count})" for name, count in formats.items()) + ".",
        *index.notes,
    ]
    return Group(_counts_table(index), Text(), *map(plain, lines))


def videos_document(index: VideoIndex) -> dict[str, object]:
    """Describe the videos for `--dry-run --json`."""
    splits = {}
    for split in SPLITS:
        *counts, unlabelled = index.frames_by_phase(split)
        frames = sum(counts) + unlabelled
        splits[split] = {
            "videos": [video.name for video in index.of_split(split)],
            "frames": frames,
            "minutes": frames / index.fps / 60 if index.rate_is_known else None,
            "frames_by_phase": dict(zip(index.phases, counts, strict=True)),
            "unlabelled_frames": unlabelled,
        }
    about = {
        "synthetic": index.synthetic,
        "fps": index.fps,
        "rate_is_known": index.rate_is_known,
        "size": None if index.width else index.size,
        "features": index.width,
    }
    formats = {video.name: video.label_format for video in index.videos}
    labels = {"phases": index.phases, "label_formats": formats}
    return {**about, **labels, "splits": splits, "notes": index.notes}


def _counts_table(index: VideoIndex) -> Table:
    def amount(frames: int) -> Text:
        minutes = f" {frames / index.fps / 60:6.2f} min" * index.rate_is_known
        return Text.assemble(f"{frames:,}", (minutes, "dim"))

    counts = [index.frames_by_phase(split) for split in SPLITS]
    table = figures_table("Frames" + " and minutes" * index.rate_is_known, "phase", *SPLITS)
    for number, name in enumerate(index.phases):
        table.add_row(phase_label(number, name), *(amount(column[number]) for column in counts))
    table.add_section()
    table.add_row("all", *(amount(sum(column)) for column in counts))
    table.add_row("unlabelled", *(f"{column[-1] / sum(column):.1%}" for column in counts))
    table.add_row("videos", *(str(len(index.of_split(split))) for split in SPLITS))
    return table
