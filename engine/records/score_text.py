"""A run's metric in words and figures. Accuracy is the default, so it often goes unnamed."""

from engine.base.text import MISSING, points
from engine.records.metrics import ACCURACY, Metric


def decimals(metric: Metric) -> int:
    return len(metric.format(0.0).partition(".")[2])


def score_text(metric: Metric, value: float | None) -> str:
    """Write a score with its unit, as in `85.20%`."""
    return MISSING if value is None else metric.format(value) + " " * metric.is_time + metric.unit


def named_score(metric: Metric, value: float | None) -> str:
    """Write a score with the metric's name, unless that is accuracy, as in `85.20% AUC`."""
    return score_text(metric, value) + name_suffix(metric)


def name_suffix(metric: Metric) -> str:
    return "" if metric is ACCURACY else f" {metric.label}"


def in_metric(metric: Metric) -> str:
    return "" if metric is ACCURACY else f" in {metric.label}"


def unit_suffix(metric: Metric, separator: str = " ") -> str:
    return separator + metric.unit if metric.unit else ""


def difference_text(metric: Metric, value: float, fewer_decimals: int = 0) -> str:
    return f"{value:+.{decimals(metric) - fewer_decimals}f}"


def margin_text(metric: Metric, margin: float) -> str:
    """Write a margin, which the spec gives in points, in the metric's own unit."""
    if metric.is_time:
        return f"{margin * metric.point:g} {metric.unit}"
    return points(margin) if metric.unit else f"{margin * metric.point:g}"


def error_name(metric: Metric) -> str:
    """What a score's distance from its ideal is called."""
    if metric is ACCURACY:
        return "error"
    return f"error (100 − {metric.label})" if metric.higher_is_better else metric.label
