"""What `--dry-run` understood of a set of videos."""

from collections import Counter

from rich.console import Group
from rich.table import Table
from rich.text import Text

from engine.data.splits import SPLITS
from engine.data.videos.indexing import VideoIndex
from hsx_tui.views.phase_scores import figures_table
from hsx_tui.views.ribbons import phase_label
from hsx_tui.views.text import plain


def videos_view(video_index: VideoIndex) -> Group:
    frames = sum(len(video.labels) for video in video_index.videos)
    megabytes = frames * video_index.size**2 * 3 / 1e6
    formats = Counter(video.label_format for video in video_index.videos)
    lines = [
        f"{len(video_index.videos)} {'synthetic ' if video_index.synthetic else ''}videos at "
        f"{video_index.fps:.4g} fps and {video_index.size} × {video_index.size} pixels: {frames:,} frames, "
        f"{megabytes:,.0f} MB in the cache.",
        "Labels: " + ", ".join(f"{name} ({count})" for name, count in formats.items()) + ".",
        *video_index.notes,
    ]
    return Group(_counts_table(video_index), Text(), *map(plain, lines))


def videos_document(video_index: VideoIndex) -> dict[str, object]:
    """The same for `--json`."""
    splits = {}
    for split in SPLITS:
        *counts, unlabelled = video_index.frames_by_phase(split)
        frames = sum(counts) + unlabelled
        splits[split] = {
            "videos": [video.name for video in video_index.of_split(split)],
            "frames": frames,
            "minutes": frames / video_index.fps / 60,
            "frames_by_phase": dict(zip(video_index.phases, counts, strict=True)),
            "unlabelled_frames": unlabelled,
        }
    about = {"synthetic": video_index.synthetic, "fps": video_index.fps, "size": video_index.size}
    formats = {video.name: video.label_format for video in video_index.videos}
    labels = {"phases": video_index.phases, "label_formats": formats}
    return {**about, **labels, "splits": splits, "notes": video_index.notes}


def _counts_table(video_index: VideoIndex) -> Table:
    def amount(frames: int) -> Text:
        return Text.assemble(f"{frames:,}", (f" {frames / video_index.fps / 60:6.2f} min", "dim"))

    counts = [video_index.frames_by_phase(split) for split in SPLITS]
    table = figures_table("Frames and minutes", "phase", *SPLITS)
    for index, name in enumerate(video_index.phases):
        table.add_row(phase_label(index, name), *(amount(column[index]) for column in counts))
    table.add_section()
    table.add_row("all", *(amount(sum(column)) for column in counts))
    table.add_row("unlabelled", *(f"{column[-1] / sum(column):.1%}" for column in counts))
    table.add_row("videos", *(str(len(video_index.of_split(split))) for split in SPLITS))
    return table
