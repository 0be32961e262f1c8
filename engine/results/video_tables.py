"""The tables of scores by video and by phase. Details are left out where a page is narrow."""

from collections.abc import Collection
from dataclasses import replace

from engine.base.text import MISSING, counted
from engine.records.metrics import ACCURACY, METRICS, Metric, phase_metrics
from engine.records.run import Run
from engine.results.by_video import PER_VIDEO, SEGMENT_COUNTS, VideoScores, recorded_scores
from engine.results.phases import Results, mean_figures
from engine.results.tables import Cell, Column, Row, Table

_VIDEO_DETAILS = {"precision", "recall", "phase_f1"}
_SPREADS = {
    "mean": "mean",
    "sd_videos": "sd videos",
    "sd_seeds": "sd seeds",
    "mean_of_phases": "mean of phases",
    "sd_phases": "sd phases",
}


def run_tables(
    run: Run, results: Results, variant: str, most_videos: int | None = None
) -> list[Table]:
    """Every variant's means, and then one variant's spreads, phases and videos."""
    scores = recorded_scores(run, results[variant])
    whose = f"{variant}, {counted(scores.seeds, 'seed')}"
    return [
        *([variants_table(run, results)] if len(results) > 1 else []),
        spread_table(scores, whose),
        phase_table(scores, whose),
        video_table(scores, whose, run.metric, most_videos),
    ]


def variants_table(run: Run, results: Results) -> Table:
    rows: list[Row] = []
    for variant, seeds in results.items():
        means = mean_figures([seed.metrics for seed in seeds])
        if not phase_metrics(means):  # An earlier release stored none of these.
            means = {k: x["mean"] for k, x in recorded_scores(run, seeds).spreads().items()}
        rows.append({"variant": variant, **means})
    shown = phase_metrics(rows[0])
    columns = [Column(each.name, each.heading, each.brief) for each in shown]
    title = f"Test scores by phase and video, as means ({units(rows[0])})"
    return Table([Column("variant", "variant"), *columns], rows, title)


def spread_table(scores: VideoScores, whose: str = "") -> Table:
    spreads, rows = scores.spreads(), []
    for metric in video_metrics(scores):
        figures = {k: x if x is None else metric.brief(x) for k, x in spreads[metric.name].items()}
        name = metric.label.removesuffix(" by video")
        rows.append({"score": f"{name} ({metric.unit})", **figures})
    columns = [Column("score", "score"), *(Column(k, x, str) for k, x in _SPREADS.items())]
    table = Table(columns, rows, _titled("Means over videos, and their spread", whose))
    return table.without(["sd_seeds"] * (scores.seeds == 1))


def phase_table(scores: VideoScores, whose: str = "") -> Table:
    """The errors come without their sd, for lack of room. A row's `means` are its plain values."""
    shown = phase_metrics(scores.by_phase)
    rows = [
        row
        | {"means": {x.name: row[x.name]["mean"] for x in shown}}
        | {x.name: mean_cell(x, row[x.name]["mean"], row[x.name]["sd_videos"]) for x in shown}
        for row in scores.phase_rows()
    ]
    columns = [Column("name", "phase"), Column("videos", "videos", str, is_detail=True)]
    for each in shown:
        column = Column(each.name, each.heading, str, is_detail=each.name == "phase_f1")
        columns.append(replace(column, format=lambda cell: cell.text) if each.is_time else column)
    title = f"By phase, mean ± sd over videos ({units(scores.by_phase)})"
    return Table(columns, rows, _titled(title, whose))


def video_table(
    scores: VideoScores, whose: str = "", metric: Metric = ACCURACY, most: int | None = None
) -> Table:
    rows, by = scores.worst_first(metric)[:most], scores.ranking_metric(metric)
    columns = [Column("name", "video"), Column("frames", "frames", "{:,}".format)]
    details = _VIDEO_DETAILS
    if by.name in details:  # The score that ranks the videos takes the place of Jaccard.
        details = details - {by.name} | {"jaccard"}
    for each in video_metrics(scores):
        key = each.name.removesuffix(PER_VIDEO)
        columns.append(Column(key, short_heading(each), each.brief, is_detail=key in details))
    columns += [Column(k, x, segment_count, is_detail=True) for k, x in SEGMENT_COUNTS.items()]
    count = len(scores.videos)
    which = f"{len(rows)} of {count:,} videos" if len(rows) < count else "By video"
    title = f"{which}, worst {short_heading(by)} first ({units(scores.by_video)})"
    return Table(columns, rows, _titled(title, whose))


def video_metrics(scores: VideoScores) -> list[Metric]:
    """The metrics that the tables show for a video."""
    of_phases = phase_metrics(scores.by_video)
    return [
        METRICS["accuracy_per_video"],
        *(each for each in of_phases if not each.is_time),
        METRICS["edit"],
        METRICS["f1_50_per_video"],
        *(each for each in of_phases if each.is_time),
    ]


def short_heading(metric: Metric) -> str:
    return metric.heading.removesuffix(" by video")


def segment_count(mean: float) -> str:
    return f"{round(mean, 1):g}"


def mean_cell(metric: Metric, mean: float | None, sd: float | None) -> Cell:
    if mean is None:
        return Cell(MISSING)
    return Cell(metric.brief(mean), spread="" if sd is None else metric.brief(sd))


def units(names: Collection[str]) -> str:
    return f"%; errors in {phase_metrics(names)[-1].unit}"


def _titled(title: str, whose: str) -> str:
    return f"{title}: {whose}" if whose else title
