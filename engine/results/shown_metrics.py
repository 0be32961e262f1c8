"""Which scores go in a run's main tables, which have no room for all of them."""

from collections.abc import Collection

from engine.records.metrics import ACCURACY, METRICS, Metric, main_metrics


def leading_metrics(metric: Metric, known: Collection[str]) -> list[Metric]:
    """Among the `known` names: accuracy, the segment scores, and one more.

    That is the run's `metric`, or balanced accuracy if it is among the others already.
    """
    wanted = [ACCURACY, *(each for each in main_metrics(METRICS) if each.needs_video)]
    wanted.append(METRICS["balanced_accuracy"] if metric in wanted else metric)
    return [each for name, each in METRICS.items() if each in wanted and name in known]
