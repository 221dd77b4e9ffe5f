"""The prediction log through a real server: rows, feedback, performance and retraining."""

import json
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pandas as pd
import pytest

from annealed import Client
from annealed.client import BadArgument, InvalidRequest
from tests.faces import output_of, run_as_user
from tests.journey import REPOSITORY
from tests.orchard import NUMERIC, as_csv, fruit, import_model, quick, refusal
from tests.server import ANNEALED, wait_until


@pytest.fixture(scope="module")
def api(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def logged(api, server, native_file, name):
    """A name with one version, which is in production, and a log."""
    import_model(server, native_file, name)
    api.models.set_alias(name, "production")
    api.logs.start(name, 30)
    yield name
    server.client.delete(f"/v1/models/{name}/log")


def serve(api, ref, rows, prefix):
    """Predict the rows under new ids, and return their true labels by id."""
    labels = {f"{prefix}{number}": row["label"] for number, row in enumerate(rows)}
    api.predict(ref, rows, ids=labels)
    return labels


def await_rows(api, name, count):
    wait_until(lambda: api.logs.get(name).rows >= count)
    assert api.logs.get(name).rows == count


def test_every_online_route_logs_its_rows_under_their_ids(api, client, logged):
    path, rows = f"/v1/models/{logged}", fruit(40, seed=3)
    for number, row in enumerate(rows):
        row["ref"] = f"{number:03}"

    def ids(start, stop):
        return [row["ref"] for row in rows[start:stop]]

    def predict_one(number):
        body = {"rows": [rows[number]], "ids": [rows[number]["ref"]]}
        return client.post(f"{path}/predict", json=body).status_code

    with ThreadPoolExecutor(8) as threads:  # so that some are scored together
        assert set(threads.map(predict_one, range(20))) == {200}
    api.predict(logged, pd.DataFrame(rows[20:25]), ids=ids(20, 25), chunk_rows=2)
    api.explain(logged, rows[25:28], ids=ids(25, 28))
    csv = {"content": as_csv(rows[28:33]), "headers": {"Content-Type": "text/csv"}}
    client.post(f"{path}/predict?id_column=ref", **csv).raise_for_status()
    data = [[row[name] for name in NUMERIC] for row in rows[33:39]]
    tensor = {"name": "x", "shape": [6, 3], "datatype": "FP64", "data": data}
    request = {"inputs": [tensor], "parameters": {"ids": json.dumps(ids(33, 39))}}
    client.post(f"/v2/models/{logged}/infer", json=request).raise_for_status()
    api.predict(logged, rows[39])

    for wrong in (["a"], ["a", "b", "c"], ["a", ""], ["a", 2], ["a", "b" * 256], "ab"):
        response = client.post(f"{path}/predict", json={"rows": rows[:2], "ids": wrong})
        assert refusal(response) == (422, "invalid_request")
    assert refusal(client.post(f"{path}/predict?id_column=no", **csv)) == (422, "unknown_column")
    with pytest.raises(BadArgument, match="3 ids for 4 rows"):
        api.predict(logged, rows[:4], ids=ids(0, 3), chunk_rows=2)

    await_rows(api, logged, 40)
    kept = {r["log.id"]: r for r in api.datasets.rows(api.datasets.from_log(logged, answers=True))}
    answers = api.predict(logged, rows)
    for row_id, row, label in zip([*ids(0, 39), None], rows, answers.labels, strict=True):
        assert [kept[row_id][name] for name in NUMERIC] == [row[name] for name in NUMERIC]
        assert (kept[row_id]["log.label"], kept[row_id]["label"]) == (label, None)


def test_feedback_joins_whether_early_late_or_twice(api, server, native_file, logged, tmp_path):
    rows = fruit(90, seed=4, noise=1.2)
    labels = {f"r{number}": row["label"] for number, row in enumerate(rows)}
    early = {key: label.upper() for key, label in list(labels.items())[:30]}
    assert api.logs.feedback(logged, early).warnings == []
    import_model(server, native_file, logged)
    serve(api, logged, rows, "r")
    serve(api, logged, rows[:10], "r")  # a retry
    serve(api, f"{logged}@2", rows[:50], "r")
    serve(api, logged, rows[:7], "withdrawn")
    mistakes = dict.fromkeys([*list(labels)[30:], "withdrawn0", "never served"], "quince")
    (warning,) = api.logs.feedback(logged, mistakes).warnings
    assert "quince" in warning.detail
    late = [{"label": label, "id": key} for key, label in list(labels.items())[30:]]
    (tmp_path / "late.csv").write_text(as_csv([*late, {"label": "", "id": "withdrawn0"}]))
    output_of(run_as_user(server, *ANNEALED, "log", "feedback", logged, tmp_path / "late.csv"))

    await_rows(api, logged, 157)
    api.models.delete(f"{logged}@2")
    second, first = api.logs.performance(logged, interval="month")
    assert (first.rows, first.logged_rows, second.version, second.rows) == (90, 107, 2, 50)
    for measured in (first, second):
        expected = api.evaluate(logged, rows[: measured.rows], progress=False).metrics
        assert 0 < measured.metrics["error"] == expected["error"]
        assert measured.metrics["log_loss"] == pytest.approx(expected["log_loss"], rel=1e-5)
        assert sum(period.rows for period in measured.periods) == measured.rows
    assert api.logs.performance(logged, since=datetime.now(UTC)) == []
    assert api.datasets.from_log(logged, labelled=True).row_count == 90
    printed = output_of(run_as_user(server, *ANNEALED, "log", "performance", logged))
    assert f"{first.metrics['error']:.1%}" in printed


def test_feedback_from_many_callers_is_stored_when_it_is_answered(api, logged):
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda number: api.logs.feedback(logged, {number: "pear"}), range(24)))
    assert api.logs.get(logged).feedback == 24


