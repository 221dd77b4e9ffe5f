"""Each class's typical examples: the training rows nearest to prototypes in the embeddings' space.

A model of prototypes has its own. For any other, they are the k-means centres of each class.
"""

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.classifier.typical import TypicalExample
from annealed_engine.columns.values import MISSING
from annealed_engine.features.encoding import Encoding
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.selection.examples import Examples
from annealed_engine.structures.prototype import Prototypes

_SEARCHED_ROWS = 500
"""Of each class."""
_MOST_PROTOTYPES, _ROWS_PER_PROTOTYPE = 3, 3
_ITERATIONS = 8
_SHOWN_CHARACTERS = 500


def find_typical(classifier: Classifier, rows: Examples) -> tuple[TypicalExample, ...]:
    """By class; for a model of prototypes, one for each in their order."""
    spans = [(part, span) for part, span in classifier.encoding.spans if part.cards]
    if not spans:
        return ()
    space = Encoding(tuple(part for part, _ in spans))
    texts = {name: rows.values.strings[name] for name in space.cards}
    is_written = np.any([column.codes != MISSING for column in texts.values()], axis=0)
    own = classifier.members[0].structure if len(classifier.members) == 1 else None
    found = []
    for label in range(len(classifier.classes)):
        members = np.flatnonzero(rows.labels == label)
        if is_written[members].any():
            members = members[is_written[members]]
        if not len(members):
            continue
        searched = members[:: len(members) // _SEARCHED_ROWS + 1]
        points = np.hstack([part.encode(rows.values.take(searched)) for part in space.parts])
        if isinstance(own, Prototypes):
            cells = own.cell_classes == label
            centres = np.hstack([own.centres[cells, span] for _, span in spans])
            supports = own.support[cells]
        else:
            centres, sizes = _k_means(points)
            supports = np.round(sizes * len(members) / len(searched))
        for row, support in zip(searched[_nearest(centres, points)], supports, strict=True):
            shown = {
                name: column.levels[column.codes[row]][:_SHOWN_CHARACTERS]
                for name, column in texts.items()
                if column.codes[row] != MISSING
            }
            found.append(TypicalExample(label, shown, int(support)))
    return tuple(found)


def _k_means(points: Floats) -> tuple[Floats, Indices]:
    """Centres, and how many points each has, most first. They start as slices of a long axis."""
    count = int(np.clip(len(points) // _ROWS_PER_PROTOTYPE, 1, _MOST_PROTOTYPES))
    centred = points - points.mean(axis=0)
    along = centred @ centred[np.square(centred).sum(axis=1).argmax()]
    clusters = along.argsort().argsort() * count // len(points)
    for _ in range(_ITERATIONS):
        kept, sizes = np.unique(clusters, return_counts=True)
        centres = np.array([points[clusters == each].mean(axis=0) for each in kept])
        clusters = _nearest(points, centres)
    order = np.argsort(-sizes, kind="stable")
    return centres[order], sizes[order]


def _nearest(points: Floats, targets: Floats) -> Indices:
    return np.asarray((np.square(targets).sum(axis=1) - 2 * points @ targets.T).argmin(axis=1))
