"""The importance of each column: its mean absolute contribution to the true class's margin.

Each of a sample of rows is explained against another drawn at random, as in expected gradients
(Erion et al., 2021). That costs a few passes over the sample however many columns there are,
where shuffling each column in turn would cost a pass for each.
"""

from collections import defaultdict

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.values import Values
from annealed_engine.explanations.attribution import attribute
from annealed_engine.explanations.sources import Sources
from annealed_engine.numerics.arrays import Indices
from annealed_engine.numerics.blocks import slices
from annealed_engine.structures.paths import block_rows

SAMPLE_ROWS = 512
"""Every job explains this many, which gives a mean to about a twentieth of its deviation."""
LISTED_SPARSE_COLUMNS = 200
"""Importances are stored with the model, and a sparse block may have a million columns."""


def column_importance(
    classifier: Classifier, values: Values, labels: Indices, rng: np.random.Generator
) -> dict[str, float]:
    """Each column's share of 1, largest first. Of a sparse block, only the largest are listed."""
    schema, ensemble, sources = classifier.schema, classifier.ensemble, Sources.of(classifier)
    if len(schema.names) == 1 and not schema.sparse_width:
        return {schema.names[0]: 1.0}
    sample = _sample(labels, rng)
    matrices = ensemble.encode(values.take(sample))
    used = np.unique(sources.of_column)
    totals = np.zeros(len(used))
    step = block_rows(max(matrix.size for matrix in matrices) / len(sample))
    for block in slices(len(sample), step):
        rows = np.arange(len(sample))[block]
        # The sample is in random order, so the row before is as good as a fresh draw.
        starts = [matrix[(rows - 1) % len(sample)] for matrix in matrices]
        found = attribute(ensemble, [m[rows] for m in matrices], labels[sample[rows]], starts)
        present, amounts = sources.add_up(found.columns, found.amounts)
        totals[used.searchsorted(present)] += np.abs(amounts).sum(axis=0)

    shares: dict[str, float] = defaultdict(float, dict.fromkeys(schema.names, 0.0))
    whole = totals.sum()
    for place in np.flatnonzero(totals).tolist():
        names = sources.names(int(used[place]))
        for name in names:
            shares[name] += float(totals[place] / whole) / len(names)
    ranked, named = sorted(shares, key=lambda name: -shares[name]), set(schema.names)
    unlisted = set([name for name in ranked if name not in named][LISTED_SPARSE_COLUMNS:])
    return {name: round(shares[name], 6) for name in ranked if name not in unlisted}


def _sample(labels: Indices, rng: np.random.Generator) -> Indices:
    """Rows in random order, each class as often as the next, so that a rare one is heard."""
    counts = np.bincount(labels)
    chances = 1 / (counts[labels] * np.count_nonzero(counts))
    return rng.choice(len(labels), SAMPLE_ROWS, p=chances)