def test_bad_requests_name_their_cause(api, client, logged):
    path = f"/v1/models/{logged}"
    faults = {
        "items[1]: an id": [{"id": "a", "label": "x"}, {"id": 7, "label": "x"}],
        "items[0]: send one": [{"id": "a", "lable": "x"}],
        "items[0]: a label": [{"id": "a", "label": ["x"]}],
        "items: send a list": {"a": "x"},
    }
    for fault, items in faults.items():
        assert fault in client.post(f"{path}/feedback", json={"items": items}).json()["detail"]
    as_text = {"content": "key,label\na,x\n", "headers": {"Content-Type": "text/csv"}}
    assert "id and label" in client.post(f"{path}/feedback", **as_text).json()["detail"]
    assert api.logs.feedback(logged, {}).received == api.logs.get(logged).feedback == 0
    for days in (0, -1, 4000, "30", None):
        assert client.put(f"{path}/log", json={"retention_days": days}).status_code == 422
    backwards = {"since": "2026-02-01", "until": "2026-01-01"}
    assert refusal(client.get(f"{path}/performance", params=backwards)) == (422, "invalid_request")
    no_model = client.put("/v1/models/nobody/log", json={"retention_days": 1})
    assert refusal(no_model) == (404, "model_not_found")
    empty = client.post("/v1/datasets", json={"from_log": {"model": logged}})
    assert refusal(empty) == (422, "empty_table")
    api.logs.delete(logged)
    for response in (
        client.get(f"{path}/log"),
        client.get(f"{path}/performance"),
        client.post(f"{path}/feedback", json={"items": []}),
        client.post("/v1/datasets", json={"from_log": {"model": logged}}),
    ):
        assert refusal(response) == (404, "log_not_found")


def test_rows_from_before_an_erasure_never_reach_the_next_log(api, logged):
    api.logs.feedback(logged, serve(api, logged, fruit(30), "old"))
    api.logs.delete(logged)
    serve(api, logged, fruit(20), "between")
    api.logs.start(logged, 30)
    serve(api, logged, fruit(3), "new")
    await_rows(api, logged, 3)
    assert api.logs.get(logged).feedback == 0


