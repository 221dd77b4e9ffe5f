"""From options to the stages of a run: which temperatures, and how much work at each."""

import math
from typing import NamedTuple

from annealed_engine.learners.annealing.options import Schedule
from annealed_engine.options import settled

FROM_CENTROID = Schedule(beta_start=0.5, beta_end=32, factor=1.4)
"""The default for a start from the centroid: the range of `PAPER`, in about half the steps."""
PAPER = Schedule(beta_start=0.5, beta_end=32, factor=1.2)
"""That of the preset `paper`."""
_EXCHANGE_BETA = 6.0
"""Annealed exchanges wait for this beta, the least at which a start from clusters begins."""
_EXCHANGE_ITERATIONS = 15
"""For moved units to settle before pruning. With too few, they lose to those in place."""
_EXCHANGE_RATE_FACTOR, _COOLING_RATE_FACTOR = 0.5, 0.35
"""Batches take shorter steps in these stages, so as not to undo the fit that they refine."""


class Stage(NamedTuple):
    """One step of a schedule: a descent at one temperature, or an exchange of units."""

    beta: float | None
    """None for cross-entropy, which comes before the first temperature."""
    iterations: int
    """Of L-BFGS; descent in batches takes a number of steps in proportion."""
    rate_factor: float = 1.0
    """How boldly batches may move the parameters."""
    exchange: bool = False
    """Whether to try some of the units in other places."""


class Iterations(NamedTuple):
    """Iterations for each kind of stage."""

    cross_entropy: int
    per_temperature: int


COLD_START = Iterations(cross_entropy=40, per_temperature=10)
"""From nothing, where cross-entropy does most of the work and each temperature refines it."""
WARM_START = Iterations(cross_entropy=16, per_temperature=10)
"""From an earlier fit to the same rows, which is near its minimum already."""
ON_MORE_ROWS = Iterations(cross_entropy=40, per_temperature=20)
"""From an earlier fit to other rows, whose minimum has moved."""
CENTROID_START = Iterations(cross_entropy=0, per_temperature=25)
"""From the centroid, where the temperatures do all the work."""


class Exchanges(NamedTuple):
    """The stages that move units: each adds some, descends, and prunes as many."""

    early: int = 0
    """The rounds under cross-entropy."""
    annealed: int = 0
    """Those at a temperature."""


def from_clusters(class_count: int) -> Schedule:
    """The default schedule. It starts too cold for entropy, up to log(classes), to undo k-means."""
    start = max(6, round(1.8 * math.log(class_count)))
    return Schedule(beta_start=start, beta_end=4 * start, factor=2)


def complete(asked: Schedule | None, default: Schedule) -> Schedule:
    """Fill a schedule's open fields from `default`, keeping its start below its end."""
    given = asked.model_dump(exclude_none=True) if asked else {}
    fields = default.model_dump() | given
    if fields["beta_start"] > fields["beta_end"]:
        fields["beta_start"] = fields["beta_end"] = given.get("beta_start") or given["beta_end"]
    return Schedule(**fields)


def betas(schedule: Schedule) -> list[float]:
    """Rise from the start by the factor, and stop at exactly the end."""
    start, end, factor = map(settled, (schedule.beta_start, schedule.beta_end, schedule.factor))
    count = math.ceil(math.log(end / start, factor) - 1e-9)
    return [start * factor**step for step in range(count)] + [end]


def cool(temperatures: list[float], iterations: Iterations) -> list[Stage]:
    return [Stage(beta, iterations.per_temperature, _COOLING_RATE_FACTOR) for beta in temperatures]


def plan(schedule: Schedule | None, iterations: Iterations, exchanges: Exchanges) -> list[Stage]:
    """Cross-entropy, if it has iterations, then each temperature, with the exchanges among them."""
    stages = [Stage(None, iterations.cross_entropy)] if iterations.cross_entropy else []
    stages += cool(betas(schedule) if schedule else [], iterations)
    cold = (n for n, stage in enumerate(stages) if (stage.beta or 0) >= _EXCHANGE_BETA)
    later = next(cold, len(stages) - 1)
    first = 0 if iterations.cross_entropy else later
    for place, rounds in ((later, exchanges.annealed), (first, exchanges.early)):
        exchange = Stage(stages[place].beta, _EXCHANGE_ITERATIONS, _EXCHANGE_RATE_FACTOR, True)
        stages[place + 1 : place + 1] = [exchange] * rounds
    return stages
