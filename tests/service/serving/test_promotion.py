import numpy as np
import pytest

from tests.orchard import CLASSES, NUMERIC, as_csv, fruit, quick, refusal

HELD_OUT = as_csv(fruit(200, seed=5))


@pytest.fixture(scope="module")
def promote(server):
    return {"alias": "production", "dataset_id": server.upload(HELD_OUT)["id"]}


def test_the_alias_moves_only_to_a_version_that_is_no_worse(server, client, dataset, promote, name):
    def train(features):
        settings = quick(features=features, model_name=name, promote=promote)
        return server.finish(server.submit(dataset["id"], **settings))

    first, better = train(["width"]), train(["width", "weight", "sugar"])
    worse, equal = train(["weight"]), train(["width", "weight", "sugar"])
    verdicts = [job["result"]["promotion"] for job in (first, better, worse, equal)]
    assert [verdict["promoted"] for verdict in verdicts] == [True, True, False, True]
    assert verdicts[0]["incumbent"] is None
    assert verdicts[2]["incumbent"] == verdicts[1]["candidate"]
    assert verdicts[2]["candidate"]["value"] > verdicts[2]["incumbent"]["value"]
    assert "not_promoted" in [warning["code"] for warning in worse["warnings"]]
    assert client.get(f"/v1/models/{name}").json()["version"] == 4
    (evaluation,) = client.get(f"/v1/models/{name}@3/evaluations").json()["items"]
    assert evaluation["metrics"][verdicts[2]["metric"]] == verdicts[2]["candidate"]["value"]


def test_the_best_of_jobs_that_race_ends_with_the_alias(server, client, dataset, promote, name):
    choices = [["width"], ["width", "weight", "sugar"], ["weight"], ["sugar"]]
    jobs = [
        server.submit(dataset["id"], **quick(features=features, model_name=name, promote=promote))
        for features in choices
    ]
    results = [server.finish(job)["result"] for job in jobs]
    assert client.get(f"/v1/models/{name}@production").json()["id"] == results[1]["model_id"]


def test_both_versions_are_priced_at_the_new_costs(server, dataset, promote, name):
    settings = quick(features=["width"], model_name=name, promote=promote)
    plain = server.finish(server.submit(dataset["id"], **settings))["result"]["promotion"]
    costs = {"plum": {"apple": 30, "pear": 30}}
    job = server.finish(server.submit(dataset["id"], **settings, costs=costs))
    careful = job["result"]["promotion"]
    assert (careful["metric"], careful["promoted"]) == ("mean_cost", True)
    assert careful["incumbent"]["value"] > 5 * plain["candidate"]["value"]


def test_rows_that_either_version_saw_cannot_judge(server, client, dataset, promote, name):
    def submit(dataset_id):
        request = {"dataset_id": dataset_id, "target": "label"}
        return client.post("/v1/jobs", json=request | quick(model_name=name, promote=promote))

    uploaded_again = server.upload(HELD_OUT)["id"]
    joined = client.post("/v1/datasets", json={"concat": [dataset["id"], uploaded_again]}).json()
    for seen in (promote["dataset_id"], uploaded_again, joined["id"]):
        assert refusal(submit(seen)) == (422, "promotion_dataset_seen")

    server.train(joined["id"], **quick(model_name=name))
    client.put(f"/v1/models/{name}/aliases/production", json={"version": 1})
    assert f"{name}@1" in submit(dataset["id"]).json()["detail"]


def test_training_rows_in_another_file_do_not_count(server, client, dataset, name):
    def promotion(rows):
        promote = {"alias": "production", "dataset_id": server.upload(as_csv(rows))["id"]}
        settings = quick(features=[*NUMERIC, "colour"], model_name=name, promote=promote)
        return server.finish(server.submit(dataset["id"], **settings))["result"]["promotion"]

    trained_on, fresh = fruit(300)[::-3], fruit(50, seed=9)
    assert not promotion(trained_on)["promoted"]
    value = promotion(fresh)["candidate"]["value"]
    mixed = promotion(trained_on + fresh)
    assert mixed["candidate"]["value"] == mixed["incumbent"]["value"] == value
    assert "100 rows were skipped" in mixed["reason"]


def test_a_comparison_that_fails_keeps_the_model_and_the_alias(server, client, dataset, name):
    rows = fruit(30, seed=6)
    rows[7]["width"] = "wide"
    promote = {"alias": "production", "dataset_id": server.upload(as_csv(rows))["id"]}
    job = server.finish(server.submit(dataset["id"], **quick(model_name=name, promote=promote)))
    assert "Row 8" in job["result"]["promotion"]["reason"]
    assert client.get(f"/v1/models/{name}@1").json()["aliases"] == []


