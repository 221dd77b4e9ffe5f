"""How often a headline's interval holds the true value, and how often noise passes for skill.

python -m benchmarks.intervals
"""

from typing import get_args

import numpy as np
from scipy.special import softmax

from annealed_engine.learners.classes import unit_costs
from annealed_engine.metrics.headline import HeadlineMetric, HeadlineSpec
from annealed_engine.metrics.summary import measure
from benchmarks.report import publish

ROWS, REPEATS, POPULATION = 500, 400, 400_000


def headline(metric, row_count, class_count, rng, is_noise=False):
    """Of calibrated scored, in which the first class is about twice as common as another."""
    scores = 1.5 * rng.normal(size=(row_count, class_count)) + 1.2 * np.eye(class_count)[0]
    probabilities = softmax(scores, axis=1).astype(np.float32)
    labels = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    costs = unit_costs(class_count)
    costs[1] *= 5 if metric == "mean_cost" else 1
    return measure(
        rng.permutation(labels) if is_noise else labels,
        (probabilities @ costs).argmin(axis=1),
        probabilities,
        list(map(str, range(class_count))),
        positive=1 if class_count == 2 else None,
        spec=HeadlineSpec(metric, costs),
    )["headline"]


def check(metric, class_count, rng):
    truth = headline(metric, POPULATION, class_count, rng)["value"]
    intervals = [headline(metric, ROWS, class_count, rng)["interval"] for _ in range(REPEATS)]
    noise = [headline(metric, ROWS, class_count, rng, is_noise=True) for _ in range(REPEATS)]
    return {
        "metric": metric,
        "classes": class_count,
        "held_pct": 100 * np.mean([low <= truth <= high for low, high in intervals]),
        "noise_passed_pct": 100 * np.mean([each["beats_baseline"] for each in noise]),
    }


def main():
    rng = np.random.default_rng(0)
    metrics = [each for each in get_args(HeadlineMetric) if each != "weighted_cost"]
    publish("intervals", (check(metric, count, rng) for metric in metrics for count in (2, 5)))


if __name__ == "__main__":
    main()
