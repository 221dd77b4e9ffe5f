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
    x[[3, 21, 100]] = 1e9
    values = classifier.schema.parse_matrix(np.column_stack([x, y]))
    parts = [*values.slices(1)[:20], slice(20, 22), slice(22, 22), slice(22, 200)]
    for part, apart in zip(parts, classifier.predict_apart(values, parts), strict=True):
        alone = classifier.predict(values.take(part))
        assert apart.probabilities.tobytes() == alone.probabilities.tobytes()
        assert apart.decisions.tolist() == alone.decisions.tolist()
        assert apart.notices == alone.notices
    few = classifier.predict_apart(values.take(slice(20)), parts[:20])
    for part, apart in zip(parts, few, strict=False):
        alone = classifier.predict(values.take(part))
        assert apart.probabilities.tobytes() == alone.probabilities.tobytes()
    assert [len(each.notices) for each in few[2:5]] == [0, 1, 0]


@pytest.mark.parametrize("kind", ["maxent", "trees"])
def test_a_row_is_read_alike_alone_among_few_and_among_many(kind):
    rng = np.random.default_rng(0)
    cells = {
        "x": rng.normal(size=90),
        "day": [f"2026-01-{1 + row % 28:02}" for row in range(90)],
        "shop": ["Café", "7", None] * 30,
        "label": ["a", "b", "b"] * 30,
    }
    classifier = fit(cells, {"kind": kind, **({"l2": 1} if kind == "maxent" else {"trees": 9})})
    rows = [
        {"x": x, "day": day, "shop": shop}
        for x in (1, None, 0.5, "2.5")
        for day in ("2026-01-03", None)
        for shop in ("Café", " CAFÉ ", 7, 7.0, True, None, "", "new")
    ]

    def answer(some):
        return classifier.predict(classifier.schema.parse_rows(some))

    many = answer(rows)
    for size in (1, 5):
        apart = [answer(rows[at : at + size]).probabilities for at in range(0, len(rows), size)]
        np.testing.assert_allclose(np.concatenate(apart), many.probabilities, atol=1e-6)
    unknown = [row["shop"] for row in rows[:8] if answer([row]).notices]
    assert unknown == [True, "new"]