def test_labels_that_no_version_knows_promote_nothing(server, client, dataset, name):
    server.train(dataset["id"], **quick(model_name=name))
    client.put(f"/v1/models/{name}/aliases/production", json={"version": 1})
    coded = [row | {"label": CLASSES.index(row["label"])} for row in fruit(30, seed=7)]
    promote = {"alias": "production", "dataset_id": server.upload(as_csv(coded))["id"]}
    job = server.finish(server.submit(dataset["id"], **quick(model_name=name, promote=promote)))
    assert "one of the classes 'apple'" in job["result"]["promotion"]["reason"]
    assert client.get(f"/v1/models/{name}").json()["version"] == 1


def test_a_dataset_without_the_new_versions_columns_is_refused_at_once(server, dataset, name):
    rows = [{key: row[key] for key in row if key != "width"} for row in fruit(30, seed=7)]
    promote = {"alias": "production", "dataset_id": server.upload(as_csv(rows))["id"]}
    request = {"dataset_id": dataset["id"], "target": "label"}
    answer = server.client.post("/v1/jobs", json=request | quick(model_name=name, promote=promote))
    assert refusal(answer) == (422, "missing_feature")
    assert "absent" not in answer.json()["detail"]


def skewed(count, seed, is_shuffled=False):
    """One row in twenty churns, and no score is high enough to say that it will."""
    rng = np.random.default_rng(seed)
    score = rng.uniform(-2, 2, count)
    churns = rng.random(count) < 1 / (1 + np.exp(3.5 - score))
    labels = np.where(rng.permutation(churns) if is_shuffled else churns, "churn", "stay")
    noise = rng.normal(size=(count, 5)).round(3)
    return [
        dict(zip("abcde", noise[row], strict=True), score=score[row].round(6), label=labels[row])
        for row in range(count)
    ]


@pytest.fixture
def challenge(server, name):
    """A function that trains on rows, and gives the verdict against a sound first version."""

    def run(rows, held_out=(), metric=None, **settings):
        held_out_id = server.upload(as_csv([*skewed(2000, seed=1), *held_out]))["id"]
        promote = {"alias": "production", "dataset_id": held_out_id, "metric": metric}
        settings = {"algorithm": {"kind": "maxent", "l2": 1}, "promote": promote} | settings
        job = server.submit(server.upload(as_csv(rows))["id"], model_name=name, **settings)
        return server.finish(job)["result"]["promotion"]

    assert run(skewed(1000, seed=2))["promoted"]
    return run


def test_shuffled_labels_do_not_win_by_a_tie_in_error(challenge):
    shuffled = skewed(1000, seed=2, is_shuffled=True)
    verdict = challenge(shuffled)
    assert (verdict["metric"], verdict["promoted"]) == ("log_loss", False)

    verdict = challenge(shuffled, optimize="error")
    assert verdict["candidate"]["value"] == verdict["incumbent"]["value"]
    assert not verdict["promoted"]
    assert "ranks rows clearly worse" in verdict["reason"]
    assert challenge(shuffled, metric="error")["promoted"]


def test_poor_probabilities_do_not_win_by_their_labels(challenge):
    verdict = challenge(skewed(1000, 3), class_weight="balanced", validation={"method": "none"})
    assert verdict["candidate"]["value"] > verdict["incumbent"]["value"]
    assert not verdict["promoted"]
    assert "probabilities are clearly worse" in verdict["reason"]


def test_class_weights_price_both_versions(challenge):
    verdict = challenge(skewed(1000, seed=3), class_weight={"churn": 30})
    assert (verdict["metric"], verdict["promoted"]) == ("mean_cost", True)
    churned = np.mean([row["label"] == "churn" for row in skewed(2000, seed=1)])
    assert verdict["incumbent"]["value"] == pytest.approx(30 * churned)


def test_a_new_class_neither_excuses_nor_spoils_the_others(challenge):
    new = [row | {"score": row["score"] + 9, "label": "new"} for row in skewed(400, seed=4)]
    shuffled = challenge(skewed(1000, seed=2, is_shuffled=True) + new[::2], held_out=new[1::2])
    assert shuffled["candidate"]["value"] < shuffled["incumbent"]["value"]
    assert not shuffled["promoted"]
    assert challenge(skewed(1000, seed=2) + new[::2], held_out=new[1::2])["promoted"]


def test_row_weights_count_as_they_did_in_training(server, name):
    def weighed(rows):
        return as_csv([row | {"w": 30 if row["label"] == "churn" else 1} for row in rows])

    held_out = skewed(2000, seed=1)
    promote = {"alias": "production", "dataset_id": server.upload(weighed(held_out))["id"]}
    settings = {"algorithm": {"kind": "maxent", "l2": 1}, "model_name": name, "optimize": "error"}
    server.train(server.upload(as_csv(skewed(1000, seed=2)))["id"], promote=promote, **settings)
    dataset_id = server.upload(weighed(skewed(1000, seed=3)))["id"]
    job = server.submit(dataset_id, promote=promote, weight_column="w", **settings)
    verdict = server.finish(job)["result"]["promotion"]
    churned = 30 * sum(row["label"] == "churn" for row in held_out)
    assert verdict["incumbent"]["value"] == pytest.approx(churned / (2000 + churned * 29 / 30))
    assert verdict["promoted"]
