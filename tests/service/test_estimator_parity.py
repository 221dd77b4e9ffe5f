import numpy as np
import pandas as pd
import pytest

from annealed_engine import (
    AutoClassifier,
    CommitteeClassifier,
    MaxEntClassifier,
    MLPClassifier,
    PrototypeClassifier,
    RBFClassifier,
    TreeClassifier,
    load,
)
from tests.engine.fitted import ALGORITHMS, table

FRAME = pd.DataFrame(table(150))


@pytest.fixture(scope="module")
def dataset_id(server):
    return server.upload(FRAME.to_csv(index=False))["id"]


@pytest.mark.filterwarnings("ignore::annealed_engine.ModelWarning")
@pytest.mark.parametrize(
    ("estimator", "kind", "options"),
    [
        (PrototypeClassifier, "prototype", {"prototypes": 4, "metric": "euclidean"}),
        pytest.param(RBFClassifier, "rbf", {}, marks=pytest.mark.slow),
        pytest.param(MLPClassifier, "mlp", {}, marks=pytest.mark.slow),
        (MaxEntClassifier, "maxent", {}),
        (TreeClassifier, "trees", {}),
        (MLPClassifier, "mlp", {"layers": 2}),
        (CommitteeClassifier, "committee", {"members": ALGORITHMS["committee"]["members"]}),
        pytest.param(AutoClassifier, "auto", {}, marks=pytest.mark.slow),
    ],
)
def test_an_estimator_gives_the_services_model(server, dataset_id, estimator, kind, options):
    features = {"exclude": ["note"]}
    served = server.train(
        dataset_id, algorithm={"kind": kind, **options}, features=features, seed=7
    )
    local = estimator(random_state=7, features=features, **options)
    local.fit(FRAME.drop(columns="label"), FRAME["label"])

    file = server.client.get(f"/v1/models/{served['id']}/export", params={"format": "native"})
    rows = pd.DataFrame(table(100, seed=1)).drop(columns="label")
    labels, probabilities, _ = load(file.content).predict(rows)
    assert local.predict(rows).tolist() == labels
    np.testing.assert_array_equal(local.predict_proba(rows), probabilities)
    assert [m["weight"] for m in local.model_.members] == [m["weight"] for m in served["members"]]
    assert local.metrics_["validation"]["error"] == served["metrics"]["validation"]["error"]
