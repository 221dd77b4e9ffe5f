"""Each class's typical examples: the training rows nearest to prototypes in the embeddings' space.

A model of prototypes has its own. For any other, they are the k-means centres of each class.
"""

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.classifier.typical import TypicalExample
from annealed_engine.columns.values import MISSING
from annealed_engine.features.encoding import Encoding
from annealed_engine.learners.annealing.clusters import EUCLIDEAN, cluster_classes, nearest
from annealed_engine.learners.annealing.training_set import Rows
from annealed_engine.selection.examples import Examples

_SEARCHED_ROWS = 500
"""Of each class. Each must be embedded, which is slow."""
_MOST_PROTOTYPES, _ROWS_PER_PROTOTYPE = 3, 3
"""Of each class: few enough to read, and each standing for more than itself."""
_SHOWN_CHARACTERS = 500
"""A paragraph. The texts are kept in the model file."""


def find_typical(classifier: Classifier, rows: Examples) -> tuple[TypicalExample, ...]:
    """By class; for a model of prototypes, one for each in their order."""
    spans = [(part, span) for part, span in classifier.encoding.spans if part.sentence_encoders]
    if not spans:
        return ()
    space = Encoding(tuple(part for part, _ in spans))
    texts = {name: rows.values.strings[name] for name in space.cards}
    is_written = np.any([column.codes != MISSING for column in texts.values()], axis=0)
    found = []
    for label in range(len(classifier.classes)):
        of_class = np.flatnonzero(rows.labels == label)
        if is_written[of_class].any():
            of_class = of_class[is_written[of_class]]
        if not len(of_class):
            continue
        searched = of_class[:: len(of_class) // _SEARCHED_ROWS + 1]
        points = np.hstack([part.encode(rows.values.take(searched)) for part in space.parts])
        candidates = Rows(points, np.zeros(len(points), int), np.ones(len(points), np.float32))
        if (own := classifier.prototypes) is not None:
            is_own = classifier.members[0].structure.output_classes == label
            centres = np.hstack([own.centres[is_own, span] for _, span in spans])
            supports = own.support[is_own]
        else:
            count = np.clip([len(points) // _ROWS_PER_PROTOTYPE], 1, _MOST_PROTOTYPES)
            centres, _ = cluster_classes(candidates, count, np.random.default_rng(0))
            sizes = np.bincount(nearest(candidates, centres, EUCLIDEAN)[0])
            largest = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
            centres, supports = centres[largest], sizes[largest] * len(of_class) / len(searched)
        closest = EUCLIDEAN.distances(points, centres).argmin(axis=0)
        for row, support in zip(searched[closest], supports, strict=True):
            shown = {
                name: column.levels[column.codes[row]][:_SHOWN_CHARACTERS]
                for name, column in texts.items()
                if column.codes[row] != MISSING
            }
            found.append(TypicalExample(label, shown, round(float(support))))
    return tuple(found)