def test_promotion_skips_the_logged_rows_that_either_version_trained_on(api, dataset, logged):
    # Served with other values each time, so that only their ids can tell.
    def snapshot(*weeks):
        labels = {}
        for week in weeks:
            labels |= serve(api, logged, fruit(40, seed=next(seeds)), f"week{week}-")
        return labels

    def take(labels):
        api.logs.feedback(logged, dict.fromkeys(everything) | labels)
        return api.datasets.from_log(logged, labelled=True)

    def train(data, held_out, **promote):
        promote |= {"alias": "production", "dataset_id": held_out.id}
        model = api.train(data, like=logged, promote=promote, progress=False)
        return model, model.job.result["promotion"]

    seeds = iter(range(100, 200))
    weeks = [snapshot(week) for week in range(3)]
    everything = weeks[0] | weeks[1] | weeks[2]
    await_rows(api, logged, 120)
    first, second, whole = take(weeks[0]), take(weeks[1]), take(everything)
    with pytest.raises(InvalidRequest, match="each labelled row"):
        train(whole, second)
    model, promotion = train(api.datasets.concat([dataset["id"], first], absent="missing"), whole)
    assert "on 80 rows" in promotion["reason"]
    api.models.set_alias(model, "production")
    api.datasets.delete(model.dataset_id)

    with pytest.raises(InvalidRequest, match=f"{logged}@2 learns from"):
        train(second, first)
    _, promotion = train(second, whole, min_gain=10)
    assert "on 40 rows" in promotion["reason"]
    assert "Another 80 rows were skipped, as logged rows" in promotion["reason"]
    assert not promotion["promoted"]


def test_like_warns_of_the_settings_that_logged_rows_cannot_follow(api, name):
    def left_out(data, **changes):
        model = api.train(data, like=f"{name}@1", progress=False, **changes)
        return " ".join(each.detail for each in model.warnings if each.code == "settings_left_out")

    old = api.upload([row | {"stake": 1 + n % 3, "day": n} for n, row in enumerate(fruit(60))])
    settings = quick(weight_column="stake") | {"validation": {"order_by": "day"}}
    api.train(old, "label", model_name=name, progress=False, **settings)
    api.logs.start(name, 30)
    api.logs.feedback(name, serve(api, name, fruit(60, seed=2), "a"))
    await_rows(api, name, 60)
    new = api.datasets.from_log(name, labelled=True)
    api.logs.delete(name)
    assert "without validation.order_by 'day'," in left_out(new, weight_column=None)
    both = api.datasets.concat([old, new], absent="missing")
    assert "without weight_column 'stake'," in left_out(both)


def test_the_weekly_example_promotes_only_a_better_version(
    api, server, name, tmp_path, monkeypatch
):
    stale = [row | {"sugar": -row["sugar"], "width": 6} for row in fruit(60, seed=5)]
    (tmp_path / "stale.csv").write_text(as_csv(stale))
    api.train(stale, "label", model_name=name, progress=False, **quick(weight_column="weight"))
    api.models.set_alias(name, "production")
    api.logs.start(name, 90)
    monkeypatch.setenv("ANNEALED_URL", server.url)
    monkeypatch.delenv("ANNEALED_API_KEY", raising=False)

    def retrain(*options):
        monkeypatch.setattr(sys, "argv", ["", name, *map(str, options)])
        with pytest.raises(SystemExit) as ended:
            runpy.run_path(str(REPOSITORY / "examples/weekly_retrain.py"), run_name="__main__")
        return ended.value.code, api.models.get(name).version

    assert retrain() == (4, 1)
    labels = serve(api, name, fruit(300, seed=6), "before")
    split = "--split", datetime.now(UTC).isoformat()
    api.logs.feedback(name, labels | serve(api, name, fruit(300, seed=7), "after"))
    await_rows(api, name, 600)
    assert retrain() == (4, 1)  # all of it is in the week that is held out
    assert retrain(*split, "--also", tmp_path / "absent.csv") == (1, 1)
    assert retrain(*split) == (0, 2)
    assert retrain(*split) == (3, 2)  # the same fit again, which ties
    assert retrain(*split, "--also", tmp_path / "stale.csv") == (3, 2)
    assert not [each for each in api.datasets.list() if each.name in (name, "stale")]
    api.logs.delete(name)
