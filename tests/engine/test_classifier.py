import numpy as np
import pytest

from tests.engine.fitted import fit


@pytest.mark.parametrize("costs", [None, {"0": {"1": 9}}])
@pytest.mark.parametrize("kind", ["maxent", "prototype"])
def test_rows_predicted_apart_get_the_same_bits_as_alone(kind, costs):
    x, y = np.random.default_rng(0).normal(size=(2, 200))
    cells = {"x": x, "y": y, "label": [str(row % 40) for row in range(200)]}
    size = {"l2": 1} if kind == "maxent" else {"prototypes_per_class": 2}
    classifier = fit(cells, {"kind": kind, **size}, costs=costs)
    values = classifier.schema.parse_matrix(np.column_stack([x, y]))
    parts = [*values.slices(1)[:20], slice(20, 22), slice(22, 22), slice(22, 200)]
    for part, apart in zip(parts, classifier.predict_apart(values, parts), strict=True):
        alone = classifier.predict(values.take(part))
        assert apart.probabilities.tobytes() == alone.probabilities.tobytes()
        assert apart.decisions.tolist() == alone.decisions.tolist()
