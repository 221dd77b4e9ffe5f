import numpy as np
import pytest

from annealed_engine.structures.pooling import Pooling
from tests.engine.fitted import NUMERIC, as_rows, fitted, table


@pytest.mark.parametrize("counts", [[1, 1, 1], [3, 1, 2], [0, 2, 0, 1, 0], [60, *[1] * 30]])
def test_a_class_scores_as_its_highest_output(counts):
    output_classes = np.repeat(np.arange(len(counts)), counts)
    scores = np.random.default_rng(0).normal(size=(7, len(output_classes)))
    expected = [scores[:, output_classes == c].max(1, initial=-np.inf) for c in range(len(counts))]
    np.testing.assert_array_equal(Pooling(output_classes, len(counts))(scores).T, expected)


def test_the_nearest_prototypes_class_is_the_likeliest():
    classifier = fitted("prototype-diagonal", NUMERIC)
    values = classifier.schema.parse_rows(as_rows(table(2000, seed=1)))
    decisions, probabilities, _ = classifier.predict(values)
    nearest = (
        classifier.members[0]
        .structure.distances(classifier.encoding.transform(values))
        .argmin(axis=1)
    )
    np.testing.assert_array_equal(
        decisions, classifier.members[0].structure.output_classes[nearest]
    )
    np.testing.assert_array_equal(decisions, probabilities.argmax(axis=1))
