"""What each part of the method adds to k-means with cross-entropy, under fixed defaults.

    python -m benchmarks.annealing.ablation --data DIR

Figures are mean test errors in percent. "As long" gives cross-entropy as many iterations as the
annealed fit has in all, so that the next column shows what the free energy adds, and not what
more descent does.
"""

from typing import Any

import numpy as np

from annealed_engine.learners.base import Context
from annealed_engine.learners.kinds import learner_for
from benchmarks.annealing.common import (
    MIXTURES,
    Table,
    command_line,
    fit_and_test,
    settle,
    try_out,
)
from benchmarks.report import publish

SEEDS = 3
PROTOTYPES = {"ripley": 8, "finnish-phonemes": 40, "satimage": 24, "letter": 104, "shuttle": 21}
COLUMNS = ("cross_entropy", "as_long", "annealed", "grown", "grown_annealed")


def compare(table: Table, algorithm: dict[str, Any], seed: int) -> list[float]:
    """An error for each of `COLUMNS` that applies."""
    can_grow = algorithm["kind"] == "prototype"
    plain = algorithm | ({"growth": False} if can_grow else {})
    study = table.study(plain | {"anneal": False}, validation={"method": "none"})
    options, problem = settle(study)
    learner = learner_for(options)
    short = long = learner.fit(problem, options, Context(seed))
    for _ in range(2):
        long = learner.fit(problem, options, Context(seed), start=long)
    variants = [plain]
    if can_grow:
        variants += [algorithm | {"growth": True, "anneal": anneal} for anneal in (False, True)]
    return [
        *(try_out(table, study, fit).error for fit in (short, long)),
        *(fit_and_test(table, variant, seed).error for variant in variants),
    ]


def main() -> None:
    folder = command_line(__doc__).parse_args().data
    runs = {"mixtures": [(Table.mixture(draw), 0) for draw in range(MIXTURES)]}
    for name in PROTOTYPES:
        table = Table.read(folder, name)
        runs[name] = [(table, seed) for seed in range(SEEDS)]
    cases = [
        *((name, "prototype", "prototypes", PROTOTYPES.get(name, 16)) for name in runs),
        ("satimage", "prototype", "prototypes", 192),
        ("letter", "prototype", "prototypes", 832),
        *(
            (name, kind, "units", 16)
            for kind in ("rbf", "mlp")
            for name in ("mixtures", "satimage", "letter")
        ),
    ]
    rows = []
    for name, kind, option, size in cases:
        errors = [compare(table, {"kind": kind, option: size}, seed) for table, seed in runs[name]]
        means = dict(zip(COLUMNS, np.mean(errors, axis=0), strict=False))
        rows.append({"set": name, "kind": kind, "units": size, **means})
    publish("annealing-ablation", rows)


if __name__ == "__main__":
    main()
